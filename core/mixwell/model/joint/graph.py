"""The `Joint` of a checked model."""

import math
from functools import partial
from hashlib import sha256

import numpy as np

from mixwell.data import encode
from mixwell.model.checked import CheckedModel
from mixwell.model.interface import Joint
from mixwell.model.joint.normalisation import log_prior_mass
from mixwell.model.rows.fingerprint import fingerprint_of
from mixwell.model.rows.pointwise import scoring_fingerprint
from mixwell.model.unconstrained import UnconstrainedSpace
from mixwell.numerics.arrays import Floats
from mixwell.schema.result import Notice
from mixwell.schema.variables import spans


def joint_of(model: CheckedModel, space: UnconstrainedSpace) -> Joint:
    masses = [log_prior_mass(site) for site in model.sites]
    whole = np.zeros(space.position.size, bool)
    for entry in space.layout:
        whole[entry.coordinates] = entry.site.is_whole
    outcomes = [each for factor in model.observations for each in factor.observed()]
    warnings = []
    if outcomes and model.potentials:
        message = (
            f"Line {model.potentials[0].place.line} adds to the log density, and counts as written. A Bayes "
            "factor holds only if such lines leave the prior normalised, and explain no further data."
        )
        warnings.append(Notice(code="counted_as_written", message=message))
    return Joint(
        log_constant=-sum(mass.value for mass in masses),
        constant_se=math.hypot(*(mass.se for mass in masses)),
        whole=whole,
        positions=partial(_positions, model, space),
        fingerprint=fingerprint_of(outcomes) if outcomes else sha256(encode(model.data)).hexdigest(),
        scoring_fingerprint=scoring_fingerprint(model),
        has_observations=bool(outcomes),
        warnings=warnings,
    )


def _positions(model: CheckedModel, space: UnconstrainedSpace, values: Floats, centring: Floats) -> Floats:
    positions = np.zeros((len(values), space.position.size))
    given, where = model.given(values), spans(model.variables)
    for entry in space.layout:
        site = entry.site
        if not entry.partials:
            own = values[:, where[site.name]].reshape(len(values), *site.tensor.shape)
            positions[:, entry.coordinates] = site.constraint.unconstrain(own, *site.bounds(given))
        elif site is entry.sites[0]:
            space.place_effects(
                entry, [values[:, where[each.name]] for each in entry.sites], positions, centring
            )
    return positions
