"""A translated expression, and what can be told of its type and shape."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from mixwell.frontends.stan.language.parser import ParseError, distribution_of
from mixwell.frontends.stan.language.syntax import INT, REAL, Type
from mixwell.frontends.stan.runtime import compiler_error

Shape = tuple[str | None, ...]
"""For each axis, a Stan expression for its size that is free to evaluate, or None if there is none.

Sizes with the same text are equal, which spares most programs any check.
"""

FUNCTION = Type("function")
_ELEMENTWISE = {
    *("exp", "expm1", "log", "log1p", "log1m", "log10", "sqrt", "square", "inv", "inv_sqrt", "abs", "pow"),
    *("logit", "inv_logit", "log_inv_logit", "log1m_inv_logit", "log1p_exp", "log1m_exp", "inv_cloglog"),
    *("Phi", "Phi_approx", "inv_Phi", "sin", "cos", "tanh", "lgamma", "fma", "fmin", "fmax"),
}
_SHAPE_KEEPING = _ELEMENTWISE | {"softmax", "log_softmax", "cumulative_sum", "cholesky_decompose"}
_CONVERSIONS = {"to_vector", "to_row_vector", "to_array_1d"}
_FILLS = {"rep_vector", "rep_row_vector", "rep_matrix", "rep_array"}
_EFFECT = re.compile(r"_(rng|lp|jacobian)\(")
_FOUND_TYPE = re.compile(r"Instead\s+found\s+type\s+array\[(,*)\]\s+(\w+)")


class Value(NamedTuple):
    text: str
    type: Type
    shape: Shape
    fixed: bool = False
    """Whether the text means the same number wherever its variables are in scope."""

    @property
    def has_effects(self) -> bool:
        return bool(_EFFECT.search(self.text))

    @property
    def as_size(self) -> str | None:
        return None if self.has_effects else self.text


def unshaped(text: str, kind: Type) -> Value:
    return Value(text, kind, (None,) * kind.axes)


def sizes_of(name: str, kind: Type) -> tuple[str, ...]:
    """Expressions for the size of each axis of a variable."""
    if kind.depth:
        # An empty array has no inner sizes.
        inner = (f"(size({name}) == 0 ? 0 : dims({name})[{axis}])" for axis in range(2, kind.axes + 1))
        return (f"size({name})", *inner)
    functions = {"vector": ["rows"], "row_vector": ["cols"], "matrix": ["rows", "cols"]}
    return tuple(f"{function}({name})" for function in functions.get(kind.element, []))


def call_text(name: str, arguments: Sequence[str]) -> str:
    if distribution_of(name) == name:
        return f"{name}({', '.join(arguments)})"
    return f"{name}({arguments[0]} | {', '.join(arguments[1:])})"


def type_of_call(name: str, arguments: Sequence[Value], declarations: str = "") -> Type:
    """`declarations` has the headings of the program's own functions that the call names."""
    if distribution_of(name) != name:
        return REAL
    names = [value.text if value.type == FUNCTION else f"mixwell_{i}" for i, value in enumerate(arguments)]
    # A function may call one with these suffixes only if it has the same.
    suffix = "_lp" if name == "target" else "".join(re.findall(r"_(?:rng|lp|jacobian)$", name))
    return _type_of(call_text(name, names), tuple(value.type for value in arguments), suffix, declarations)


def type_of_operation(template: str, operands: Sequence[Value]) -> Type:
    """`template` has `{}` for each operand."""
    text = template.format(*(f"mixwell_{i}" for i in range(len(operands))))
    return _type_of(text, tuple(value.type for value in operands), "", "")


@functools.lru_cache(maxsize=4096)
def _type_of(text: str, types: tuple[Type, ...], suffix: str, declarations: str) -> Type:
    """Asks Stan's compiler, which names the type of an array that is misused as a condition."""
    # Only a density may name an unnormalised one, as `reduce_sum` does.
    text = text.replace("_lup", "_lp")
    arguments = ", ".join(f"data {kind} mixwell_{i}" for i, kind in enumerate(types) if kind != FUNCTION)
    probe = f"functions {{ {declarations} void mixwell{suffix}({arguments}) {{ if ({{{text}}}) return; }} }}"
    message = compiler_error(probe)
    if not (found := _FOUND_TYPE.search(message)):
        raise ParseError(message)
    return Type(found[2], len(found[1]))


def common_shape(values: Sequence[Value], axes: int) -> Shape:
    """The result's shape in an elementwise operation."""
    shapes = [value.shape for value in values if len(value.shape) == axes]
    return tuple(next((shape[axis] for shape in shapes if shape[axis]), None) for axis in range(axes))


def shape_of_operation(operator: str, left: Value, right: Value, kind: Type) -> Shape:
    if operator == "*" and left.shape and right.shape:
        rows = () if left.type.element == "row_vector" else left.shape[:1]
        return rows + (() if right.type.element == "vector" else right.shape[-1:])
    if operator == "\\" or (operator == "/" and right.shape):
        return (None,) * kind.axes
    return common_shape([left, right], kind.axes)


def shape_of_call(name: str, arguments: Sequence[Value], kind: Type) -> Shape:
    shape: Shape = ()
    if name in _SHAPE_KEEPING:
        shape = common_shape(arguments, kind.axes)
    elif name in _CONVERSIONS:
        shape = arguments[0].shape
    elif name in _FILLS and not arguments[0].shape:
        shape = tuple(size.as_size for size in arguments[1:])
    elif name == "rep_matrix":
        shape = (*arguments[0].shape, arguments[1].as_size)
        shape = shape if arguments[0].type.element == "vector" else shape[::-1]
    elif name in ("segment", "head", "tail"):
        shape = (arguments[-1].as_size, *arguments[0].shape[1:])
    elif name in ("col", "row"):
        shape = arguments[0].shape[:1] if name == "col" else arguments[0].shape[1:]
    return shape if len(shape) == kind.axes else (None,) * kind.axes


def indexed(base: Value, indices: Sequence[Value]) -> Value:
    """A range counts as an array of integers."""
    kept = [index.type != INT for index in indices] + [True] * (base.type.axes - len(indices))
    if len(kept) != base.type.axes:
        raise ParseError("too many indices")
    sizes = [
        size if index.text == ":" else next(iter(index.shape), None)
        for index, size in zip(indices, base.shape, strict=False)
    ]
    shape = tuple(size for size, keep in zip([*sizes, *base.shape[len(sizes) :]], kept, strict=True) if keep)
    elements = {
        (False,): "real",
        (False, False): "real",
        (True, False): "vector",
        (False, True): "row_vector",
    }
    element = elements.get(tuple(kept[base.type.depth :]), base.type.element)
    text = f"{base.text}[{', '.join(index.text for index in indices)}]"
    fixed = base.fixed and all(index.fixed for index in indices)
    return Value(text, Type(element, sum(kept[: base.type.depth])), shape, fixed)
