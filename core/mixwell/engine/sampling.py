"""Takes one posterior from its search through warm-up to a verdict, in steps of bounded work."""

import time
from dataclasses import replace

import numpy as np

from mixwell.engine import remedies
from mixwell.engine.course import OUTPUT_CHARACTERS, ChainTask, Course
from mixwell.engine.posterior import CHAIN_STREAM, SEARCH_STREAM, VALUES_STREAM, Posterior
from mixwell.engine.search import search_on, start_at_peaks, start_without_peaks
from mixwell.engine.streams import Streams
from mixwell.engine.verdict import judge, stored_statistics
from mixwell.engine.warmup import Warmup, first_warmup, learn, trace, usual_step_size, window
from mixwell.inference import statistics as stat
from mixwell.inference.chain import WALK, Chain, Stretch, advance, random_state
from mixwell.inference.frame import Frame
from mixwell.numerics.arrays import Floats

# An improper posterior gets only a glimpse, by the cheapest kernel, to show where it runs to.
_GLIMPSE_STEPS = 200


def advance_chain(posterior: Posterior, task: ChainTask, streams: Streams) -> None:
    """One block of steps."""
    density, chain, model = posterior.density(task.centring), task.chain, posterior.model
    started, first_draw = time.perf_counter(), task.draws
    block = advance(chain, density)
    if task.warming_up:
        streams.append("warmup", task.number, block.kept)
    else:
        seed, frame = posterior.spawn_seed(VALUES_STREAM, task.number), chain.stretch.frame
        if len(block.kept):
            positions = frame.positions(block.kept[:, stat.COUNT :])
            streams.append("posterior", task.number, model.values(positions, task.centring, seed, first_draw))
            streams.append(
                "sample_stats", task.number, block.kept[:, : len(stored_statistics(chain.stretch.kernel))]
            )
            if task.peaks:
                nearest = np.argmax([peak.log_density(positions) for peak in task.peaks], axis=0)
                task.visits += np.bincount(nearest, minlength=len(task.peaks))
        if len(block.proposals):
            parameters = posterior.parameter_columns
            points = np.split(block.proposals[:, :-2], 2, axis=1)
            values = [model.values(frame.positions(z), task.centring, seed, 0)[:, parameters] for z in points]
            streams.append("proposals", task.number, np.hstack([*values, block.proposals[:, -2:]]))
    task.output = (task.output + model.take_output())[:OUTPUT_CHARACTERS]
    task.seconds += time.perf_counter() - started


def decide(posterior: Posterior, course: Course, tasks: list[ChainTask], streams: Streams) -> list[ChainTask]:
    """With all tasks done, the next ones: none while the search goes on, or once there is a result."""
    if course.phase == "sampling":
        return _review(posterior, course, tasks, streams)
    _collect(posterior, course, tasks)
    started = time.perf_counter()
    if course.phase == "warmup":
        tasks = _end_window(posterior, course, tasks, streams)
    else:
        search_on(posterior, course.search)
        if course.search.done:
            tasks = begin(posterior, course, first_warmup(posterior, course.search))
    course.sampling_seconds += time.perf_counter() - started
    return tasks


def cut_short(posterior: Posterior, course: Course, tasks: list[ChainTask], streams: Streams) -> None:
    """End the course with the draws that there are."""
    course.warmup = course.warmup or first_warmup(posterior, course.search)
    _collect(posterior, course, tasks)
    streams.discard("warmup", len(tasks))
    course.result = judge(posterior, course, tasks, streams, cut=True)


def begin(
    posterior: Posterior, course: Course, warmup: Warmup, step_size: float | None = None
) -> list[ChainTask]:
    """Set the chains off from the search's starts."""
    sampler = posterior.sampler
    if course.search.flat_towards is not None:
        warmup = Warmup("spectral_rwm", warmup.frame, [_GLIMPSE_STEPS])
    course.warmup = warmup
    if step_size is None and not course.restarts:
        step_size = sampler.step_size
    step_sizes = np.full(sampler.chains, step_size or usual_step_size(warmup))
    states = [random_state(posterior.seed, CHAIN_STREAM, course.restarts, n) for n in range(sampler.chains)]
    return _next_tasks(posterior, course, course.search.starts, step_sizes, states)


def _collect(posterior: Posterior, course: Course, tasks: list[ChainTask]) -> None:
    course.sampling_seconds += sum(task.seconds for task in tasks)
    printed = "".join([course.output, *(task.output for task in tasks), posterior.model.take_output()])
    course.output = printed[:OUTPUT_CHARACTERS]
    for task in tasks:
        task.seconds, task.output = 0.0, ""


def _next_tasks(
    posterior: Posterior, course: Course, positions: Floats, step_sizes: Floats, states: list[tuple[int, int]]
) -> list[ChainTask]:
    """The next window of warm-up or, after the last, the kept draws."""
    warmup, search, sampler = course.warmup, course.search, posterior.sampler
    assert warmup is not None
    if warmup.windows:
        course.phase, peaks = "warmup", []
        stretch = window(posterior, warmup, posterior.density(search.centring))
    else:
        course.phase, peaks = "sampling", search.peaks if len(search.peaks) > 1 else []
        draws = remedies.first_draws(posterior, warmup.kernel)
        if search.flat_towards is not None and sampler.draws is None:
            draws = _GLIMPSE_STEPS
        steps = draws * posterior.thin
        stretch = Stretch(
            warmup.kernel, warmup.frame, steps, posterior.thin, keep_proposals=sampler.keep_proposals
        )
    chains = map(Chain.at, [stretch] * len(states), warmup.frame.whiten(positions), step_sizes, states)
    return [
        ChainTask(number, chain, search.centring, course.phase == "warmup", peaks, np.zeros(len(peaks)))
        for number, chain in enumerate(chains)
    ]


def _end_window(
    posterior: Posterior, course: Course, tasks: list[ChainTask], streams: Streams
) -> list[ChainTask]:
    assert course.warmup is not None
    chains, density = [task.chain for task in tasks], posterior.density(course.search.centring)
    stretch = chains[0].stretch
    width = stat.COUNT + density.dimension * (1 + stretch.keep_gradients)
    rows = streams.array("warmup", len(tasks), stretch.steps // stretch.thin, width)
    streams.discard("warmup", len(tasks))
    traces = trace(rows, stretch, course.earlier_warmup + course.warmup.steps_done)
    course.trace_rows += traces.shape[1]
    for number, chain_trace in enumerate(traces):
        streams.append("adaptation", number, chain_trace)
    if remedies.mode_misled(posterior, course, chains):
        course.restarts, course.earlier_warmup = 1, stretch.steps
        start_without_peaks(posterior, course.search, posterior.rng(SEARCH_STREAM))
        return begin(posterior, course, first_warmup(posterior, course.search))
    positions = stretch.frame.positions(np.array([chain.point[0] for chain in chains]))
    step_sizes = learn(posterior, course.warmup, chains, rows, density)
    return _next_tasks(posterior, course, positions, step_sizes, [chain.random_state for chain in chains])


def _review(
    posterior: Posterior, course: Course, tasks: list[ChainTask], streams: Streams
) -> list[ChainTask]:
    _collect(posterior, course, tasks)
    started = time.perf_counter()
    result = judge(posterior, course, tasks, streams, cut=False)
    course.diagnostics_seconds += time.perf_counter() - started
    if not result.diagnostics.converged:
        if (warmup := remedies.restart(posterior, course, tasks, result)) is not None:
            return _restart(posterior, course, tasks, streams, warmup, result.tuning.warmup)
        if (draws := remedies.more_draws(posterior, course, result)) is not None:
            for task in tasks:
                task.chain.stretch = replace(task.chain.stretch, steps=draws * posterior.thin)
            return tasks
    course.result = result
    course.search.starts = np.array([task.chain.position for task in tasks])
    return []


def _restart(
    posterior: Posterior, course: Course, tasks: list[ChainTask], streams: Streams, warmup: Warmup, steps: int
) -> list[ChainTask]:
    """From where the chains are, with the hierarchical priors centred for there and not for the mode."""
    for group in ("posterior", "sample_stats"):
        streams.discard(group, len(tasks))
    course.restarts, course.earlier_warmup, course.last_draws = course.restarts + 1, steps, 0
    search = course.search
    search.starts = np.array([task.chain.position for task in tasks])
    if search.peaks and not search.at_peaks and _far_apart_in_density(tasks):
        start_at_peaks(posterior, search, posterior.rng(SEARCH_STREAM))
        warmup.frame = search.frame
    elif len(search.centring) and len(search.peaks) <= 1 and warmup.kernel != WALK and warmup.caution == 1:
        search.starts, search.centring = posterior.model.recentre(search.starts, search.centring)
        warmup.frame = Frame.diagonal(search.starts.mean(axis=0), np.sqrt(warmup.frame.variances()))
    return begin(posterior, course, warmup)


def _far_apart_in_density(tasks: list[ChainTask]) -> bool:
    """Then a chain is caught in a poor mode, which the search had found no weight in."""
    means = [task.chain.rate(stat.LP) for task in tasks]
    return max(means) - min(means) > 10 + 5 * len(tasks[0].chain.position)
