from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import mixwell
from benchmarks.agreement import disagreements
from mixwell.data import from_python
from mixwell.errors import LimitError, MixwellError
from mixwell.frontends.stan import gradient_cost, runtime
from mixwell.frontends.stan.trampolines import OUTPUT_BYTES
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits
from tests.core.stan_programs import NONE, build, evaluate, refusal

STANDARD = "parameters { real mu; } model { mu ~ normal(0, 1); } "
REGRESSION = """
data { int N; matrix[N, 2] X; vector[N] y; }
parameters { vector[2] b; real<lower=0> sigma; }
model { y ~ normal(X * b, sigma); }
generated quantities {
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | X[n] * b, sigma);
}
"""
DATA = {"N": 3, "X": [[1, 0.5], [1, -2], [1, 3]], "y": [0.3, -1, 2]}


@pytest.mark.parametrize("offset", [0, 1e8])
def test_density_and_gradient_match_the_closed_form(offset):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(300), rng.normal(size=300)])
    y = offset + rng.normal(size=300)
    model = build(REGRESSION, {"N": 300, "X": x, "y": y, "unused": ["text", None]})
    position = [offset + 0.3, -0.2, 0.1]
    z = (y - x @ position[:2]) / np.exp(0.1)
    value, slope = evaluate(model, position)
    assert value == pytest.approx(-0.5 * z @ z - 299 * 0.1, rel=1e-7)
    assert slope == pytest.approx([*(x.T @ z / np.exp(0.1)), z @ z - 299], rel=1e-6)
    assert evaluate(model, position, gradient=False)[0] == pytest.approx(value)


def test_cost_follows_the_graph_and_not_the_data(capfd):
    def cost(likelihood):
        program = f"data {{ vector[2000] y; }} parameters {{ real mu; }} model {{ y ~ {likelihood}; }}"
        return build(program, {"y": np.linspace(0, 1, 2000)}).density(NONE, gradient=True).cost

    assert cost("student_t(3, mu, 1)") > 50 * cost("normal(mu, 1)") > 0
    assert capfd.readouterr() == ("", "")


def test_a_long_report_on_generated_quantities_does_not_count_towards_the_cost(monkeypatch):
    program = "parameters { real mu; } model { mu ~ std_normal(); }"
    generated = "generated quantities { real x = mu; for (n in 1:30) x = sin(x) + n; }"
    monkeypatch.setattr(gradient_cost, "_MAX_PARSED_REPORT_BYTES", 2000)
    alone, both = (build(text).density(NONE, gradient=True).cost for text in (program, program + generated))
    assert alone == both


def test_cost_counts_the_rows_of_a_glm_with_an_offset():
    def cost(intercept):
        program = f"""data {{ matrix[500, 3] x; vector[500] u; array[500] int y; }}
            parameters {{ real a; vector[3] b; }} model {{ y ~ poisson_log_glm(x, {intercept}, b); }}"""
        x = np.random.default_rng(0).normal(size=(500, 3))
        return build(program, {"x": x, "u": x[:, 0] ** 2, "y": [1] * 500}).density(NONE, gradient=True).cost

    assert cost("a + u") > cost("a")


def test_a_mixture_over_many_rows_is_not_left_to_a_loop_with_a_quadratic_gradient(monkeypatch):
    program = """data { vector[1000] y; } parameters { simplex[3] p; vector[3] mu; } model {
        array[1000] vector[3] terms;
        for (n in 1:1000) for (k in 1:3) terms[n][k] = normal_lpdf(y[n] | mu[k], 1);
        target += log_mix(p, terms); }"""
    reports = []
    monkeypatch.setattr(runtime, "cost_of", lambda report: reports.append(report) or 1.0)
    build(program, {"y": np.linspace(0, 1, 1000)})
    assert reports and not any(b"OP_INDEX_DYNAMIC" in report for report in reports)


def test_elements_run_last_index_fastest_with_stans_numbering():
    model = build("""
        parameters { matrix[2, 3] m; } transformed parameters { real corner = m[1, 3]; }
        generated quantities { array[2] vector[2] a = {[11, 12]', [21, 22]'}; vector[0] none; }""")
    assert [(v.name, v.kind) for v in model.variables] == [
        ("m", "parameter"),
        ("corner", "reported"),
        ("a", "generated"),
    ]
    position = model.place({"m": [[11, 12, 13], [21, 22, 23]]}, np.zeros(6), NONE)
    names = [name for variable in model.variables for name in variable.element_names()]
    row = dict(zip(names, model.values(position[None], NONE, 0, 0)[0], strict=True))
    assert row.pop("corner") == 13
    assert all(value == int(name[2] + name[4]) for name, value in row.items())


def test_generated_quantities_depend_on_seed_and_draw_number_alone():
    program = STANDARD + "generated quantities { real y = normal_rng(mu, 1); }"
    model, positions = build(program), np.zeros((1000, 1))
    whole = model.values(positions, NONE, 7, 0)
    assert (build(program).values(positions[:5], NONE, 7, 600) == whole[600:605]).all()
    assert stats.kstest(whole[:, 1], "norm").pvalue > 1e-3
    assert abs(np.corrcoef(whole[1:, 1], whole[:-1, 1])[0, 1]) < 0.13
    for seed, first in [(8, 0), (7 + 2**32, 0), (7, 2**32)]:
        assert not np.isin(model.values(positions[:5], NONE, seed, first)[:, 1], whole).any()


def test_transformed_data_follows_the_seed():
    program = "transformed data { real c = normal_rng(0, 1); } parameters { real mu; } model { target += c; }"
    first, again, other = (evaluate(build(program, seed=seed), [0])[0] for seed in (1, 1, 2**40))
    assert first == again != other


def test_an_error_in_generated_quantities_keeps_the_parameters():
    model = build("""parameters { real mu; } transformed parameters { real twice = 2 * mu; }
        generated quantities { real g = mu; if (mu > 5) reject("too large: ", mu); }""")
    values = model.values(np.array([[1.0], [6.0]]), NONE, 0, 0)
    np.testing.assert_array_equal(values, [[1, 2, 1], [6, 12, np.nan]])
    assert "too large: 6" in model.take_output()


def test_a_rejection_is_nan_and_is_explained():
    model = build('parameters { real mu; } model { if (mu > 0) reject("mu is ", mu); target += log(-mu); }')
    assert np.isnan(evaluate(model, [2])[0])
    assert evaluate(model, [-1])[0] == 0
    assert model.explain(np.array([[2.0]]), NONE).detail == "mu is 2"
    assert "-inf" in model.explain(np.array([[0.0]]), NONE).detail


def test_output_is_capped_and_stays_with_its_model(capfd):
    def printer(name):
        model = build(
            f'transformed data {{ print("built"); }} parameters {{ real x; }} model {{ print("{name}", x); }}'
        )
        for _ in range(200):
            evaluate(model, [1])
        return model

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(printer, "ab")
    assert first.take_output() == "built\n" + "a1\n" * 200
    assert first.take_output() == ""
    assert second.take_output() == "built\n" + "b1\n" * 200
    loud = build('parameters { real x; } model { print(rep_vector(x, 1000), "é"); }')
    for _ in range(100):
        evaluate(loud, [1])
    assert OUTPUT_BYTES <= len(loud.take_output().encode()) < OUTPUT_BYTES + 100
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("change", "column", "row", "words"),
    [
        ({"y": [1, 2]}, "y", None, "dims declared=(3); dims found=(2)"),
        ({"N": 2.5}, "N", None, "non-int"),
        ({"y": [1, None, 2]}, "y", 1, "null values"),
        ({"X": np.transpose(DATA["X"])}, "X", None, "declared as 3 × 2, but the data is 2 × 3"),
        ({"X": np.ravel(DATA["X"])}, "X", None, "declared as 3 × 2"),
    ],
)
def test_data_that_does_not_fit_is_named(change, column, row, words):
    problem = refusal(build, REGRESSION, DATA | change)
    assert (problem.pointer, problem.column, problem.row) == (f"/data/{column}", column, row)
    assert words in problem.detail


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("data { int N; }" + STANDARD, "declares `N`"),
        ("data { int N; vector[N] y; }" + STANDARD, "declares `N`"),
        ('transformed data { reject("not today"); }' + STANDARD, "not today"),
        ('#include "model.stan"', "cannot read files"),
        ("transformed data { real x = 1; }", "no parameters and no generated"),
        (STANDARD + "generated quantities { vector[2] x; x[3] = 1; }", "out of bounds"),
        ("parameters { complex z; }", "lacks a feature"),
        (STANDARD + "generated quantities { real x = nu; }", '"nu" not in scope'),
    ],
)
def test_programs_that_cannot_run_say_why(program, words):
    assert words in refusal(build, program).detail


@pytest.mark.parametrize("rows", [0, 2])
def test_no_rows_to_fit_or_to_predict(rows):
    program = """
        data { int N; vector[N] x; vector[N] y; int M; vector[M] new_x; }
        parameters { real a; real b; }
        model { a ~ normal(0, 1); y ~ normal(a + b * x, 1); }
        generated quantities { vector[M] new_y = a + b * new_x; real twice = 2 * a; }"""
    model = build(program, {"N": rows, "x": [1] * rows, "y": [1] * rows, "M": 0, "new_x": []})
    assert evaluate(model, [1, 2])[0] == pytest.approx(-0.5 - 2 * rows)
    assert model.values(np.array([[1.0, 2.0]]), NONE, 0, 0).tolist() == [[1, 2, 2]]


def test_the_rewritten_program_means_the_same():
    terms = " + ".join(f"{i} * a" for i in range(200))
    program = f"""
        functions {{
          real half(real x);
          real half(real x) {{ return x / 2; }}
          real mine_lpdf(real y, real m) {{ return -square(y - m); }}
          real mine_lcdf(real y, real m) {{ return 0; }}
          real mine_lccdf(real y, real m) {{ return m; }}
        }}
        parameters {{ real a; }}
        model {{
          real b = -2 ^ 2 ^ -1 * 1_0, c = 1.e0 - .5 - -a;
          profile("x") {{ for (x in {{1, 2}}) if (x == 1) continue;
            else if (!(x < 2)) target += x * 7 %/% 2; }}
          {{ }} ;
          1 ~ mine(a) T[0, ];
          target += b + half(c) + [[2, 0], [0, 2]][:, 1]' * ([[2, 0], [0, 2]] \\ [a, a]') + {terms};
        }}"""
    exact = 2 * 3 - 4 - 3 - 10 * 2**0.5 + 1.75 + 3 + 3 * sum(range(200))
    assert evaluate(build(program), [3])[0] == pytest.approx(exact, rel=1e-12)


def test_too_many_parameters():
    with pytest.raises(LimitError, match="max_parameters"):
        build("parameters { vector[11] x; }", limits=Limits(max_parameters=10))


def test_starting_values():
    model, start = build(REGRESSION, DATA), np.array([0.1, 0.2, 0.3])
    assert model.place({"sigma": 2}, start, NONE) == pytest.approx([0.1, 0.2, np.log(2)])
    assert model.place({"b": 4}, start, NONE) == pytest.approx([4, 4, 0.3])
    assert "Did you mean `sigma`" in refusal(model.place, {"sigm": 1}, start, NONE).detail
    assert "sigma" in refusal(model.place, {"sigma": -1}, start, NONE).detail
    for wrong in ([1, 2, 3], "a", [1, None]):
        assert refusal(model.place, {"b": wrong}, start, NONE).pointer == "/sampler/init/b"


def test_log_lik_feeds_loo():
    model = build(REGRESSION, DATA)
    pointwise = model.pointwise()
    values = model.values(np.array([[0.1, 0.2, 0.0]]), NONE, 0, 0)
    expected = stats.norm.logpdf(DATA["y"], np.dot(DATA["X"], [0.1, 0.2]))
    assert pointwise.rows == 3
    assert pointwise.log_likelihood(values, 1, 3)[0] == pytest.approx(expected[1:])
    assert build(REGRESSION, DATA | {"X": np.ones((3, 2))}).pointwise().fingerprint == pointwise.fingerprint
    assert build(REGRESSION, DATA | {"y": [1, 2, 3]}).pointwise().fingerprint != pointwise.fingerprint


def test_what_needs_rows_is_refused():
    model = build(STANDARD)
    assert "log_lik" in refusal(model.pointwise).detail
    assert "rows" in refusal(model.resampler, None).detail
    assert "generated quantities" in refusal(model.predictor, NONE, None, None).detail


def test_a_program_and_model_text_can_explain_the_same_observations():
    text = TextModel("param mu ~ normal(0, 1); y ~ normal(mu, 1)", from_python(DATA))
    assert build(REGRESSION, DATA).pointwise().fingerprint == text.pointwise().fingerprint


def test_a_fit_has_the_exact_posterior_and_repeats():
    program = {
        "stan": """data { vector[3] y; } parameters { real mu; cholesky_factor_corr[2] L; }
        model { mu ~ std_normal(); y ~ normal(mu, 1); L ~ lkj_corr_cholesky(2); }
        generated quantities { real noise = std_normal_rng(); }"""
    }
    fit, again = (mixwell.sample(program, {"y": [1, 2, 3]}, seed=1) for _ in range(2))
    exact = {"mu": (1.5, 0.5), "L[2,1]": (0, 0.2**0.5), "noise": (0, 1)}
    reference = {name: {"mean": mean, "sd": sd, "mcse": 0} for name, (mean, sd) in exact.items()}
    assert fit.converged
    assert disagreements(fit.result.summary, reference) == []
    assert (fit["noise"] == again["noise"]).all()
    assert len(np.unique(fit["noise"])) == fit["noise"].size


def test_a_program_that_always_rejects_fails_with_its_message():
    with pytest.raises(MixwellError, match="never"):
        mixwell.sample({"stan": 'parameters { real mu; } model { reject("never"); }'}, seed=1)
