"""Penalised splines, as in mgcv and brms: normal weights, whose sd says how far the curve bends.

Wood (2017), "Generalized Additive Models", chapter 5. The straight part is among the fixed effects.
"""

import math

import numpy as np

from mixwell.frontends.formula.code import Code, call, concatenate, listed, number
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.syntax import Node
from mixwell.frontends.formula.terms.base import Context
from mixwell.frontends.formula.terms.curves import Curves, check_one_predictor, copies
from mixwell.frontends.formula.translation import label
from mixwell.frontends.formula.variables.bases import turns
from mixwell.frontends.formula.variables.settings import Settings, printed_knots

_DEFAULT_K, _LARGEST_K = 10, 250
# A thin plate spline has a knot at each distinct value, or at this many quantiles of them.
_MOST_KNOTS, _KNOTS_PER_FUNCTION = 100, 4
_KNOT_DIGITS = 3
# The sd of a curve with many bends is far above its height, so its prior has a heavy tail, as in brms.
_DEGREES_OF_FREEDOM = 3
_OTHER_BASES = (
    ' The default serves for "ts", "cs", "ps" and "ad". For "re", write `(1 | g)`, and for "fs", '
    "`s(x, by = g) + (1 | g)`."
)


def fit_smooth(node: Node, context: Context) -> Curves:
    check_one_predictor(node)
    settings = Settings(node, context.frame, "x", "k", "bs", "by", "m", "fx", "knots")
    build = settings.choice("bs", {"tp": _thin_plate, "cr": _cubic, "cc": _cyclic}, _OTHER_BASES)
    if settings.positive("m", 2) != 2:
        raise settings.refusal("m", "2", " The penalty is on the second derivative.")
    if settings.truth("fx"):
        raise settings.refusal("fx", "FALSE", " For a curve without a penalty, write `ns(x, df = 5)`.")
    size, basis = build(settings)
    each, named = copies(node, settings.x, settings.given.get("by"), context), context.definitions.named
    if build is _cyclic and each[0].multiplier and not each[0].suffix:
        raise settings.refusal("by", "a category in a cyclic smooth", " Write `z * fourier(x, period, k)`.")
    basis = named(f"{each[0].term}_basis", basis.at(node.source))
    centred = named(f"{each[0].term}_centred", basis - concatenate("mean(", basis, ", axis=0)"))
    statements, curves = [], []
    for copy in each:
        prior = call("student_t", _DEGREES_OF_FREEDOM, 0, context.prior_sd(copy.unit, 0)).at(node.source)
        sd = context.parameter(f"{copy.term}_sigma{copy.suffix}", prior, "positive", f"{copy.term}_sigma")
        name = context.names.fresh(f".{copy.term}_weights{copy.suffix}")
        weights = Parameter(name, call("normal", 0, sd.name).at(node.source), (number(size),))
        statements += [sd.declaration(), weights.declaration()]
        curves.append(copy.times(centred @ name))
    return Curves(tuple(statements), tuple(curves))


def _dimension(settings: Settings, most: int) -> int:
    if "k" not in settings or label(settings.given["k"]) == "-1":  # mgcv's way to ask for the default.
        return min(_DEFAULT_K, most)
    k = settings.whole("k", 3, _LARGEST_K)
    if k > most:
        raise settings.refusal("k", f"at most the {most} distinct values of `{label(settings.x)}`")
    return k


def _thin_plate(settings: Settings, knots_per_function: int = _KNOTS_PER_FUNCTION) -> tuple[int, Code]:
    x, values = settings.predictor(least_distinct=3)
    if "knots" in settings:
        knots = np.unique(settings.numbers("knots"))
        if len(knots) < 3:
            raise settings.refusal("knots", "three or more numbers")
        k = _dimension(settings, len(knots)) if "k" in settings else len(knots)
    else:
        knots = np.unique(values)
        k = _dimension(settings, len(knots))
        count = k if knots_per_function == 1 else max(_MOST_KNOTS, knots_per_function * k)
        knots = np.quantile(knots, np.linspace(0, 1, count)) if count < len(knots) else knots
    return k - 2, call("thin_plate", x, printed_knots(knots, _KNOT_DIGITS), k)


def _cubic(settings: Settings) -> tuple[int, Code]:
    """With as many knots as functions, nothing is cut off, and the spline is mgcv's "cr"."""
    return _thin_plate(settings, knots_per_function=1)


def _cyclic(settings: Settings) -> tuple[int, Code]:
    """Around a circle the penalty's eigenfunctions are waves, whose sds fall as the square of their order."""
    x, values = settings.predictor(least_distinct=3)
    ends = settings.numbers("knots") if "knots" in settings else values
    if not (period := float(np.ptp(ends))):
        raise settings.refusal("knots", "the two ends of the cycle")
    orders = range(1, (_dimension(settings, len(np.unique(values))) - 1) // 2 + 1)
    length = math.sqrt(sum(j**-4 for j in orders))
    angle = turns(x, period)
    waves = [
        number(j**-2 / length, 6) * call(wave, number(j) * angle) for j in orders for wave in ("sin", "cos")
    ]
    return len(waves), listed("columns(", waves, ")")
