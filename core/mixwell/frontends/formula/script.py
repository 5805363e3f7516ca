"""The model text as it is written: its lines, its names and the priors that the user gave."""

import re

from mixwell.data.table import clean_name
from mixwell.errors import InputError, Problem, pointer, suggestion
from mixwell.frontends.formula import writing
from mixwell.frontends.formula.syntax import parse_prior, refusal
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits


class Script:
    def __init__(self, priors: dict[str, str], limits: Limits) -> None:
        self._limits = limits
        self._priors = priors
        self._keys = {_loose(key): key for key in priors}
        self._settable: list[str] = []
        self._names: set[str] = set()
        self._lines: list[str] = []
        self._length = 0

    def write(self, line: str) -> None:
        self._length += len(line) + 1
        writing.check_length(self._length, self._limits)
        self._lines.append(line)

    def claim(self, name: str) -> str:
        """The code for a name that must be exactly this."""
        if name in self._names:
            raise refusal(f"Two coefficients would be named `{name}`. Rename a column, or wrap it in I().")
        self._names.add(name)
        return writing.quote(name)

    def has(self, name: str) -> bool:
        return name in self._names

    def fresh(self, name: str) -> str:
        """The code for a name like this that is not yet taken."""
        while name in self._names:
            name += "_"
        return self.claim(name)

    def gives(self, name: str) -> bool:
        return self._key(name) is not None

    def prior(self, names: list[str], default: str, shape: str = "") -> str:
        """The user's prior for the first of `names` that has one. `shape` follows the name in `param`."""
        self._settable += names
        key = next(filter(None, map(self._key, names)), None)
        if key is None:
            return default
        place = pointer("model", "priors", key)
        try:
            tree = parse_prior(self._priors[key], place, self._limits)
            prior = writing.code(tree, lambda node: node.value, self._limits)
            TextModel(f"param p{shape} ~ {prior}", {}, limits=self._limits)
        except InputError as error:
            problems = (
                Problem(detail=f"The prior for `{key}`: {p.detail}", pointer=place) for p in error.problems
            )
            raise type(error)(*problems) from None
        return prior

    def parameter(self, name: str, default: str, shape: str = "", *, term: str | None = None) -> str:
        """Declares it and gives its code. A prior for its `term` applies unless it has its own."""
        code = self.claim(name)
        self.write(f"param {code}{shape} ~ {self.prior([name, term or name], default, shape)}")
        return code

    def text(self) -> str:
        used = {self._key(name) for name in self._settable}
        for key in self._priors:
            if key not in used:
                known = list(dict.fromkeys(self._settable))
                shown = ", ".join(f"`{name}`" for name in known[:30])
                detail = f"No prior can be set for `{key}`.{suggestion(key, known)} The names are {shown}."
                raise refusal(detail, pointer=pointer("model", "priors", key))
        return "\n".join(self._lines) + "\n"

    def _key(self, name: str) -> str | None:
        if not self._priors:
            return None
        if name in self._priors:
            return name
        # Spaces may differ around signs, but `a b` and `ab` are two columns.
        return self._keys.get(_loose(name))


def _loose(name: str) -> str:
    return re.sub(
        r" ?([^\w ]) ?", r"\1", clean_name(name.replace("**", "^").replace("`", "").replace('"', "'"))
    )
