"""The names of a formula's families and links, and how brms, Bambi and R spell them."""

import re
from typing import Any, Literal, get_args

Family = Literal[
    "gaussian",
    "student_t",
    "skew_normal",
    "asym_laplace",
    "lognormal",
    "gamma",
    "weibull",
    "exponential",
    "beta",
    "bernoulli",
    "binomial",
    "beta_binomial",
    "poisson",
    "negative_binomial",
    "ordinal",
    "categorical",
    "zero_inflated_poisson",
    "zero_inflated_negative_binomial",
    "zero_inflated_binomial",
    "zero_inflated_beta",
    "hurdle_poisson",
    "hurdle_negative_binomial",
    "hurdle_gamma",
    "hurdle_lognormal",
]
Link = Literal["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]


def _plain(name: str) -> str:
    return re.sub(r"[-_. ]", "", name).lower().replace("negbinomial", "negativebinomial")


_SPELLINGS = {_plain(name): name for name in get_args(Family)} | {
    "normal": "gaussian",
    "student": "student_t",
    "t": "student_t",
    "asymmetriclaplace": "asym_laplace",
    "cumulative": "ordinal",
}
_WAYS_ROUND = {
    "multinomial dirichletmultinomial": "Give each count a row, and use categorical with `weights()`.",
    "sratio cratio acat": "Use ordinal, which is the cumulative model, or bernoulli on a row for each step.",
    "laplace": "Use asym_laplace, whose `sigma` is half the Laplace's scale.",
    "geometric": 'Use negative_binomial, with "alpha = 1" in a list of formulas.',
    "quasipoisson": "Use negative_binomial.",
    "quasibinomial": "Use beta_binomial.",
    "cox": "Use weibull with `cens()`, or poisson on a row for each period at risk.",
    "vonmises dirichlet mixture": "Model text has it as a distribution.",
    "wald inversegaussian exgaussian frechet genextremevalue shiftedlognormal wiener zerooneinflatedbeta "
    "zeroinflatedbetabinomial hurdlecumulative logisticnormal compoisson": (
        "Write its density in model text with `target +=`, or send a Stan program."
    ),
}
_CALL = re.compile(r"""\s*([\w.]+)\s*\(\s*(?:link\s*=\s*)?(["']?)([\w/^]*)\2\s*\)\s*""")


def with_link_apart(fields: Any) -> Any:
    """R names the link in a call of the family, as in `bernoulli(link = "probit")`."""
    family = fields.get("family") if isinstance(fields, dict) else None
    if not isinstance(family, str) or not (call := _CALL.fullmatch(family[:200])):
        return fields
    name, link = call[1], call[3] or fields.get("link")
    if fields.get("link") not in (None, link):
        raise ValueError("`family` and `link` name different links")
    return fields | {"family": name, "link": link}


def family_named(name: Any) -> Any:
    if not isinstance(name, str):
        return name
    plain = _plain(name.partition("(")[0])
    for unsupported, advice in _WAYS_ROUND.items():
        if plain in unsupported.split():
            raise ValueError(f"the family {name[:60]} is not supported. {advice.removesuffix('.')}")
    if "(" in name:
        example = "`bernoulli(link = 'probit')`"
        raise ValueError(f"a family's only argument is its link, as in {example}. `levels` sets a baseline")
    return _SPELLINGS.get(plain, name)


def link_named(name: Any) -> Any:
    if isinstance(name, str) and name not in get_args(Link):
        raise ValueError(
            f"the link {name[:60]} is not supported. Use one of {', '.join(get_args(Link))}, or write its "
            "inverse into the formula's model text"
        )
    return name
