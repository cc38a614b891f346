"""Every container gives the same table; columns get the right kinds; bad tables are refused."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

from dgm import InputError
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.data.table import Column
from dgm.options import parse

rng = np.random.default_rng(1)
CELLS = np.column_stack([rng.normal(size=(60, 3)), rng.choice([-1, 1], 60), rng.integers(1, 5, 60)])
CELLS[3, 1] = np.nan
FRAME = pd.DataFrame(CELLS).add_prefix("v")


def read(data, **options):
    return open_table(data, parse(ReadOptions, options))


def saved(path, save):
    save(path)
    return path


def dask_array():
    import dask.array

    return dask.array.from_array(CELLS, chunks=(7, 2))


SOURCES = {
    "frame": lambda _: FRAME,
    "nullable": lambda _: FRAME.convert_dtypes(),
    "objects": lambda _: FRAME.astype(object),
    "dict": lambda _: FRAME.to_dict("list"),
    "lists": lambda _: CELLS.tolist(),
    "Fortran": lambda _: np.asfortranarray(CELLS),
    "masked": lambda _: np.ma.masked_array(np.nan_to_num(CELLS), np.isnan(CELLS)),
    "sparse": lambda _: sparse.coo_array(CELLS),
    "dask": lambda _: dask_array(),
    "AnnData": lambda _: SimpleNamespace(X=sparse.csc_matrix(CELLS), var_names=FRAME.columns),
    "csv": lambda folder: saved(folder / "x.csv", FRAME.to_csv),
    "npy": lambda folder: saved(folder / "x.npy", lambda path: np.save(path, np.asfortranarray(CELLS))),
    "parquet": lambda folder: saved(folder / "x.parquet", FRAME.set_axis(range(99, 39, -1)).to_parquet),
    "zarr": lambda folder: saved(folder / "x.zarr", lambda path: zarr.save_array(path, CELLS)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("streamed", [False, True])
def test_every_source_gives_the_same_table(source, streamed, tmp_path, request):
    expected = read(CELLS)
    if streamed:
        request.getfixturevalue("small_memory")
    table = pickle.loads(pickle.dumps(read(SOURCES[source](tmp_path))))
    assert table.columns[3:] == (Column("v3", "binary", (-1, 1)), Column("v4", "ordinal", (1, 2, 3, 4)))
    np.testing.assert_array_equal(table.read()[:, :3], CELLS[:, :3])
    assert table.digest == expected.digest


@pytest.mark.parametrize("source", ["frame", "npy"])
def test_transpose(source, tmp_path, small_memory):
    data = FRAME.T if source == "frame" else saved(tmp_path / "x.npy", lambda path: np.save(path, CELLS.T))
    assert read(data, transpose=True).digest == read(CELLS).digest


def test_digest_tells_tables_apart():
    others = [FRAME, FRAME.rename(columns={"v0": "w"}), FRAME.assign(v0=FRAME.v0 + 1e-12), FRAME[::-1]]
    assert len({read(other).digest for other in others}) == 4


@pytest.mark.parametrize(
    ("cells", "options", "kind", "levels"),
    [
        ([True, False], {}, "binary", (False, True)),
        (["yes", "no"], {}, "binary", ("no", "yes")),
        (["+", "-"], {}, "binary", ("-", "+")),
        (["ER+", "ER\u2212"], {}, "binary", ("ER\u2212", "ER+")),
        ([0.5, 2.5], {}, "binary", (0.5, 2.5)),
        (["01", "00"], {}, "binary", ("00", "01")),
        (["case", "control"], {"levels": "control,case"}, "binary", ("control", "case")),
        ([3, 1, 20], {}, "ordinal", (1, 3, 20)),
        ([3, 1, 20], {"continuous": "x"}, "continuous", ()),
        ([0.5, 1, 2], {}, "continuous", ()),
        (range(12, 0, -1), {}, "continuous", ()),
        (range(12, 0, -1), {"categorical": "x"}, "nominal", tuple(range(1, 13))),
        (["s10", "s2", "S1"], {}, "nominal", ("S1", "s2", "s10")),
        (["AA", "Aa", "aa"], {}, "nominal", ("AA", "Aa", "aa")),
        (["1", "2", "3+"], {}, "nominal", ("1", "2", "3+")),
        (["High", "Low", "Mid"], {"levels": "low,mid,high"}, "ordinal", ("Low", "Mid", "High")),
        (pd.Categorical(["EU", "NA", "AS"], ["NA", "EU", "AS", "AF"]), {}, "nominal", ("NA", "EU", "AS")),
        (pd.Categorical(["b", "a", "c"], ["c", "b", "a"], ordered=True), {}, "ordinal", ("c", "b", "a")),
        (["same"], {}, "continuous", ()),
    ],
)
def test_kinds(cells, options, kind, levels):
    column = pd.concat([pd.Series(cells)] * 60, ignore_index=True)[:60]
    table = read(FRAME.assign(x=column), **options)
    assert repr((table.columns[-1].kind, table.columns[-1].levels)) == repr((kind, levels))
    if levels:
        assert [levels[int(code)] for code in table.read()[:, -1]] == column.tolist()


def test_what_is_no_variable_is_named_and_can_be_kept():
    extra = {"n": range(60), "who": [f"p{i}" for i in range(60)], "day": pd.date_range("2024", periods=60)}
    frame = FRAME.assign(**extra, void=np.nan, ID1=rng.integers(999, size=60))
    table = read(frame)
    assert table.names.tolist() == [*FRAME, "ID1"]
    assert all(f"'{name}'" in " ".join(table.notes) for name in (*extra, "void"))
    assert "n" in read(frame, continuous="n").names
    assert "n" in read(frame, columns="v0,n").names


def test_choosing_columns():
    frame = FRAME.assign(**{"a,b*": FRAME.v0, "bad": np.inf})
    assert read(frame, columns=["v[0-2]", "a,b*"], drop="v1").names.tolist() == ["v0", "v2", "a,b*"]
    with pytest.raises(InputError, match=r"no column 'V0'\. Did you mean 'v0'"):
        read(frame, drop="V0")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (CELLS[:, 0], {}, "two dimensions"),
        (CELLS + 1j, {}, "complex"),
        (pd.DataFrame(), {}, "too few rows"),
        (FRAME.assign(x=[[1]] * 60), {}, "lists"),
        ([[1, 2], [3]], {}, "not a table"),
        (None, {}, "Cannot read a NoneType"),
        ("absent.csv", {}, "no file"),
        (FRAME, {"sheet": "one"}, "--sheet cannot be used"),
        (FRAME, {"levels": "a,b"}, "does not cover"),
        (FRAME.assign(x=pd.Categorical(["NA", "b"] * 30)), {"continuous": "x"}, "should hold numbers"),
        (pd.DataFrame({"x": [f"c{i % 300}" for i in range(3000)], "y": 1}), {}, "more than 250 categories"),
        (np.broadcast_to(0.0, (5, 3_000_000)), {}, "the limit is 2,000,000"),
    ],
)
def test_refusals(data, options, cause):
    with pytest.raises(InputError, match=cause):
        read(data, **options)


@pytest.mark.parametrize("suffix", ["npy", "parquet", "xlsx", "zarr"])
def test_files_that_are_not_what_they_say(suffix, tmp_path):
    path = tmp_path / f"x.{suffix}"
    path.mkdir() if suffix == "zarr" else path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"x.{suffix}"):
        read(path)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "x.npy", CELLS.astype(object))
    with pytest.raises(InputError, match="Cannot read"):
        read(tmp_path / "x.npy")


def test_covariance(tmp_path):
    matrix = FRAME.dropna().cov()
    matrix.to_csv(tmp_path / "cov.csv")
    table = read(tmp_path / "cov.csv", covariance=59, drop="v1")
    assert (table.n, table.names.tolist()) == (59, ["v0", "v2", "v3", "v4"])
    np.testing.assert_allclose(table.read(), matrix.drop(index="v1", columns="v1"))
    for data in (tmp_path / "cov.csv", matrix, np.eye(3), matrix.iloc[:2, :2]):
        with pytest.raises(InputError, match="--covariance N"):
            read(data)
    wrong = {"not symmetric": np.tril(matrix), "indefinite": 2 - np.eye(3), "is square": CELLS}
    for cause, data in (wrong | {"negative variance": -matrix, "no finite": matrix[matrix > 0]}).items():
        with pytest.raises(InputError, match=cause):
            read(data, covariance=59)
    assert read(np.corrcoef(rng.normal(size=(50, 5))).round(7), covariance=5).p == 50  # singular is fine
