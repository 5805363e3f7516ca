"""What a column does to the expected outcome: average predictions, contrasts and slopes.

Each row is given each value in turn, and the expected outcomes are averaged within each draw. See
Arel-Bundock, Greifer and Heiss (2024), "How to interpret statistical models using marginaleffects for R and
Python".
"""

from mixwell.analysis.effects.estimates import effects

__all__ = ["effects"]
