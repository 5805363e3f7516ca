"""Posteriors of two mixed models against Bambi's, under the same priors.

Bambi is no dependency of Mixwell. Install it in an environment of its own and pass that environment's Python:

    python -m venv /tmp/bambi && /tmp/bambi/bin/pip install bambi 'matplotlib<3.11'
    python -m benchmarks.bambi_agreement --python /tmp/bambi/bin/python

Bambi's group effects are independent, so its `(days | subject)` is Mixwell's `(days || subject)`. The
correlated model is compared with the same model written in PyMC, on which Bambi is built.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEER = Path(__file__).parent / "peers" / "bambi_fit.py"


def cases() -> list[dict]:
    """A prior is a mean and an sd for a normal, or an sd alone for a half-normal."""
    rng = np.random.default_rng(0)
    subject, days = np.divmod(np.arange(180), 10)
    effects = rng.multivariate_normal([0, 0], [[625, 60], [60, 36]], 18)[subject]
    reaction = rng.normal(250 + effects[:, 0] + (10 + effects[:, 1]) * days, 25)
    slopes = {
        "family": "gaussian",
        "data": {"y": reaction.tolist(), "days": days.tolist(), "subject": subject.tolist()},
        "priors": {"Intercept": [250, 100], "days": [0, 30], "sigma": [50]}
        | {"1|subject_sigma": [50], "days|subject_sigma": [20]},
    }
    person, item = np.divmod(np.arange(600), 20)
    x, arm = rng.normal(size=600), rng.choice(["a", "b"], 600)
    logit = 0.8 * x + 0.5 * (arm == "b") + rng.normal(0, 1, 30)[person] + rng.normal(0, 0.6, 20)[item]
    columns = {"y": (rng.logistic(logit) > 0).astype(int), "x": x, "arm": arm, "person": person, "item": item}
    crossed = {
        "family": "bernoulli",
        "data": {name: column.tolist() for name, column in columns.items()},
        "priors": {
            "Intercept": [0, 2],
            "x": [0, 2],
            "arm": [0, 2],
            "1|person_sigma": [2],
            "1|item_sigma": [2],
        },
    }
    return [
        slopes | {"formula": "y ~ days + (days || subject)", "peer": "Bambi"},
        slopes | {"formula": "y ~ days + (days | subject)", "peer": "PyMC"},
        crossed | {"formula": "y ~ x + arm + (1 | person) + (1 | item)", "peer": "Bambi"},
    ]


def fit_peer(python: str, case: dict, draws: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "summary.json")
        request = json.dumps(case | {"draws": draws})
        subprocess.run([python, "-P", PEER, output], input=request, text=True, check=True, stdout=sys.stderr)
        return json.loads(output.read_text())


def compare(case: dict, python: str, draws: int) -> str:
    import mixwell

    priors = {
        name: f"{'normal' if len(arguments) == 2 else 'half_normal'}({', '.join(map(str, arguments))})"
        for name, arguments in case["priors"].items()
    }
    start = time.perf_counter()
    model = {"formula": case["formula"], "family": case["family"], "priors": priors}
    fit = mixwell.sample(model, case["data"], seed=1)
    seconds = time.perf_counter() - start
    peer = fit_peer(python, case, draws)
    ours = {row.name: row for row in fit.result.summary}
    if ours.keys() != peer["summary"].keys():
        raise SystemExit(f"The names differ: {sorted(ours.keys() ^ peer['summary'].keys())}")
    pairs = [(ours[name], *figures) for name, figures in peer["summary"].items()]
    errors = [abs(row.mean - mean) / np.hypot(row.mcse_mean, mcse) for row, mean, _, mcse in pairs]
    ratios = [row.sd / sd for row, _, sd, _ in pairs]
    formula = case["formula"].replace("|", "\\|")
    return (
        f"| `{formula}` | {case['peer']} | {len(pairs)} | {'yes' if fit.converged else 'no'} "
        f"| {max(errors):.1f} "
        f"| {min(ratios):.2f}–{max(ratios):.2f} | {seconds:.1f} | {peer['seconds']:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", required=True, help="a Python that has Bambi")
    parser.add_argument("--draws", type=int, default=1000, help="the peer's draws in each of 4 chains")
    options = parser.parse_args()
    from mixwell.engine.run import warm_up

    warm_up()
    print("| Formula | Peer | Values | Converged | Largest gap, MCSEs | sd ratios | Seconds | Peer's |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for case in cases():
        print(compare(case, options.python, options.draws), flush=True)


if __name__ == "__main__":
    main()
