import pytest

import mixwell
from mixwell.data import from_python
from mixwell.engine.prepare import load_model
from mixwell.errors import InputError
from mixwell.frontends.stan.language.parser import parse
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.rewrite.expressions import Mode
from mixwell.frontends.stan.rewrite.program import Translator
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec
from tests.core.stan_programs import build, draws, evaluate, refusal

HEAD = """functions {
  vector same(vector x) { return x; }
  vector plus(vector x, vector y) { return x + y; }
  real longer(vector x) { vector[rows(x) + 1] r; r = append_row(0, x); return sum(r); }
  vector pair(vector x) { vector[2] r = x; return r; }
}
data { int n; vector[2] y; vector[n] w; matrix[2, 2] X; array[2] int k; array[n] int j; }
"""
# Each is sound if `n` is 2, and an error in Stan if it is 1 or 3.
STATEMENTS = [
    "vector[2] z = a * w; t = sum(z);",
    "vector[2] z; z = rep_vector(a, n); t = sum(z);",
    "vector[2] unused = a * w; t = a;",
    "int m = 1; m += 1; vector[m] z = a * w; m = n; t = sum(z);",
    "row_vector[2] z = a * w'; t = sum(z);",
    "matrix[2, 2] z = rep_matrix(a, 2, n); t = sum(z);",
    "matrix[2, n] z = rep_matrix(a, n, 2); t = sum(z);",
    "array[2] int z = j; t = a * z[1];",
    "array[2] real z = to_array_1d(a * w); t = sum(z);",
    "array[2] vector[2] z = rep_array(a * w, 2); t = sum(z[1]);",
    "t = sum(pair(a * w));",
    "vector[n] v = a * w; t = longer(segment(v, 1, 1)) + sum(pair(v));",
    "t = a > 0 ? normal_lpdf(y | a * w, 1) : 0;",
    "t = n < 2 || n > 2 || a > 0 ? sum(y + a * w) : 0;",
    "int m = 1; m += 1; vector[m] z = same(a * w); t = sum(z);",
    "t = poisson_lpmf(j[1:n] | a * segment(y, 1, 2));",
    "t = sum(plus(rep_vector(a, n), rep_vector(a, 2)));",
    "t = sum(plus(rep_matrix(a, 2, 2)[:, 1], same(rep_vector(a, n))));",
    "vector[2] z = same(rep_vector(a, n)); t = sum(z);",
    "t = sum(w + a * y);",
    "t = sum(a * w + y);",
    "t = sum(w + (a * y) .* y);",
    "t = sum(same(w) + a * same(y));",
    "t = sum(plus(y, a * w));",
    "vector[2] z = a * y; z += a * w; t = sum(z);",
    "t = sum(fma(a, w, y));",
    "t = sum([a * y', w']);",
    "t = sum(diag_pre_multiply(a * w, X));",
    "t = sum(quad_form_diag(X, a * w));",
    "t = normal_lpdf(y | a * w, 1);",
    "t = normal_lpdf(same(w) | same(a * y), 1);",
    "t = student_t_lpdf(y | 3, a, w[1:n]);",
    "t = normal_lcdf(y | a * w, 1);",
    "t = gamma_lccdf(y | a * w, 1);",
    "t = poisson_lpmf(k | a * w);",
    "t = binomial_lpmf(k | j, a / 2);",
    "t = poisson_log_glm_lpmf(k | X, a * w, y);",
    "t = normal_id_glm_lpdf(w | X, a, y, 1);",
    "t = multi_normal_lpdf({y, y} | rep_array(a * y, n), X);",
]
PLACES = {
    "transformed data": "transformed data {{ real a = 1; real t; {{ {} }} }}"
    "parameters {{ real b; }} model {{ target += t; }}",
    "model": "parameters {{ real b; }} model {{ real a = exp(b); real t; {} target += t; }}",
    "generated": "parameters {{ real b; }} generated quantities {{ real t; {{ real a = exp(b); {} }} }}",
}


def data(n):
    return {"n": n, "y": [1, 2], "w": [1] * n, "X": [[1, 0], [0, 1]], "k": [1, 1], "j": [2] * n}


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_wrong_size_is_an_error_in_every_block(statement):
    results = []
    for place, program in PLACES.items():
        program = HEAD + program.format(statement)
        sound = build(program, data(2))
        results.append(draws(sound, [0])["t"][0] if place == "generated" else evaluate(sound, [0])[0])
        for n in (1, 3):
            refusal(build, program, data(n))
    assert results == pytest.approx([results[0]] * 3)


def test_the_error_has_the_place_and_both_sizes():
    program = (
        "data { int N; vector[N] y; }\ntransformed data {\n  vector[2] z = y;\n}\nparameters { real b; }"
    )
    problem = refusal(build, program, {"N": 4, "y": [1, 2, 30, 40]})
    assert (problem.line, problem.column) == (3, 3)
    assert "the value assigned to `z` has size 4, but needs 2" in problem.detail
    program = HEAD + "parameters { real b; } model { y ~ normal(b * w, 1); }"
    assert "argument 2 of `normal` has size 1, but needs 2" in refusal(build, program, data(1)).detail


@pytest.mark.parametrize(
    "rest",
    [
        "model { b ~ std_normal(); if (b > 2.5) y ~ normal(b * w, 1); }",
        "model { b ~ std_normal(); } generated quantities { vector[2] z = y; if (b > 2) z = w; }",
    ],
)
def test_a_wrong_size_in_a_rare_branch_fails_the_fit(rest):
    with pytest.raises(InputError, match="Sizes do not match"):
        mixwell.sample({"stan": HEAD + "parameters { real b; }" + rest}, data(1), seed=1)


def test_code_that_does_not_run_is_not_checked():
    body = "target += n == 2 ? normal_lpdf(y | b * w, 1) : 0; if (n == 2 && sum(y + b * w) > 0) target += 1;"
    assert evaluate(build(f"{HEAD} parameters {{ real b; }} model {{ {body} }}", data(1)), [1])[0] == 0


def test_a_stored_job_keeps_the_model_that_it_was_fitted_with():
    spec = FitSpec(model={"stan": HEAD + "parameters { real b; } model { y ~ normal(b * w, 1); }"})
    model = load_model(spec, from_python(data(1)), Limits(), language_version=1)
    assert evaluate(model, [0])[0] == -2.5
    refusal(load_model, spec, from_python(data(1)), Limits(), 2)


def test_empty_containers_pass():
    program = """data { int N; int M; array[N] vector[2] x; } parameters { real b; }
        transformed parameters { array[M] vector[2] z = x; matrix[M, 3] e = rep_matrix(b, N, 3); }"""
    assert evaluate(build(program, {"N": 0, "M": 0, "x": []}), [1])[0] == 0


def test_sizes_that_are_declared_alike_need_no_check():
    source = Source("""data { int N; int K; matrix[N, K] X; array[N] int g; vector[N] y; }
        parameters { vector[K] b; vector[9] u; real s; }
        model { vector[N] mu = u[g] + X * b + X[:, 1] .* y; log(y) ~ normal(exp(mu), s); }""")
    assert "mixwell" not in Translator(source, parse(source), Mode.PLAIN).text
