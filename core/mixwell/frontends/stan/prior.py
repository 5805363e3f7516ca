"""A program without its likelihood, where the text shows which statements that is."""

from collections.abc import Mapping, Sequence

from mixwell.errors import InputError, Problem
from mixwell.frontends.stan.check import reading
from mixwell.frontends.stan.evidence.priors import bounds_of, is_tail_of
from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.editing import without_statements
from mixwell.frontends.stan.language.parser import distribution_of, parse
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import Declaration, Expression, Node, Scope
from mixwell.frontends.stan.language.terms import Term, covers, declarations, names_in, terms_of, variate_of

_FINITE_VOLUME = {
    *("simplex", "unit_vector", "corr_matrix", "cholesky_factor_corr"),
    *("row_stochastic_matrix", "column_stochastic_matrix"),
}
_UNCLEAR = (
    "The prior cannot be told from the likelihood, because this statement is neither a distribution of a "
    "parameter nor one of data. Write it as one of those. Or put the likelihood under `if (!prior_only)`, "
    "declare `int prior_only` as data, and submit an ordinary job with it set to 1."
)


def prior_program(source: Source) -> str:
    """Refuses an improper prior, and a statement that may be part of the likelihood."""
    with reading(source):
        blocks = parse(source)
    parameters, terms = declarations(blocks, "parameters"), terms_of(blocks)
    priors = [term for term in terms if term.is_density and variate_of(term.expression)[0] in parameters]
    varying = _varying_names(blocks)
    is_likelihood: dict[Node, bool] = {}
    for term in terms:
        if term in priors or (_is_subtracted(term) and any(is_tail_of(term, prior) for prior in priors)):
            observes = False
        elif _describes_data(term, varying):
            observes = True
        elif _is_constant(term, varying):
            continue
        else:
            raise InputError(source.problem(_UNCLEAR, term.statement.offset))
        if is_likelihood.setdefault(term.statement, observes) != observes:
            raise InputError(source.problem(_UNCLEAR, term.statement.offset))
    if problems := [found for each in parameters.values() if (found := _improper(source, each, priors))]:
        raise InputError(*problems)
    return without_statements(source, [statement for statement, each in is_likelihood.items() if each])


def _varying_names(blocks: Mapping[str, Scope]) -> set[str]:
    """All that may depend on parameters."""
    names = ("parameters", "transformed parameters", "model")
    nodes = (node for name in names if name in blocks for node in blocks[name].walk())
    return {node.name for node in nodes if isinstance(node, Declaration) and node.type.element != "int"}


def _describes_data(term: Term, varying: set[str]) -> bool:
    """Whether it holds densities or cdfs, as a mixture does several, and all are of data."""
    calls = [call for call in _calls(term) if distribution_of(call.text) != call.text]
    calls += [term.expression] if isinstance(term.statement, syntax.Tilde) else []
    return bool(calls) and all(varying.isdisjoint(names_in(call.operands[0])) for call in calls)


def _is_subtracted(term: Term) -> bool:
    """As the share that truncation leaves of a prior is, and the tail of a censored observation is not."""
    signs = (
        node for node in term.expression.walk() if isinstance(node, Expression) and node.kind == "prefix"
    )
    return not term.is_added or any(node.text == "-" for node in signs)


def _is_constant(term: Term, varying: set[str]) -> bool:
    is_hidden = any(call.text.endswith("_lp") for call in _calls(term))
    conditions = [node.condition for node in term.around if isinstance(node, syntax.If | syntax.While)]
    return not is_hidden and varying.isdisjoint(names_in(term.expression, *conditions))


def _calls(term: Term) -> list[Expression]:
    return [node for node in term.expression.walk() if isinstance(node, Expression) and node.kind == "call"]


def _improper(source: Source, parameter: Declaration, priors: Sequence[Term]) -> Problem | None:
    name = parameter.name
    own = [(term.expression, term.around) for term in priors if variate_of(term.expression)[0] == name]
    if all(bounds_of(parameter)) or parameter.keyword in _FINITE_VOLUME or (own and covers(own, parameter)):
        return None
    found = (
        f"The text does not show that every element of `{name}` has a prior, so it may be improper"
        if own
        else f"`{name}` has an improper prior: it is flat over an endless range"
    )
    detail = f"{found}, and nothing can be drawn from it. Give it one, as in `{name} ~ normal(0, 1)`."
    return source.problem(detail, parameter.offset)
