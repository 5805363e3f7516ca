"""How long a multistart search goes on. It counts operations, not seconds, so a seed fixes its outcome."""

import math
from dataclasses import dataclass, field

from mixwell.inference.modes.optima import Tally
from mixwell.model.form import Shape

# The least effort, by the model's shape, even if every run ends in one mode: so many runs of the optimiser as
# fit in so many operations, within these bounds.
FEWEST_RUNS = {Shape.REGRESSION: 8, Shape.GENERAL: 32}
_USUAL_OPERATIONS = {Shape.REGRESSION: 3e6, Shape.GENERAL: 6e8}
_MOST_USUAL_RUNS = {Shape.REGRESSION: 32, Shape.GENERAL: 16_000}
# After that the search goes on while a run has this chance of finding a new optimum, up to a cap.
_UNSEEN_SHARE = 0.005
_MOST_OPERATIONS, _RUNS_ALWAYS_ALLOWED = 2e10, 256
# At the cap, lesser optima may still be appearing. The search counts as finished if the modes that matter
# were each reached this often, and all found in its first half.
_CONFIRMING_HITS = 3

PIECE_OPERATIONS = 5e8
"""About the most that is done without a pause."""
_FIRST_BATCH, _BATCH_GROWTH, _BATCH_VALUES = 32, 8, 2**21


@dataclass
class Effort:
    multiplier: float = 1.0
    tally: Tally = field(default_factory=Tally)
    """Of the dispersed runs."""
    operations: float = 0.0
    operations_per_run: float = 0.0
    lone_twins: int = 0
    last_discovery: float = 0.0
    """The operations spent when a mode that matters was last found."""

    def next_batch(self, shape: Shape, dimension: int, guessed_cost: float) -> int:
        """The number of dispersed runs; 0 once the search is over. `guessed_cost` is that of one run."""
        if shape is Shape.LOG_CONCAVE:
            return 0
        runs, each = self.tally.runs, self.operations_per_run or guessed_cost
        usual = max(min(_USUAL_OPERATIONS[shape] / each, _MOST_USUAL_RUNS[shape]), FEWEST_RUNS[shape])
        least = max(math.ceil(self.multiplier * usual), 2)
        wanted = least - runs
        # The cost of a run is only an estimate, so a small remainder is not worth a batch.
        if runs >= self.multiplier * FEWEST_RUNS[shape] and wanted <= runs // 2:
            wanted = runs // 2 if self._expects_more and not self._is_at_cap else 0
        piece = min(
            PIECE_OPERATIONS / each, _BATCH_VALUES / dimension, max(_BATCH_GROWTH * runs, _FIRST_BATCH)
        )
        return min(wanted, max(int(piece), 1))

    def ran_out(self, fewest_hits: int) -> bool:
        """Whether new optima were still appearing at the cap. `fewest_hits` is among modes that matter."""
        confirmed = fewest_hits >= _CONFIRMING_HITS and 2 * self.last_discovery < self.operations
        return self._is_at_cap and self._expects_more and not confirmed

    @property
    def _expects_more(self) -> bool:
        return self.tally.unseen_share > _UNSEEN_SHARE or self.lone_twins > 0

    @property
    def _is_at_cap(self) -> bool:
        spent, runs = self.operations / self.multiplier, self.tally.runs / self.multiplier
        return spent > _MOST_OPERATIONS and runs >= _RUNS_ALWAYS_ALLOWED
