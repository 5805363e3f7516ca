"""The left of `~`."""

from dataclasses import dataclass

import numpy as np

from mixwell.data import from_python
from mixwell.data.spelling import number_in, quoted
from mixwell.errors import column_refusal
from mixwell.frontends.formula import writing
from mixwell.frontends.formula.frame import Frame
from mixwell.frontends.formula.syntax import Node, refusal
from mixwell.numerics.arrays import Floats
from mixwell.schema.spec import Formula

_LEVELS = "/model/levels"
_MOST_CLASSES = 200


@dataclass(frozen=True)
class Outcome:
    label: str
    code: str
    values: Floats
    levels: tuple[str, ...] = ()
    """What 0, 1, ... stand for."""
    recoded: bool = False
    scores: tuple[float, ...] = ()
    """The levels, if they are rising numbers other than 0, 1, ... The outcome then keeps its own scale."""
    trials: str = ""
    trial_counts: Floats | float = 1.0


def read_outcome(left: Node, formula: Formula, frame: Frame) -> Outcome:
    if formula.levels is not None and formula.family not in ("bernoulli", "ordinal"):
        raise refusal("`levels` is for the families bernoulli and ordinal.", pointer=_LEVELS)
    node, trials = _split_trials(left, formula)
    label, code = writing.label(node), frame.code(node)
    is_text = node.kind == "name" and frame.data[node.value].is_text
    if (
        formula.family == "ordinal"
        or formula.levels is not None
        or (is_text and formula.family == "bernoulli")
    ):
        return _ranked(node, formula, frame)
    values = frame.values(code, label)
    if trials is None:
        return Outcome(label, code, values)
    total = frame.code(trials)
    counts = frame.values(total, writing.label(trials), stretch=True)
    return Outcome(label, code, values, trials=total, trial_counts=counts)


def _split_trials(left: Node, formula: Formula) -> tuple[Node, Node | None]:
    outcome, trials = left, None
    if left.joins("|") and left.operands[1].calls("trials"):
        outcome, trials = left.operands[0], writing.sole_operand(left.operands[1])
    elif left.calls("cbind") and len(left.operands) == 2:
        outcome, trials = left.operands[0], Node("chain", "", left.position, left.operands, ("+",))
    elif left.joins("|", "||"):
        raise refusal("On the left of `~`, only `trials(n)` may follow `|`.", left.operands[1])
    if trials is None and formula.family == "binomial":
        raise refusal("The family binomial needs `y | trials(n) ~ ...`. For 0 and 1, use bernoulli.", left)
    if trials is not None and formula.family != "binomial":
        raise refusal('An outcome with trials needs `"family": "binomial"`.', pointer="/model/family")
    return outcome, trials


def _ranked(node: Node, formula: Formula, frame: Frame) -> Outcome:
    if node.kind != "name":
        raise refusal("An outcome with levels must be a column as it stands.", node)
    name = node.value
    codes, present = frame.labels(name)
    levels = _order(name, present, formula, frame)
    for code, level in enumerate(present):
        if level not in levels:
            row = frame.data[name].row_number(int(np.argmax(codes == code)))
            reason = f"holds {quoted(level)} in row {row} (counting from 0), which is not among `levels`."
            raise column_refusal(name, reason, row)
    ranks = np.array([levels.index(level) for level in present], np.float64)[codes]
    if levels == tuple(map(str, range(len(levels)))):
        return Outcome(name, writing.column(name), ranks, levels)
    scores = tuple(map(number_in, levels))
    if formula.family == "ordinal" and np.isfinite(scores).all() and (np.diff(scores) > 0).all():
        return Outcome(name, writing.column(name), ranks, levels, scores=scores)
    steps = [(rank, writing.has_level(name, level)) for rank, level in enumerate(levels) if level in present]
    terms = [test if rank == 1 else f"{rank} * {test}" for rank, test in steps if rank or len(steps) == 1]
    return Outcome(name, writing.summed(terms), ranks, levels, recoded=True)


def _order(name: str, present: tuple[str, ...], formula: Formula, frame: Frame) -> tuple[str, ...]:
    if formula.levels is not None:
        # Read as cells are, so that "TRUE" and "2.0" match their column.
        codes, spelt = from_python({name: formula.levels})[name].labels()
        if len(spelt) != len(codes):
            raise refusal("`levels` must all differ, and none may be empty or NA.", pointer=_LEVELS)
        levels = tuple(spelt[code] for code in codes)
    elif frame.data[name].is_text:
        shown = ", ".join(map(quoted, present[:10]))
        detail = f"The outcome `{name}` is text ({shown}). Give its order in `levels`, lowest first."
        raise refusal(detail, pointer=_LEVELS)
    else:
        frame.data[name].numbers()  # Refuses a stray word.
        levels = present
    most = 2 if formula.family == "bernoulli" else _MOST_CLASSES
    if not 2 <= len(levels) <= most:
        needed = "2" if most == 2 else f"from 2 to {most}"
        detail = f"The family {formula.family} needs {needed} levels, but `{name}` has {len(levels):,}."
        raise refusal(detail, pointer=_LEVELS)
    return levels
