"""Stan's operators and products."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.frontends.stan.language.syntax import INT, MATRIX, REAL, VECTOR, Type
from mixwell.frontends.stan.translation.tape import Step, Tape, Untranslatable, Value, common_type
from mixwell.numerics.arrays import Ints

ADD, SUBTRACT = "{0} + {1}", "{0} - {1}"
ROW_VECTOR = Type("row_vector")
_REAL: dict[str, tuple[Callable[..., Any], str]] = {
    "+": (np.add, ADD),
    "-": (np.subtract, SUBTRACT),
    "*": (np.multiply, "{0} * {1}"),
    "/": (np.divide, "{0} / {1}"),
    "^": (np.float_power, "{0}^{1}"),
}
# Only for data. Stan rounds a quotient towards 0.
_WHOLE: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda a, b: np.trunc(a / b),
    "%/%": lambda a, b: np.trunc(a / b),
    "%": np.fmod,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&&": np.logical_and,
    "||": np.logical_or,
}
_PRODUCTS = {
    (ROW_VECTOR, VECTOR): REAL,
    (MATRIX, VECTOR): VECTOR,
    (ROW_VECTOR, MATRIX): ROW_VECTOR,
    (MATRIX, MATRIX): MATRIX,
    (VECTOR, ROW_VECTOR): MATRIX,
}
_MOST_FACTORED = 4
_KEEP_POSITIVE = (ADD, _REAL["*"][1], _REAL["/"][1], "1 / {0}", "sum")
_ALWAYS_POSITIVE = ("exp({0})", "sqrt({0})", "1 / sqrt({0})", "{0}^2", "abs({0})", "inv_logit({0})")
_SIGN_DEPTH = 5


def operate(tape: Tape, operator: str, left: Value, right: Value) -> Value:
    if left.shape and right.shape and operator == "*":
        return _product(tape, left, right)
    if operator in _LOGIC or (operator in _WHOLE and left.type == right.type == INT):
        function = _LOGIC.get(operator) or _WHOLE[operator]
        return Value(function(left.numbers, right.numbers).astype(np.int64), INT)
    if operator.removeprefix(".") not in _REAL or (operator == "/" and right.type == MATRIX):
        raise Untranslatable(f"`{operator}`")
    function, template = _REAL[operator.removeprefix(".")]
    if left.is_known and right.is_known:
        return Value(function(left.array.T, right.array.T).T, common_type([left, right]))
    return tape.elementwise(template, left, right)


def transposed(value: Value) -> Value:
    if value.type == MATRIX:
        return value.holding(value.array.mT)
    return value.holding(value.array, VECTOR if value.type == ROW_VECTOR else ROW_VECTOR)


def as_matrix(value: Value) -> Value:
    if value.type in (VECTOR, ROW_VECTOR):
        return value.holding(np.expand_dims(value.array, 2 if value.type == VECTOR else 1), MATRIX)
    return value


def _product(tape: Tape, left: Value, right: Value) -> Value:
    if (kind := _PRODUCTS.get((left.type, right.type))) is None:
        raise Untranslatable("A product of arrays")
    rows, columns = as_matrix(left), transposed(as_matrix(right))
    sums = dot(tape, rows.holding(rows.array[:, :, None]), columns.holding(columns.array[:, None]))
    shape = [
        size
        for size, is_kept in zip(sums.shape, (left.type != ROW_VECTOR, right.type != VECTOR), strict=True)
        if is_kept
    ]
    return sums.holding(sums.array.reshape(len(sums.array), *shape), kind)


def dot(tape: Tape, left: Value, right: Value) -> Value:
    """Along the last axis, as a scalar's type. The other axes broadcast."""
    if (width := left.shape[-1]) != right.shape[-1]:
        raise Untranslatable("Sizes do not match.")
    shape = np.broadcast_shapes(left.array.shape, right.array.shape)[:-1]
    if not width or (left.is_known and right.is_known):
        return Value(np.vecdot(left.array, right.array).astype(float), REAL)
    for data, other in ((left, right), (right, left)):
        if data.is_known and other.array.size == width > 1 < math.prod(shape):
            cells = other.array.ravel()
            step = Step("linear", "", (data.array.reshape(-1, width), cells), tape.parameters_of(cells))
            return Value(tape.record(step, shape), REAL, False)
    products = tape.apply("elementwise", _REAL["*"][1], [tape.cells(left), tape.cells(right)])
    return Value(tape.apply("reduction", "sum", [products], [1]), REAL, False)


def reduced(tape: Tape, name: str, value: Value) -> Value:
    """By `sum` or `log_sum_exp`, over all its elements."""
    flat = value.holding(value.array.reshape(len(value.array), math.prod(value.shape)))
    if name == "sum" and (value.is_known or not flat.array.size):
        return Value(flat.array.sum(axis=1), INT if value.type.element == "int" else REAL)
    return Value(tape.apply("reduction", name, [tape.cells(flat)], [1]), REAL, False)


def is_never_negative(tape: Tape, cells: Ints, depth: int = _SIGN_DEPTH) -> bool:
    """As far as the last `depth` steps show."""
    for step, rows, among in tape.pieces(flat := cells.ravel()):
        if step.kind == "constant":
            holds = bool((step.operands[0][rows] >= 0).all())
        elif step.kind == "parameter":
            holds = bool(np.isin(flat[among], tape.positive).all())
        elif depth and step.text in _KEEP_POSITIVE:
            holds = all(is_never_negative(tape, operand[rows], depth - 1) for operand in step.operands)
        else:
            holds = step.text in _ALWAYS_POSITIVE
        if not holds:
            return False
    return True


def of_factor(tape: Tape, factor: Value) -> Value:
    """Its product with its transpose, of which it is the Cholesky factor unless its diagonal is negative."""
    matrix = _product(tape, factor, transposed(factor))
    if not matrix.is_known and is_never_negative(tape, factor.array.diagonal(0, -2, -1)):
        tape.factors[matrix.array.tobytes()] = factor
    return matrix


def cholesky(tape: Tape, matrix: Value) -> Value:
    if matrix.is_known:
        return matrix.holding(np.linalg.cholesky(matrix.array))
    if known := tape.factors.get(matrix.array.tobytes()):
        return known
    if matrix.type != MATRIX or (size := matrix.shape[0]) > _MOST_FACTORED or len(matrix.array) > 1:
        raise Untranslatable("A Cholesky factor is too large.")
    left, factor = matrix.array, tape.cells(Value(np.zeros(matrix.array.shape), MATRIX))
    for j in range(size):
        root = tape.apply("elementwise", "sqrt({0})", [left[:, 0, 0]])
        factor[:, j, j] = root
        factor[:, j + 1 :, j] = below = tape.apply("elementwise", _REAL["/"][1], [left[:, 1:, 0], root])
        left = tape.apply(
            "elementwise", "{0} - {1} * {2}", [left[:, 1:, 1:], below[:, :, None], below[:, None]]
        )
    return Value(factor, MATRIX, False)
