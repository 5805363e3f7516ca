"""The `Joint` of a Stan program.

The program is written again with every constant. Its density must then exceed the sampled one by the same
amount at every draw, and that amount is the constant.
"""

import re
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

import numpy as np
import orjson

from mixwell.errors import InputError, refusal
from mixwell.frontends.stan.binding import Bound, user_message
from mixwell.frontends.stan.evidence.priors import (
    POSITIVE,
    UNIVARIATE,
    Priors,
    bounds_of,
    find_priors,
    unknown_constant,
)
from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.parser import ParseError
from mixwell.frontends.stan.language.source import POINTER
from mixwell.frontends.stan.language.syntax import Declaration, Expression, Node, Scope
from mixwell.frontends.stan.language.terms import Term, is_discrete, terms_of
from mixwell.frontends.stan.rewrite.program import Translator
from mixwell.frontends.stan.rewrite.tails import truncation
from mixwell.frontends.stan.runtime import Program, StanError
from mixwell.model.interface import Joint
from mixwell.model.rows.fingerprint import fingerprint_of
from mixwell.model.rows.pointwise import uncensored_fingerprint
from mixwell.numerics.arrays import Floats
from mixwell.schema.result import Notice
from mixwell.schema.variables import Variable, spans

_ROUNDING_NATS, _RELATIVE_ROUNDING = 1e-4, 1e-9


def joint_of(bound: Bound, variables: Sequence[Variable], values: Floats) -> Joint:
    if not bound.program.dimension:
        raise refusal("The program has no parameters, so it has no evidence to estimate.", POINTER)
    priors = find_priors(bound.source, bound.blocks, terms_of(bound.blocks))
    positions = partial(_positions, bound.program, variables)
    data = orjson.loads(bound.program.data)
    outcomes = {name: np.array(data[name], np.float64) for name in priors.outcomes}
    all_data = sha256(orjson.dumps(data, option=orjson.OPT_SORT_KEYS)).hexdigest()
    warnings = []
    if priors.as_written:
        line = bound.source.problem("", priors.as_written[0].expression.offset).line
        message = (
            f"Line {line} adds to the log density, and counts as written. A Bayes factor holds only if such "
            "lines keep every constant of the prior and the likelihood."
        )
        warnings.append(Notice(code="counted_as_written", message=message))
    return Joint(
        log_constant=_log_constant(bound, priors, positions(values, np.empty(0))),
        constant_se=0,
        whole=np.zeros(bound.program.dimension, bool),
        positions=positions,
        fingerprint=fingerprint_of(outcomes.values()) if outcomes else all_data,
        scoring_fingerprint=uncensored_fingerprint(
            (y, priors.outcomes[name]) for name, y in outcomes.items()
        ),
        has_observations=bool(priors.outcomes),
        warnings=warnings,
    )


def _log_constant(bound: Bound, priors: Priors, positions: Floats) -> float:
    try:
        # Stan drops constants from `_lupdf` and `_lupmf` as it does from `~`.
        program = bound.build(re.sub(r"_lup([dm]f)\b", r"_lp\1", _Normaliser(bound, priors).text))
    except (ParseError, StanError) as error:
        detail = f"The constants that this program drops cannot be computed: {user_message(str(error))}"
        raise refusal(detail, POINTER) from None
    points = positions[np.isfinite(positions).all(axis=1)]
    full, sampled = (np.array([each.log_density(x) for x in points]) for each in (program, bound.program))
    gaps = full - sampled
    if not (len(gaps) and np.ptp(gaps) <= _ROUNDING_NATS + _RELATIVE_ROUNDING * abs(sampled).max()):
        cut = [*priors.uniform, *(each for each in priors.given.values() if any(bounds_of(each)))]
        names = ", ".join(dict.fromkeys(f"`{each.name}`" for each in cut))
        raise refusal(
            "The evidence needs every constant, and what this program leaves out is not constant. Either a "
            "`~` runs only for some values of the parameters, or the share of a prior that its bounds cut "
            f"off depends on other parameters{f' (see {names})' if names else ''}. Write `target +=` for the "
            "first, and `T[lower, upper]` for the second.",
            POINTER,
        )
    return float(gaps.mean())


def _positions(program: Program, variables: Sequence[Variable], values: Floats, centring: Floats) -> Floats:
    where, columns = spans(variables), {}
    for variable in variables:
        if variable.kind == "parameter":
            own = values[:, where[variable.name]].reshape(len(values), *variable.shape)
            # Stan takes flat lists, with the first index fastest.
            columns[variable.name] = (own.reshape(len(own), -1, order="F") if variable.axes else own).tolist()
    positions = np.full((len(values), program.dimension), np.nan)
    for row, parts in enumerate(zip(*columns.values(), strict=True)):
        try:
            positions[row] = program.unconstrain(dict(zip(columns, parts, strict=True)))
        except StanError:
            continue  # A value that was rounded onto its bound.
    return positions


class _Normaliser(Translator):
    """Writes `~` as `target +=`, and divides each prior by its mass within the parameter's constraints."""

    def __init__(self, bound: Bound, priors: Priors) -> None:
        self._source, self._blocks, self._priors = bound.source, bound.blocks, priors
        blocks = {name: block for name, block in bound.blocks.items() if name != "generated quantities"}
        super().__init__(bound.source, {**blocks, "model": blocks.get("model", Scope(0, "", ()))}, bound.mode)

    def _block(self, name: str, block: Scope) -> str:
        volumes = map(self._log_volume, self._priors.uniform if name == "model" else ())
        return super()._block(name, block) + "".join(f"target += -{volume};" for volume in volumes)

    def _statement(self, node: Node) -> str:
        total = node.name if isinstance(node, syntax.Assignment) else "target"
        masses = [
            mass for term in self._priors.given if term.statement is node for mass in self._log_masses(term)
        ]
        return super()._statement(node) + "".join(f"{total} += -{mass};" for mass in masses)

    def _tilde(self, node: syntax.Tilde) -> str:
        family, given = node.call.text, list(map(self._translate, node.call.operands))
        suffix = "_lpmf" if is_discrete(node.call, self._blocks) else "_lpdf"
        probit = self._translate.probit(family, node.call)
        text = (probit or self._translate.call(family + suffix, given, node.offset)).text
        if node.lower or node.upper:
            if self._translate.is_users(family):
                raise ParseError(f"`{family}` is defined by the program, and truncated.")
            text += f" - {self._truncation(node.call, family, node.lower, node.upper)}"
        return f"target += {text};"

    def _truncation(self, call: Expression, family: str, *bounds: Expression | None) -> str:
        lower, upper = (self._translate(bound) if bound else None for bound in bounds)
        return truncation(
            family, list(map(self._translate, call.operands)), lower, upper, self._translate.library
        )

    def _log_masses(self, term: Term) -> list[str]:
        declaration, family, call = self._priors.given[term], term.family, term.expression
        variate, *arguments = map(self._translate, call.operands)
        is_ordered, masses = declaration.keyword.endswith("ordered"), []
        if (
            family in UNIVARIATE
            and any(each.shape for each in arguments)
            and (is_ordered or not variate.shape)
        ):
            raise self._unknown(declaration, "its arguments are not single numbers.")
        if is_ordered:
            if variate.type.axes != 1 or (call.operands[0].kind == "index" and not declaration.type.depth):
                raise self._unknown(declaration, "it is not given for the whole vector at once.")
            masses.append(f"(-lgamma(num_elements({variate.text}) + 1))")
        lower, upper = self._scalar_bounds(declaration)
        # A bound on the edge of the support cuts nothing off.
        lower = None if lower and lower.text == "0" and family in POSITIVE else lower
        upper = None if upper and upper.text == "1" and family.startswith("beta") else upper
        if not (lower or upper) or term in self._priors.by_hand:
            return masses
        if family not in UNIVARIATE:
            raise self._unknown(declaration, f"the share of `{family}` within its bounds is not known.")
        if self._priors.has_constants and not isinstance(term.statement, syntax.Tilde):
            reason = (
                f"a constant that the program adds may be meant for its bounds. Write `{variate.text} ~ …`."
            )
            raise self._unknown(declaration, reason)
        if isinstance(written := term.statement, syntax.Tilde) and (written.lower or written.upper):
            # The prior lies within both its `T[…]` and the bounds, so that mass replaces the program's own.
            masses.append(f"(-{self._truncation(call, family, written.lower, written.upper)})")
            lower, upper = _tighter("fmax", lower, written.lower), _tighter("fmin", upper, written.upper)
        return [*masses, self._truncation(call, family, lower, upper)]

    def _log_volume(self, declaration: Declaration) -> str:
        count = f"num_elements({declaration.name})" if declaration.type.axes else "1"
        if declaration.keyword == "simplex":
            size = self._translate(declaration.sizes[-1]).text
            return f"(-lgamma({size}) * {count} / ({size}))"
        lower, upper = (self._translate(bound).text for bound in self._scalar_bounds(declaration) if bound)
        return f"({count} * log(({upper}) - ({lower})))"

    def _scalar_bounds(self, declaration: Declaration) -> tuple[Expression | None, Expression | None]:
        bounds = bounds_of(declaration)
        if any(self._translate(bound).shape for bound in bounds if bound):
            raise self._unknown(declaration, "its bounds are not single numbers.")
        return bounds

    def _unknown(self, declaration: Declaration, reason: str) -> InputError:
        return unknown_constant(self._source, declaration, reason)


def _tighter(function: str, one: Expression | None, other: Expression | None) -> Expression | None:
    return Expression(one.offset, "call", function, (one, other)) if one and other else one or other
