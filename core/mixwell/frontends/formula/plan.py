"""The plan of a formula: its outcome, and a linear predictor for each parameter of the family.

Making it is the only step that reads the data. A plan holds expressions of the data's columns, with all that
was learnt from the training rows written in, so it means the same on any rows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from mixwell.data import Data
from mixwell.frontends.formula.code import FORMULA, Code, printable
from mixwell.frontends.formula.design.left_out import LeftOut, quoted_names
from mixwell.frontends.formula.design.pilot import run_pilot
from mixwell.frontends.formula.design.response import Response, auxiliary_response, response_of
from mixwell.frontends.formula.design.screening import screen
from mixwell.frontends.formula.expansion import Side, Vocabulary, expand
from mixwell.frontends.formula.families import FAMILIES, Auxiliary, Family, Link
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.outcome import Outcome, read_outcome
from mixwell.frontends.formula.parameters import Names, Parameter, Priors
from mixwell.frontends.formula.syntax import Node, formula_error, parse_formula
from mixwell.frontends.formula.terms import SPECIALS
from mixwell.frontends.formula.terms.base import PRIOR_WIDTH, Context, FixedTerm, Term
from mixwell.frontends.formula.terms.fixed import fit_fixed
from mixwell.frontends.formula.terms.groups import fit_group, intercept_name, membership
from mixwell.frontends.formula.terms.intercept import Intercept, fit_intercept
from mixwell.frontends.formula.terms.offsets import total_offset
from mixwell.frontends.formula.translation import label
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula


@dataclass(frozen=True)
class LinearPredictor:
    """A sum of terms. A parameter that has no formula is an intercept alone, on the parameter's own scale."""

    intercept: Intercept | None
    fixed: tuple[FixedTerm, ...] = ()
    others: tuple[Term, ...] = ()
    """Group effects, then the special terms."""
    name: Code | None = None
    """What the model text calls the sum, if it names it."""
    left_out: tuple[LeftOut, ...] = ()
    """The columns that the data cannot inform."""
    link: Link = "identity"
    """The sum is this function of what the likelihood takes."""


@dataclass(frozen=True)
class Plan:
    title: str
    family: Family
    outcome: Outcome
    predictors: Mapping[str, LinearPredictor]
    """By the family's parameters, `mu` first."""
    defaulted: tuple[str, ...]
    """The names whose priors are the defaults."""


def make_plan(formula: Formula, data: Data, limits: Limits) -> Plan:
    """Fitted to the rows that are complete. The model language refuses or drops the others."""
    family = FAMILIES[formula.family]
    texts = [formula.formula] if isinstance(formula.formula, str) else formula.formula
    limits.enforce(
        "max_model_characters", sum(map(len, texts)), "The formula's length in characters", FORMULA
    )
    places = [FORMULA] if isinstance(formula.formula, str) else [f"{FORMULA}/{k}" for k in range(len(texts))]
    (left, right), *others = (parse_formula(t, limits, at) for t, at in zip(texts, places, strict=True))
    side = _right_side(left, right, data, has_thresholds=family.outcome == "ordered")
    sides = {name: _right_side(left, each, data) for name, each in _by_parameter(others, formula).items()}
    variables = (node for each in (side, *sides.values()) for node in each.variables())
    frame = ModelFrame([left, *variables], data, limits)
    outcome = read_outcome(left, formula, frame)

    response = response_of(outcome, family, total_offset(side, frame))
    names, priors = Names(limits), Priors(formula.priors, limits)
    thresholds = len(outcome.levels) - 1 if family.outcome == "ordered" else 0

    location = _fit_predictor(side, response, thresholds, frame, names, priors)
    predictors = {"mu": replace(location, name=names.fresh("mu"))}
    for auxiliary in family.auxiliaries:
        name = auxiliary.name
        if name not in sides:
            predictors[name] = _constant(auxiliary, outcome.label, _spread(side, response), names, priors)
            continue
        own = auxiliary_response(auxiliary, response.spread, total_offset(sides[name], frame))
        prefix = f"{name}_"
        fitted = _fit_predictor(sides[name], own, 0, frame, names.within(prefix), priors.within(prefix))
        left_out = tuple(replace(column, name=prefix + column.name) for column in fitted.left_out)
        predictors[name] = replace(fitted, name=names.fresh(name), link=auxiliary.link, left_out=left_out)
    if outcome.recoded:
        outcome = replace(outcome, name=names.fresh(f"{outcome.label}_rank"))
    priors.check_all_applied()
    title = f"{printable(' '.join('; '.join(texts).split()))}, family {formula.family}"
    return Plan(title, family, outcome, predictors, tuple(priors.defaulted))


def _by_parameter(others: list[tuple[Node, Node]], formula: Formula) -> dict[str, Node]:
    """The right side of each formula after the first."""
    known = [auxiliary.name for auxiliary in FAMILIES[formula.family].auxiliaries]
    found = {}
    for left, right in others:
        if left.kind != "name" or left.value not in known:
            has = f"has {quoted_names(known)}" if known else "has no other"
            detail = f"`{label(left)}` is no parameter of the family {formula.family}, which {has}."
            raise formula_error(f"{detail} The outcome's formula comes first, and there is only one.", left)
        if left.value in found:
            raise formula_error(f"`{left.value}` has two formulas.", left)
        found[left.value] = right
    return found


def _right_side(left: Node, right: Node, data: Data, has_thresholds: bool = False) -> Side:
    on_left = {node.value for node in left.walk() if node.kind == "name"}
    side = expand(right, Vocabulary([name for name in data if name not in on_left], SPECIALS))
    if has_thresholds:
        side = replace(side, intercept=True)
    if not (side.intercept or side.products or side.groups or side.specials.keys() - {"offset"}):
        raise formula_error("The formula has no terms. For an intercept alone, write `y ~ 1`.", right)
    if any(list(product) == [label(left)] for product in side.products):
        raise formula_error(f"`{label(left)}` is on both sides of `~`.", left)
    return side


def _spread(side: Side, response: Response) -> float:
    """Without an intercept, the other terms must reach the outcome's mean too."""
    return response.spread if side.intercept else math.hypot(response.spread, response.intercept.centre)


def _fit_predictor(
    side: Side,
    response: Response,
    thresholds: int,
    frame: ModelFrame,
    names: Names,
    priors: Priors,
) -> LinearPredictor:
    design = screen(side, frame, lambda term, suffix: term in priors or term + suffix in priors)
    intercepts = {intercept_name(g): membership(g, frame) for g in side.groups if g.effects.intercept}
    spread = _spread(side, response)
    pilot = run_pilot(design, intercepts, response, PRIOR_WIDTH * spread)
    context = Context(frame, names, priors, spread, pilot, [])
    fixed = fit_fixed(design, context)
    intercept = (
        fit_intercept(response.intercept, thresholds, bool(fixed), context) if side.intercept else None
    )
    groups = [fit_group(group, context) for group in side.groups]
    specials = [SPECIALS[kind](node, context) for kind, nodes in side.specials.items() for node in nodes]
    others = (*groups, *specials)
    return LinearPredictor(intercept, tuple(fixed), others, left_out=tuple(context.left_out))


def _constant(
    auxiliary: Auxiliary, outcome: str, spread: float, names: Names, priors: Priors
) -> LinearPredictor:
    # A predictor may be called `sigma` or `alpha`.
    name = f"{outcome}_{auxiliary.name}" if auxiliary.name in names else auxiliary.name
    parameter = Parameter(names.exact(name), auxiliary.default_prior(spread), constraint=auxiliary.constraint)
    return LinearPredictor(Intercept(parameter.name, priors.applied(parameter, name)))
