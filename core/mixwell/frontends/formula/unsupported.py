"""What brms, mgcv, lme4 and Bambi can say in a formula and Mixwell cannot, each with the way round."""

import re

_TEXT = "Start from the model text of a simpler formula, which `/v1/models/check` gives"
_SURFACE = "Write `s(x) + s(z)`, `s(x, by = z)`, or for a surface `bs(x, df = 5) * bs(z, df = 5)`."
_SERIES = (
    "Add the last outcome as a column, or `gp(t)` for a smooth drift. In model text, write "
    "`y[1:] ~ normal(mu[1:] + rho * (y[:-1] - mu[:-1]), sigma)`."
)
_WAYS_ROUND = {
    "te t2 ti": ("a tensor product smooth", _SURFACE),
    "mm mmc": ("multiple membership", f"{_TEXT}, and write `(a[g1] + a[g2]) / 2`."),
    "gr": (
        "a group with settings",
        "Write `(1 | g)`, or `(x || g)` for `cor = FALSE`. For `by` or `cov`, edit the model text's prior.",
    ),
    "me": (
        "a predictor with measurement error",
        f"{_TEXT}, and add `param true_x[id] ~ normal(m, s)` and `x ~ normal(true_x[id], x_se)`.",
    ),
    "mi": ("imputation", 'Leave those rows out with `"missing": "drop"`, or send a Stan program.'),
    "cs cse": (
        "a category-specific effect",
        "Use the family `categorical`, which gives each category its own coefficients.",
    ),
    "ar ma arma cosy unstr fcor": ("a correlation among residuals", f"{_SERIES} `(1 | g)` is `cosy`."),
    "car sar": (
        "a spatial autoregression",
        f"{_TEXT}, and add `target += -0.5 * ((u[from] - u[to]) / tau)^2` over the pairs of neighbours.",
    ),
    "cr rcs nsk": ("another library's spline", "Write `ns(x, df = 5)`, or `s(x)` for a penalised one."),
    "cc pspline lo": ("another library's smooth", 'Write `s(x)`, or `s(x, bs = "cc")` for a cyclic one.'),
    "cut": ("binning", "Write `I(x > 10) + I(x > 20)`, or send the bins as a column."),
    "interaction": ("R's crossing of factors", "Write `a:b`."),
    "mvbind": ("a model of several outcomes", "Fit each by itself, or write them together as model text."),
}
_BY_NAME = {name: entry for names, entry in _WAYS_ROUND.items() for name in names.split()}

# What the grammar cannot read at all.
_PATTERNS = {
    r"\bnl\s*=\s*(TRUE|T)\b|\bnlf?\s*\(": (
        "A non-linear formula (`nl`) is not supported. Write it as model text, as in "
        "`param a ~ normal(1, 2); param b ~ normal(0, 2); param sigma ~ half_normal(1); "
        "y ~ normal(a * exp(b * x), sigma)`."
    ),
    r"\b(bf|brmsformula|lf)\s*\(": '`bf()` is not needed. Send a list: ["y ~ x", "sigma ~ x"].',
    r"\|\s*\w+\s*\|(?!\|)": (
        "Group effects that are correlated across formulas, `(1 | ID | g)`, are not supported. Write "
        "`(1 | g)` in each, and join their priors in the model text if the correlation matters."
    ),
    r"%in%": "`%in%` is not supported. For nesting write `a / b`, and for labels `I(g == 'a' or g == 'b')`.",
    r"\{": "Braces are not supported. Put arithmetic inside I(), as in `I(x + 1)`.",
    r"[&!](?!=)": "In a formula `&` is written `and`, and `!` is written `not`.",
}


def about_function(name: str) -> str | None:
    if name not in _BY_NAME:
        return None
    what, way_round = _BY_NAME[name]
    return f"`{name}()`, {what}, is not supported. {way_round}"


def about_text(formula: str) -> str | None:
    """Of a formula that could not be parsed."""
    return next((advice for pattern, advice in _PATTERNS.items() if re.search(pattern, formula)), None)
