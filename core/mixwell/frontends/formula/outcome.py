"""The outcome: the left of `~`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.data import Column, from_python
from mixwell.data.spelling import number_in, quoted
from mixwell.errors import column_refusal
from mixwell.frontends.formula.code import Code, data_column, indicator, listed, number, total
from mixwell.frontends.formula.families import FAMILIES
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import label
from mixwell.numerics.arrays import Floats
from mixwell.schema.spec import Formula

_LEVELS = "/model/levels"
_MOST_CLASSES = 200
_EXACT_DIGITS = 17


@dataclass(frozen=True)
class Outcome:
    label: str
    code: Code
    values: Floats
    levels: tuple[str, ...] = ()
    """What 0, 1, ... stand for."""
    recoded: bool = False
    """Whether `code` turns the data's labels into those ranks."""
    name: Code | None = None
    """What the model text calls a recoded outcome."""
    trials: Floats | float = 1.0
    arguments: Mapping[str, Code] = field(default_factory=dict)
    """What the likelihood takes from the data besides the outcome."""


def read_outcome(left: Node, formula: Formula, frame: ModelFrame) -> Outcome:
    kind = FAMILIES[formula.family].outcome
    if formula.levels is not None and kind not in ("binary", "ordered"):
        raise formula_error("`levels` is for the families bernoulli and ordinal.", pointer=_LEVELS)
    node, trials = _split_trials(left, formula)
    name, code = label(node), frame.code(node)
    is_text = node.kind == "name" and frame.data[node.value].is_text
    if kind == "ordered" or formula.levels is not None or (is_text and kind == "binary"):
        return _ranked(node, formula, frame)
    values = frame.values(code, name)
    if trials is None:
        return Outcome(name, code, values)
    trials_code = frame.code(trials)
    counts = frame.values(trials_code, label(trials), broadcast=True)
    return Outcome(name, code, values, trials=counts, arguments={"trials": trials_code})


def _split_trials(left: Node, formula: Formula) -> tuple[Node, Node | None]:
    outcome, trials = left, None
    if left.joins("|") and left.operands[1].calls("trials"):
        outcome, trials = left.operands[0], left.operands[1].sole_operand()
    elif left.calls("cbind") and len(left.operands) == 2:
        outcome, trials = left.operands[0], Node("chain", "", left.position, left.operands, ("+",))
    elif left.joins("|", "||"):
        raise formula_error("On the left of `~`, only `trials(n)` may follow `|`.", left.operands[1])
    needs_trials = FAMILIES[formula.family].outcome == "successes"
    if trials is None and needs_trials:
        detail = f"The family {formula.family} needs `y | trials(n) ~ ...`. For 0 and 1, use bernoulli."
        raise formula_error(detail, left)
    if trials is not None and not needs_trials:
        raise formula_error('An outcome with trials needs `"family": "binomial"`.', pointer="/model/family")
    return outcome, trials


def _ranked(node: Node, formula: Formula, frame: ModelFrame) -> Outcome:
    if node.kind != "name":
        raise formula_error("An outcome with levels must be a column as it stands.", node)
    name, column = node.value, data_column(node.value).at(node.source)
    if formula.levels is not None:  # Any other spelling is refused below.
        frame.take_as_written(name)
    codes, present = frame.labels(name)
    levels = _order(name, present, formula, frame)
    for code, level in enumerate(present):
        if level not in levels:
            row = frame.data[name].row_number(int(np.argmax(codes == code)))
            reason = f"holds {quoted(level)} in row {row} (counting from 0), which is not among `levels`."
            raise column_refusal(name, reason, row)
    ranks = np.array([levels.index(level) for level in present], np.float64)[codes]
    if levels == tuple(map(str, range(len(levels)))):
        return Outcome(name, column, ranks, levels)
    scores = tuple(map(number_in, levels))
    if (
        FAMILIES[formula.family].outcome == "ordered"
        and np.isfinite(scores).all()
        and (np.diff(scores) > 0).all()
    ):
        # Rising numbers keep their own scale, so that ratings of 1 to 5 are predicted as such.
        printed = listed("[", [number(score, _EXACT_DIGITS) for score in scores], "]")
        return Outcome(name, column, ranks, levels, arguments={"scores": printed})
    labels = frame.labels_code(name)
    steps = [(rank, indicator(labels, level)) for rank, level in enumerate(levels) if level in present]
    terms = [test if rank == 1 else number(rank) * test for rank, test in steps if rank or len(steps) == 1]
    return Outcome(name, total(terms).at(node.source), ranks, levels, recoded=True)


def _order(name: str, present: tuple[str, ...], formula: Formula, frame: ModelFrame) -> tuple[str, ...]:
    if formula.levels is not None:
        # Read as cells are, so that "TRUE" and "2.0" match their column.
        codes, spelt = replace(from_python({name: formula.levels})[name], as_written=True).labels()
        read = [spelt[code] if code >= 0 else "" for code in codes]
        # Stored data may have a label that is now read as missing.
        levels = tuple(
            str(given) if not level and given in present else level
            for given, level in zip(formula.levels, read, strict=True)
        )
        if "" in levels or len(set(levels)) < len(levels):
            raise formula_error("`levels` must all differ, and none may be empty or NA.", pointer=_LEVELS)
    elif declared := _declared_order(frame.data[name], present, FAMILIES[formula.family].outcome == "binary"):
        levels = declared
    elif frame.data[name].is_text:
        shown = ", ".join(map(quoted, present[:10]))
        detail = f"The outcome `{name}` is text ({shown}). Give its order in `levels`, lowest first."
        detail += " Or make its type an ordered one." * bool(frame.data[name].declared)
        raise formula_error(detail, pointer=_LEVELS)
    else:
        frame.data[name].numbers()  # Refuses a stray word.
        levels = present
    most = 2 if FAMILIES[formula.family].outcome == "binary" else _MOST_CLASSES
    if not 2 <= len(levels) <= most:
        needed = "2" if most == 2 else f"from 2 to {most}"
        detail = f"The family {formula.family} needs {needed} levels, but `{name}` has {len(levels):,}."
        raise formula_error(detail, pointer=_LEVELS)
    return levels


def _declared_order(column: Column, present: tuple[str, ...], is_binary: bool) -> tuple[str, ...]:
    """The levels that the column's type gives, if it gives any."""
    categories = column.categories
    if is_binary and len(categories) > 2:
        categories = present
    # Unless it is an ordered type, an outcome of 0 and 1 must not swap them.
    if column.declared == "ordered" or (column.has_given_order and not is_binary):
        return categories
    if np.isfinite([number_in(category) for category in categories]).all():
        return tuple(sorted(categories, key=number_in))
    return categories if is_binary else ()
