"""A request's formulas, parsed and expanded: the outcome's, and any for the family's other parameters."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from mixwell.data import Data
from mixwell.frontends.formula.additions import Left, split_left
from mixwell.frontends.formula.code import FORMULA, Code, Source, concatenate
from mixwell.frontends.formula.design.left_out import quoted_names
from mixwell.frontends.formula.expansion import Side, Vocabulary, expand
from mixwell.frontends.formula.families import FAMILIES
from mixwell.frontends.formula.syntax import Node, formula_error, parse_formula
from mixwell.frontends.formula.terms import SPECIALS
from mixwell.frontends.formula.translation import label
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula

_AS_LEVELS = ("C", "factor", "as.factor", "ordered", "as.ordered")
_CONSTANT = re.compile(r"\s*(\w+)\s*=\s*(-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*")


@dataclass(frozen=True)
class Sides:
    left: Left
    right: Side
    others: Mapping[str, Side | Code]
    """By a parameter's name as it was written: its terms, or the number that it is fixed at."""
    places: Mapping[str, Node]
    """Where each of those names stands."""

    def variables(self) -> Iterator[Node]:
        """Every expression that reads the data."""
        yield from self.left.variables()
        for side in (self.right, *self.others.values()):
            yield from side.variables() if isinstance(side, Side) else ()

    def check_names(self, spellings: Collection[tuple[str, ...]], family: str) -> None:
        """`spellings` has the names that each of the family's parameters goes by."""
        for names in spellings:
            if len(given := [name for name in names if name in self.others]) > 1:
                raise formula_error(f"{quoted_names(given)} name one parameter.", self.places[given[1]])
        for name, place in self.places.items():
            if not any(name in names for names in spellings):
                has = quoted_names([names[0] for names in spellings]) or "no other"
                raise formula_error(
                    f"`{name}` is no parameter of the family {family}, which has {has} here. A job has one "
                    "outcome, whose formula is first. For several, or a nonlinear model, write model text.",
                    place,
                )


def read_sides(formula: Formula, data: Data, limits: Limits) -> Sides:
    texts = formula.texts
    limits.enforce(
        "max_model_characters", sum(map(len, texts)), "The formula's length in characters", FORMULA
    )
    pointers = (
        [FORMULA] if isinstance(formula.formula, str) else [f"{FORMULA}/{k}" for k in range(len(texts))]
    )
    written, right = parse_formula(texts[0], limits, pointers[0])
    left, kind = split_left(written, data), FAMILIES[formula.family].outcome
    if left.outcome.calls(*_AS_LEVELS) and kind in ("binary", "ordered", "nominal"):
        left = replace(left, outcome=left.outcome.sole_operand())
    on_left = {node.value for node in written.walk() if node.kind == "name"}
    vocabulary = Vocabulary([name for name in data if name not in on_left], SPECIALS)
    side = _expanded(right, left, vocabulary, kind == "ordered")
    others: dict[str, Side | Code] = {}
    places = {}
    for text, pointer in zip(texts[1:], pointers[1:], strict=True):
        value: Side | Code
        if fixed := _CONSTANT.fullmatch(text):
            place = Node("name", fixed[1], fixed.start(1) + 1, pointer=pointer)
            value = concatenate(fixed[2], needs_brackets=fixed[2][0] == "-").at(Source(pointer))
        else:
            place, right = parse_formula(text, limits, pointer)
            value = _expanded(right, left, vocabulary)
        if label(place) in others:
            raise formula_error(f"`{label(place)}` has two formulas.", place)
        others[label(place)], places[label(place)] = value, place
    return Sides(left, side, others, places)


def _expanded(right: Node, left: Left, vocabulary: Vocabulary, has_thresholds: bool = False) -> Side:
    side = expand(right, vocabulary)
    if has_thresholds:
        side = replace(side, intercept=True)
    if not (side.intercept or side.products or side.groups or side.specials.keys() - {"offset"}):
        raise formula_error("The formula has no terms. For an intercept alone, write `y ~ 1`.", right)
    if any(list(product) == [label(left.outcome)] for product in side.products):
        raise formula_error(f"`{label(left.outcome)}` is on both sides of `~`.", left.outcome)
    return side
