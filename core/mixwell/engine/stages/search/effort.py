"""How long a multistart search goes on. It counts operations, not seconds, so a seed fixes its outcome."""

import math
from dataclasses import dataclass, field

from mixwell.inference.modes.optima import Tally
from mixwell.model.form import Shape

# The least effort, by the model's shape, in runs of the optimiser.
FEWEST_RUNS = {Shape.LOG_CONCAVE: 0, Shape.REGRESSION: 16, Shape.GENERAL: 32}
# A general model gets more, within so many operations and runs, even if all of them end in one mode.
_USUAL_OPERATIONS, _MOST_USUAL_RUNS = 6e8, 16_000
# After that the search goes on while a run has this chance of finding a new optimum, up to a cap.
_UNSEEN_SHARE = 0.005
_MOST_OPERATIONS, _RUNS_ALWAYS_ALLOWED = 2e10, 256
# At the cap, lesser optima may still be appearing. The search counts as finished if the modes that matter
# were each reached this often, and all found in its first half.
_CONFIRMING_HITS = 3

PIECE_OPERATIONS = 5e8
"""About the most that is done without a pause."""
_FIRST_BATCH, _BATCH_GROWTH, _BATCH_VALUES = 16, 8, 2**21


@dataclass
class Effort:
    multiplier: float = 1.0
    tally: Tally = field(default_factory=Tally)
    """Of the dispersed runs."""
    operations: float = 0.0
    operations_per_run: float = 0.0
    last_discovery: float = 0.0
    """The operations spent when a mode that matters was last found."""

    def next_batch(self, shape: Shape, dimension: int, guessed_cost: float) -> int:
        """The number of dispersed runs; 0 once the search is over. `guessed_cost` is that of one run."""
        runs, each = self.tally.runs, self.operations_per_run or guessed_cost
        least = max(math.ceil(self.multiplier * FEWEST_RUNS[shape]), 2) if FEWEST_RUNS[shape] else 0
        if shape is Shape.GENERAL:
            least = max(least, int(self.multiplier * min(_USUAL_OPERATIONS / each, _MOST_USUAL_RUNS)))
        wanted = least - runs
        if runs and wanted <= runs // 8 * (runs >= FEWEST_RUNS[shape] * self.multiplier):
            wanted = runs // 2 if self.tally.unseen_share > _UNSEEN_SHARE and not self._is_at_cap else 0
        piece = min(
            PIECE_OPERATIONS / each, _BATCH_VALUES / dimension, max(_BATCH_GROWTH * runs, _FIRST_BATCH)
        )
        return min(wanted, max(int(piece), 1))

    def ran_out(self, fewest_hits: int) -> bool:
        """Whether new optima were still appearing at the cap. `fewest_hits` is among modes that matter."""
        confirmed = fewest_hits >= _CONFIRMING_HITS and 2 * self.last_discovery < self.operations
        return self._is_at_cap and self.tally.unseen_share > _UNSEEN_SHARE and not confirmed

    @property
    def _is_at_cap(self) -> bool:
        spent, runs = self.operations / self.multiplier, self.tally.runs / self.multiplier
        return spent > _MOST_OPERATIONS and runs >= _RUNS_ALWAYS_ALLOWED
