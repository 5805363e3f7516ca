"""The groups of draws that a job stores."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from mixwell.numerics.arrays import Flags
from mixwell.schema.spec import SamplerSpec
from mixwell.schema.variables import Variable
from mixwell.storage.draws import Group

_DTYPES: dict[str, Literal["integer", "boolean"]] = {
    "diverging": "boolean",
    "reached_max_treedepth": "boolean",
    "accepted": "boolean",
    "n_steps": "integer",
    "tree_depth": "integer",
    "step": "integer",
}


def per_column(variables: Sequence[Variable], holds: Callable[[Variable], bool]) -> Flags:
    return np.repeat([holds(variable) for variable in variables], [variable.size for variable in variables])


def statistics(*names: str) -> list[Variable]:
    return [Variable(name=name, kind="statistic", dtype=_DTYPES.get(name, "float")) for name in names]


def kept_groups(
    variables: Sequence[Variable], statistic_names: Sequence[str], sampler: SamplerSpec, draws: int
) -> dict[str, Group]:
    """Those that grow with the kept draws."""
    groups = {
        "posterior": Group(variables=list(variables), chains=sampler.chains, draws=draws),
        "sample_stats": Group(variables=statistics(*statistic_names), chains=sampler.chains, draws=draws),
    }
    if sampler.keep_proposals:
        points = [
            variable.model_copy(update={"name": f"{role}.{variable.name}"})
            for role in ("current", "proposal")
            for variable in variables
            if variable.kind == "parameter"
        ]
        groups["proposals"] = Group(
            variables=[*points, *statistics("accepted", "proposal_lp")],
            chains=sampler.chains,
            draws=draws * sampler.thin,
        )
    return groups


def count_values(groups: dict[str, Group]) -> int:
    return sum(group.chains * group.draws * group.width for group in groups.values())


def count_bytes(groups: dict[str, Group]) -> int:
    return sum(8 * group.chains * group.draws * group.stored_width for group in groups.values())
