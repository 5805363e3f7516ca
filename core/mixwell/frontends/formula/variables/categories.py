"""Categories, with the order of levels, the baseline and the coding that R's or Bambi's spelling asks for."""

from dataclasses import dataclass, replace

from mixwell.data import spelling
from mixwell.errors import column_refusal, suggestion
from mixwell.frontends.formula.code import Code, indicator
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import AS_CATEGORY, label
from mixwell.frontends.formula.variables.base import Definitions, Variable

_ARGUMENTS = {
    "C": ("x", "contrast", "levels", "ref", "base"),
    "T": ("x", "ref"),
    "S": ("x", "omit"),
    "relevel": ("x", "ref"),
}
_FACTOR_ARGUMENTS = ("x", "levels", "ordered")
_ALIASES = {"contr": "contrast", "reference": "ref", "object": "x", "data": "x"}
_TREATMENT = ("Treatment", "treatment", "contr.treatment")
_SUM = ("Sum", "sum", "contr.sum")
_MOST_LEVELS_SHOWN = 10


@dataclass(frozen=True)
class Coding:
    column: str
    levels: tuple[str, ...]
    """Those that occur, in order."""
    omitted: str | None = None
    """The level that has no coefficient: by default the first, or the last if the effects sum to zero."""
    sums_to_zero: bool = False


def category(node: Node, definitions: Definitions) -> Variable:
    frame = definitions.frame
    coding = coding_of(node, frame)
    name, levels, labels = coding.column, coding.levels, frame.labels_code(coding.column)
    frame.limits.enforce("max_parameters", len(levels), f"The number of levels of `{name}`", "/data")
    columns: dict[str | None, Code] = {level: indicator(labels, level).at(node.source) for level in levels}
    omitted = coding.omitted or levels[-1 if coding.sums_to_zero else 0]
    if omitted == frame.labels(name).levels[0] and not coding.sums_to_zero:
        return Variable(label(node), columns, name)
    contrasts = {
        level: column - columns[omitted] if coding.sums_to_zero else column
        for level, column in columns.items()
        if level != omitted
    }
    return Variable(label(node), columns, name, contrasts=contrasts)


def with_contrasts(variable: Variable) -> Variable:
    """With one column fewer than it has levels."""
    (first, _), *others = variable.columns.items()
    if not others:
        reason = f'is "{str(first)[:40]}" in every row, so it has no effect to estimate. Leave it out.'
        raise column_refusal(str(variable.factor), reason)
    return replace(variable, columns=variable.contrasts or dict(others), full_rank=False)


def coding_of(node: Node, frame: ModelFrame) -> Coding:
    """Of `g`, or of calls around it, as in `relevel(factor(g), ref = "b")`."""
    if node.kind == "name":
        return Coding(node.value, frame.labels(node.value).levels)
    if not node.calls(*AS_CATEGORY):
        raise formula_error(f"A category or group must be a column, which `{label(node)}` is not.", node)
    given = node.renamed(_ALIASES).arguments(*_ARGUMENTS.get(node.value, _FACTOR_ARGUMENTS))
    coding = coding_of(given["x"], frame)
    if "levels" in given:
        coding = with_levels(coding, given["levels"])
    if node.calls("relevel"):
        if "ref" not in given:
            raise formula_error('`relevel()` needs a baseline, as in `relevel(g, ref = "b")`.', node)
        first = _at_position(coding, given["ref"]) or _level(coding, given["ref"])
        return replace(coding, levels=(first, *(level for level in coding.levels if level != first)))
    if "contrast" in given:
        coding = _with_contrast(coding, given["contrast"])
    return _with_omitted(replace(coding, sums_to_zero=True) if node.calls("S") else coding, given)


def with_levels(coding: Coding, listed: Node) -> Coding:
    """In the order of a list, which may have levels that no row has."""
    if listed.kind != "list" and not listed.calls("c"):
        raise formula_error('`levels` is a list, such as `c("low", "high")`.', listed)
    found = (_find(coding, item) for item in listed.operands)
    levels = tuple(dict.fromkeys(level for level in found if level is not None))
    if len(levels) < len(coding.levels):
        stray = next(level for level in coding.levels if level not in levels)
        raise formula_error(
            f"`{coding.column}` holds {spelling.quoted(stray)}, which `levels` lacks.", listed
        )
    return replace(coding, levels=levels)


def _with_contrast(coding: Coding, contrast: Node) -> Coding:
    if contrast.value == "contr.SAS":
        return replace(coding, omitted=coding.levels[-1], sums_to_zero=False)
    if contrast.value not in (*_TREATMENT, *_SUM):
        raise formula_error(
            f'The coding `{label(contrast)[:40]}` is not supported. There are `C(g, ref = "b")` and '
            "`C(g, Sum)`, and `mo(g)` for ordered levels. For any other, send its columns as numbers.",
            contrast,
        )
    coding = replace(coding, sums_to_zero=contrast.value in _SUM)
    # R's functions take the number of levels first.
    names = ("n", "base") if contrast.value.startswith("contr.") else ("ref", "omit")
    return _with_omitted(coding, contrast.renamed(_ALIASES).arguments(*names, required=0))


def _with_omitted(coding: Coding, given: dict[str, Node]) -> Coding:
    if base := given.get("base"):
        return replace(coding, omitted=_at_position(coding, base) or _level(coding, base))
    chosen = given.get("ref") or given.get("omit")
    return replace(coding, omitted=_level(coding, chosen)) if chosen else coding


def _at_position(coding: Coding, node: Node) -> str | None:
    """To R, a number is a level's position, counted from 1."""
    position = float(node.value) if node.kind == "number" else 0.0
    return coding.levels[int(position) - 1] if 1 <= position <= len(coding.levels) else None


def _level(coding: Coding, node: Node) -> str:
    level = _find(coding, node)
    if level is None:
        shown = ", ".join(map(spelling.quoted, coding.levels[:_MOST_LEVELS_SHOWN]))
        advice = suggestion(node.value, coding.levels) or f" Its levels start with {shown}."
        raise formula_error(f"No row of `{coding.column}` has the level `{label(node)[:40]}`.{advice}", node)
    return level


def _find(coding: Coding, node: Node) -> str | None:
    """As written or, since `2.0` and `TRUE` are read as `2` and `1` in a table, by value."""
    written = node.value if node.kind in ("text", "name") else label(node)
    if written in coding.levels:
        return written
    value = spelling.number_in(written)
    return next((level for level in coding.levels if spelling.number_in(level) == value), None)
