"""Whether a row's likelihood is a density or a probability. The two have different units."""

from typing import NamedTuple

DENSITY, PROBABILITY = "density", "probability"
LEFT_CENSORED, RIGHT_CENSORED, INTERVAL_CENSORED = "left-censored", "right-censored", "interval-censored"
UNLIKE_SCORES = (
    "A density cannot be ranked against a probability. Compare models that are all discrete or all "
    "continuous, with the same censored rows and point masses."
)


class Scoring(NamedTuple):
    kinds: list[str]
    """Those that occur, sorted. Empty if they are not known."""
    rows: list[str] | None = None
    """Each row's kind, if known."""
