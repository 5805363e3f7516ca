"""A plan's parameters: their names, which must all differ, and their priors, which the user may give."""

import re
from copy import copy
from dataclasses import dataclass, field

from mixwell.data.table import clean_name
from mixwell.errors import InputError, Problem, pointer, suggestion
from mixwell.frontends.formula.code import Code, Source, concatenate, identifier
from mixwell.frontends.formula.syntax import HORSESHOE, Node, formula_error, parse_prior
from mixwell.frontends.formula.translation import check_length, translate
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits

EVERY_COEFFICIENT = "*"
_MOST_NAMES_SHOWN = 30


@dataclass(frozen=True)
class Parameter:
    name: Code
    prior: Code
    dimensions: tuple[Code, ...] = ()
    constraint: str = ""

    def heading(self) -> Code:
        """Its declaration, up to the prior."""
        shaped = self.name.indexed(*self.dimensions) if self.dimensions else self.name
        return concatenate("param ", shaped, f": {self.constraint}" if self.constraint else "", " ~ ")

    def declaration(self) -> Code:
        return concatenate(self.heading(), self.prior).at(self.prior.source)


@dataclass
class _Taken:
    names: set[str] = field(default_factory=set)
    characters: int = 0


class Names:
    """Hands out each name of the model text once."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._taken, self._prefix = limits, _Taken(), ""

    def within(self, prefix: str) -> "Names":
        """The same names, for a linear predictor whose own all start with `prefix`."""
        view = copy(self)
        view._prefix = prefix
        return view

    def __contains__(self, name: str) -> bool:
        return self._full(name) in self._taken.names

    def exact(self, name: str) -> Code:
        full = self._full(name)
        if name in self:
            detail = f"Two coefficients would be named `{full}`. Rename a column, or wrap it in I()."
            raise formula_error(detail)
        self._taken.names.add(full)
        # Every name is printed, so a plan that is far too large stops here, before it is complete.
        self._taken.characters += len(full)
        check_length(self._taken.characters, self._limits)
        return identifier(full)

    def fresh(self, name: str) -> Code:
        """`name`, or one like it if that is taken."""
        while name in self:
            name += "_"
        return self.exact(name)

    def _full(self, name: str) -> str:
        """A hidden name keeps its dot in front."""
        return f".{self._prefix}{name[1:]}" if name.startswith(".") else self._prefix + name


class Priors:
    """The priors that the user gave, by the names of coefficients and terms."""

    def __init__(self, given: dict[str, str], limits: Limits) -> None:
        self._limits = limits
        self._given = given
        self._keys = {_normalised(key): key for key in given}
        self._parsed: dict[str, Node] = {}
        self._settable: list[str] = []
        self.defaulted: list[str] = []
        """The names that were left to their default priors."""
        self._prefixes: tuple[str, ...] = ("",)

    def within(self, *prefixes: str) -> "Priors":
        """The same priors, for a linear predictor whose names go by these prefixes, the most exact first."""
        view = copy(self)
        view._prefixes = prefixes
        return view

    def __contains__(self, name: str) -> bool:
        return any(self._key(prefix + name) is not None for prefix in self._prefixes)

    @property
    def has_horseshoe(self) -> bool:
        return any(self._parse(key).value == HORSESHOE for key in self._given)

    def horseshoe(self, *names: str) -> Node | None:
        """The user's prior for the first of `names` that has one, if that is a horseshoe."""
        key = self._first_key(names)
        return self._parse(key) if key and self._parse(key).value == HORSESHOE else None

    def applied(self, parameter: Parameter, *names: str) -> Parameter:
        """With the user's prior for the first of `names` that has one, in place of its default."""
        key = self._first_key(names)
        if key is None:
            self.defaulted.append(self._prefixes[0] + names[0])
            return parameter
        place = pointer("model", "priors", key)
        try:
            if self._parse(key).value == HORSESHOE:
                raise formula_error("A horseshoe is for coefficients other than the intercept, as under `*`.")
            text = str(translate(self._parse(key), concatenate, self._limits))
            prior = concatenate(text).at(Source(place))
            # Checked alone, so without the dimensions that only the data can size.
            sizes = tuple(size for size in parameter.dimensions if str(size).isdigit())
            alone = Parameter(identifier("p"), prior, sizes, parameter.constraint)
            TextModel(str(alone.declaration()), {}, "refuse", self._limits)
        except InputError as error:
            details = (f"The prior for `{key}`: {problem.detail}" for problem in error.problems)
            raise type(error)(*(Problem(detail=detail, pointer=place) for detail in details)) from None
        return Parameter(parameter.name, prior, parameter.dimensions, parameter.constraint)

    def check_all_applied(self) -> None:
        used = {self._key(name) for name in self._settable}
        for key in self._given:
            if key not in used:
                known = list(dict.fromkeys(self._settable))
                shown = ", ".join(f"`{name}`" for name in known[:_MOST_NAMES_SHOWN])
                detail = f"No prior can be set for `{key}`.{suggestion(key, known)} The names are {shown}."
                raise formula_error(detail, pointer=pointer("model", "priors", key))

    def _first_key(self, names: tuple[str, ...]) -> str | None:
        """A prior for all comes last, whatever its prefix."""
        full = [prefix + name for prefix in self._prefixes for name in names if name != EVERY_COEFFICIENT]
        full += [prefix + name for prefix in self._prefixes for name in names if name == EVERY_COEFFICIENT]
        self._settable += full
        return next(filter(None, map(self._key, full)), None)

    def _parse(self, key: str) -> Node:
        if key not in self._parsed:
            self._parsed[key] = parse_prior(self._given[key], pointer("model", "priors", key), self._limits)
        return self._parsed[key]

    def _key(self, name: str) -> str | None:
        if not self._given:
            return None
        return name if name in self._given else self._keys.get(_normalised(name))


def _normalised(name: str) -> str:
    """Spaces may differ around signs, but `a b` and `ab` are two columns."""
    plain = clean_name(name.replace("**", "^").replace("`", "").replace('"', "'"))
    return re.sub(r" ?([^\w ]) ?", r"\1", plain)
