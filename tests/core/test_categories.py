"""Columns with a declared type mean the same in process, through the client's JSON and in Parquet."""

import datetime
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mixwell
from mixwell.analysis.loo import loo
from mixwell.analysis.plots import plot
from mixwell.data import Column, Labels, decode, encode, from_python, read_table
from mixwell.engine.prepare import load_model
from mixwell.errors import InputError
from mixwell.frontends.formula import FormulaModel
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula
from mixwell_service.client.payload import request_body

VALUES, ORDER = ["1", "2", None, "3", "1"], ["3", "9", "1", "2"]
ARROW = pa.DictionaryArray.from_arrays(pa.array([2, 3, None, 0, 2], pa.uint8()), ORDER)


def by_client(table):
    return from_python(json.load(request_body({"data": table})["files"]["spec"][1])["data"])


def by_parquet(table, **options):
    file = io.BytesIO()
    if isinstance(table, pl.DataFrame):
        table.write_parquet(file, row_group_size=2)
    else:
        pq.write_table(pa.table(table), file, row_group_size=2, **options)
    return read_table(file.getvalue())


def as_columns(table):
    return from_python({"k": table["k"]})


def stored(table):
    return decode(encode(from_python(table)))


routes = pytest.mark.parametrize("route", [from_python, as_columns, by_client, by_parquet, stored])


def cells(column):
    codes, levels = column.labels()
    return [levels[code] if code >= 0 else None for code in codes]


@routes
@pytest.mark.parametrize(
    ("table", "declared"),
    [
        (pd.DataFrame({"k": pd.Categorical(VALUES, ORDER)}), "unordered"),
        (pd.DataFrame({"k": pd.Categorical(VALUES, ORDER, ordered=True)}), "ordered"),
        (pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(ARROW)}), "unordered"),
        (pl.DataFrame({"k": pl.Series(VALUES, dtype=pl.Enum(ORDER))}), "ordered"),
        (pa.table({"k": pa.chunked_array([ARROW[:2], ARROW[2:]])}), "unordered"),
    ],
    ids=["pandas", "pandas ordered", "pandas on Arrow", "Polars", "Arrow"],
)
def test_declared_categories_keep_their_order(route, table, declared):
    k = route(table)["k"]
    assert (k.is_text, k.declared, cells(k)) == (True, declared, VALUES)
    assert k.labels().levels == ("3", "1", "2")
    assert k.categories == tuple(ORDER)
    with pytest.raises(InputError, match="declared as categories"):
        k.numbers()


@routes
@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"k": pd.Categorical([10, 9, None, 10])}),
        pd.DataFrame({"k": pd.Categorical([10.0, 9.0, None, 10.0])}),
        pl.DataFrame({"k": pl.Series(["10", "9", None, "10"], dtype=pl.Categorical)}),
    ],
    ids=["integers", "floats", "Polars"],
)
def test_categories_without_an_order_are_sorted(route, table):
    k = route(table)["k"]
    assert (k.is_text, k.labels().levels, cells(k)) == (True, ("9", "10"), ["10", "9", None, "10"])


@pytest.mark.parametrize("route", [from_python, by_client, by_parquet])
def test_chunks_with_different_dictionaries(route):
    chunks = [pa.array(part).dictionary_encode() for part in (["b", "a"], ["c", "a"], ["b"])]
    assert cells(route(pa.table({"k": pa.chunked_array(chunks)}))["k"]) == list("bacab")


@pytest.mark.parametrize("route", [from_python, by_client])
def test_bins_from_pandas_cut(route):
    k = route(pd.DataFrame({"k": pd.cut([12, 7], [5, 10, 15])}))["k"]
    assert k.labels().levels == ("(5, 10]", "(10, 15]")


def test_declared_labels_are_taken_as_written():
    assert cells(from_python({"k": pd.Categorical(["Aa", "AA", "aa"])})["k"]) == ["Aa", "AA", "aa"]


def test_dictionary_encoding_alone_declares_nothing():
    k = by_parquet({"k": ["1", "2"] * 3}, use_dictionary=True)["k"]
    assert k.numbers().tolist() == [1, 2] * 3


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"categories": ["a"], "values": ["a", "b"]}, '"b" in row 1'),
        ({"categories": ["a"], "codes": [0]}, "must declare"),
        ({"categories": [["a"]], "values": [["a"]]}, "not numbers or text"),
    ],
)
def test_bad_categories_in_json(given, cause):
    with pytest.raises(InputError, match=cause):
        from_python({"k": given})["k"].labels()


@pytest.mark.parametrize("route", [from_python, as_columns, by_client, by_parquet])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_duration_is_refused_with_the_cause(route, library):
    k = route(library({"k": [datetime.timedelta(days=1), None, datetime.timedelta(days=3)]}))["k"]
    assert not k.is_text
    assert k.missing.tolist() == [False, True, False]
    with pytest.raises(InputError, match="duration"):
        k.numbers()


@pytest.mark.parametrize("route", [from_python, by_parquet])
def test_a_period_is_not_read_as_its_ordinal(route):
    k = route(pd.DataFrame({"k": pd.period_range("2024-01", periods=3, freq="M")}))["k"]
    assert not k.is_text
    if route is from_python:
        assert k.numbers().tolist() == [19723, 19754, 19783]
    else:
        with pytest.raises(InputError, match="period"):
            k.numbers()


def test_numpy_durations_through_the_client():
    k = by_client({"k": np.ma.masked_array(np.array([86_400 * 10**9, 5], "m8[ns]"), [False, True])})["k"]
    assert cells(k) == ["86400000000000 nanoseconds", None]


def formula(text, data, **fields):
    return FormulaModel(Formula(formula=text, **fields), from_python(data), "refuse", Limits())


def test_a_formula_gives_contrasts_against_the_first_declared_level():
    k = np.tile([1, 2, 3], 20)
    y = np.array([0, 0, 9, 1])[k] + np.random.default_rng(0).normal(0, 0.3, 60)
    fit = mixwell.sample({"formula": "y ~ k"}, {"y": y, "k": pd.Categorical(k, [3, 1, 2])}, seed=1)
    assert [fit[name].mean() for name in ("k[1]", "k[2]")] == pytest.approx([-1, 8], abs=0.25)
    new = fit.predict({"k": [2, 3]}, seed=1).predictions
    assert [row.expected.mean for row in new] == pytest.approx([9, 1], abs=0.25)


WORDS = ["mid", "low", "high", "low"]


@pytest.mark.parametrize(
    ("family", "y", "outcome"),
    [
        ("ordinal", pd.Categorical(WORDS, ["low", "mid", "high"], ordered=True), [1, 0, 2, 0]),
        ("ordinal", pd.Categorical(WORDS, ["low", "mid", "unseen", "high"]), [1, 0, 3, 0]),
        ("ordinal", pd.Categorical([1, 3, 2, 3], [3, 2, 1], ordered=True), [2, 0, 1, 0]),
        ("ordinal", pd.Categorical([1, 5, 2, 5]), [1, 5, 2, 5]),
        ("ordinal", pd.Categorical(["10", "9", "2", "9"]), [10, 9, 2, 9]),
        ("bernoulli", pd.Categorical(["ill", "well", "ill", "ill"], ["well", "ill"]), [1, 0, 1, 1]),
        ("bernoulli", pa.array([1, 0, 1, 1]).dictionary_encode(), [1, 0, 1, 1]),
        ("bernoulli", pd.Categorical([True, False, True, True]), [1, 0, 1, 1]),
    ],
)
def test_declared_order_gives_an_outcomes_levels(family, y, outcome):
    (observed,) = formula("y ~ 1", {"y": y}, family=family).observed.values()
    assert observed.tolist() == outcome


@pytest.mark.parametrize("y", [pd.Categorical(WORDS), pa.array(WORDS).dictionary_encode()])
def test_an_order_that_a_library_made_up_is_not_an_outcomes(y):
    with pytest.raises(InputError, match="Give its order"):
        formula("y ~ 1", {"y": y}, family="ordinal")


def test_model_text_does_no_arithmetic_on_categories():
    data = from_python({"y": pd.Categorical([0, 1]), "k": pd.Categorical([3, 5]), "n": [3, 5]})
    TextModel("param a[k] ~ normal(0, 1); y ~ bernoulli_logit(a[k])", data)
    for predictor in ("k", "C(n)"):
        with pytest.raises(InputError, match="declared as categories"):
            TextModel(f"param b ~ normal(0, 1); y ~ bernoulli_logit(b * {predictor})", data)


SITES = {"y": [3.1, 1.2, 2.7, 0.8, 3.3, 1.5], "site": ["North", "South", "North", "South", "north", "South"]}


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ %s"},
        {"formula": "y ~ (1 | %s)"},
        "param a[%s] ~ normal(0, 5); y ~ normal(a[site], 1)",
        'param a ~ normal(0, 5); y ~ normal(a * (%s == "North"), 1)',
    ],
)
def test_two_spellings_are_refused_unless_taken_as_written(model):
    def build(site):
        if isinstance(model, str):
            return TextModel(model % site, from_python(SITES))
        return TextModel(formula(model["formula"] % site, SITES).text, from_python(SITES))

    with pytest.raises(InputError, match=r'"North" and, in row 4 .* "north".*C\(site\)'):
        build("site")
    assert build("C(site)").dimension


def test_a_new_label_that_respells_a_known_group_is_refused():
    data = SITES | {"site": ["North", "South"] * 3}
    fit = mixwell.sample({"formula": "y ~ (1 | site)"}, data, draws=20, seed=1)
    with pytest.raises(InputError, match=r'"north" .* "North"'):
        fit.predict({"site": ["north"]}, seed=1)


def test_a_stored_job_whose_labels_would_now_be_refused_keeps_its_model_and_outputs():
    def old(name, *levels):
        return Column.of_labels(name, Labels(np.arange(12) % len(levels), levels))

    columns = [old("y", ".", "a"), old("site", ".", "North", "north"), old("d", "Feb-24", "Jan-24")]
    columns[2] = columns[2].take(np.array([0, 0, 1, 1] * 3))
    stored = encode({column.name: column for column in columns})
    assert stored.startswith(b"MXWDATA1")
    model = {"formula": "y ~ site + d", "family": "bernoulli", "levels": [".", "a"]}
    fit = mixwell.sample(model, decode(stored), draws=50, seed=1)
    assert {"site[North]", "site[north]", "d[Jan-24]"} <= {row.name for row in fit.result.summary}
    rebuilt = load_model(fit.spec, decode(stored), Limits(), language_version=1)
    assert loo(rebuilt, fit.draws).rows == 12
    assert replace(fit, load=lambda: rebuilt).predict({"site": ["North", "north"], "d": "Jan-24"}).predictions
    assert plot("predictive", model=rebuilt, data=fit.data, result=fit.result, draws=fit.draws, against="d")
