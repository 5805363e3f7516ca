"""The outcome: the left of `~`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.data import Column, from_python
from mixwell.data.spelling import number_in, quoted
from mixwell.errors import column_refusal
from mixwell.frontends.formula.additions import Left, Recording, read_recording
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
_ANSWERS = (("no", "yes"), ("n", "y"), ("false", "true"))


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
    recording: Recording = field(default_factory=Recording)


def read_outcome(left: Left, formula: Formula, frame: ModelFrame) -> Outcome:
    kind, node = FAMILIES[formula.family].outcome, left.outcome
    if formula.levels is not None and kind not in ("binary", "ordered", "nominal"):
        raise formula_error(
            "`levels` is for the families bernoulli, ordinal and categorical.", pointer=_LEVELS
        )
    _check_additions(left, formula)
    name, code = label(node), frame.code(node)
    is_text = node.kind == "name" and frame.data[node.value].is_text
    if kind in ("ordered", "nominal") or formula.levels is not None or (is_text and kind == "binary"):
        outcome = _ranked(node, formula, frame)
    else:
        outcome = Outcome(name, code, frame.values(code, name))
    if trials := left.additions.get("trials"):
        trials_code = frame.code(trials["x"])
        counts = frame.values(trials_code, label(trials["x"]), broadcast=True)
        outcome = replace(outcome, trials=counts, arguments={"trials": trials_code})
    return replace(outcome, recording=read_recording(left, frame))


def _check_additions(left: Left, formula: Formula) -> None:
    family, given, name = FAMILIES[formula.family], left.additions, formula.family
    if family.outcome == "successes" and "trials" not in given:
        detail = f"The family {name} needs `y | trials(n) ~ ...`. For 0 and 1, use bernoulli."
        raise formula_error(detail, left.outcome)
    if "trials" in given and family.outcome != "successes":
        detail = 'An outcome with trials needs `"family": "binomial"`, or beta_binomial.'
    elif "se" in given and not family.takes_se:
        detail = f"`se()` is for the families gaussian and student_t, not {name}."
    elif given.keys() & {"cens", "trunc"} and family.outcome in ("binary", "ordered", "nominal"):
        detail = f"`cens()` and `trunc()` are for numbers and counts, not for the classes of {name}."
    else:
        return
    raise formula_error(detail, pointer="/model/family")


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
    elif FAMILIES[formula.family].outcome == "nominal":
        levels = present
    elif declared := _declared_order(frame.data[name], present, FAMILIES[formula.family].outcome == "binary"):
        levels = declared
    elif answers := _as_answers(present):
        levels = answers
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


def _as_answers(present: tuple[str, ...]) -> tuple[str, ...]:
    """No before yes, if that is all that the labels say."""
    spelt = {level.lower(): level for level in present}
    pairs = (pair for pair in _ANSWERS if spelt.keys() <= set(pair) and len(spelt) == len(present))
    return tuple(spelt.get(answer, answer) for answer in next(pairs, ()))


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
