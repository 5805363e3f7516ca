"""The tables and the chart of `benchmarks.speed`."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.contest import MIXWELL, PEERS, Contest, Entry

_LEGEND = """\
A figure is the least bulk ESS of any parameter per second of sampling, warm-up included, for 4 chains of
1,000 draws on one core, as a median over the seeds. "Squares" is the same for squared deviations.
NumPyro has a dense metric up to 50 parameters, and a diagonal one beyond.
¹ Fewer seeds: on the first it had under a third of the best peer's speed, or a later one met the time cap.
"> t s" was stopped at the time cap, or once not even the largest possible ESS could match the best peer.
✗ A run disagreed with the reference; a peer with no majority of right runs is not counted as the best."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def report(suites: Mapping[str, Mapping[str, Contest]], seeds: int) -> str:
    parts = []
    for title, contests in suites.items():
        names = [
            n
            for n in [MIXWELL, *sorted(PEERS, key=str.lower)]
            if any(n in c.entries for c in contests.values())
        ]
        header = ["Sampler", *(f"`{case}`" for case in contests)]
        speeds = [[n, *(_speed(c.entries.get(n), seeds) for c in contests.values())] for n in names]
        compiling = [[n, *(_compiling(c.entries.get(n)) for c in contests.values())] for n in names]
        parts += [f"### {title}", "ESS per second:", table(header, speeds)]
        if ratios := list(_ratios(contests)):
            parts.append(
                table(["Case", "Best peer", "Mixwell against it", "Squares, against the best"], ratios)
            )
        parts += ["Seconds of compiling:", table(header, compiling)]
    return "\n\n".join([*parts, _LEGEND, *_faults(suites)])


def _speed(entry: Entry | None, seeds: int) -> str:
    if entry is None:
        return ""
    if not entry.runs:
        return f"> {entry.cut_off:.2g} s"
    wrong = any(run.disagreements for run in entry.runs)
    return f"{entry.speed:,.0f}" + "¹" * (len(entry.runs) < seeds) + " ✗" * wrong


def _compiling(entry: Entry | None) -> str:
    return f"{entry.runs[0].compile_seconds:.2g}" if entry and entry.runs else ""


def _ratios(contests: Mapping[str, Contest]) -> Iterator[list[str]]:
    ratios = []
    for case, contest in contests.items():
        ours, rivals = contest.entries.get(MIXWELL), contest.rivals
        if ours and rivals:
            best = max(rivals, key=lambda name: rivals[name].speed)
            squares = max(entry.speed_of_squares for entry in rivals.values())
            ratios.append((ours.speed / contest.best_speed, ours.speed_of_squares / squares))
            yield [f"`{case}`", best, *(f"{ratio:.1f}×" for ratio in ratios[-1])]
    if len(ratios) > 1:
        means = (
            statistics.geometric_mean(max(r, 1e-9) for r in column) for column in zip(*ratios, strict=True)
        )
        yield ["Geometric mean", "", *(f"{mean:.1f}×" for mean in means)]


def _faults(suites: Mapping[str, Mapping[str, Contest]]) -> Iterator[str]:
    for contests in suites.values():
        for case, contest in contests.items():
            if not contest.reference:
                yield f"`{case}` was not checked: it takes its reference from a peer, and none ran."
            for name, entry in contest.entries.items():
                yield from (
                    f"✗ {name} on `{case}`: {r.disagreements[0]}" for r in entry.runs if r.disagreements
                )


def draw_chart(contests: Mapping[str, Contest], path: Path) -> None:
    """Mixwell and each peer's best configuration, as dots, since bars mean nothing on a logarithmic axis."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.3 + 0.36 * len(contests)), layout="constrained")
    axes = figure.subplots()
    styles = {MIXWELL: ("o", "#0072b2"), "nutpie": ("s", "#e69f00"), "stanli": ("^", "#009e73")}
    for family, (marker, colour) in (styles | {"NumPyro": ("D", "#cc79a7")}).items():
        speeds = [
            max((e.speed for n, e in c.entries.items() if n.startswith(family) and e.counts), default=np.nan)
            for c in contests.values()
        ]
        if np.isfinite(speeds).any():
            axes.plot(speeds, list(contests), marker, color=colour, label=family, markersize=7)
    axes.set(xscale="log", xlabel="Least bulk ESS per second on one core, warm-up included")
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path)
