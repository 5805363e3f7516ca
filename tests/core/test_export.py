import csv
import io
import json
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from mixwell.analysis import selection
from mixwell.analysis.export import MEDIA_TYPES, export_draws, text
from mixwell.analysis.export.names import INDEX_NAMES, distinct, netcdf_name, spreadsheet_text
from mixwell.errors import InputError
from mixwell.schema.variables import Axis, Variable
from mixwell.storage.draws import Draws, Group, Layout

COUNTY = Axis(size=2, name="county", labels=("St. Louis, east", "男"))
VARIABLES = [
    Variable(name="mu"),
    Variable(name="a", axes=(COUNTY,)),
    Variable(name=".raw", axes=(COUNTY,)),
    Variable(name="m", axes=(Axis(size=2), Axis(size=3))),
    Variable(name="k", dtype="integer"),
]
SHOWN = [0, 1, 2, 5, 6, 7, 8, 9, 10, 11]
AWKWARD = [
    "a b",
    "a.b",
    "a_b",
    "kg/m2",
    "kg_m2",
    "âge",
    "男",
    "chain",
    "chain_",
    "draw",
    'say "x"',
    "=1",
    "'=1",
]


def stored(**groups):
    """Draws from (variables, array) pairs, in chunks that end inside rows and run on past the last draw."""

    def read(stream):
        group, chain = stream.split("/")
        array = groups[group][1][int(chain)]
        content = array.tobytes() + array[:2].tobytes()
        return (content[start : start + 1001] for start in range(0, len(content), 1001))

    shapes = {name: Group(variables=v, chains=len(a), draws=a.shape[1]) for name, (v, a) in groups.items()}
    return Draws(Layout(groups=shapes), read)


@pytest.fixture(scope="module")
def values():
    """Doubles of every size, with all their digits in use."""
    rng = np.random.default_rng(0)
    array = rng.normal(size=(3, 101, 12)) * 10.0 ** rng.integers(-300, 300, (3, 101, 12))
    array[0, :6, 0] = [5e-324, -0.0, 1.7976931348623157e308, 10.0, 1e16, 0.1]
    array[:, :, 11] = rng.integers(-5, 5, (3, 101))
    return array


def export(draws, format, **options):
    return b"".join(export_draws(draws, format=format, **options))


def open_netcdf(content, group="posterior"):
    return xr.load_dataset(io.BytesIO(content), group=group, engine="h5netcdf")


def read_back(content, format):
    """The names, and chains × draws × columns."""
    if format in ("json", "netcdf"):
        named = json.loads(content, parse_constant=pytest.fail) if format == "json" else open_netcdf(content)
        arrays = [np.array(named[name], float) for name in named]
        return list(named), np.dstack([array.reshape(*array.shape[:2], -1) for array in arrays])
    if format == "csv":
        names, *rows = csv.reader(io.StringIO(content.decode()))
        table = np.array(rows, float)
    else:
        parquet = pq.read_table(io.BytesIO(content))
        names, table = parquet.column_names, np.array([column.to_numpy() for column in parquet], float).T
    assert names[:2] == ["chain", "draw"]
    return names[2:], table[:, 2:].reshape(len(set(table[:, 0])), -1, len(names) - 2)


@pytest.fixture(params=["whole", "in blocks"])
def block_sizes(request, monkeypatch):
    if request.param == "in blocks":
        blocks = selection.Selection.blocks
        monkeypatch.setattr(text, "_HELD_VALUES", 1000)
        monkeypatch.setattr(
            selection.Selection, "blocks", lambda self, chain, values: blocks(self, chain, 90)
        )


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_every_bit_comes_back_and_hidden_variables_stay_out(values, format, block_sizes):
    _, back = read_back(export(stored(posterior=(VARIABLES, values)), format), format)
    assert back.tobytes() == values[:, :, SHOWN].tobytes()


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_selection(values, format, block_sizes):
    draws = stored(posterior=(VARIABLES, values))
    content = export(draws, format, variables=["m[1,0]", ".raw", "a[男]"], chains=[2, 0, 2], thin=7)
    np.testing.assert_array_equal(read_back(content, format)[1], values[[2, 0], ::7][:, :, [8, 3, 4, 2]])


def test_chains_and_draws_keep_their_numbers(values):
    draws, options = stored(posterior=(VARIABLES, values)), {"variables": ["k"], "chains": [2], "thin": 50}
    k = values[2, ::50, 11].astype(int).tolist()
    table = {"chain": [2, 2, 2], "draw": [0, 50, 100], "k": k}
    assert pq.read_table(io.BytesIO(export(draws, "parquet", **options))).to_pydict() == table
    assert export(draws, "csv", **options).decode().split()[1:] == [f"2,{50 * i},{k[i]}" for i in range(3)]
    assert export(draws, "json", **options).decode() == json.dumps({"k": [k]}, separators=(",", ":"))
    dataset = open_netcdf(export(draws, "netcdf", **options))
    assert (dataset.chain.item(), list(dataset.draw), dataset.k.dtype) == (2, [0, 50, 100], np.int64)


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_awkward_names_stay_distinct(format):
    array = np.arange(2.0 * 3 * len(AWKWARD)).reshape(2, 3, -1)
    draws = stored(posterior=([Variable(name=name) for name in AWKWARD], array))
    names, back = read_back(export(draws, format), format)
    changed = {old: new for old, new in zip(AWKWARD, names, strict=True) if old != new}
    index = {"chain": "chain_2", "draw": "draw_"}
    expected = {
        "json": {},
        "parquet": index,
        "csv": {**index, "=1": "'=1_"},
        "netcdf": {**index, "kg/m2": "kg_m2_"},
    }
    assert changed == expected[format]
    np.testing.assert_array_equal(back, array)


@given(st.lists(st.text("a_2/'=.", max_size=3) | st.sampled_from(INDEX_NAMES), max_size=12))
def test_names_never_clash(names):
    for clean in (str, spreadsheet_text, netcdf_name):
        new = distinct(names, INDEX_NAMES, clean)
        assert len({*new, *INDEX_NAMES}) == len(names) + 2
        assert all(clean(name) == name for name in new)


@pytest.mark.parametrize("name", ["=SUM(A1)", "+1", "-x", "@cmd", "\t=1", " =1", "\r=1"])
def test_a_name_is_no_formula_in_csv(name):
    draws = stored(posterior=([Variable(name=name)], np.zeros((1, 1, 1))))
    assert read_back(export(draws, "csv"), "csv")[0] == [f"'{name}"]


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_values_that_are_not_finite(format):
    array = np.array([[[np.nan, 1], [np.inf, np.nan], [-np.inf, 3], [1.5, 4]]])
    variables = [Variable(name="x"), Variable(name="n", dtype="integer", kind="generated")]
    expected = np.where(np.isfinite(array), array, np.nan) if format == "json" else array
    np.testing.assert_array_equal(
        read_back(export(stored(posterior=(variables, array)), format), format)[1], expected
    )


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_an_empty_variable_and_an_empty_run(format):
    variables = [Variable(name="none", axes=(Axis(size=0),)), Variable(name="x")]
    _, back = read_back(export(stored(posterior=(variables, np.ones((2, 3, 1)))), format), format)
    np.testing.assert_array_equal(back, np.ones((2, 3, 1)))
    content = export(stored(posterior=(variables, np.ones((2, 0, 1)))), format)
    is_empty = {
        "json": lambda: json.loads(content)["x"] == [[], []],
        "csv": lambda: content == b"chain,draw,x\r\n",
        "parquet": lambda: pq.read_table(io.BytesIO(content)).shape == (0, 3),
        "netcdf": lambda: open_netcdf(content).x.shape == (2, 0),
    }
    assert is_empty[format]()


def test_netcdf_has_labels_statistics_and_observations():
    variables = [
        Variable(name="a", axes=(COUNTY,)),
        Variable(name="r", axes=(COUNTY, COUNTY)),
        Variable(name="county"),
        Variable(name="theta", axes=(Axis(size=2),), first_index=1),
    ]
    statistics = [Variable(name="diverging", kind="statistic", dtype="boolean")]
    draws = stored(
        posterior=(variables, np.ones((1, 2, 9))), sample_stats=(statistics, np.array([[[0.0], [1]]]))
    )
    content = export(draws, "netcdf", observed={"kg/m2": np.array([1.5, 2])})
    posterior = open_netcdf(content)
    assert posterior.a.dims == ("chain", "draw", "county_")
    assert posterior.r.dims == ("chain", "draw", "county_", "county_2")
    assert tuple(posterior.county_.values) == COUNTY.labels
    assert list(posterior.theta_dim_0) == [1, 2]
    diverging = open_netcdf(content, "sample_stats").diverging
    assert (diverging.dtype, diverging.values.tolist()) == (bool, [[False, True]])
    observed = open_netcdf(content, "observed_data").kg_m2
    assert (list(observed), observed.long_name) == ([1.5, 2], "kg/m2")


def test_parquet_columns_have_their_variables_types():
    variables = [Variable(name="flag", dtype="boolean"), Variable(name="n", dtype="integer")]
    draws = stored(posterior=(variables, np.array([[[1.0, -3], [0, np.nan], [1, 7]]])))
    table = pq.read_table(io.BytesIO(export(draws, "parquet")))
    assert [str(field.type) for field in table.schema] == ["int64", "int64", "bool", "int64"]
    assert (table["flag"].to_pylist(), table["n"].to_pylist()) == ([True, False, True], [-3, None, 7])


def test_a_parameter_selects_its_proposals():
    names = ["current.x", "proposal.x", "current..u", "proposal..u", "proposal_lp"]
    variables = [*(Variable(name=name) for name in names), Variable(name="accepted", dtype="boolean")]
    draws = stored(proposals=(variables, np.array([[[1.0, 2, 3, 4, -np.inf, 0]]])))
    expected = {"current.x": [[1]], "proposal.x": [[2]], "accepted": [[False]], "proposal_lp": [[None]]}
    assert json.loads(export(draws, "json", group="proposals")) == expected
    assert json.loads(export(draws, "json", group="proposals", variables=["x"])) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": ["muu"]}, "Did you mean 'mu'"),
        ({"variables": ["m[2,0]"]}, r"no variable 'm\[2,0\]'"),
        ({"chains": [3]}, "from 0 to 2"),
        ({"chains": [-1]}, "from 0 to 2"),
        ({"thin": 0}, "1 or more"),
        ({"group": "proposals"}, "keep_proposals"),
        ({"group": "bagged"}, "bagging"),
        ({"format": "xlsx"}, "json, csv"),
    ],
)
def test_a_bad_selection_is_refused_before_any_bytes(values, options, message):
    with pytest.raises(InputError, match=message):
        export_draws(stored(posterior=(VARIABLES, values)), **options)


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_draws_that_vanish_never_give_a_whole_file(values, format):
    layout = stored(posterior=(VARIABLES, values)).layout
    with pytest.raises(EOFError):
        export(Draws(layout, lambda stream: [values[0, :50].tobytes()]), format)


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_memory_does_not_grow_with_the_draws(format, monkeypatch):
    blocks = selection.Selection.blocks
    monkeypatch.setattr(
        selection.Selection, "blocks", lambda self, chain, values: blocks(self, chain, 20_000)
    )
    chunk = np.random.default_rng(0).normal(size=(1000, 20)).tobytes()

    def peak(chunks):
        group = Group(variables=[Variable(name="x", axes=(Axis(size=20),))], chains=1, draws=1000 * chunks)
        tracemalloc.start()
        for _ in export_draws(
            Draws(Layout(groups={"posterior": group}), lambda _: [chunk] * chunks), format=format
        ):
            pass
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(60) < peak(15) + 10 * len(chunk)
