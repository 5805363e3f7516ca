"""What the left of `~` says besides the outcome, as in `y | cens(c) + weights(w)`: brms's addition terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.data import Data
from mixwell.data.spelling import quoted
from mixwell.errors import InputError, Problem, column_refusal
from mixwell.frontends.formula.code import Code, call, concatenate, indicator, joined
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.links import over
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import label
from mixwell.numerics.arrays import Flags, Floats

_ARGUMENTS = {
    "trials": ("x",),
    "cens": ("x", "y2"),
    "trunc": ("lb", "ub"),
    "se": ("x", "sigma"),
    "weights": ("x", "scale"),
}
_SWITCHES = ("sigma", "scale")
_WAYS_ROUND = {
    "rate": "Add `offset(log(t))` on the right.",
    "subset": "Send only those rows.",
    "mi": 'Drop the rows with `"missing": "drop"`, or make the values parameters in model text.',
    "thres": "List the classes in `levels`.",
}
# Bambi's functions of the outcome, and the addition that each stands for.
_WRAPPERS = {"censored": "cens", "truncated": "trunc", "weighted": "weights"}
_WRAPPERS |= dict.fromkeys(("p", "prop", "proportion"), "trials")
_CENSORING = {"left": -1, "none": 0, "right": 1, "interval": 2}


@dataclass(frozen=True)
class Left:
    outcome: Node
    additions: Mapping[str, Mapping[str, Node]]
    """Each one's arguments by name."""

    def variables(self) -> Iterator[Node]:
        """Every expression that reads the data."""
        yield self.outcome
        for arguments in self.additions.values():
            yield from (node for name, node in arguments.items() if name not in _SWITCHES)

    def is_on(self, addition: str, switch: str) -> bool:
        node = self.additions.get(addition, {}).get(switch)
        if node and label(node).lower() not in ("true", "t", "false", "f"):
            raise formula_error(f"`{switch}` must be TRUE or FALSE.", node)
        return node is not None and label(node).lower() in ("true", "t")


@dataclass(frozen=True)
class Recording:
    """How the outcome was recorded, as arguments of the model language's wrappers."""

    bounds: Mapping[str, Code] = field(default_factory=dict)
    flags: Mapping[str, Code] = field(default_factory=dict)
    weights: Code | None = None
    se: Code | None = None
    row_weights: Floats | float = 1.0
    typical_se: float = 0
    exact_share: float = 1
    """Of the rows, those that are not censored on the left or right."""

    def around(self, likelihood: Code) -> Code:
        for wrapper, named in (("truncated", self.bounds), ("censored", self.flags)):
            if named:
                likelihood = call(wrapper, likelihood, *(concatenate(f"{k}=", v) for k, v in named.items()))
        return call("weighted", likelihood, self.weights) if self.weights else likelihood


def split_left(left: Node, data: Data) -> Left:
    outcome, calls = left, []
    if left.joins("|"):
        outcome, added = left.operands
        is_sum = added.joins("+") and "-" not in added.operators
        calls = list(added.operands) if is_sum else [added]
    while unwrapped := _unwrapped(outcome):
        outcome = unwrapped[0]
        calls.append(unwrapped[1])
    if outcome.calls("cbind", "mvbind", "c") or outcome.joins("||"):
        detail = "A formula has one outcome. Fit each in a job of its own, or all in model text."
        raise formula_error(f"`{label(outcome)}` is not supported. {detail}", outcome)
    additions: dict[str, Mapping[str, Node]] = {}
    for node in calls:
        name = node.value.removeprefix("resp_") if node.kind == "call" else ""
        if name == "Surv":
            name, arguments = "cens", {"event": node.sole_operand()}
        elif name in _ARGUMENTS:
            arguments = node.arguments(*_ARGUMENTS[name], required=int(name != "trunc"))
        else:
            known = ", ".join(f"`{each}()`" for each in _ARGUMENTS)
            advice = _WAYS_ROUND.get(name, f"It takes {known}, joined by `+`.")
            raise formula_error(f"`{label(node)}` is not supported on the left of `~`. {advice}", node)
        if name in additions:
            raise formula_error(f"`{name}()` is there twice.", node)
        absent = {"Inf", "-Inf", "inf", "-inf", "NULL", "None"} - data.keys()
        additions[name] = {k: each for k, each in arguments.items() if k == "x" or label(each) not in absent}
    _refuse_gaps_in_ends(additions.get("cens", {}).get("y2"), data)
    return Left(outcome, additions)


def _unwrapped(node: Node) -> tuple[Node, Node] | None:
    """The outcome and an addition, if both are written as one call."""
    if node.kind != "call" or len(node.operands) < 2:
        return None
    first, *rest = node.operands
    if node.value == "cbind" and len(rest) == 1:
        trials = replace(node, kind="chain", value="", operators=("+",))
        return first, replace(node, value="trials", operands=(trials,))
    if node.value == "Surv" and len(rest) > 1:
        advice = "For late entry write `stop | cens(1 - event) + trunc(lb = start)`."
        raise formula_error(f"Only `Surv(time, event)` is supported. {advice}", node)
    if node.value not in (*_WRAPPERS, "Surv"):
        return None
    # Bambi puts an interval's end before the status.
    operands = rest[::-1] if node.value == "censored" else rest
    return first, replace(node, value=_WRAPPERS.get(node.value, node.value), operands=tuple(operands))


def _refuse_gaps_in_ends(ends: Node | None, data: Data) -> None:
    """Dropping those rows would leave only the intervals."""
    if ends and ends.kind == "name" and ends.value in data and data[ends.value].missing.any():
        advice = "Only intervals use it, so put any number, such as 0, in the other rows."
        raise column_refusal(ends.value, f"has gaps. {advice}")


def read_recording(left: Left, frame: ModelFrame) -> Recording:
    given, recording = left.additions, Recording()
    if bounds := given.get("trunc"):
        sides = {"lb": "lower", "ub": "upper"}
        for node in bounds.values():
            frame.values(frame.code(node), label(node), broadcast=True)
        recording = replace(
            recording, bounds={sides[name]: frame.code(node) for name, node in bounds.items()}
        )
    if "cens" in given:
        flags, kinds = _censoring(given["cens"], frame)
        recording = replace(recording, flags=flags, exact_share=float(np.mean(np.abs(kinds) != 1)))
    if "se" in given:
        code, values = _non_negative(given["se"]["x"], frame)
        recording = replace(recording, se=code, typical_se=float(np.median(values)))
    if "weights" in given:
        code, values = _non_negative(given["weights"]["x"], frame)
        if not values.any():
            raise formula_error("The weights are all 0.", given["weights"]["x"])
        if left.is_on("weights", "scale"):
            code, values = over(code, call("mean", code)), values / values.mean()
        recording = replace(recording, weights=code, row_weights=values)
    return recording


def _non_negative(node: Node, frame: ModelFrame) -> tuple[Code, Floats]:
    code = frame.code(node)
    values = frame.values(code, label(node), broadcast=True)
    if (values < 0).any():
        raise _in_row(node, frame, values < 0, f"{values[values < 0][0]:g}", "It must be 0 or more.")
    return code, values


def _in_row(node: Node, frame: ModelFrame, wrong: Flags, found: str, advice: str) -> InputError:
    row = frame.row_number(int(np.argmax(wrong)))
    detail = f"`{label(node)}` is {found} in row {row} (counting from 0). {advice}"
    return InputError(Problem(detail=detail, pointer="/data", row=row))


def _censoring(arguments: Mapping[str, Node], frame: ModelFrame) -> tuple[dict[str, Code], Floats]:
    """The flags for `censored`, and each row's code in `_CENSORING`."""
    if event := arguments.get("event"):
        return _survival(event, frame)
    node = arguments["x"]
    advice = (
        "Censoring is coded left, none, right and interval, or -1, 0, 1 and 2. To mark the right-censored "
        "rows by a test, write it as `cens(status == 0)`."
    )
    if node.kind == "name" and frame.data[node.value].is_text:
        codes, levels = frame.labels(node.value)
        spelt = _CENSORING | {str(code): code for code in _CENSORING.values()}
        meant = np.array([spelt.get(level.lower(), np.nan) for level in levels])
        kinds, labels = meant[codes], frame.labels_code(node.value)
        if np.isnan(kinds).any():
            raise _in_row(node, frame, np.isnan(kinds), quoted(levels[codes[np.isnan(kinds)][0]]), advice)
        tests = {
            name: joined(" or ", (indicator(labels, levels[k]) for k in np.flatnonzero(meant == code)))
            for name, code in _CENSORING.items()
        }
    else:
        status = frame.code(node)
        kinds = frame.values(status, label(node), broadcast=True)
        if (wrong := ~np.isin(kinds, list(_CENSORING.values()))).any():
            raise _in_row(node, frame, wrong, f"{kinds[wrong][0]:g}", advice)
        tests = {name: concatenate(status.as_factor(), f" == {code}") for name, code in _CENSORING.items()}
        tests |= {"right": status} if np.isin(kinds, (0, 1)).all() else {}
    flags = {name: tests[name].at(node.source) for name, code in _CENSORING.items() if code and code in kinds}
    if "interval" in flags:
        if "y2" not in arguments:
            needs = f"That marks an interval, whose end is the second argument: `cens(status, end)`. {advice}"
            raise _in_row(node, frame, kinds == _CENSORING["interval"], "2 (interval)", needs)
        flags["upper"] = frame.code(arguments["y2"])
    return flags, kinds


def _survival(event: Node, frame: ModelFrame) -> tuple[dict[str, Code], Floats]:
    """R's `Surv` marks the events, by 1 among 0s or by 2 among 1s."""
    code = frame.code(event)
    values = frame.values(code, label(event))
    alive = int(values.max() == 2)
    if (wrong := ~np.isin(values, (alive, alive + 1))).any():
        advice = "`Surv()` takes 0 for censored and 1 for an event, or 1 and 2."
        raise _in_row(event, frame, wrong, f"{values[wrong][0]:g}", advice)
    return {"right": concatenate(code.as_factor(), f" == {alive}")}, 1.0 * (values == alive)
