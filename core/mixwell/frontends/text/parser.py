"""From model text to statements in which every name is resolved."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import cast

from lark import Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from mixwell.errors import InputError, Problem, suggestion
from mixwell.frontends.text.grammar import BRACKETS, parser, unquoted
from mixwell.frontends.text.syntax import Expression, Statement, reach
from mixwell.model.places import error_at
from mixwell.schema.limits import Limits

_CONSTANTS = {"pi": math.pi, "inf": math.inf}
_ADVICE = {
    "|": "Separate arguments with commas, write `or` for a choice, and put a name like 1|g in backticks.",
    "&": "Write `and`.",
    "!": "Write `not`, or `!=`.",
    "%": "The product of matrices is `@`, and a comment starts with `#`.",
    "{}": 'Model text has no blocks. Send a Stan program as {"stan": "..."}.',
    "`\"'": "It is never closed on its line.",
    "“”‘’„": 'Use straight quotes, like "this".',
    "−–—": "Use a plain hyphen for minus.",
    "×·": "Use `*` to multiply.",
    "∼˜": "Use a plain `~`.",
}
_STATEMENTS = "A statement is `param x ~ ...`, `x = ...`, `report x = ...`, `y ~ ...` or `target += ...`."
_EXPRESSIONS = "An expression is one formula, such as `b / a - 1`, with a name like x:z in backticks."


def parse(text: str, columns: Collection[str], limits: Limits) -> list[Statement]:
    """`columns` are the names in the data."""
    statements, lines = _unresolved(text, limits)
    resolver = _Resolver(statements, columns, {})
    for statement in statements:
        if statement.kind == "observe":
            _name_outcome(statement, lines)
        resolver.resolve(statement)
    return statements


def parse_expression(
    text: str, defined: Mapping[str, Expression | None], columns: Collection[str], limits: Limits
) -> Expression:
    """One expression over the names that are `defined`, with None for a parameter."""
    statements, _ = _unresolved(f"target += {text.strip()}", limits, _EXPRESSIONS)
    if len(statements) != 1:
        raise InputError(Problem(detail=_EXPRESSIONS, pointer="/model"))
    _Resolver([], columns, defined).resolve(statements[0])
    assert statements[0].value
    return statements[0].value


def _unresolved(text: str, limits: Limits, advice: str = _STATEMENTS) -> tuple[list[Statement], list[str]]:
    """With the text's lines."""
    limits.enforce("max_model_characters", len(text), "The model's length in characters", "/model")
    text = re.sub("\r\n?", "\n", unicodedata.normalize("NFC", text.removeprefix("\ufeff")))
    if text.count("(") + text.count("[") > limits.max_model_nesting:
        _check_nesting(text, limits)
    try:
        statements = cast(list[Statement], parser().parse(text))
    except UnexpectedInput as error:
        raise InputError(_syntax_problem(error, text, advice)) from None
    return statements, text.split("\n")


def _tokens(text: str) -> list[Token]:
    """Up to the first character that is not part of one."""
    tokens: list[Token] = []
    try:
        tokens.extend(parser().lex(text))
    except UnexpectedCharacters:
        return tokens
    return tokens


def _check_nesting(text: str, limits: Limits) -> None:
    depth = 0
    for token in _tokens(text):
        depth += BRACKETS.get(token.type, 0)
        if depth > limits.max_model_nesting:
            limits.enforce(
                "max_model_nesting", depth, f"The depth of brackets in line {token.line}", "/model"
            )


def _syntax_problem(error: UnexpectedInput, text: str, forms: str) -> Problem:
    line, column = max(error.line, 1), max(error.column, 1)
    if isinstance(error, UnexpectedToken):
        ended = error.token.type == "$END"
        unclosed = _unclosed_bracket(text if ended else text[: error.token.start_pos])
        found = "end of the statement" if error.token.type in ("$END", "_END") else f"`{error.token[:40]}`"
        detail = f"Unexpected {found}."
        if unclosed and (ended or error.token.type in ("_END", "_PARAM", "_REPORT", "TILDE")):
            line, column, detail = (
                unclosed.line or 1,
                unclosed.column or 1,
                f"This `{unclosed}` is not closed.",
            )
        elif error.token.type == "COMPARISON" and "AND" in error.expected:
            detail += " Join two comparisons with `and`."
        elif unclosed:
            detail += f" Check the operators and commas after the `{unclosed}` in line {unclosed.line}."
        else:
            detail += f" {forms} It goes on past a line end only inside brackets."
    else:
        character = text[error.pos_in_stream or 0]
        advice = next((advice for marks, advice in _ADVICE.items() if character in marks), None)
        shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
        detail = (
            f"Unexpected character {shown}. {advice or 'If it is part of a name, put the name in backticks.'}"
        )
    return Problem(detail=detail, pointer="/model", line=line, column=column)


def _unclosed_bracket(text: str) -> Token | None:
    opened: list[Token] = []
    for token in _tokens(text):
        if BRACKETS.get(token.type) == 1:
            opened.append(token)
        elif token.type in BRACKETS and opened:
            opened.pop()
    return opened[-1] if opened else None


def _name_outcome(statement: Statement, lines: list[str]) -> None:
    outcome = statement.value
    assert outcome is not None
    if outcome.kind in ("name", "column"):
        statement.name = unquoted(outcome.value) if outcome.kind == "name" else outcome.value
    else:
        before = lines[statement.line - 1][max(statement.column - 200, 0) : statement.column - 1]
        statement.name = before.rpartition(";")[2].strip()
    if outcome.line == statement.line:
        statement.column = min(part.column for part in reach([outcome]) if part.line == statement.line)


class _Resolver:
    def __init__(
        self, statements: list[Statement], columns: Collection[str], defined: Mapping[str, Expression | None]
    ) -> None:
        self._columns = columns
        self._is_over_job = not statements
        self._defined = dict(defined)
        """None for a parameter."""
        self._lines = {
            s.name: s.line for s in reversed(statements) if s.kind in ("param", "define", "report")
        }

    def resolve(self, statement: Statement) -> None:
        for part in (statement.constraint, statement.distribution):
            if part is not None and part.kind == "name":
                part.kind = "call"
        for expression in reach(statement.expressions):
            if expression.kind == "column" and expression.value not in self._columns:
                raise self._unknown(expression, expression.value)
            expression.operands = tuple(map(self._meaning, expression.operands))
            expression.reads_data = expression.kind == "column" or any(
                o.reads_data for o in expression.operands
            )
        statement.dimensions = tuple(map(self._meaning, statement.dimensions))
        statement.value = statement.value and self._meaning(statement.value)
        if statement.kind in ("param", "define", "report"):
            self._define(statement)

    def _define(self, statement: Statement) -> None:
        name = statement.name
        if not name:
            raise error_at(statement, "A name cannot be blank.")
        if name in self._defined:
            raise error_at(
                statement, f"`{name}` is already defined in line {self._lines[name]}. Use a new name."
            )
        self._defined[name] = statement.value

    def _meaning(self, expression: Expression) -> Expression:
        if expression.calls("C"):
            if [operand.kind for operand in expression.operands] != ["column"] or expression.keywords:
                raise error_at(expression, "`C` takes one column, as in `C(site)`.")
            expression.operands[0].as_category = True
            return expression.operands[0]
        if expression.kind != "name":
            return expression
        name = unquoted(expression.value)
        if name in self._defined:
            if definition := self._defined[name]:
                return definition
            expression.kind, expression.value = "parameter", name
        elif expression.value in _CONSTANTS:
            if name in self._columns:
                detail = (
                    f"`{name}` is a constant and also a column. Write `data.{name}`, or rename the column."
                )
                raise error_at(expression, detail)
            expression.kind, expression.value = "number", _CONSTANTS[name]
        elif name in self._columns:
            expression.kind, expression.value, expression.reads_data = "column", name, True
        else:
            raise self._unknown(expression, name)
        return expression

    def _unknown(self, expression: Expression, name: str) -> InputError:
        if expression.kind == "column":
            return error_at(expression, f"The data has no `{name}`.{suggestion(name, self._columns)}")
        if name in self._lines:
            return error_at(
                expression, f"`{name}` is used before its definition in line {self._lines[name]}."
            )
        advice = suggestion(name, [*self._defined, *self._columns])
        if self._is_over_job:
            advice = advice or ' Write a label in quotes, as in g["b"], and an odd name in backticks.'
            return error_at(expression, f"The job has no variable, name or column `{name}`.{advice}")
        advice = advice or " Declare a parameter with `param`."
        return error_at(expression, f"`{name}` is neither in the data nor defined above.{advice}")
