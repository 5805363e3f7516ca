"""Translates statements, and so whole programs."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.parser import ParseError
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import INT, REAL, Node, Scope, Type
from mixwell.frontends.stan.rewrite.expressions import ExpressionTranslator, Mode
from mixwell.frontends.stan.rewrite.library import PREFIX, is_supplied
from mixwell.frontends.stan.rewrite.tails import truncation
from mixwell.frontends.stan.rewrite.values import Value, call_text, indexed, sizes_of

GENERATED = "generated quantities"


class Translator:
    """Gives `text`, the rewritten program, and `sizes`, which reads the messages of its size checks."""

    def __init__(self, source: Source, blocks: Mapping[str, Scope], mode: Mode) -> None:
        definitions = blocks["functions"].body if "functions" in blocks else ()
        functions = [node for node in definitions if isinstance(node, syntax.Function)]
        self._translate = ExpressionTranslator(source, functions, mode)
        self._assigned: set[str] = set()
        self.sizes = self._translate.sizes
        bodies = {"functions": ""} | {name: self._block(name, block) for name, block in blocks.items()}
        taken = {function.name for function in functions}
        bodies["functions"] += self._translate.library.text("".join(bodies.values()), taken)
        self._bodies = bodies
        self.text = self.text_without()

    def text_without(self, *blocks: str) -> str:
        return "".join(
            f"{name} {{\n{body}\n}}\n" for name, body in self._bodies.items() if name not in blocks
        )

    def _block(self, name: str, block: Scope) -> str:
        self._assigned = {node.name for node in block.walk() if isinstance(node, syntax.Assignment)}
        with self._scope() if name == "model" else contextlib.nullcontext():
            text = "\n".join(map(self._statement, block.body))
        # No later block can assign to a variable of this one.
        variables = self._translate.variables
        variables.update({name: value._replace(fixed=True) for name, value in variables.items()})
        return text

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        self._translate.variables.maps.insert(0, {})
        yield
        self._translate.variables.maps.pop(0)

    def _declare(self, name: str, kind: Type, sizes: Sequence[Value] = ()) -> Value:
        declared = [size.text if size.fixed else None for size in sizes] or [None] * kind.axes
        shape = tuple(size or own for size, own in zip(declared, sizes_of(name, kind), strict=True))
        self._translate.variables[name] = Value(name, kind, shape, fixed=name not in self._assigned)
        return self._translate.variables[name]

    def _statement(self, node: Node) -> str:
        checks: list[str] = []
        with self.sizes.collecting(checks):
            text = self._without_checks(node)
        return " ".join([*checks, text])

    def _without_checks(self, node: Node) -> str:
        match node:
            case syntax.Declaration():
                return self._declaration(node)
            case syntax.Assignment():
                return self._assignment(node)
            case syntax.Tilde():
                return self._tilde(node)
            case syntax.Command():
                return self._command(node)
            case syntax.Scope():
                return self._braces(node)
            case syntax.If():
                text = f"if ({self._translate(node.condition).text}) {self._braces(node.then)}"
                return f"{text} else {self._braces(node.otherwise)}" if node.otherwise else text
            case syntax.While():
                return f"while ({self._translate.perhaps(node.condition).text}) {self._braces(node.body)}"
            case syntax.For():
                return self._for(node)
            case syntax.Function():
                return self._function(node)
        raise ParseError("unknown statement")

    def _braces(self, scope: Scope) -> str:
        with self._scope():
            return "\n".join([f"{scope.heading} {{", *map(self._statement, scope.body), "}"])

    def _function(self, node: syntax.Function) -> str:
        if not node.body:
            return f"{node.heading};"
        heading, copies = node.heading, ""
        with self._scope():
            for name, kind in node.arguments:
                self._declare(name, kind)
                # stanli cannot index an argument that is a slice of integers, but can index a copy.
                if self._translate.cautious and kind.element == "int" and kind.depth:
                    given = f"{PREFIX}given_{name}"
                    heading = heading.replace(f"int {name} ", f"int {given} ")
                    copies += f"array[{', '.join(sizes_of(given, kind))}] int {name} = {given};\n"
            body = self._braces(node.body)
        return f"{heading} {{ {copies} {body} }}" if copies else f"{heading} {body}"

    def _for(self, node: syntax.For) -> str:
        over, is_range = self._translate(node.over), node.over.kind == "range"
        with self._scope():
            element = REAL if over.type == syntax.MATRIX else indexed(over, [Value("1", INT, ())]).type
            self._declare(node.name, element)
            text = f"for ({node.name} in {over.text}) {self._braces(node.body)}"
        if not (self._translate.cautious and is_range) or "_rng" in over.text:
            return text
        # stanli turns some loops into slices of integers, and cannot take an empty one.
        lower, upper = (self._translate(end).text for end in node.over.operands)
        return f"if (({lower}) <= ({upper})) {{ {text} }}"

    def _declaration(self, node: syntax.Declaration) -> str:
        sizes = list(map(self._translate.perhaps, node.sizes))
        bounds = [
            f"{n}={self._translate.perhaps(bound).text}"
            for n, bound in zip(node.bound_names, node.bounds, strict=True)
        ]
        text = declaration_text(
            node.name, node.keyword, node.type.depth, [size.text for size in sizes], bounds
        )
        # A square matrix, such as a `cov_matrix`, is declared with one size.
        variable = self._declare(node.name, node.type, [*sizes, *sizes[-1:]][: node.type.axes])
        if not node.value:
            return f"{text};"
        value = self._translate(node.value)
        if all(size.fixed for size in sizes):
            return f"{text} {self._whole_assignment(variable, value, node.offset)}"
        # These sizes are read from the variable, which has to exist by then.
        with self.sizes.collecting(checks := list[str]()):
            assignment = self._whole_assignment(variable, value, node.offset)
        return f"{text}; {' '.join(checks)} {node.name} {assignment}"

    def _assignment(self, node: syntax.Assignment) -> str:
        target, value = self._translate(node.target), self._translate(node.value)
        if node.operator == "=" and node.target.kind == "name":
            return f"{node.name} {self._whole_assignment(target, value, node.offset)}"
        # stanli checks an assignment to part of a variable by itself, but fuses `+=` like `+`.
        if node.operator == "+=" and value.shape:
            value = self.sizes.require(value, target.shape, node.offset, f"the value added to `{node.name}`")
        return f"{target.text} {node.operator} {value.text};"

    def _whole_assignment(self, variable: Value, value: Value, offset: int) -> str:
        """From the `=` on."""
        if variable.type.axes != value.type.axes:
            raise ParseError("an assignment between types")
        subject, actual = f"the value assigned to `{variable.text}`", sizes_of(variable.text, variable.type)
        if all(value.shape) or set(actual) & set(variable.shape):
            return f"= {self.sizes.require(value, variable.shape, offset, subject).text};"
        # Afterwards the variable has the value's size, and its declaration still tells the right one.
        with self.sizes.collecting(checks := list[str]()):
            self.sizes.require(variable._replace(shape=actual), variable.shape, offset, subject)
        return " ".join([f"= {value.text};", *checks])

    def _command(self, node: syntax.Command) -> str:
        if not node.keyword:
            call = node.operands[0]
            return call_text(call.text, [self._translate(operand).text for operand in call.operands]) + ";"
        operands = ", ".join(self._translate(operand).text for operand in node.operands)
        has_brackets = node.keyword in ("print", "reject", "fatal_error")
        return f"{node.keyword}({operands});" if has_brackets else f"{node.keyword} {operands};"

    def _tilde(self, node: syntax.Tilde) -> str:
        if not (node.lower or node.upper) and (probit := self._translate.probit(node.call.text, node.call)):
            return f"target += {probit.text};"
        family, given = node.call.text, list(map(self._translate, node.call.operands))
        lower, upper = (self._translate(bound) if bound else None for bound in (node.lower, node.upper))
        is_users = self._translate.is_users(family)
        if is_supplied(f"{family}_lpdf") and not is_users:
            return f"target += {self._translate.call(f'{family}_lpdf', given, node.call.offset).text};"
        checked = (
            given if is_users else self.sizes.match_arguments(family, given, node.call.offset, density=True)
        )
        text = f"{checked[0].text} ~ {call_text(family, [value.text for value in checked[1:]])}"
        if not lower and not upper:
            return f"{text};"
        if is_users:
            return f"{text} T[{lower.text if lower else ''}, {upper.text if upper else ''}];"
        variate = given[0]
        outside = [
            f"{extreme if variate.shape else ''}({variate.text}) {comparison} ({bound.text})"
            for extreme, comparison, bound in (("min", "<", lower), ("max", ">", upper))
            if bound
        ]
        mass = truncation(family, given, lower, upper, self._translate.library)
        return f"{text}; if ({' || '.join(outside)}) target += negative_infinity(); else target += -{mass};"


def declaration_text(name: str, keyword: str, depth: int, sizes: Sequence[str], bounds: Sequence[str]) -> str:
    array = f"array[{', '.join(sizes[:depth])}] " if depth else ""
    constraint = f"<{', '.join(bounds)}>" if bounds else ""
    return f"{array}{keyword}{constraint}{f'[{inner}]' if (inner := ', '.join(sizes[depth:])) else ''} {name}"
