"""The evidence of one fit, and the comparison of several."""

from mixwell.analysis.evidence.comparison import compare
from mixwell.analysis.evidence.estimate import evidence

__all__ = ["compare", "evidence"]
