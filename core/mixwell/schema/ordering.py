"""The order in which a formula's estimates are read: coefficients, then scales, then group effects.

It is found from the model text that the formula became, which is all that a client has.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

from mixwell.schema.result import Estimate

Row = TypeVar("Row", bound=Estimate)

_DECLARATION = re.compile(
    r"^(?P<kind>param|report) (?:`(?P<quoted>(?:[^`\n]|``)+)`|(?P<plain>[\w.]+))"
    r"(?P<dimensions>\[[^~\n]*?\](?=:| ~|$))?(?:: (?P<constraint>\w+))?",
    re.MULTILINE,
)
_INTERCEPT = re.compile(r"(.+_)?Intercept|threshold")


class Section(IntEnum):
    COEFFICIENTS = 0
    SCALES = 1
    """With correlations, shapes and the family's other parameters."""
    GROUP_EFFECTS = 2


class Rank(NamedTuple):
    section: Section
    predictor: int = 0
    """Which of the formula's linear predictors a coefficient is in."""
    is_slope: bool = True


def ranks(names: Sequence[str], model_text: str) -> list[Rank]:
    """For names of variables or of their elements."""
    sections = {}
    for found in _DECLARATION.finditer(model_text):
        name = found["plain"] or found["quoted"].replace("``", "`")
        sections[name] = _section(name, found, model_text.partition("\n")[0])
    prefixes = [name.removesuffix("Intercept") for name in sections if name.endswith("_Intercept")]

    def rank(name: str) -> Rank:
        stems = [name, *(name[: bracket.start()] for bracket in re.finditer(r"\[", name))]
        variable = next((stem for stem in stems if stem in sections), name)
        if (section := sections.get(variable, Section.COEFFICIENTS)) is not Section.COEFFICIENTS:
            return Rank(section)
        own = [(len(prefix), k) for k, prefix in enumerate(prefixes, 1) if variable.startswith(prefix)]
        return Rank(section, max(own, default=(0, 0))[1], not _INTERCEPT.fullmatch(variable))

    return list(map(rank, names))


def in_reading_order(rows: Sequence[Row], model_text: str | None) -> list[Row]:
    """Without a formula's `model_text`, the rows stay in the order that the user wrote."""
    if model_text is None:
        return list(rows)
    keys = ranks([row.name for row in rows], model_text)
    return [rows[k] for k in sorted(range(len(rows)), key=keys.__getitem__)]


def _section(name: str, declaration: re.Match[str], title: str) -> Section:
    is_report = declaration["kind"] == "report"
    # The skew of `skew_normal` is the one parameter of a family that has no constraint.
    is_skew = "family skew_normal" in title and re.fullmatch(r"(.+_)?alpha", name)
    if declaration["constraint"] not in (None, "ordered") or is_skew or (is_report and "_corr[" in name):
        return Section.SCALES
    is_by_group = "|" in name and (is_report or declaration["dimensions"])
    return Section.GROUP_EFFECTS if is_by_group else Section.COEFFICIENTS
