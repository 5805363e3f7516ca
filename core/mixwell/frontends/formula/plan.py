"""The plan of a formula: its outcome, and a linear predictor for each parameter of the family.

Making it is the only step that reads the data. A plan holds expressions of the data's columns, with all that
was learnt from the training rows written in, so it means the same on any rows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mixwell.data import Data
from mixwell.frontends.formula.code import Code, number, printable
from mixwell.frontends.formula.design.left_out import LeftOut
from mixwell.frontends.formula.design.pilot import run_pilot
from mixwell.frontends.formula.design.response import (
    Response,
    auxiliary_response,
    level_response,
    response_of,
    zeros_response,
)
from mixwell.frontends.formula.expansion import Side
from mixwell.frontends.formula.families import FAMILIES, Auxiliary, Family
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.outcome import Outcome, read_outcome
from mixwell.frontends.formula.parameters import Names, Parameter, Priors
from mixwell.frontends.formula.sides import Sides, read_sides
from mixwell.frontends.formula.syntax import formula_error
from mixwell.frontends.formula.terms import SPECIALS
from mixwell.frontends.formula.terms.base import PRIOR_WIDTH, Context, FixedTerm, Term
from mixwell.frontends.formula.terms.fixed import fit_fixed, screen_fixed
from mixwell.frontends.formula.terms.groups import fit_group, intercept_name, membership
from mixwell.frontends.formula.terms.intercept import Intercept, fit_intercept
from mixwell.frontends.formula.terms.offsets import Offset, total_offset
from mixwell.frontends.formula.variables.base import Definitions
from mixwell.schema.families import Link
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula

_QUANTILE_DIGITS = 15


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
    definitions: tuple[Code, ...] = ()
    """The statements that its terms build on, such as those of bases."""
    link: Link = "identity"
    """The sum is this function of the parameter."""
    is_complement: bool = False
    """Whether the likelihood takes 1 less the parameter."""


@dataclass(frozen=True)
class Plan:
    title: str
    family: Family
    link: Link
    outcome: Outcome
    locations: tuple[LinearPredictor, ...]
    """That of `mu`, on the link's scale. A nominal outcome has one for each level but the first."""
    auxiliaries: Mapping[str, LinearPredictor]
    constants: Mapping[str, Code]
    """The parameters that are fixed."""
    defaulted: tuple[str, ...]
    """The names whose priors are the defaults."""

    @property
    def predictors(self) -> tuple[LinearPredictor, ...]:
        return (*self.locations, *self.auxiliaries.values())


def make_plan(formula: Formula, data: Data, limits: Limits) -> Plan:
    """Fitted to the rows that are complete. The model language refuses or drops the others."""
    family, link = FAMILIES[formula.family], _link(formula)
    sides = read_sides(formula, data, limits)
    frame = ModelFrame(list(sides.variables()), data, limits)
    outcome = read_outcome(sides.left, formula, frame)
    planner = _Planner(sides, frame, outcome, Names(limits), Priors(formula.priors, limits))

    wanted = family.auxiliaries
    if outcome.recording.se and not (sides.left.is_on("se", "sigma") or "sigma" in sides.others):
        wanted = tuple(each for each in wanted if each.name != "sigma")
    levels = [f"mu{printable(level)}" for level in outcome.levels[1:]] if family.outcome == "nominal" else []
    constants = _quantile(formula, sides)
    spellings = [*(each.spellings for each in wanted), *((name,) for name in (*levels, *constants))]
    sides.check_names(spellings, formula.family)

    if levels:
        locations, spread = tuple(planner.level(name, rank) for rank, name in enumerate(levels, 1)), 1.0
    else:
        response = response_of(outcome, family, link, total_offset(sides.right, frame))
        thresholds = len(outcome.levels) - 1 if family.outcome == "ordered" else 0
        location = _fit_predictor(sides.right, response, thresholds, frame, planner.names, planner.priors)
        locations = (replace(location, name=planner.names.fresh("mu")),)
        if link != "identity":  # `sigma` is in the outcome's units, whatever those of `mu`.
            response = response_of(outcome, family, "identity", np.zeros(frame.rows))
        spread = _spread(sides.right, response)
    auxiliaries = {each.name: planner.auxiliary(each, spread) for each in wanted}
    if outcome.recoded:
        outcome = replace(outcome, name=planner.names.fresh(f"{outcome.label}_rank"))
    planner.priors.check_all_applied()
    title = f"{printable(' '.join('; '.join(formula.texts).split()))}, family {formula.family}"
    title += f", link {link}" * (link != family.links[0])
    defaulted = tuple(planner.priors.defaulted)
    return Plan(title, family, link, outcome, locations, auxiliaries, constants, defaulted)


def _link(formula: Formula) -> Link:
    links = FAMILIES[formula.family].links
    if formula.link not in (None, *links):
        detail = f"The family {formula.family} takes the links {', '.join(links)}, not {formula.link}."
        raise formula_error(f"{detail} For another, edit the formula's model text.", pointer="/model/link")
    return formula.link or links[0]


def _quantile(formula: Formula, sides: Sides) -> dict[str, Code]:
    """It has a field of its own, and brms lists it among the formulas."""
    listed, given = sides.others.get("quantile"), formula.quantile
    if formula.family != "asym_laplace":
        if given is not None:
            raise formula_error("`quantile` is for the family asym_laplace.", pointer="/model/quantile")
        return {}
    if isinstance(listed, Side) or (listed and given):
        raise formula_error("Give `quantile` once, as a number.", sides.places["quantile"])
    return {"quantile": listed or number(given or 0.5, _QUANTILE_DIGITS)}


@dataclass(frozen=True)
class _Planner:
    """Plans the parameters that have names of their own."""

    sides: Sides
    frame: ModelFrame
    outcome: Outcome
    names: Names
    priors: Priors

    def level(self, name: str, rank: int) -> LinearPredictor:
        """A prior without the level's prefix is for every level."""
        side = self.sides.others.get(name, self.sides.right)
        if isinstance(side, Code):
            return LinearPredictor(None, others=(Offset(side),))
        response = level_response(self.outcome, rank, total_offset(side, self.frame))
        return self._prefixed(name, side, response, "")

    def auxiliary(self, auxiliary: Auxiliary, spread: float) -> LinearPredictor:
        spellings, others = auxiliary.spellings, self.sides.others
        used = [name for name in spellings if name in others]
        used += [name for name in spellings if name in self.priors and name not in self.names]
        name = used[0] if used else auxiliary.name
        side, is_complement = others.get(name), name == auxiliary.complement
        if side is None:
            # A predictor may be called `sigma` or `alpha`.
            name = f"{self.outcome.label}_{name}" if name in self.names else name
            prior = auxiliary.default_prior(spread)
            parameter = Parameter(self.names.exact(name), prior, constraint=auxiliary.constraint)
            predictor = LinearPredictor(Intercept(parameter.name, self.priors.applied(parameter, name)))
        elif isinstance(side, Code):
            predictor = LinearPredictor(None, others=(Offset(side),))
        else:
            offset = total_offset(side, self.frame)
            if auxiliary.link == "logit":
                response = zeros_response(self.outcome, offset, of_others=is_complement)
            else:
                response = auxiliary_response(auxiliary, spread, offset)
            predictor = replace(self._prefixed(name, side, response), link=auxiliary.link)
        return replace(predictor, is_complement=is_complement)

    def _prefixed(self, name: str, side: Side, response: Response, *fallbacks: str) -> LinearPredictor:
        prefix = f"{name}_"
        names, priors = self.names.within(prefix), self.priors.within(prefix, *fallbacks)
        fitted = _fit_predictor(side, response, 0, self.frame, names, priors)
        left_out = tuple(replace(column, name=prefix + column.name) for column in fitted.left_out)
        return replace(fitted, name=self.names.fresh(name), left_out=left_out)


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
    definitions = Definitions(frame, names, priors)
    design = screen_fixed(side, definitions)
    intercepts = {intercept_name(g): membership(g, frame) for g in side.groups if g.effects.intercept}
    spread = _spread(side, response)
    pilot = run_pilot(design, intercepts, response, PRIOR_WIDTH * spread)
    context = Context(definitions, spread, response, pilot, [])
    fixed = fit_fixed(design, context)
    intercept = (
        fit_intercept(response.intercept, thresholds, bool(fixed), context) if side.intercept else None
    )
    groups = [fit_group(group, context) for group in side.groups]
    specials = [SPECIALS[kind](node, context) for kind, nodes in side.specials.items() for node in nodes]
    others = (*groups, *specials)
    return LinearPredictor(
        intercept,
        tuple(fixed),
        others,
        left_out=tuple(context.left_out),
        definitions=tuple(definitions.statements),
    )
