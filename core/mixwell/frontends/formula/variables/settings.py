"""The settings of a term, such as `k = 20`, and the numbers that a term learns, as model text."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from mixwell.frontends.formula.code import Code, listed, number
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import label, truth_of
from mixwell.numerics.arrays import Floats

T = TypeVar("T")
EXACT_DIGITS = 17
_NOTHING = ("NULL", "NA", "None")


class Settings:
    """The arguments of a call. The first is the variable, and `aliases` are other libraries' names."""

    def __init__(
        self, call: Node, frame: ModelFrame, *names: str, aliases: Mapping[str, str] = {}, required: int = 1
    ) -> None:
        self.call, self.frame = call, frame
        given = call.renamed(aliases).arguments(*names, required=required)
        self.x = given.get(names[0], call)
        self.given = {
            name: node
            for name, node in given.items()
            if node.kind != "name" or node.value not in _NOTHING or node.value in frame.data
        }

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def predictor(self, least_distinct: int = 2) -> tuple[Code, Floats]:
        """The variable, and its value in each training row."""
        code = self.frame.code(self.x)
        values = self.frame.values(code, label(self.x))
        if (distinct := len(np.unique(values))) < least_distinct:
            detail = f"`{label(self.call)}` needs {least_distinct} distinct values of `{label(self.x)}`"
            raise formula_error(f"{detail}, and there are {distinct}.", self.call)
        return code, values

    def numbers(self, name: str) -> Floats:
        values = np.atleast_1d(self.frame.constant(self.given[name]))
        if values.ndim > 1 or not np.isfinite(values).all():
            raise self.refusal(name, "finite numbers")
        return values

    def positive(self, name: str, default: float | None = None) -> float:
        values = self._given_or(name, default)
        if len(values) != 1 or values[0] <= 0:
            raise self.refusal(name, "one positive number")
        return float(values[0])

    def whole(self, name: str, least: int, most: int, default: int | None = None) -> int:
        values = self._given_or(name, default)
        if len(values) != 1 or not least <= values[0] <= most or values[0] % 1:
            raise self.refusal(name, f"a whole number from {least} to {most:,}")
        return int(values[0])

    def truth(self, name: str, default: bool = False) -> bool:
        return truth_of(self.given[name]) if name in self else default

    def choice(self, name: str, options: Mapping[str, T], advice: str = "") -> T:
        """The first option is the default."""
        word = self.given[name].value if name in self else next(iter(options))
        if word not in options:
            raise self.refusal(name, "one of " + ", ".join(f'"{option}"' for option in options), advice)
        return options[word]

    def refusal(self, name: str, what: str, advice: str = "") -> Exception:
        node = self.given.get(name, self.call)
        found = f", not `{label(node)[:40]}`" if name in self else ""
        return formula_error(f"In `{self.call.value}()`, `{name}` must be {what}{found}.{advice}", node)

    def _given_or(self, name: str, default: float | None) -> Floats:
        return self.numbers(name) if name in self else np.array([] if default is None else [default])


def printed_knots(knots: Floats, digits: int) -> Code:
    """With so many digits of the smallest gap between them."""
    gaps = np.diff(knots)
    places = digits - math.floor(math.log10(gaps[gaps > 0].min()))
    return listed("[", [number(round(knot, places), EXACT_DIGITS) for knot in knots.tolist()], "]")
