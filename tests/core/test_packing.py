"""A reported column of a matrix parameter is stored once, and reads as if it were stored twice."""

import numpy as np
import pytest

import mixwell
from mixwell.errors import InputError

MODEL = """
param centre[2] ~ normal(0, 3)
param effects[g, 2] ~ normal(0, 1)
report level = effects[:, 0]
report slope = effects[:, 1]
report doubled = 2 * effects[:, 1]
y ~ normal(centre[0] + effects[g, 0] + (centre[1] + effects[g, 1]) * x, 1)
"""
RNG = np.random.default_rng(0)
DATA = {"g": np.arange(60) % 5, "x": RNG.normal(size=60), "y": RNG.normal(size=60)}


@pytest.fixture(scope="module")
def fit():
    return mixwell.sample(MODEL, DATA, seed=1, bagging={"bags": 8})


@pytest.mark.parametrize("group", ["posterior", "bagged"])
def test_a_copy_takes_no_room_and_has_its_original_draws(fit, group):
    shape = fit.draws.layout.groups[group]
    stored = sum(map(len, fit.draws.read(f"{group}/0")))
    assert (shape.width, stored) == (27, 8 * 17 * shape.draws)
    values = fit.draws.array(group)
    np.testing.assert_array_equal(values[..., 12:17], values[..., 2:12:2])
    np.testing.assert_array_equal(values[..., 17:22], values[..., 3:12:2])
    np.testing.assert_array_equal(values[..., 22:], 2 * values[..., 17:22])


def test_the_summary_is_of_each_column_s_own_draws(fit):
    for rows, group in [(fit.result.summary, "posterior"), (fit.result.bagging.summary, "bagged")]:
        np.testing.assert_allclose([row.mean for row in rows], fit.draws.array(group).mean(axis=(0, 1)))


@pytest.mark.parametrize("keep", [["slope"], ["slope", "effects"], ["effects", "doubled"]])
def test_keep_may_drop_either_of_the_two(fit, keep):
    kept = mixwell.sample(MODEL, DATA, seed=1, keep=keep)
    for name in keep:
        np.testing.assert_array_equal(kept[name], fit[name])
    with pytest.raises(InputError, match="`level`"):
        kept["level"]
