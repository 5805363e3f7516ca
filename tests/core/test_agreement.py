import pytest

from benchmarks.agreement import disagreements

REFERENCE = {"mu": {"mean": 1.0, "sd": 2.0, "mcse": 0.03}}


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        ({"mean": 1.22, "sd": 2.39}, 0),
        ({"mean": 1.23}, 1),
        ({"sd": 1.59}, 1),
        ({"mean": float("nan"), "sd": float("nan")}, 2),
        ({"mean": None}, 1),
        ({"name": "nu"}, 1),
    ],
)
def test_the_rule_holds_at_its_edges(change, faults):
    row = {"name": "mu", "mean": 1.0, "sd": 2.0, "mcse_mean": 0.04} | change
    assert len(disagreements([row], REFERENCE)) == faults
