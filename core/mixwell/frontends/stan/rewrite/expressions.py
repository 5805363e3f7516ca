"""Translates expressions."""

from collections import ChainMap
from collections.abc import Sequence
from enum import Enum, auto

from mixwell.frontends.stan.language.parser import ParseError, distribution_of
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import INT, MATRIX, REAL, Expression, Function, Type
from mixwell.frontends.stan.language.terms import names_in
from mixwell.frontends.stan.rewrite import values
from mixwell.frontends.stan.rewrite.library import Library
from mixwell.frontends.stan.rewrite.probit import ordered_probit_lpmf, probit_lpmf, without_phi
from mixwell.frontends.stan.rewrite.sizes import SizeChecks
from mixwell.frontends.stan.rewrite.tails import log_tail
from mixwell.frontends.stan.rewrite.values import FUNCTION, Value, call_text, unshaped

_SIZE_FUNCTIONS = {"size", "rows", "cols", "num_elements"}
# stanli has these in some blocks, or for some types, and its own are faster.
_PARTLY_MISSING = {("log_mix", 3), ("prod", 1)}
_REDUCTIONS = {"sum", "min", "max"}
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


class Mode(Enum):
    """Each is tried when stanli cannot compile what the one before gives."""

    PLAIN = auto()
    CAUTIOUS = auto()
    """Also avoids what stanli refuses only now and then, at some cost in speed."""
    UNCHECKED = auto()
    """Also leaves sizes to stanli, in case our checks are what it refuses."""


class ExpressionTranslator:
    def __init__(self, source: Source, functions: Sequence[Function], mode: Mode) -> None:
        self.library = Library()
        self.sizes = SizeChecks(source, self.library, enabled=mode != Mode.UNCHECKED)
        self.variables: ChainMap[str, Value] = ChainMap()
        self.functions = functions
        self.cautious = mode != Mode.PLAIN
        self.reduced_as_reals: set[str] = set()
        """Sums and extremes of integers that come from these variables are taken of a vector."""

    def is_users(self, name: str) -> bool:
        """Whether the program defines this function, or one for this distribution."""
        return any(distribution_of(name) == distribution_of(function.name) for function in self.functions)

    def __call__(self, node: Expression) -> Value:
        # Down the left side by a loop, since a long sum is a deep tree.
        above = []
        while node.kind == "binary":
            above.append(node)
            node = node.operands[0]
        value = self._operand(node)
        for operation in reversed(above):
            operator, (_, second) = operation.text, operation.operands
            right = self.perhaps(second) if operator in ("&&", "||") else self(second)
            value = self.binary(operator, value, right, second.offset)
        return value

    def perhaps(self, node: Expression) -> Value:
        """An expression that its statement does not evaluate exactly once."""
        with self.sizes.collecting(None):
            return self(node)

    def binary(self, operator: str, left: Value, right: Value, offset: int) -> Value:
        kind = values.type_of_operation(f"{{}} {operator} {{}}", [left, right])
        shape = values.shape_of_operation(operator, left, right, kind)
        if operator == "*" and left.text.startswith("matrix_exp(") and right.type == MATRIX:
            left = self._unfused(left)  # Into `matrix_exp_multiply`, which stanli lacks.
        text = f"{left.text} {operator} {right.text}"
        # stanli fuses a sum with a product into an operation that broadcasts. It checks `add` by itself.
        if operator == "+" and left.shape and right.shape:
            if all(shape):
                checked = self.sizes.match([left, right], ["mn"] * 2, offset, ["one side of `+`"] * 2)
                text = " + ".join(value.text for value in checked)
            else:
                text = f"add({left.text}, {right.text})"
        return Value(text, kind, shape, left.fixed and right.fixed)

    def call(self, name: str, arguments: list[Value], offset: int) -> Value:
        named = {name, *(value.text.replace("_lup", "_lp") for value in arguments if value.type == FUNCTION)}
        headings = dict.fromkeys(
            f"{function.heading};" for function in self.functions if function.name in named
        )
        kind = values.type_of_call(name, arguments, " ".join(headings))
        if name.replace("_lup", "_lp") in {function.name for function in self.functions}:
            return unshaped(call_text(name, [value.text for value in arguments]), kind)
        shape = values.shape_of_call(name, arguments, kind)
        arguments = self.sizes.match_arguments(name, arguments, offset, density=distribution_of(name) != name)
        if name == "categorical_rng" and arguments[0].text.startswith("softmax("):
            arguments = [self._unfused(arguments[0])]  # Into `categorical_logit_rng`, which refuses -inf.
        text = None
        if name.endswith(("_lcdf", "_lccdf")):
            text = log_tail(name, arguments, self.library)
        elif self.cautious or (name, len(arguments)) not in _PARTLY_MISSING:
            text = self.library.supply(name.replace("_lupdf", "_lpdf"), arguments)
        fixed = name in _SIZE_FUNCTIONS and arguments[0].text in self.variables
        return Value(text or call_text(name, [value.text for value in arguments]), kind, shape, fixed)

    def probit(self, family: str, call: Expression) -> Value | None:
        """The log probability of a call of `family`, if that is a probit likelihood."""
        if self.is_users(family) or self.is_users("Phi"):
            return None
        if family == "ordered_probit":
            arguments = self.sizes.match_arguments(
                family, list(map(self, call.operands)), call.offset, density=True
            )
            return Value(ordered_probit_lpmf(arguments, self.library), REAL, ())
        if (operands := without_phi(family, call.operands)) is None:
            return None
        arguments = self.sizes.match_arguments(family, list(map(self, operands)), call.offset, density=True)
        return Value(probit_lpmf(family, arguments, self.library), REAL, ())

    def _unfused(self, value: Value) -> Value:
        """Hidden from Stan's optimiser, which would fuse it with the operation around it."""
        identity = self.library.define(value.type, f"{value.type} x", "return x;")
        return value._replace(text=f"{identity}({value.text})")

    def _operand(self, node: Expression) -> Value:
        if node.kind == "literal":
            return Value(node.text, INT if node.text.replace("_", "").isdigit() else REAL, (), fixed=True)
        if node.kind == "name":
            return self._variable(node.text)
        if node.kind == "call":
            is_mass = node.text.endswith(("_lpmf", "_lupmf"))
            mended = self.probit(distribution_of(node.text), node) if is_mass else self._log_of_cdf(node)
            return mended or self._plain_call(node)
        translate = self.perhaps if node.kind == "ternary" else self
        first, *rest = parts = list(map(translate, node.operands)) or [Value("", REAL, ())]
        match node.kind:
            case "index":
                return values.indexed(first, rest)
            case "range":
                size = rest[0].as_size
                if first.text not in ("", "1"):
                    size = size and first.as_size and f"({size}) - ({first.text}) + 1"
                return Value(f"{first.text}:{rest[0].text}", Type("int", 1), (size or None,))
            case "group":
                return first._replace(text=f"({first.text})")
            case "prefix":
                return first._replace(
                    text=f"{node.text} {first.text}", type=INT if node.text == "!" else first.type
                )
            case "transpose":
                return Value(f"{first.text}'", values.type_of_operation("{}'", parts), first.shape[::-1])
            case "ternary":
                kind = values.type_of_operation("{} ? {} : {}", parts)
                shape = tuple(
                    a if a == b else None for a, b in zip(rest[0].shape, rest[1].shape, strict=True)
                )
                return Value(f"{first.text} ? {rest[0].text} : {rest[1].text}", kind, shape)
        return self._container(node, parts)

    def _plain_call(self, node: Expression) -> Value:
        names, arguments = [node.text], list(map(self, node.operands))
        reduces_integers = node.text in _REDUCTIONS and [a.type for a in arguments] == [Type("int", 1)]
        if reduces_integers and self.reduced_as_reals & names_in(node):
            names = ["to_vector", node.text, "to_int"]
        for name in names:
            arguments = [self.call(name, arguments, node.offset)]
        return arguments[0]

    def _container(self, node: Expression, parts: list[Value]) -> Value:
        """`{a, b}` or `[a, b]`."""
        template = "{{{}}}" if node.kind == "array" else "[{}]"
        distinct = list({part.type: part for part in parts}.values())
        kind = values.type_of_operation(template.replace("{}", ", ".join(["{}"] * len(distinct))), distinct)
        shape = (str(len(node.operands)), *values.common_shape(parts, kind.axes - 1))
        if kind.axes > 1:
            parts = self.sizes.match(parts, [_LETTERS] * len(parts), node.offset, ["an element"] * len(parts))
        return Value(template.format(", ".join(part.text for part in parts)), kind, shape)

    def _variable(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        if not self.is_users(name):
            raise ParseError(f"`{name}`")
        return Value(name, FUNCTION, ())

    def _log_of_cdf(self, node: Expression) -> Value | None:
        """`log(normal_cdf(…))`, `log1m(Phi(…))`, `log(1 - Phi(…))` and so on, as an `_lcdf` or `_lccdf`."""
        if node.text not in ("log", "log1m") or len(node.operands) != 1:
            return None
        inner, upper = node.operands[0], node.text == "log1m"
        if (inner.kind, inner.text) == ("binary", "-") and inner.operands[0].text in ("1", "1.", "1.0"):
            inner, upper = inner.operands[1], not upper
        name = "std_normal_cdf" if inner.text == "Phi" else inner.text
        if (
            inner.kind != "call"
            or not name.endswith("_cdf")
            or name == "loglogistic_cdf"
            or self.is_users(name)
        ):
            return None
        arguments = list(map(self, inner.operands))
        # On containers `Phi` is elementwise, and one minus a product of probabilities is no tail.
        if (upper or inner.text == "Phi") and any(value.shape for value in arguments):
            probability = self.call(inner.text, arguments, inner.offset)
            return self.call("log1m" if upper else "log", [probability], node.offset)
        return self.call(name.removesuffix("cdf") + ("lccdf" if upper else "lcdf"), arguments, inner.offset)
