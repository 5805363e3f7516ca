"""A checked model without its likelihood, and independent draws from that."""

from dataclasses import replace

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node
from mixwell.errors import InputError
from mixwell.model.checked import CheckedModel
from mixwell.model.places import error_at, problem_at
from mixwell.model.quantities import ancestors, columns_in
from mixwell.model.sites import Site
from mixwell.numerics.arrays import Floats

_REDRAWS = 20  # A truncated prior is drawn by rejection, which can leave gaps.


def without_likelihood(model: CheckedModel) -> CheckedModel:
    """Refuses a flat prior over an endless range, and a term that may be part of the likelihood."""
    for factor in model.potentials:
        if columns := columns_in([factor.value]):
            raise error_at(
                factor.place,
                f"The prior cannot be told from the likelihood, because this line uses `{columns[0]}` "
                "and is no observation. Write a likelihood as `y ~ ...`, with only data on the left, and a "
                "prior where its parameter is declared.",
            )
    described = {quantity.site for quantity in ancestors(factor.value for factor in model.potentials)}
    problems = [
        problem_at(
            site.place,
            f"`{site.name}` has an improper prior: it is flat over an endless range, so nothing can be drawn "
            f"from it. Give it a prior where it is declared, such as `param {site.name} ~ normal(0, 1)`.",
        )
        for site in model.sites
        if not site.has_proper_prior and site.name not in described
    ]
    if problems:
        raise InputError(*problems)
    observations = set(model.observations)
    return replace(model, parts=tuple(part for part in model.parts if part not in observations))


def independent_draws(model: CheckedModel, rng: np.random.Generator, count: int) -> Floats | None:
    """Draws × columns, each site given those before it. None where that would not give the prior exactly.

    A site whose prior is improper is NaN, and so is all that depends on it.
    """
    if model.potentials or not all(_is_drawn_exactly(site) for site in model.sites if site.has_proper_prior):
        return None
    given: dict[Node, Floats] = {}
    undefined: set[str] = set()
    for site in model.sites:
        if site.has_proper_prior and not model.uses(site.sources, undefined):
            values = site.draw(rng, count, given)
            for _ in range(_REDRAWS):
                if not (gaps := np.isnan(values)).any():
                    break
                values = np.where(gaps, site.draw(rng, count, given), values)
            else:
                return None
        else:
            undefined.add(site.name)
            values = np.zeros((count, *site.tensor.shape))  # NaN could not serve as an index.
        given |= site.given(values)
    columns = []
    for output in model.outputs:
        tensor = output.tensor
        values = np.broadcast_to(tensor.assemble(evaluate(tensor.lines, given)), (count, *tensor.shape))
        is_undefined = (
            output.name in undefined if isinstance(output, Site) else model.uses([output.value], undefined)
        )
        columns.append(np.where(is_undefined, np.nan, values.reshape(count, -1)))
    return np.hstack(columns)


def _is_drawn_exactly(site: Site) -> bool:
    prior, constraint = site.prior, site.constraint
    if prior is None:
        return constraint.structure != "ordered" and not any(bound.varies for bound in constraint.bounds)
    if constraint.structure == "ordered":
        return prior.is_alike  # Only then is sorting the same as keeping the draws that are in order.
    support = prior.distribution.support
    return site.is_whole == support.whole and not (support.rank and constraint.bounds)
