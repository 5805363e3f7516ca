"""What a job asks for, shared by the library and the service. Imports nothing numerical."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from mixwell.schema.families import Family, Link, family_named, link_named, with_link_apart

SEED_LIMIT = 2**53  # Larger integers lose digits in JavaScript.
LEAST_DRAWS = 1000  # For each chain, unless the job says how many.
# What each bag adds to the pool. One that had to run longer is thinned, so that all weigh the same.
BAG_DRAWS = 250
MOST_FORMULAS = 200

MethodName = Literal[
    "auto", "nuts", "rotation_hmc", "gibbs", "tempering", "spectral_rwm", "adaptive_rwm", "metropolis"
]


class Strict(BaseModel):
    """Part of a request: an unknown field is an error, and so is a number that is not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def _single_cell(level: Any) -> Any:
    """One error, where the union would give one for each of its types."""
    if isinstance(level, str | int) or (isinstance(level, float) and math.isfinite(level)):
        return level
    raise ValueError("a level is text, a finite number, true or false")


Level = Annotated[str | int | float | bool, BeforeValidator(_single_cell)]


def _formulas(formula: Any) -> Any:
    """One error, where the union would give one for each of its types."""
    each = formula if isinstance(formula, list | tuple) else [formula]
    if 0 < len(each) <= MOST_FORMULAS and all(isinstance(text, str) for text in each):
        return formula
    raise ValueError(f"a formula is text, or a list of 1 to {MOST_FORMULAS} texts")


class Formula(Strict):
    """A regression in lme4's syntax."""

    formula: Annotated[str | list[str], BeforeValidator(_formulas)]
    """Or a list: the outcome's formula, then one for any other parameter, such as `sigma ~ x`."""
    family: Annotated[Family, BeforeValidator(family_named)] = "gaussian"
    """brms's and Bambi's spellings are read too, such as `negbinomial` and `bernoulli(link = "probit")`."""
    link: Annotated[Link | None, BeforeValidator(link_named)] = None
    """Without it, the family's usual link."""
    quantile: float | None = Field(None, gt=0, lt=1)
    """The quantile that `asym_laplace` explains. Without it, the median."""
    priors: dict[str, str] = {}
    """A distribution in the model language for each coefficient named."""
    levels: list[Level] | None = None
    """The order of the outcome's values, lowest first. For `categorical`, the first is the baseline."""

    _with_link_apart = model_validator(mode="before")(with_link_apart)

    @property
    def texts(self) -> list[str]:
        return [self.formula] if isinstance(self.formula, str) else self.formula


class StanProgram(Strict):
    """A program in the Stan language."""

    stan: str


def _kind_of_model(model: Any) -> str:
    if isinstance(model, StanProgram) or (isinstance(model, dict) and "stan" in model):
        return "StanProgram"
    return "Formula" if isinstance(model, Formula | dict) else "ModelText"


ModelSource = Annotated[
    Annotated[str, Tag("ModelText")]
    | Annotated[Formula, Tag("Formula")]
    | Annotated[StanProgram, Tag("StanProgram")],
    Discriminator(_kind_of_model),
]


class SamplerSpec(Strict):
    """How to sample. Every field may be left out."""

    method: MethodName = "auto"
    chains: int = Field(4, ge=1, le=64)
    draws: int | None = Field(None, ge=1, le=10**9)
    """Kept per chain. Without it, sampling goes on until the job has converged or reaches a cap."""
    warmup: int | None = Field(None, ge=0, le=10**9)
    """Tuning steps per chain, which are not kept."""
    thin: int = Field(1, ge=1, le=10**6)
    """Steps taken for each draw that is kept."""
    seed: int | None = Field(None, ge=0, lt=SEED_LIMIT)
    init: dict[str, Any] = {}
    """Starting values by parameter name, on the model's own scale."""
    step_size: float | None = Field(None, gt=0)
    """The proposal's sd for `metropolis`; for the other methods, where tuning starts."""
    target_accept: float | None = Field(None, gt=0, lt=1)
    target_ess: float = Field(400, ge=1, le=10**9)
    """The bulk and tail effective sample size that every variable must reach."""
    search: float = Field(1, ge=0.1, le=1000)
    """Multiplies the effort of the search for modes. Raise it for a posterior that is known to be rough."""
    keep_proposals: bool = False
    """Keep each step's current value, proposal and verdict. For the random walks."""


class BaggingSpec(Strict):
    """BayesBag: pool the posteriors of bootstrap data sets."""

    bags: int = Field(50, ge=2, le=10_000)
    sample_size: int | None = Field(None, ge=1, le=10**9)
    """Rows in each bag, or groups with `by`. The default is as many as the data has."""
    by: str | None = None
    """Resample whole groups of this column."""


class FitSpec(Strict):
    """Everything but the data that decides a job's draws."""

    model: ModelSource
    """Model text, a formula or a Stan program."""
    missing: Literal["refuse", "drop"] = "refuse"
    """What to do with rows that lack a value which the model uses."""
    sampler: SamplerSpec = Field(default_factory=SamplerSpec)
    bagging: BaggingSpec | None = None
    keep: list[str] | None = Field(None, max_length=100_000)
    """The variables whose draws are stored: all by default, and with `[]` none. All are still checked."""
    prior_only: bool = False
    """Leave out the likelihood, to see what the priors alone predict."""
