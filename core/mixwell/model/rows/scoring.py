"""Whether a row's likelihood is a density or a probability. The two have different units."""

from typing import NamedTuple

DENSITY, PROBABILITY = "density", "probability"
LEFT_CENSORED, RIGHT_CENSORED = "left-censored", "right-censored"


class Scoring(NamedTuple):
    kinds: list[str]
    """Those that occur, sorted. Empty if they are not known."""
    rows: list[str] | None = None
    """Each row's kind, if known."""
