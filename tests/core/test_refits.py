import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.engine.messages import Round
from mixwell.engine.refits.kfold import KFoldRun
from mixwell.errors import InputError, LimitError
from mixwell.schema.limits import Limits
from mixwell.schema.outputs import KFoldOptions

RNG = np.random.default_rng(0)
Y = RNG.normal(size=20)
GROUPS = np.repeat(np.arange(20), 3)
GROUPED = {"g": GROUPS, "y": RNG.normal(0, 1, 20)[GROUPS] + RNG.normal(0, 1, 60)}
HIERARCHY = "param m ~ normal(0, 2); param a[g] ~ normal(m, 1); y ~ normal(a[g], 1)"


def codes(scores):
    return [warning.code for warning in scores.warnings]


@pytest.mark.parametrize("outlier", [8, 1000])
def test_a_refitted_row_has_its_exact_density_however_far_out_it_lies(outlier):
    model = "param mu; param log_sd; y ~ normal(mu, exp(log_sd))"
    fit = mixwell.sample(model, {"y": [None, *Y, outlier]}, missing="drop", seed=1)
    assert fit.loo().pareto_k.worst_rows == [21]
    scores = fit.loo(refit=True)
    exact = stats.t(19, Y.mean(), Y.std(ddof=1) * np.sqrt(1 + 1 / 20)).logpdf(outlier)
    assert scores.pointwise.elpd[20] == pytest.approx(exact, abs=0.6)
    assert (scores.refitted_rows, scores.pareto_k.above_threshold, scores.warnings) == ([21], 0, [])
    assert scores.pointwise.pareto_k[20] is None and scores.elpd == pytest.approx(sum(scores.pointwise.elpd))


@pytest.mark.parametrize("by", [None, "g"])
def test_kfold_matches_the_closed_form_with_effects_integrated_out(by):
    scores, y = mixwell.sample(HIERARCHY, GROUPED, seed=1).kfold(4, by=by), GROUPED["y"]
    folds, covariance = np.array(scores.pointwise.fold), 4 + np.equal.outer(GROUPS, GROUPS) + np.eye(60)
    assert np.bincount(folds).tolist() == [15] * 4 and scores.converged
    assert (np.ptp(folds.reshape(20, 3), axis=1) == 0).all() == (by == "g")
    exact = np.empty(60)
    for row in range(60):
        kept = folds != folds[row]
        slopes = np.linalg.solve(covariance[kept][:, kept], covariance[kept, row])
        exact[row] = stats.norm.logpdf(y[row], slopes @ y[kept], np.sqrt(6 - slopes @ covariance[kept, row]))
    assert abs(scores.elpd - exact.sum()) < 5 * scores.mcse < 2
    np.testing.assert_allclose(scores.pointwise.elpd, exact, atol=0.4)


def test_a_row_that_sets_an_edge_is_flagged_and_refitted():
    y = np.r_[np.linspace(0.1, 1, 12), 1.1]
    fit = mixwell.sample("param top ~ uniform(1, 50); y ~ uniform(0, top)", {"y": y}, seed=1)
    assert fit.loo().pareto_k.worst_rows == [12]
    # Without it, top has the density 11 / top¹².
    assert fit.loo(refit=True, pointwise=True).pointwise.elpd[12] == pytest.approx(
        np.log(11 / 12 / 1.1**12), abs=0.2
    )


def test_a_refit_that_does_not_converge_is_not_passed_off_as_right():
    # Only the last row bounds `b`.
    data = {"y": [*Y, 3], "x": [0] * 20 + [1]}
    fit = mixwell.sample("param a; param b; y ~ normal(a + b * x, 1)", data, seed=1)
    plain, refitted, folded = fit.loo(), fit.loo(refit=True), fit.kfold(2)
    assert codes(refitted) == ["refits_unconverged", "high_pareto_k"] and not refitted.refitted_rows
    assert refitted.pareto_k == plain.pareto_k and refitted.elpd == plain.elpd
    assert not folded.converged and "refits_unconverged" in codes(folded)


def test_slicing_and_repeating_the_work_changes_no_digit_and_leaves_no_draws():
    fit, stored = mixwell.sample(HIERARCHY, GROUPED, seed=1), {}
    options = KFoldOptions(folds=2, pointwise=True)
    run, handed_out, states = KFoldRun(fit, options), KFoldRun(fit, options).coordinate(None, []), []
    assert isinstance(handed_out, Round)
    for piece in reversed(handed_out.tasks):
        while not piece.done:
            for _ in range(2):  # The first is lost with its worker.
                following = run.advance(piece.state, lambda name: stored.get(name, ()), 0)
            piece = following
            for name in piece.discard:
                stored.pop(name, None)
            for name, chunk in piece.chunks.items():
                stored.setdefault(name, []).append(chunk)
        states.insert(0, piece.state)
    assert not stored and run.coordinate(handed_out.plan, states) == fit.kfold(2)


def test_what_cannot_be_split_is_refused():
    fit = mixwell.sample(HIERARCHY, GROUPED, seed=1, limits=Limits(max_refits=5))
    for options, message in [
        ({"folds": 1}, "2"),
        ({"folds": 21, "by": "g"}, "as many groups in `g`, and there are 20"),
        ({"by": "G"}, "Did you mean `g`"),
    ]:
        with pytest.raises(InputError, match=message):
            fit.kfold(**options)
    with pytest.raises(LimitError, match="max_refits"):
        fit.kfold()


def test_r_squared_is_that_of_the_rows_left_out_and_only_for_a_quantity():
    x = np.random.default_rng(1).normal(size=(2, 60))
    y, design = x[0] + x[1], np.c_[np.ones(60), x[0]]
    hat = design @ np.linalg.pinv(design)
    exact = 1 - ((y - hat @ y) / (1 - hat.diagonal())).var() / y.var()
    found = mixwell.sample("param a; param b; y ~ normal(a + b * x, 1)", {"x": x[0], "y": y}, seed=1).loo()
    assert found.r_squared.q50 == pytest.approx(exact, abs=0.025)
    assert exact - 0.3 < found.r_squared.q5 < exact - 0.05 and exact + 0.05 < found.r_squared.q95 < 1
    for model in (
        "param a; y ~ cauchy(a, 1)",
        "param p[3]: simplex; k ~ categorical(p)",
        "param a; y ~ weighted(normal(a, 1), k)",
        {"formula": "k ~ y", "family": "ordinal"},
        "param a; y ~ normal(a, 1); k ~ normal(a, 1)",
    ):
        assert mixwell.sample(model, {"y": y, "k": GROUPS % 3}, seed=1).loo().r_squared is None
