"""Finds each parameter's prior in a program, and refuses one that is not surely proper."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from mixwell.errors import InputError
from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import Declaration, Expression, Scope
from mixwell.frontends.stan.language.terms import (
    Term,
    covers,
    declarations,
    inputs_of,
    is_density,
    is_discrete,
    names_in,
    spelling,
    variate_of,
)

POSITIVE = {
    *("lognormal", "exponential", "gamma", "inv_gamma", "weibull", "frechet", "rayleigh", "loglogistic"),
    *("chi_square", "inv_chi_square", "scaled_inv_chi_square", "beta", "beta_proportion"),
}
UNIVARIATE = POSITIVE | {
    *("normal", "std_normal", "student_t", "cauchy", "logistic", "double_exponential", "gumbel", "uniform"),
    *("skew_normal", "exp_mod_normal", "skew_double_exponential", "pareto", "pareto_type_2"),
}
_MULTIVARIATE = {
    *("multi_normal", "multi_normal_cholesky", "multi_normal_prec"),
    *("multi_student_t", "multi_student_t_cholesky"),
}
# By a parameter's type, the distributions whose mass over its values is known.
_FAMILIES = dict.fromkeys(("real", "vector", "row_vector", "matrix"), UNIVARIATE | _MULTIVARIATE) | {
    "ordered": UNIVARIATE,
    "positive_ordered": UNIVARIATE,
    "simplex": {"dirichlet"},
    "corr_matrix": {"lkj_corr"},
    "cholesky_factor_corr": {"lkj_corr_cholesky"},
    "cov_matrix": {"wishart", "inv_wishart"},
}


@dataclass
class Priors:
    """How a program's terms divide into priors, observations and the rest."""

    given: dict[Term, Declaration] = field(default_factory=dict)
    uniform: list[Declaration] = field(default_factory=list)
    """The parameters that have no prior, and a finite range."""
    by_hand: set[Term] = field(default_factory=set)
    """The priors whose truncation the program allows for itself, with a cdf."""
    has_constants: bool = False
    """Whether it adds other constants, which may or may not allow for a truncation."""
    outcomes: dict[str, bool] = field(default_factory=dict)
    """The data that is observed, and whether it is discrete. Empty unless the text shows all of it."""
    as_written: list[Term] = field(default_factory=list)
    """The terms that may leave the joint density without its constant."""


def bounds_of(declaration: Declaration) -> tuple[Expression | None, Expression | None]:
    bounds = dict(zip(declaration.bound_names, declaration.bounds, strict=True))
    zero = Expression(declaration.offset, "literal", "0")
    return zero if declaration.keyword == "positive_ordered" else bounds.get("lower"), bounds.get("upper")


def unknown_constant(source: Source, declaration: Declaration, reason: str) -> InputError:
    detail = f"The evidence needs the constant of the prior of `{declaration.name}`, but {reason}"
    return InputError(source.problem(detail, declaration.offset))


def find_priors(source: Source, blocks: Mapping[str, Scope], terms: Sequence[Term]) -> Priors:
    priors, parameters = Priors(), declarations(blocks, "parameters")
    for name, declaration in parameters.items():
        own = [term for term in terms if term.is_density and variate_of(term.expression)[0] == name]
        _check(source, declaration, own, terms)
        priors.given |= dict.fromkeys(own, declaration)
        priors.uniform += [] if own else [declaration]
    _check_acyclic(source, blocks, priors)
    corrections = {
        term: after for term, after in pairwise(terms) if term in priors.given and is_tail_of(after, term)
    }
    priors.by_hand = set(corrections)
    known = declarations(blocks, "data").keys() | declarations(blocks, "transformed data").keys()
    priors.has_constants = any(
        not _densities(term) and names_in(term.expression) <= known and term not in corrections.values()
        for term in terms
    )
    _sort_the_rest(priors, [term for term in terms if term not in priors.given], blocks)
    return priors


def is_tail_of(term: Term, prior: Term) -> bool:
    """Whether the term holds a cdf of the prior's distribution, with the prior's arguments."""
    tails, arguments = (f"{prior.family}_lcdf", f"{prior.family}_lccdf"), prior.expression.operands[1:]
    calls = (node for node in term.expression.walk() if isinstance(node, Expression) and node.text in tails)
    return any([*map(spelling, call.operands[1:])] == [*map(spelling, arguments)] for call in calls)


def _check(source: Source, declaration: Declaration, own: list[Term], terms: Sequence[Term]) -> None:
    name = declaration.name
    if own and not covers([(term.expression, term.around) for term in own], declaration):
        reason = f"the text does not show that each element has one prior. Write `{name} ~ …` once."
        raise unknown_constant(source, declaration, reason)
    for term in own:
        if term.family not in _FAMILIES.get(declaration.keyword, ()):
            reason = f"it is not known for `{term.family}` on a `{declaration.keyword}`."
            raise unknown_constant(source, declaration, reason)
    if own:
        return
    if any(name in names_in(call.operands[0]) for term in terms for call in _densities(term)):
        reason = f"it is given through an expression. Write `{name} ~ …`."
        raise unknown_constant(source, declaration, reason)
    if not (all(bounds_of(declaration)) or declaration.keyword == "simplex"):
        detail = (
            f"`{name}` has no prior of its own, so its prior is improper or has an unknown constant, and "
            f"there is no evidence. Give it one, as in `{name} ~ normal(0, 1)`."
        )
        raise InputError(source.problem(detail, declaration.offset))


def _densities(term: Term) -> list[Expression]:
    inner = [node for node in term.expression.walk() if isinstance(node, Expression) and is_density(node)]
    return [term.expression, *inner] if isinstance(term.statement, syntax.Tilde) else inner


def _check_acyclic(source: Source, blocks: Mapping[str, Scope], priors: Priors) -> None:
    """Priors that depend on each other are not the factors of a joint distribution."""
    parameters, inputs = declarations(blocks, "parameters"), inputs_of(blocks)
    parents: dict[str, set[str]] = {name: names_in(*node.bounds) for name, node in parameters.items()}
    for term, declaration in priors.given.items():
        parents[declaration.name] |= inputs(*term.expression.operands[1:]) & parameters.keys()
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        reason = "that prior depends on the parameter itself. Build the parameter from independent ones."
        raise unknown_constant(source, parameters[error.args[1][0]], reason) from None


def _sort_the_rest(priors: Priors, terms: list[Term], blocks: Mapping[str, Scope]) -> None:
    data, is_shown = declarations(blocks, "data"), True
    observed: dict[str, list[tuple[Expression, tuple[syntax.Node, ...]]]] = {}
    kinds: dict[str, bool] = {}
    for term in terms:
        # A mixture's components describe the same outcome, and count as one.
        calls = {}
        for call in _densities(term):
            calls[name := variate_of(call)[0]] = call
            is_shown &= kinds.setdefault(name, is_discrete(call, blocks)) == is_discrete(call, blocks)
        for name, call in calls.items():
            observed.setdefault(name, []).append((call, term.around))
        if not (term.is_density and calls.keys() <= data.keys()):
            priors.as_written.append(term)
        # A term without any density may hold a further observation.
        is_shown &= bool(calls) or names_in(term.expression).isdisjoint(data)
    if is_shown and all(name in data and covers(calls, data[name]) for name, calls in observed.items()):
        priors.outcomes = kinds
