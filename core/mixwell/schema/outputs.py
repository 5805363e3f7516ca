"""What can be asked of a finished job besides its result. Imports nothing numerical."""

from typing import Literal

from pydantic import Field

from mixwell.schema.questions import Spread
from mixwell.schema.result import Documented, Figure, Notice
from mixwell.schema.spec import SEED_LIMIT, Strict

USUAL_FOLDS = 10

PlotKind = Literal[
    "trace",
    "steps",
    "histogram",
    "pairs",
    "rank",
    "autocorrelation",
    "adaptation",
    "predictive",
    "prior",
    "effect",
    "forest",
    "bagging",
]
PlotFormat = Literal["png", "svg"]
ExportFormat = Literal["json", "csv", "parquet", "netcdf"]
ExportGroup = Literal["posterior", "sample_stats", "proposals", "bagged"]

PLOT_MEDIA_TYPES: dict[PlotFormat, str] = {"png": "image/png", "svg": "image/svg+xml"}


class ParetoK(Documented):
    """How far each row's estimate can be trusted. Rows whose likelihood is constant have no k."""

    max: Figure
    threshold: float
    """A row with a larger k is unreliable. It is 0.7, or less with few draws."""
    above_threshold: int
    worst_rows: list[int]
    """Up to 20 rows above the threshold, worst first, counted from 0 in the data as it was sent."""


class PointwiseLoo(Documented):
    """One entry for each row that was fitted."""

    elpd: list[float]
    pareto_k: list[Figure]
    scored_by: list[str] | None = None
    """What each row's likelihood is, as in `Loo.scored_by`. Null if that is not known row by row."""


class Loo(Documented):
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

    elpd: float
    """The expected log predictive density, summed over the rows. Higher is better."""
    se: float
    p_loo: float
    """The effective number of parameters."""
    rows: int
    draws: int
    """Over all chains."""
    pareto_k: ParetoK
    refitted_rows: list[int] = []
    """With `refit`, the rows scored by fitting again, numbered as `worst_rows` are. They have no k."""
    r_squared: Spread | None = None
    """The share of the outcome's variance that is explained in rows left out. Null unless there is one
    outcome, which has a mean and is not censored, ordinal or of three or more categories."""
    warnings: list[Notice]
    fingerprint: str
    """Equal for jobs that explain the same observations. A comparison also needs them scored alike."""
    scored_by: list[str] = []
    """What the rows' likelihoods are: `density`, `probability`, `left-censored`, `right-censored` or
    `interval-censored`, joined by `+` if a row has several outcomes. Empty if that is not known."""
    pointwise: PointwiseLoo | None = Field(None, exclude_if=lambda pointwise: pointwise is None)
    """Only on request. A comparison needs it."""

    def brief(self) -> "Loo":
        """Without the entries for each row."""
        return self.model_copy(update={"pointwise": None})


class KFoldOptions(Strict):
    """How to split the rows. Jobs on the same rows get the same folds."""

    folds: int | None = Field(None, ge=2, le=10**9)
    """10 by default, or as many as there are rows or groups if that is fewer."""
    by: str | None = None
    """Keep the rows of each group of this column in one fold."""
    seed: int = Field(0, ge=0, lt=SEED_LIMIT)
    """Of the split."""
    pointwise: bool = False
    """Add each row's elpd and fold."""


class PointwiseKFold(Documented):
    """One entry for each row that was fitted."""

    elpd: list[float]
    fold: list[int]


class KFold(Documented):
    """K-fold cross-validation, with a whole fit for each fold."""

    elpd: float
    """The expected log predictive density, summed over the rows. Higher is better."""
    se: float
    mcse: Figure
    """The error that sampling leaves in `elpd`."""
    p_kfold: Figure
    """The effective number of parameters. Null if the job itself did not converge."""
    rows: int
    folds: int
    by: str | None
    converged: bool
    """Whether every fold's fit passed the checks of a job. Act on the score only if so."""
    warnings: list[Notice]
    fingerprint: str
    """As in LOO."""
    scored_by: list[str]
    pointwise: PointwiseKFold | None = Field(None, exclude_if=lambda pointwise: pointwise is None)


class Ranked(Documented):
    job: str
    elpd: float
    se: float
    p_loo: float
    elpd_diff: float
    """This job's elpd less the best one's: 0 or negative."""
    se_diff: float
    """The standard error of that difference, from its row-by-row terms."""


class Comparison(Documented):
    ranking: list[Ranked]
    """Best first."""
    warnings: list[Notice]


class Evidence(Documented):
    """The marginal likelihood, by bridge sampling."""

    log_evidence: float
    """The natural log of the density of the observations under the model, with every constant."""
    se: float
    """Its Monte Carlo standard error."""
    warnings: list[Notice]
    fingerprint: str
    """Equal for jobs that explain the same observations."""
    scoring_fingerprint: str
    """Equal for jobs that score each observation alike: by a density, by a probability, or as censored."""
    has_observations: bool
    """False if the model shows no outcome. The fingerprint is then of all the job's data."""


class RankedByEvidence(Documented):
    job: str
    log_evidence: float
    se: float
    log_bayes_factor: float
    """This job's log evidence less the best one's: 0 or negative."""
    se_diff: float
    """The Monte Carlo standard error of that difference."""
    probability: float
    """That this is the true model, if one of these is, and all were equally likely beforehand."""


class EvidenceComparison(Documented):
    ranking: list[RankedByEvidence]
    """Best first."""
    warnings: list[Notice]
