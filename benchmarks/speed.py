"""Mixwell beside stanli, nutpie and NumPyro: effective draws per second on one core.

The peers run from `.venv-peers`, which `make bench` builds. nutpie runs on PyMC models and, if BRIDGESTAN
names a copy of BridgeStan's sources, on compiled Stan too, which is often its faster form. The reference
cases are read from MIXWELL_CASES.
"""

import argparse
import os
import sys
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from benchmarks.contest import MIXWELL, PEERS, PEERS_PYTHON, Contest, run_mixwell, run_peers
from benchmarks.efficiency import use_one_core
from benchmarks.held_out import HELD_OUT_CASES, held_out_case
from benchmarks.speed_report import draw_chart, report
from benchmarks.suites import REFERENCE_CASES, reference_case

SUITES = {"reference": list(REFERENCE_CASES), "held-out": list(HELD_OUT_CASES)}
_SAVED = TypeAdapter(dict[str, Contest], config=ConfigDict(ser_json_inf_nan="strings"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [*SUITES, *REFERENCE_CASES, *HELD_OUT_CASES]
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    parser.add_argument("--peers", nargs="*", default=[""], help="those whose names hold one of these words")
    parser.add_argument("--peers-only", action="store_true", help="leave Mixwell out")
    parser.add_argument("--reuse", action="store_true", help="take the peers' figures from the last run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cap", type=float, default=30, help="seconds for a peer's first run")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="for the JSON and the chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no such case: {', '.join(unknown)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    names = [case for word in arguments.cases or SUITES for case in SUITES.get(word, [word])]
    cases = [reference_case(name) if name in REFERENCE_CASES else held_out_case(name) for name in names]
    peers = [peer for peer in PEERS if any(word.lower() in peer.lower() for word in arguments.peers)]
    if "BRIDGESTAN" not in os.environ:
        peers = [peer for peer in peers if PEERS[peer][0] != "nutpie_stan"]
    seeds = range(1, arguments.seeds + 1)
    figures = arguments.output / "speed.json"
    arguments.output.mkdir(parents=True, exist_ok=True)
    saved = _SAVED.validate_json(figures.read_bytes()) if figures.exists() else {}

    use_one_core()
    if not arguments.peers_only:
        from mixwell.engine.run import warm_up

        warm_up()
    for name, case in zip(names, cases, strict=True):
        print(name, file=sys.stderr)
        if not (arguments.reuse and name in saved):
            if peers and not PEERS_PYTHON.exists():
                raise SystemExit("The peers are not installed. Run `make bench`.")
            saved[name] = run_peers(case, peers, seeds, arguments.cap)
        saved[name].entries.pop(MIXWELL, None)
        if not arguments.peers_only:
            run_mixwell(case, saved[name], seeds)
        figures.write_bytes(_SAVED.dump_json(saved))

    suites = {
        f"{title.capitalize()} cases": chosen
        for title, members in SUITES.items()
        if (chosen := {name: saved[name] for name in names if name in members})
    }
    print(report(suites, len(seeds)))
    if not any(peer.startswith("nutpie, Stan") for name in names for peer in saved[name].entries):
        print("\nnutpie did not run on compiled Stan, which needs BRIDGESTAN and is often its faster form.")
    draw_chart({name: saved[name] for name in names}, arguments.output / "speed.svg")
    ours = [saved[name].entries[MIXWELL] for name in names if not arguments.peers_only]
    sys.exit(any(run.disagreements for entry in ours for run in entry.runs))


if __name__ == "__main__":
    main()
