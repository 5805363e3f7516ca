import pytest

from mixwell.errors import InputError, LimitError
from mixwell.frontends.stan import check, check_program, runtime
from mixwell.frontends.stan.language.source import Source
from mixwell.schema.limits import Limits

HEAD = "parameters { real mu; }\n"


def refusal(program, limits=None):
    with pytest.raises(InputError) as caught:
        check_program(program, limits or Limits())
    (problem,) = caught.value.problems
    assert problem.pointer == "/model/stan"
    return problem


@pytest.mark.parametrize(
    "program",
    [
        HEAD + "model { mu ~ normal(0, 1); } // no line end",
        HEAD + "generated quantities { for (i in 1:2) { print(i); } }",
        "\ufeff" + HEAD.replace("\n", "\r\n") + 'model { print("#include { /*"); } /* #include é { */',
    ],
)
def test_sound_programs_pass(program):
    check_program(program, Limits())


@pytest.mark.parametrize(
    ("program", "line", "column", "words"),
    [
        ("parameters { real mu }", 1, 22, '";"'),
        (HEAD + "model {\n  mu ~ normal(nu, 1);\n}", 3, 15, '"nu" not in scope'),
        (HEAD + "model { /* é */ mu ~ normal(nu, 1); }", 2, 29, '"nu" not in scope'),
        (HEAD + "generated quantities { int k = mu; }", 2, 24, "assignment"),
        (HEAD + "generated quantities { if (mu > 0) }", 2, 36, "Ill-formed"),
        (HEAD + "model { mu ~ normal(0, 1);", 2, 27, "Ill-formed"),
        (HEAD + '  #include "other.stan"\nmodel {}', 2, 3, "cannot read files"),
        (HEAD + "# old comment", 2, 1, "`//`"),
        (HEAD + "model {} \0 anything", 2, 10, "UTF-8"),
        (" // nothing", 1, 1, "empty"),
    ],
)
def test_faults_have_a_place(program, line, column, words):
    problem = refusal(program)
    assert (problem.line, problem.column) == (line, column)
    assert words in problem.detail


@pytest.mark.parametrize(
    "program",
    [
        "transformed data { while (1) { } }",
        "transformed data { int k = 1 %/% 0; } generated quantities { vector[2000000000] v; }",
    ],
)
def test_the_compiler_stops_before_it_could_run_or_fold_anything(program):
    check_program(program, Limits())
    assert check._compiler_message(check._with_sentinel(Source(program))).startswith("ERRSemantic error")


def test_limits_are_named():
    deep = HEAD + "model { target += " + "(" * 50_000 + "mu" + ")" * 50_000 + "; }"
    assert "max_model_nesting" in refusal(deep).detail
    assert "max_model_characters" in refusal(HEAD, Limits(max_model_characters=10)).detail


def test_depth_without_brackets_is_survived():
    program = HEAD + "model { target += " + "-" * 20_000 + "nu; }"
    assert '"nu" not in scope' in refusal(program).detail


def test_a_compiler_that_dies_is_a_refusal(monkeypatch):
    monkeypatch.setattr(check, "_COMPILER", "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(LimitError, match="Break up"):
        check_program(HEAD + "model { target += 12345; }", Limits())


def test_the_check_works_where_limits_are_refused_as_on_macos(monkeypatch):
    refusing = (
        "import resource\ndef refuse(*_): raise ValueError('not allowed')\nresource.setrlimit = refuse\n"
    )
    monkeypatch.setattr(check, "_COMPILER", refusing + check._COMPILER)
    assert '"mac" not in scope' in refusal(HEAD + "model { target += mac; }").detail


def test_another_version_of_stanlis_interface_is_refused(monkeypatch):
    monkeypatch.setattr(runtime, "ABI_VERSION", runtime.ABI_VERSION + 1)
    with pytest.raises(RuntimeError, match="version 2 of its C interface"):
        runtime.library.__wrapped__()


def test_a_sound_program_too_deep_for_our_parser_is_a_refusal():
    assert "nested too deeply" in refusal(HEAD + "model { target += " + "- " * 2000 + "mu; }").detail


def test_declared_data_is_found():
    source = Source("data { int<lower=0, upper=9> N, K; real<lower=N, upper=K> a; array[N, K] vector[2] y; }")
    assert source.data_names == ["N", "K", "a", "y"]
