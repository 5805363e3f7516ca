"""The No-U-Turn sampler (Hoffman and Gelman, 2014), without recursion.

Draws from a path are multinomial (Betancourt, 2017), and U-turns are also checked across subtrees.
"""

import math

import numpy as np

from mixwell.inference.kernels import leapfrog
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.kernels.loop import Block, run_steps
from mixwell.inference.target import Target, copy, dot, is_held
from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_inline, jit_leaf

MAX_DEPTH = 10
# The most leapfrog steps in a tree, counting those that were subdivided. Like a U-turn, this is a property of
# the tree, whichever of its points it grew from, so stopping at it keeps the kernel reversible.
_MAX_PIECES = 2**11
_MAX_LOG_WEIGHT = 600.0  # Keeps a sum of weights finite.

# Rows of `work`. Each end of the path has a position, a gradient and a momentum; the newest subtree's
# candidate has the first two. Then comes a stack of trees still to be merged, the whole path at its bottom.
# Each has the sum of its momenta, its first momentum and its last, in the order of building.
_ENDS = leapfrog.WORK_ROWS
_CANDIDATE, _STACK = _ENDS + 6, _ENDS + 8
WORK_ROWS = _STACK + 3 * (MAX_DEPTH + 2)


@jit_inline
def _push_leaf(work: Floats, tree: int, momentum: Floats) -> None:
    for row in range(tree, tree + 3):
        copy(momentum, work[row])


@jit_inline
def _merge_turns(work: Floats, older: int) -> bool:
    """Merge a tree with the one above it. True if they turn back, together or either with one step more."""
    older_sum, older_first, older_last = work[older], work[older + 1], work[older + 2]
    newer_sum, newer_first, newer_last = work[older + 3], work[older + 4], work[older + 5]
    a = b = c = d = e = f = 0.0
    for i in range(len(older_sum)):
        both = older_sum[i] + newer_sum[i]
        older_and_one = older_sum[i] + newer_first[i]
        newer_and_one = newer_sum[i] + older_last[i]
        a += both * older_first[i]
        b += both * newer_last[i]
        c += older_and_one * older_first[i]
        d += older_and_one * newer_first[i]
        e += newer_and_one * older_last[i]
        f += newer_and_one * newer_last[i]
    for i in range(len(older_sum)):
        older_sum[i] += newer_sum[i]
    copy(newer_last, older_last)
    return min(a, b, c, d, e, f) <= 0


@jit_leaf
def step(
    target: Target,
    point: Floats,
    step_size: float,
    rng: np.random.Generator,
    work: Floats,
    memory: Floats,
    statistics: Floats,
) -> None:
    momentum = work[_ENDS + 2]
    for i in range(len(momentum)):
        momentum[i] = work[_ENDS + 5, i] = 0.0 if is_held(target, i) else rng.standard_normal()
        work[_ENDS, i] = work[_ENDS + 3, i] = point[0, i]
        work[_ENDS + 1, i] = work[_ENDS + 4, i] = point[1, i]
    _push_leaf(work, _STACK, momentum)
    start_energy = statistics[stat.ENERGY] = 0.5 * dot(momentum, momentum) - statistics[stat.LP]

    path_weight, acceptance, leaves, path_pieces, depth, value = 1.0, 0.0, 0, 0, 0, 0.0
    energy = other_end_energy = start_energy
    statistics[stat.EVALUATIONS] = 0
    was_forwards, stopped, diverging, moved = True, False, False, False
    while depth < MAX_DEPTH and path_pieces <= _MAX_PIECES and not stopped:
        forwards = rng.random() < 0.5
        end = _ENDS + 3 * forwards
        if forwards != was_forwards:
            copy(work[_STACK + 2], work[_STACK + 1])
            copy(work[end + 2], work[_STACK + 2])
            energy, other_end_energy = other_end_energy, energy
        was_forwards, size = forwards, step_size if forwards else -step_size

        subtree_weight, candidate_value, candidate_energy, top = 0.0, 0.0, 0.0, _STACK
        subtree_pieces = 0
        for leaf in range(1 << depth):
            pieces, value, energy, uncut = leapfrog.step(target, work, end, size, energy, statistics)
            weight = math.exp(min(start_energy - energy, _MAX_LOG_WEIGHT))
            # Tuning looks at the uncut step, or it would let the step grow until every one was cut.
            acceptance += min(weight if uncut == energy else math.exp(start_energy - uncut), 1.0)
            leaves += 1
            path_pieces += pieces
            subtree_pieces += pieces if leaf else 0
            if pieces < 0 or subtree_pieces > _MAX_PIECES:
                stopped, diverging = True, pieces == leapfrog.DIVERGENT
                break
            subtree_weight += weight
            if leaf == 0 or rng.random() * subtree_weight < weight:
                copy(work[end], work[_CANDIDATE])
                copy(work[end + 1], work[_CANDIDATE + 1])
                candidate_value, candidate_energy = value, energy
            top += 3
            _push_leaf(work, top, work[end + 2])
            # Each trailing 1 in the leaf's number is a subtree that this leaf completes.
            completed = leaf
            while completed & 1 and not stopped:
                top -= 3
                stopped = _merge_turns(work, top)
                completed >>= 1
            if stopped:
                break
        if stopped:
            break

        # The newer half is favoured, which moves further and is still exact.
        if rng.random() * path_weight < subtree_weight:
            copy(work[_CANDIDATE], point[0])
            copy(work[_CANDIDATE + 1], point[1])
            statistics[stat.LP], statistics[stat.ENERGY], moved = candidate_value, candidate_energy, True
        path_weight += subtree_weight
        stopped = _merge_turns(work, _STACK)
        depth += 1

    statistics[stat.ACCEPTANCE] = acceptance / leaves
    statistics[stat.DIVERGING] = diverging
    statistics[stat.TREE_DEPTH] = depth
    statistics[stat.AT_MAX_DEPTH] = not stopped or path_pieces > _MAX_PIECES
    statistics[stat.UNDEFINED] = math.isnan(value)
    statistics[stat.BLOCKED] = not value > -math.inf
    statistics[stat.MOVED] = moved


@jit_leaf
def run(block: Block, rng: np.random.Generator) -> int:
    return run_steps(step, block, rng)
