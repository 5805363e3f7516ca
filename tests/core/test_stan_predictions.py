import numpy as np
import pytest

import mixwell
from mixwell.errors import InputError

X = np.linspace(-1, 1, 20)
DATA = {"N": 20, "x": X, "y": 1 + 2 * X + np.random.default_rng(0).normal(0, 0.5, 20), "M": 0, "x_new": []}
PROGRAM = """
data { int N; vector<lower=-9, upper=9>[N] y, x; int M; vector[M] x_new; }
transformed data { real centre = mean(x); }
parameters { real a; real b; real<lower=0> s; array[2] matrix<lower=0>[2, 3] m; simplex[3] w; vector[N] z; }
transformed parameters { vector[N] mu = a + b * x; }
model {
  y ~ normal(mu, s); z ~ normal(centre, 1);
  for (i in 1:2) to_vector(m[i]) ~ lognormal(i, 0.2);
}
generated quantities {
  vector[N] y_rep, log_lik;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | mu[n], s);
    y_rep[n] = normal_rng(mu[n], s);
  }
  vector[M] mu_new = a + b * x_new;
  array[M] real y_new = normal_rng(mu_new, s);
  matrix[2, 3] scaled = M * w[2] * m[2];
  vector[N] centred = x - centre;
  real latent = sum(z);
}"""


@pytest.fixture(scope="module")
def fit():
    return mixwell.sample({"stan": PROGRAM}, DATA, seed=1, draws=500)


@pytest.mark.parametrize(
    ("data", "outcome"), [({"M": 2, "x_new": [0, 3]}, "y_new"), ({"N": 2, "x": [0, 3]}, "y_rep")]
)
def test_generated_quantities_run_on_new_data_with_the_kept_draws(fit, data, outcome):
    found = fit.predict(data, draws=2000)
    assert found.outcome == outcome and [row.name for row in found.predictions] == [
        f"{outcome}[{i}]" for i in (1, 2)
    ]
    means = fit["a"].reshape(-1, 1) + fit["b"].reshape(-1, 1) * [0, 3]
    sds = np.sqrt(means.var(axis=0) + (fit["s"] ** 2).mean())
    assert (abs(np.mean(found.draws, axis=0) - means.mean(axis=0)) < 5 * sds / np.sqrt(2000)).all()
    np.testing.assert_allclose([row.sd for row in found.predictions], sds, rtol=0.1)
    assert fit.predict(data, draws=2000) == found != fit.predict(data, draws=2000, seed=2)


def test_constrained_containers_keep_their_values_and_order(fit):
    found = fit.predict({"M": 5}, outcome="scaled").predictions
    exact = (5 * fit["w"][..., 1, None, None] * fit["m"][:, :, 1]).mean(axis=(0, 1))
    np.testing.assert_allclose([row.mean for row in found], exact.ravel())
    assert found[1].name == "scaled[1,2]"


def test_without_data_the_kept_draws_are_summarised(fit):
    found = fit.predict()
    np.testing.assert_allclose([row.mean for row in found.predictions], fit["y_rep"].mean(axis=(0, 1)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"M": 1, "xnew": [1]}, {}, "Did you mean `x_new`"),
        ({"x_new": [1, 2]}, {}, "x_new"),
        ({"y": X}, {}, "would change nothing"),
        ({"x": X + 1}, {"outcome": "centred"}, "Line 3: `mean` would be"),
        ({"N": 2}, {"outcome": "latent"}, "size of `z` depends on `N`"),
        (None, {"outcome": "y_new"}, "has no elements"),
        (None, {"outcome": "mu"}, "no generated quantity `mu`"),
    ],
)
def test_data_under_which_the_fit_would_not_hold_is_refused(fit, data, options, message):
    with pytest.raises(InputError, match=message):
        fit.predict(data, **options)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_draws_its_predictive_check_for_stan_and_for_several_outcomes(fit):
    import arviz
    import matplotlib

    matplotlib.use("agg")
    model = "param a; param p ~ beta(1, 1); y ~ normal(a, 0.1); k ~ binomial(1000, p)"
    several = mixwell.sample(model, {"y": X, "k": 300}, seed=1, draws=200)
    assert several.predict(outcome="k").predictions[0].q50 == pytest.approx(300, abs=10)
    for each in (fit, several):
        opened = each.to_arviz()
        assert opened.observed_data["y"].shape == opened.posterior_predictive["y"].shape[2:] == (20,)
        assert arviz.plot_ppc(opened, num_pp_samples=3, var_names="y") is not None
    replicates = opened.posterior_predictive
    assert np.std(replicates["y"].values - several["a"][..., None]) == pytest.approx(0.1, rel=0.05)
    assert replicates["k"].shape == (4, 200)
    np.testing.assert_array_equal(fit.to_arviz().posterior_predictive["y"], fit["y_rep"])
