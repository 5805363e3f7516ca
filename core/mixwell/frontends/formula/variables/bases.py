"""Curves without a penalty: B-splines, natural splines, polynomials and Fourier series, as R codes them."""

import numpy as np

from mixwell.frontends.formula.code import Code, call, concatenate, number
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import label
from mixwell.frontends.formula.variables.base import Definitions, Variable
from mixwell.frontends.formula.variables.settings import EXACT_DIGITS, Settings, printed_knots
from mixwell.frontends.text.splines import HIGHEST_DEGREE
from mixwell.numerics.arrays import Floats

MOST_COLUMNS = 500
_HIGHEST_POWER = 25
_KNOT_DIGITS = 9
_POLYNOMIAL_DIGITS = 14
# A wave no larger than this in any row is rounding error, as sin(π t) is for whole t.
_NO_WAVE = 1e-6
_BOUNDS = ("lower_bound", "upper_bound")


def bspline(node: Node, definitions: Definitions) -> Variable:
    names = ("x", "df", "knots", "degree", "intercept", "Boundary.knots", *_BOUNDS)
    settings = Settings(node, definitions.frame, *names, aliases={"include_intercept": "intercept"})
    x, values = settings.predictor()
    degree, first = settings.whole("degree", 1, HIGHEST_DEGREE, 3), int(not settings.truth("intercept"))
    knots = _knots(settings, values, degree + 1 - first)
    basis = call("bspline", x, printed_knots(knots, _KNOT_DIGITS), degree)
    return _of_matrix(node, basis, range(first, len(knots) + degree - 1), definitions)


def natural_spline(node: Node, definitions: Definitions) -> Variable:
    settings = Settings(node, definitions.frame, "x", "df", "knots", "Boundary.knots")
    x, values = settings.predictor()
    knots = _knots(settings, values, 1)
    basis = call("natural_spline", x, printed_knots(knots, _KNOT_DIGITS))
    return _of_matrix(node, basis, range(len(knots) - 1), definitions)


def polynomial(node: Node, definitions: Definitions) -> Variable:
    """Orthonormal over the training rows, by the three-term recurrence (Kennedy and Gentle 1980)."""
    settings, name = Settings(node, definitions.frame, "x", "degree", "raw"), label(node)
    if "degree" in settings and definitions.frame.is_column(settings.given["degree"]):
        raise formula_error("`poly()` takes one predictor. For two, write `poly(x, 2) * poly(z, 2)`.", node)
    degree = settings.whole("degree", 1, _HIGHEST_POWER, 1)
    x, values = settings.predictor(least_distinct=degree + 1)
    if settings.truth("raw"):
        powers = [x, *(concatenate(x.as_factor(), f"^{power}") for power in range(2, degree + 1))]
        return Variable(name, {str(k): column for k, column in enumerate(powers)})

    def printed(value: float) -> Code:
        return number(value, _POLYNOMIAL_DIGITS)

    before, last, length = np.zeros(len(values)), np.full(len(values), len(values) ** -0.5), 0.0
    codes = [printed(last[0])]
    for power in range(1, degree + 1):
        centre = float(values @ last**2)
        rest = (values - centre) * last - length * before
        code = _less(x, centre) * codes[-1]
        code = code - printed(length) * codes[-2] if power > 1 else code
        length = float(np.linalg.norm(rest))
        before, last = last, rest / length
        code = concatenate(code.as_factor(), " / ", printed(length))
        codes.append(definitions.define(f"{name}_degree{power}", code))
    return Variable(name, {str(k): column for k, column in enumerate(codes[1:])})


def fourier(node: Node, definitions: Definitions) -> Variable:
    frame = definitions.frame
    settings = Settings(node, frame, "t", "period", "k", aliases={"x": "t", "K": "k", "order": "k"})
    t, values = settings.predictor()
    period, count = settings.positive("period"), settings.whole("k", 1, MOST_COLUMNS // 2, 1)
    angle = definitions.define(f"{label(node)}_angle", turns(t, period))
    columns: dict[str | None, Code] = {}
    for j in range(1, count + 1):
        for wave in ("sin", "cos"):
            if np.abs(getattr(np, wave)(2 * np.pi * j * values / period)).max() > _NO_WAVE:
                columns[f"{wave}{j}"] = call(wave, number(j) * angle if j > 1 else angle)
    return Variable(label(node), columns)


def turns(t: Code, period: float) -> Code:
    """As an angle."""
    return concatenate("2 * pi * ", t.as_factor(), " / ", number(period, EXACT_DIGITS))


def _less(x: Code, centre: float) -> Code:
    shift = number(abs(centre), EXACT_DIGITS)
    return x - shift if centre >= 0 else x + shift


def _knots(settings: Settings, values: Floats, least_df: int) -> Floats:
    """With the boundaries. Each degree of freedom past `least_df` adds one at a quantile."""
    ends = [values.min(), values.max()]
    if "Boundary.knots" in settings:
        ends = sorted(settings.numbers("Boundary.knots"))
    for place, name in enumerate(_BOUNDS):
        ends[place : place + 1] = settings.numbers(name) if name in settings else ends[place : place + 1]
    inside = values[(values >= ends[0]) & (values <= ends[-1])]
    if len(ends) != 2 or ends[0] >= ends[1] or not len(inside):
        raise settings.refusal("Boundary.knots", "two numbers that have data between them")
    if "knots" in settings:
        inner = np.sort(settings.numbers("knots"))
        if len(inner) > MOST_COLUMNS or inner[0] < ends[0] or inner[-1] > ends[1]:
            raise settings.refusal("knots", f"at most {MOST_COLUMNS} numbers from {ends[0]:g} to {ends[1]:g}")
    else:
        count = settings.whole("df", least_df, MOST_COLUMNS, least_df) - least_df
        inner = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    # A knot on a boundary would only add a column of zeros.
    return np.array([ends[0], *inner[(inner > ends[0]) & (inner < ends[1])], ends[1]])


def _of_matrix(node: Node, matrix: Code, places: range, definitions: Definitions) -> Variable:
    basis = definitions.define(f"{label(node)}_basis", matrix.at(node.source))
    return Variable(label(node), {str(k): basis.indexed(":", str(place)) for k, place in enumerate(places)})
