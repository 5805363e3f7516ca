"""Gaussian processes, as sums of sines on an interval that is wider than the data.

Solin and Särkkä (2020), "Hilbert space methods for reduced-rank Gaussian process regression", and
Riutort-Mayol and others (2023), "Practical Hilbert space approximate Bayesian Gaussian processes".
"""

import math

import numpy as np
from scipy.special import gammainccinv

from mixwell.frontends.formula.code import Code, call, concatenate, listed, number, string
from mixwell.frontends.formula.design.scales import Scale
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.syntax import Node
from mixwell.frontends.formula.terms.base import Context
from mixwell.frontends.formula.terms.curves import Curves, check_one_predictor, copies
from mixwell.frontends.formula.translation import label
from mixwell.frontends.formula.variables.settings import Settings
from mixwell.numerics.arrays import Floats

_LARGEST_K = 500
# By default the basis follows at least this many half-waves across the data, and this multiple of those that
# the outcome shows. The search for those uses at most so many rows, and waves.
_FEWEST_BENDS, _MARGIN = 16, 1.5
_MOST_ROWS, _MOST_BENDS = 2_000, 130
# The interval's half-width, in ranges of the data. This is brms's `c`; Bambi counts in half-ranges.
_DEFAULT_REACH = 1.25
_DEGREES_OF_FREEDOM = 3
# As in brms, the length scale's prior has this share below the smallest gap and above the range. The gap
# counts as at least this share of the range.
_TAIL = _SHORTEST = 0.01

# The root of the spectral density at the frequency w, for an sd and a length scale of 1.
_ROOT_SPECTRA = {
    "exp_quad": "(2 * pi)^0.25 * exp(-{w}^2 / 4)",
    "matern52": "sqrt(16 / 3 * 5^2.5) / sqrt(5 + {w}^2)^3",
    "matern32": "sqrt(4 * 3^1.5) / (3 + {w}^2)",
    "exponential": "sqrt(2 / (1 + {w}^2))",
}
_ROOT_SPECTRA |= {name: _ROOT_SPECTRA[name.lower()] for name in ("Matern52", "Matern32")}
_ROOT_SPECTRA["ExpQuad"] = _ROOT_SPECTRA["exp_quad"]
# These choose how brms or Bambi computes, or in which units it reports, and change no curve.
_WITHOUT_EFFECT = ("gr", "iso", "scale", "centered")


def fit_process(node: Node, context: Context) -> Curves:
    check_one_predictor(node)
    names = ("x", "by", "k", "c", "L", "cov", "share_cov", *_WITHOUT_EFFECT)
    settings = Settings(node, context.frame, *names, aliases={"m": "k"})
    x, values = settings.predictor(least_distinct=3)
    root_spectrum = settings.choice("cov", _ROOT_SPECTRA)
    each, named = copies(node, settings.x, settings.given.get("by"), context), context.definitions.named
    term, scale = each[0].term, Scale.of(values)
    centre, reach = _interval(settings, values)
    if "k" in settings:
        size = settings.whole("k", 2, _LARGEST_K)
    else:
        bends = max(_FEWEST_BENDS, _MARGIN * _bends(values, context.response.y[0]))
        size = min(math.ceil(bends * 2 * reach / float(np.ptp(values)) - 1e-9), _LARGEST_K)

    # Near the interval's ends the approximation loses its variance, so that a forecast would be too sure.
    limit = (reach + np.abs(values - centre).max()) / 2
    low, high = scale.printed(centre - limit), scale.printed(centre + limit)
    inside = concatenate(x.as_factor(), " >= ", low, " and ", x.as_factor(), " <= ", high)
    reason = (
        f"`{label(node)}` holds only from {low} to {high}. To go farther, fit it with a larger `c` and `k`."
    )
    start, width = scale.printed(centre - reach), scale.printed(2 * reach)
    distance = x - start.bracketed() + call("require", inside, string(reason))
    orders = listed(concatenate("pi / ", width, " * ["), [number(j) for j in range(1, size + 1)], "]")
    frequencies = named(f"{term}_frequencies", orders)
    waves = concatenate("sin(columns(", distance, ") @ [", frequencies, "]) * sqrt(2 / ", width, ")")
    basis = named(f"{term}_basis", waves.at(node.source))

    statements, curves, sds = [], [], None
    is_shared = settings.truth("share_cov", default=node.calls("hsgp"))
    for copy in each:
        if sds is None or not is_shared:
            suffix = "" if is_shared else copy.suffix
            prior = call("student_t", _DEGREES_OF_FREEDOM, 0, context.prior_sd(copy.unit, 0)).at(node.source)
            sd = context.parameter(f"{term}_sigma{suffix}", prior, "positive", f"{term}_sigma")
            # The basis cannot show a longer scale, and a chain that strayed there would find no way back.
            given = any(f"{term}_ell{end}" in context.priors for end in (suffix, ""))
            bounds = "positive" if given else f"interval(0, {number(reach)})"
            ell = context.parameter(f"{term}_ell{suffix}", _length_prior(values), bounds, f"{term}_ell")
            before, after = root_spectrum.split("{w}")
            spectrum = concatenate(before, (ell.name * frequencies).bracketed(), after)
            sds = context.names.fresh(f"{term}_sds{suffix}")
            definition = concatenate(sds, " = ", sd.name * call("sqrt", ell.name) * spectrum)
            statements += [sd.declaration(), ell.declaration(), definition]
        # Standard, since the sds of high frequencies round to 0.
        name = context.names.fresh(f".{term}_weights{copy.suffix}")
        statements.append(Parameter(name, call("normal", 0, 1), (number(size),)).declaration())
        curves.append(copy.times(basis @ (sds * name).bracketed()))
    return Curves(tuple(statements), tuple(curves))


def _interval(settings: Settings, values: Floats) -> tuple[float, float]:
    """Its centre and half-width."""
    centre, span = float(values.min() + values.max()) / 2, float(np.ptp(values))
    unit = span / 2 if settings.call.calls("hsgp") else span
    reach = settings.positive("L", settings.positive("c", _DEFAULT_REACH * span / unit) * unit)
    if reach <= span / 2:
        name, least = ("L", span / 2) if "L" in settings else ("c", span / 2 / unit)
        raise settings.refusal(name, f"above {least:g}, so that the basis covers the data")
    return centre, reach


def _bends(x: Floats, y: Floats) -> int:
    """How many cosines over the range of x explain y best beside a quartic, by Schwarz's criterion."""
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    unit, y = (x[rows] - x.min()) / np.ptp(x), y[rows] - y[rows].mean()
    orders = np.arange(1, min(_MOST_BENDS, len(np.unique(unit)) // 2))
    if len(orders) <= _FEWEST_BENDS / _MARGIN or not y.any():
        return 0
    y = y / np.abs(y).max()
    columns = np.column_stack([np.vander(unit, 5), np.cos(np.pi * unit[:, None] * orders), y])
    # The last column of R has what each of the others explains, and then what is left.
    left = np.cumsum(np.asarray(np.linalg.qr(columns, mode="r"))[::-1, -1] ** 2)[::-1][5:]
    criterion = len(y) * np.log(left + 1e-12) + math.log(len(y)) * np.arange(len(left))
    return int(np.argmin(criterion))


def _length_prior(values: Floats) -> Code:
    span = float(np.ptp(values))
    shortest = max(float(np.diff(np.unique(values)).min()), _SHORTEST * span)
    shapes = np.geomspace(1, 100, 2000)
    ratios = gammainccinv(shapes, _TAIL) / gammainccinv(shapes, 1 - _TAIL)
    shape = float(shapes[np.argmin(np.abs(np.log(ratios) - math.log(span / shortest)))])
    return call("inv_gamma", shape, shortest * float(gammainccinv(shape, _TAIL)))
