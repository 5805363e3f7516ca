"""A run in stored rounds, as workers drive it."""

import math
from collections import defaultdict

import numpy as np
import pytest

import mixwell
from mixwell.data import from_python
from mixwell.engine.run import Run
from mixwell.errors import SamplingError
from mixwell.inference import chain
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec
from mixwell.storage.draws import Draws

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(8, size=60)
DATA = {"g": GROUPS, "y": RNG.normal(size=8)[GROUPS] + RNG.normal(size=60)}
SIMPLE = "param mu ~ normal(0, 5); param s ~ half_normal(2); y ~ normal(mu, s)"
SIGNS = "param a ~ normal(0.2, 1); y + 2 ~ normal(a^2, 1)"
GROUPED = "param tau ~ half_normal(1); param a[g] ~ normal(0, tau); y ~ student_t(4, a[g], 1)"
WARPED = "param tau ~ half_normal(1); param a[g] ~ normal(0, tau); y ~ student_t(4, a[g], 5)"


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(chain, "_BLOCK_OPERATIONS", 1e6)


def drive(spec, stop_when=lambda round_, slices: False):
    """In the smallest slices, last task first, with two runs taking turns. Gives the rounds and the draws."""
    runs = [Run(spec, from_python(DATA), Limits()) for _ in range(2)]
    streams = defaultdict(list)
    rounds, plan, states, stop = [], None, [], False

    def store(chunks):
        for name, chunk in chunks.items():
            streams[name] += [chunk[:5], chunk[5:]]

    while True:
        round_ = runs[len(rounds) % 2].coordinate(plan, states, lambda name: streams[name], 0, stop)
        rounds.append(round_)
        for name in round_.discard:
            streams.pop(name, None)
        store({name: b"".join(chunks) for name, chunks in round_.chunks.items()})
        if round_.result:
            return rounds, Draws(round_.layout, lambda name: streams[name]), streams
        tasks, slices = list(round_.tasks), 0
        while not all(task.done for task in tasks) and not (stop := stop_when(round_, slices)):
            number = min(reversed(range(len(tasks))), key=lambda n: tasks[n].fraction)
            tasks[number] = runs[slices % 2].advance(tasks[number].state, 0)
            store(tasks[number].chunks)
            slices += 1
        plan, states = round_.plan, [task.state for task in tasks]


@pytest.mark.parametrize(
    ("model", "sampler", "bagging"),
    [
        (SIMPLE, {}, {"bags": 3}),
        (GROUPED, {"target_ess": 2000}, None),
        (GROUPED, {"method": "nuts", "thin": 3, "draws": 200}, {"bags": 2, "by": "g"}),
        (WARPED, {}, {"bags": 2, "by": "g"}),
        (SIGNS, {"search": 0.1}, {"bags": 2}),
        (SIGNS, {"method": "tempering", "search": 0.1, "draws": 200}, None),
        ("param c ~ uniform(0, 8); y ~ normal(g < c, 1)", {"draws": 200}, None),
        (SIMPLE, {"method": "spectral_rwm", "keep_proposals": True}, {"bags": 2}),
    ],
)
def test_slicing_changes_no_digit(model, sampler, bagging):
    whole = mixwell.sample(model, DATA, seed=5, bagging=bagging, **sampler)
    rounds, draws, streams = drive(whole.spec)
    assert rounds[-1].result.model_dump(exclude={"timing"}) == whole.result.model_dump(exclude={"timing"})
    for group in whole.draws.layout.groups:
        np.testing.assert_array_equal(draws.array(group), whole.draws.array(group))
    progress = [fraction for round_ in rounds for fraction in round_.progress]
    assert progress == sorted(progress) and progress[-1] == 1
    assert sum(len(chunk) for chunks in streams.values() for chunk in chunks) == rounds[-1].expected_bytes


def test_each_seed_and_chain_has_its_own_draws():
    last_draws = [mixwell.sample(SIMPLE, DATA, seed=seed, draws=10)["mu"][:, -1] for seed in range(3)]
    assert len(np.unique(last_draws)) == 12


def test_a_stop_cuts_the_chains_to_the_shortest():
    spec = FitSpec(model=SIMPLE, sampler={"seed": 1, "draws": 1_000_000})
    rounds, draws, _ = drive(spec, lambda round_, slices: round_.phase == "sampling" and slices == 6)
    result = rounds[-1].result
    assert 0 < result.draws < 10_000 and draws.array("posterior").shape == (4, result.draws, 2)
    assert "time_limit" in [warning.code for warning in result.diagnostics.warnings]


@pytest.mark.parametrize("phase", ["starts", "warmup", "sampling"])
def test_a_stop_before_the_first_draw_fails(phase):
    with pytest.raises(SamplingError, match="before every chain had a draw"):
        drive(FitSpec(model=SIMPLE, sampler={"seed": 1}), lambda round_, slices: round_.phase == phase)


def test_a_stop_before_the_bags_are_done_does_not_converge():
    spec = FitSpec(model=SIMPLE, sampler={"seed": 1}, bagging={"bags": 5})
    rounds, draws, _ = drive(spec, lambda round_, slices: round_.phase == "bagging" and slices == 1)
    result = rounds[-1].result
    assert not result.diagnostics.converged and result.bagging.bags == 0
    assert "NaN" not in result.model_dump_json()
    for group in draws.layout.groups:
        draws.array(group)


def test_a_slice_is_bounded_however_many_values_the_model_reports():
    spec = FitSpec(model="param a ~ normal(0, 1); report line = a * x", sampler={"seed": 1, "draws": 5000})
    run = Run(spec, from_python({"x": np.arange(5000.0)}), Limits())
    decided, streams = run.coordinate(None, [], lambda name: (), 0), {}
    while decided.phase != "sampling":
        done = [run.advance(task.state, math.inf) for task in decided.tasks]
        streams = {name: [chunk] for piece in done for name, chunk in piece.chunks.items()}
        decided = run.coordinate(
            decided.plan, [piece.state for piece in done], lambda name, s=streams: s.get(name, ()), 0
        )
    piece = run.advance(decided.tasks[0].state, math.inf)
    assert 0 < len(piece.chunks["posterior/0"]) < 70e6 and not piece.done
