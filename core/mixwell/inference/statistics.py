"""What a kernel tells of each step, as places in an array.

Every kernel has one shape: `step(target, point, step_size, rng, work, statistics)`. It moves `point`, whose
rows are a whitened position and its gradient, and overwrites `statistics`, whose LP belongs to that point.
`work` has at least the kernel's WORK_ROWS rows of scratch space.
"""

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
COUNT = 12
