"""The functions of Stan's library that can be translated, by name and number of arguments."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mixwell.frontends.stan.language.syntax import INT, MATRIX, REAL, VECTOR, Type
from mixwell.frontends.stan.translation.algebra import (
    ROW_VECTOR,
    as_matrix,
    cholesky,
    dot,
    is_never_negative,
    of_factor,
    operate,
    reduced,
    transposed,
)
from mixwell.frontends.stan.translation.indexing import indexed, span
from mixwell.frontends.stan.translation.tape import Tape, Untranslatable, Value, check_size

# `fmin` and `fmax` are left out, since they pass over a NaN.
_SAME_NAME = "exp log log2 log10 log1p expm1 sqrt abs sin cos atan tanh logit inv_logit lgamma Phi"
_TEMPLATES = {(name, 1): name + "({0})" for name in _SAME_NAME.split()} | {
    ("log1m", 1): "log1p(-{0})",
    ("log1p_exp", 1): "softplus({0})",
    ("log_inv_logit", 1): "-softplus(-{0})",
    ("log1m_inv_logit", 1): "-softplus({0})",
    ("inv_cloglog", 1): "-expm1(-exp({0}))",
    ("square", 1): "{0}^2",
    ("inv", 1): "1 / {0}",
    ("inv_sqrt", 1): "1 / sqrt({0})",
    ("inv_square", 1): "1 / {0}^2",
    ("pow", 2): "{0}^{1}",
    ("lchoose", 2): "lgamma({0} + 1) - lgamma({1} + 1) - lgamma({0} - {1} + 1)",
    ("fma", 3): "{0} * {1} + {2}",
}
_OF_GAMMA = ("lgamma", "lchoose")
_ONE = Value.of(1)


def call(tape: Tape, name: str, *values: Value) -> Value:
    key = name, len(values)
    if key == ("abs", 1) and values[0].is_known:  # A whole number stays one, which matters to a division.
        return values[0].holding(np.abs(values[0].array))
    needs_sign = name in _OF_GAMMA and not all(value.is_known for value in values)
    if needs_sign and not (name == "lgamma" and is_never_negative(tape, values[0].array)):
        raise Untranslatable("Stan has `lgamma` of negative numbers, and model text does not.")
    if key in _TEMPLATES:
        return tape.elementwise(_TEMPLATES[key], *values)
    if key in _FUNCTIONS:
        return _FUNCTIONS[key](tape, *values)
    raise Untranslatable(f"`{name}`")


def joined(tape: Tape, values: Sequence[Value], axis: int, kind: Type) -> Value:
    """End to end along an axis, counted from 1."""
    values, lanes = tape.alike(values), max(len(value.array) for value in values)
    arrays = [np.broadcast_to(value.array, (lanes, *value.shape)) for value in values]
    return values[0].holding(np.concatenate(arrays, axis), kind)


def stacked(tape: Tape, values: Sequence[Value], kind: Type) -> Value:
    """Along a new first axis."""
    return joined(tape, [value.holding(value.array[:, None]) for value in values], 1, kind)


def _append(axis: int, line: Type, tape: Tape, *values: Value) -> Value:
    """Scalars and vectors of the type `line` make a longer one."""
    if all(value.type == line or not value.shape for value in values):
        return joined(
            tape, [each.holding(each.array.reshape(len(each.array), -1)) for each in values], 1, line
        )
    return joined(tape, [*map(as_matrix, values)], axis, MATRIX)


def _repeat(kind: Type | None, _: Tape, value: Value, *sizes: Value) -> Value:
    shape = (len(value.array), *(size.size_given for size in sizes), *value.shape)
    check_size(*shape)
    array = np.broadcast_to(np.expand_dims(value.array, tuple(range(1, 1 + len(sizes)))), shape)
    return value.holding(array, kind or value.type._replace(depth=value.type.depth + len(sizes)))


def _repeat_line(tape: Tape, line: Value, count: Value) -> Value:
    rows = _repeat(MATRIX, tape, line, count)
    return transposed(rows) if line.type == VECTOR else rows


def _flatten(kind: Type, _: Tape, value: Value) -> Value:
    if value.type.depth and value.type.axes > value.type.depth:
        raise Untranslatable("An array of vectors is flattened.")
    array = value.array.mT if value.type == MATRIX else value.array
    return value.holding(array.reshape(len(array), -1), kind)


def _segment(tape: Tape, value: Value, first: Value, count: Value) -> Value:
    return indexed(value, [span(first, first.holding(first.numbers + count.numbers - 1))])


def _scale_rows(tape: Tape, scales: Value, matrix: Value) -> Value:
    return operate(
        tape,
        ".*",
        _repeat_line(tape, scales.holding(scales.array, VECTOR), Value.of(matrix.shape[1])),
        matrix,
    )


def _scale_columns(tape: Tape, matrix: Value, scales: Value) -> Value:
    return transposed(_scale_rows(tape, scales, transposed(matrix)))


def _quad_form_diag(tape: Tape, matrix: Value, scales: Value) -> Value:
    if not matrix.is_known and (factor := tape.factors.get(matrix.array.tobytes())):
        return of_factor(tape, _scale_rows(tape, scales, factor))
    return _scale_rows(tape, scales, _scale_columns(tape, matrix, scales))


def _diag_matrix(tape: Tape, vector: Value) -> Value:
    vector, zero = tape.alike([vector, Value.of(0.0)])
    check_size(len(vector.array), *vector.shape * 2)
    return vector.holding(np.where(np.eye(vector.shape[0]) > 0, vector.array[:, None], zero.array), MATRIX)


def _extreme(function: Callable[..., Any], _: Tape, *values: Value) -> Value:
    """Of data, as the ends of loops are."""
    arrays = np.broadcast_arrays(*(value.numbers.reshape(len(value.array), -1) for value in values))
    return Value(function(np.hstack(arrays), axis=1), INT if values[0].type.element == "int" else REAL)


def _log_mix(tape: Tape, share: Value, first: Value, second: Value) -> Value:
    weighted = (
        tape.elementwise("log({0}) + {1}", share, first),
        tape.elementwise("log1p(-{0}) + {1}", share, second),
    )
    return call(tape, "log_sum_exp", *weighted)


def _log_add_exp(tape: Tape, *values: Value) -> Value:
    if any(value.shape for value in values):
        raise Untranslatable("`log_sum_exp` of two containers")
    return reduced(tape, "log_sum_exp", stacked(tape, values, VECTOR))


def _count(value: Value) -> Value:
    return Value.of(math.prod(value.shape))


def _rows_dot(tape: Tape, left: Value, right: Value) -> Value:
    sums = dot(tape, as_matrix(left), as_matrix(right))
    return sums.holding(sums.array, VECTOR)


_FUNCTIONS: dict[tuple[str, int], Callable[..., Value]] = {
    ("pi", 0): lambda _: Value.of(math.pi),
    ("size", 1): lambda _, x: Value.of(x.shape[0]) if x.type.depth else _count(x),
    ("num_elements", 1): lambda _, x: _count(x),
    ("rows", 1): lambda _, x: Value.of(as_matrix(x).shape[0]),
    ("cols", 1): lambda _, x: Value.of(as_matrix(x).shape[1]),
    **{(name, count): partial(_extreme, getattr(np, name)) for name in ("min", "max") for count in (1, 2)},
    ("transpose", 1): lambda _, x: transposed(x),
    ("to_vector", 1): partial(_flatten, VECTOR),
    ("to_row_vector", 1): partial(_flatten, ROW_VECTOR),
    ("rep_vector", 2): partial(_repeat, VECTOR),
    ("rep_row_vector", 2): partial(_repeat, ROW_VECTOR),
    ("rep_matrix", 2): _repeat_line,
    ("rep_matrix", 3): partial(_repeat, MATRIX),
    ("rep_array", 2): partial(_repeat, None),
    ("rep_array", 3): partial(_repeat, None),
    ("append_row", 2): partial(_append, 1, VECTOR),
    ("append_col", 2): partial(_append, 2, ROW_VECTOR),
    ("row", 2): lambda _, x, i: indexed(x, [i]),
    ("col", 2): lambda _, x, j: transposed(indexed(transposed(x), [j])),
    ("segment", 3): _segment,
    ("head", 2): lambda tape, x, n: _segment(tape, x, _ONE, n),
    ("tail", 2): lambda tape, x, n: _segment(tape, x, n.holding(x.shape[0] + 1 - n.numbers), n),
    ("sum", 1): lambda tape, x: reduced(tape, "sum", x),
    ("mean", 1): lambda tape, x: operate(
        tape, "/", reduced(tape, "sum", x), _count(x).holding(_count(x).array, REAL)
    ),
    ("log_sum_exp", 1): lambda tape, x: reduced(tape, "log_sum_exp", x),
    ("log_sum_exp", 2): _log_add_exp,
    ("log_mix", 3): _log_mix,
    ("softmax", 1): lambda tape, x: tape.elementwise("exp({0} - {1})", x, reduced(tape, "log_sum_exp", x)),
    ("dot_product", 2): dot,
    ("dot_self", 1): lambda tape, x: dot(tape, x, x),
    ("rows_dot_product", 2): _rows_dot,
    ("diag_pre_multiply", 2): _scale_rows,
    ("diag_post_multiply", 2): _scale_columns,
    ("quad_form_diag", 2): _quad_form_diag,
    ("diag_matrix", 1): _diag_matrix,
    ("multiply_lower_tri_self_transpose", 1): of_factor,
    ("cholesky_decompose", 1): cholesky,
}
