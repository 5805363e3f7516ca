"""What a kernel tells of each step, as places in an array. Importing this does not import numba."""

import math

STORED_NAMES = (
    "lp",
    "acceptance_rate",
    "step_size",
    "diverging",
    "energy",
    "n_steps",
    "tree_depth",
    "reached_max_treedepth",
)
LP, ACCEPTANCE, STEP_SIZE, DIVERGING, ENERGY, EVALUATIONS, TREE_DEPTH, AT_MAX_DEPTH = range(8)
UNDEFINED = 8  # The density was NaN at a proposal.
BLOCKED = 9  # The density was NaN or zero at a proposal.
MOVED = 10
PROPOSAL_LP = 11
MODE = 12  # The label of the mode whose preconditioner the point is whitened by.
ROUND_TRIPS = 13  # A replica came all the way from the reference of tempering.
COUNT = 14

MANY_DIMENSIONS = 256
"""From here on, a leapfrog step is adjusted to be exact for a standard normal."""

ROTATION_ANGLE = 0.6 * math.pi
"""The length of a `rotation_hmc` path, of which its step size is a part.

A quarter turn gives independent draws. A little more offsets the rejections, and costs variances little.
"""
