"""The functions that a rewritten program gains: from `functions/*.stan`, or generated for a call."""

import functools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from mixwell.frontends.stan.language.parser import parse
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import INT, REAL, Function, Type
from mixwell.frontends.stan.rewrite.values import Value, call_text

PREFIX = "mixwell_"
_FOLDER = Path(__file__).with_name("functions")
# In the files, a definition starts at the left margin, and so does its closing brace unless it is one line.
_DEFINITION = re.compile(rf"^\w[^(\n]* {PREFIX}(\w+)\((?:.*\}}$|(?s:.*?)^\}})", re.MULTILINE)
_NAME = re.compile(r'"[^"]*"|\b([A-Za-z]\w*)(\s*\()?')


class Library:
    """Collects the definitions that one program needs."""

    def __init__(self) -> None:
        self._generated: dict[str, str] = {}

    def define(self, result: Type, arguments: str, body: str, suffix: str = "") -> str:
        """The name of a function with this definition."""
        key = f"{result} @({arguments}) {{ {body} }}"
        return self._generated.setdefault(key, f"{PREFIX}{len(self._generated)}{suffix}")

    def supply(self, name: str, arguments: Sequence[Value]) -> str | None:
        """The call of our own version of a built-in function, if there is one for these types."""
        types, texts = [value.type for value in arguments], [value.text for value in arguments]
        if name == "log_mix" and len(types) == 2:
            return call_text(self._log_mix(types), texts)
        if any(_accepts(function, types) for function in _overloads(name)):
            return call_text(PREFIX + name, texts)
        scalars = list(map(_scalar, types))
        scalar = next((function for function in _overloads(name) if _accepts(function, scalars)), None)
        if not scalar or max(kind.axes for kind in types) > 1 or not name.endswith("_rng"):
            return None
        size, elements = element_loop(types)
        draw = call_text(PREFIX + name, [element.text for element in elements])
        body = f"array[{size}] {scalar.result} r; for (i in 1:{size}) r[i] = {draw};"
        function = self.define(Type(scalar.result.element, 1), declare(types), f"{body} return r;", "_rng")
        return call_text(function, texts)

    def _log_mix(self, types: Sequence[Type]) -> str:
        """Generated, because it has fifteen signatures. An array of vectors is one mixture for each."""
        term = "log_sum_exp(log(to_vector(x0)) + to_vector({}))"
        body = f"return {term.format('x1')};"
        if types[1].axes > 1:
            # With a running total, stanli's gradient takes time in the square of the length.
            loop = f"for (i in 1:size(x1)) terms[i] = {term.format('x1[i]')};"
            body = f"vector[size(x1)] terms; {loop} return sum(terms);"
        return self.define(REAL, declare(types), body)

    def text(self, program: str, taken: Collection[str]) -> str:
        """All that `program` calls. No variable in it has a name in `taken`, as Stan would refuse that."""
        generated = "\n".join(key.replace("@", name, 1) for key, name in self._generated.items())
        texts, seen, latest = [generated], set[str](), program + generated
        while new := (set(re.findall(rf"\b{PREFIX}(\w+)", latest)) & _definitions().keys()) - seen:
            seen |= new
            texts.append(latest := "\n".join(_definitions()[name] for name in sorted(new)))

        def rename(match: re.Match[str]) -> str:
            return f"{PREFIX}local_{match[1]}" if match[1] in taken and not match[2] else match[0]

        names = [*self._generated.values(), *(PREFIX + n for n in sorted(seen))]
        return _NAME.sub(rename, "\n".join([*texts, *map(_decoy, names)]))


def _decoy(name: str) -> str:
    """An overload that is never called, to stop Stan's compiler from inlining the function.

    It would repeat an argument's expression at each use. stanli inlines it later, and evaluates each once.
    """
    return f"real {name}(array[,,,,,,,] real x) {{ return 0; }}"


def declare(types: Sequence[Type]) -> str:
    return ", ".join(f"{kind} x{i}" for i, kind in enumerate(types))


def element_loop(types: Sequence[Type]) -> tuple[str, list[Value]]:
    """For a loop over `i` in a function with `declare(types)`: its length, and each argument's element."""
    first = next(i for i, kind in enumerate(types) if kind.axes)
    texts = [f"x{i}[i]" if kind.axes else f"x{i}" for i, kind in enumerate(types)]
    return f"size(x{first})", [
        Value(text, _scalar(kind), ()) for text, kind in zip(texts, types, strict=True)
    ]


def _scalar(kind: Type) -> Type:
    return INT if kind.element == "int" else REAL


def is_supplied(name: str) -> bool:
    return name in _definitions()


def _accepts(function: Function, types: Sequence[Type]) -> bool:
    wanted = [kind for _, kind in function.arguments]
    return len(wanted) == len(types) and all(
        given == kind or (given.element == "int" and Type("real", given.depth) == kind)
        for given, kind in zip(types, wanted, strict=True)
    )


@functools.cache
def _overloads(name: str) -> list[Function]:
    if not is_supplied(name):
        return []
    blocks = parse(Source(f"functions {{ {_definitions()[name]} }} model {{ {PREFIX}{name}(); }}"))
    return [node for node in blocks["functions"].body if isinstance(node, Function)]


@functools.cache
def _definitions() -> dict[str, str]:
    """By name without the prefix, the text of all its overloads."""
    texts: dict[str, str] = {}
    for path in sorted(_FOLDER.glob("*.stan")):
        for definition in _DEFINITION.finditer(path.read_text(encoding="utf-8")):
            texts[definition[1]] = texts.get(definition[1], "") + definition[0] + "\n"
    return texts
