"""Studies as they are stored: AnnData, 10x, SPSS and Stata files, sample sheets, and many genes."""

import gzip
import sys
from types import SimpleNamespace

import anndata
import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy import io, sparse

import dgm
from dgm import InputError
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.model.roles import named_columns
from dgm.options import parse

rng = np.random.default_rng(5)
CELLS, GENES = [f"cell-{i}" for i in range(60)], [f"g{j}" for j in range(8)]
COUNTS = pd.DataFrame(rng.poisson(np.geomspace(0.5, 60, 8), (60, 8)), CELLS, GENES)
SHEET = pd.DataFrame({"batch": rng.choice(["x", "y", "z"], 60), "depth": rng.normal(size=60).round(3)}, CELLS)


def read(data, roles=None, **options):
    return open_table(data, parse(ReadOptions, options), roles=roles)


def assert_has_the_sheet(table):
    found, _ = named_columns(table, ["batch,depth"], "--covariates")
    np.testing.assert_array_equal(
        np.array(found.columns[0].levels)[found.read()[:, 0].astype(int)], SHEET.batch
    )
    np.testing.assert_array_equal(found.read()[:, 1], SHEET.depth)


def study(matrix):
    """With object dtypes, which every version of anndata can write."""
    obs = pd.DataFrame({"batch": pd.Categorical(SHEET.batch.astype(object)), "depth": SHEET.depth})
    var = pd.DataFrame({"gene_symbols": pd.Series([f"G{j}" for j in range(8)], GENES, object)})
    obs.index, var.index = obs.index.astype(object), var.index.astype(object)
    data = anndata.AnnData(matrix(COUNTS.to_numpy()), obs, var)
    data.raw = data
    data = data[:, :5].copy()
    data.layers["counts"], data.X = data.X, matrix(np.log1p(COUNTS.to_numpy()[:, :5]))
    return data


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("matrix", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("form", ["h5ad", "zarr", "object"])
def test_anndata(matrix, form, tmp_path):
    with pd.option_context("future.infer_string", False):
        data = study(matrix)
        if form != "object":
            getattr(data, f"write_{form}")(data := tmp_path / f"study.{form}")
    table = read(data)
    assert table.digest == read(np.log1p(COUNTS.iloc[:, :5])).digest
    assert [column.label for column in table.columns] == ["G0", "G1", "G2", "G3", "G4"]
    assert_has_the_sheet(table)
    assert read(data, layer="counts").digest == read(COUNTS.iloc[:, :5]).digest
    assert read(data, layer="raw", most_variable=4).digest == read(COUNTS, most_variable=4).digest
    assert read(data, layer="raw", transpose=True).digest == read(COUNTS.T).digest
    with pytest.raises(InputError, match=r"no layer 'spliced'.*'counts', 'raw'"):
        read(data, layer="spliced")


@pytest.mark.parametrize("form", ["folder", "prefixed", "h5"])
def test_10x(form, tmp_path):
    symbols, counts = ["A", "B", "A", "A-1", *GENES[4:]], sparse.csc_array(COUNTS.T.to_numpy())
    if form == "h5":
        with h5py.File(path := tmp_path / "matrix.h5", "w") as file:
            for name in ("data", "indices", "indptr", "shape"):
                file[f"matrix/{name}"] = getattr(counts, name)
            for name, texts in {"barcodes": CELLS, "features/id": GENES, "features/name": symbols}.items():
                file[f"matrix/{name}"] = np.array(texts, "S")
    else:
        path, prefix = tmp_path, "GSM1_" if form == "prefixed" else ""
        with gzip.open(path / f"{prefix}matrix.mtx.gz", "wb") as file:
            io.mmwrite(file, counts)
        pd.Series(symbols, GENES).to_csv(path / f"{prefix}features.tsv.gz", sep="\t", header=False)
        with pytest.raises(InputError, match=r"barcodes\.tsv"):
            read(path)
        (path / f"{prefix}barcodes.tsv").write_text("\n".join(CELLS))
    table = read(path, sample_sheet=SHEET[::-1])
    assert table.digest == read(COUNTS.set_axis(["A", "B", "A-2", "A-1", *GENES[4:]], axis=1)).digest
    assert table.columns[0].label == "g0"
    assert_has_the_sheet(table)


ANSWERS = {1: "never", 2: "sometimes", 3: "often"}
SURVEY = pd.DataFrame(rng.integers(1, 4, (60, 4)).astype(float), columns=["q1", "q2", "q3", "town"])


def test_spss(tmp_path):
    labels = dict.fromkeys(["q1", "q2", "q3"], ANSWERS | {4: "refused"}) | {"town": {1: "C", 2: "B", 3: "A"}}
    refused = np.eye(60, 4, dtype=bool) & [True, True, True, False]
    pyreadstat.write_sav(
        SURVEY.mask(refused, 4),
        path := tmp_path / "survey.sav",
        column_labels={"q1": "Do you sleep badly?"},
        variable_value_labels=labels,
        missing_ranges={name: [4] for name in ("q1", "q2", "q3")},
        variable_measure=dict.fromkeys(SURVEY, "nominal"),
    )
    table = read(path)
    assert table.kinds.tolist() == ["ordinal", "ordinal", "ordinal", "nominal"]
    assert (table.columns[0].label, table.columns[0].levels) == ("Do you sleep badly?", (*ANSWERS.values(),))
    np.testing.assert_array_equal(table.read(), SURVEY.mask(refused) - 1)
    np.testing.assert_array_equal(read(path, continuous="*").read(), SURVEY.mask(refused))
    assert read(path, levels="A,B,C").columns[3].levels == ("A", "B", "C")


def test_stata(tmp_path):
    frame = SURVEY.mask(np.eye(60, 4, dtype=bool))
    frame.to_stata(path := tmp_path / "survey.dta", write_index=False, variable_labels={"q2": "Tired?"})
    assert (read(path).digest, read(path).columns[1].label) == (read(frame).digest, "Tired?")


@pytest.mark.parametrize(
    ("suffix", "package"), [("h5ad", "h5py"), ("sav", "pyreadstat"), ("dta", "pyreadstat")]
)
def test_a_wrong_file_and_a_missing_library(suffix, package, tmp_path, monkeypatch):
    (path := tmp_path / f"x.{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"Cannot read .*x.{suffix}"):
        read(path)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=r"dgm\[formats\]"):
        read(path)


NUMBERED = {name: f"{7 * (60 - i):05}" for i, name in enumerate(CELLS)}
LAYOUTS = {
    "row names": (COUNTS.to_csv(), SHEET[::-1].to_csv(), {}),
    "genes in rows": (
        COUNTS.T.to_csv(),
        SHEET[::-1].to_csv(index_label="sample", sep=";"),
        {"transpose": True},
    ),
    "zeros lost": (
        COUNTS.rename(NUMBERED).T.to_csv(),
        SHEET.rename(NUMBERED).rename(int)[::-1].to_csv(),
        {"transpose": True},
    ),
    "numbers under one title": (
        COUNTS.rename(NUMBERED).to_csv(index_label="mouse"),
        SHEET.assign(mouse=NUMBERED)[::-1].to_csv(index=False),
        {},
    ),
    "row numbers too": (COUNTS.reset_index().to_csv(), SHEET[::-1].reset_index(names="who").to_csv(), {}),
    "more rows": (COUNTS.to_csv(), SHEET.to_csv() + "other,w,1\nother,w,2\n", {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sample_sheet(layout, tmp_path):
    data, sheet, options = LAYOUTS[layout]
    (tmp_path / "data.csv").write_text(data)
    (tmp_path / "sheet.csv").write_text(sheet)
    dgm.import_data(
        tmp_path / "data.csv", tmp_path / "data.zarr", sample_sheet=tmp_path / "sheet.csv", **options
    )
    table = read(tmp_path / "data.zarr")
    assert table.digest == read(COUNTS).digest
    assert_has_the_sheet(table)


def test_a_sheet_with_a_row_for_each_subject():
    subjects = pd.DataFrame({"person": [f"p{k}" for k in range(20)], "age": np.arange(20) + 0.5})[::-1]
    table = read(COUNTS.assign(person=[f"p{i // 3}" for i in range(60)]), sample_sheet=subjects)
    assert table.annotations.read().T.tolist() == [[i // 3 + shift for i in range(60)] for shift in (0, 0.5)]


@pytest.mark.parametrize(
    ("data", "sheet", "cause"),
    [
        (COUNTS, SHEET[2:], "lacks .* 'cell-0', 'cell-1'"),
        (COUNTS, pd.concat([SHEET, SHEET[3:4]]), "more than once: 'cell-3'"),
        (COUNTS.T, SHEET, "--transpose"),
        (COUNTS.to_numpy(), SHEET, "no named rows"),
    ],
)
def test_sheets_that_do_not_fit(data, sheet, cause):
    with pytest.raises(InputError, match=cause):
        read(data, sample_sheet=sheet)


def test_the_most_variable_measurements(small_memory):
    frame = pd.DataFrame(1e8 + rng.normal(size=(60, 30)) * rng.uniform(1, 3, 30)).add_prefix("v")
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    expected = [name for name in frame if name in frame.var().nlargest(5)]
    extra = {"id": rng.permutation(9999)[:60], "dose": 0.01 * rng.normal(size=60)}
    table = read(frame.assign(**extra), {"covariates": ["dose"]}, most_variable=5)
    assert table.names.tolist() == [*expected, "dose"]


@pytest.mark.parametrize(("level", "dispersion"), [(0.5, 0.01), (200, 0.1)])
def test_the_most_variable_counts_are_not_the_largest(level, dispersion):
    rng = np.random.default_rng(6)
    means = level * rng.lognormal(0, 0.5, (500, 1)) * rng.lognormal(0, 1, 400)
    shapes = 1 / np.where(np.arange(400) < 20, 2, dispersion)
    counts = rng.poisson(means * rng.gamma(shapes, 1 / shapes, means.shape))
    counts[:, -1] = 0
    counts[0, -1] = 500  # a stray count
    dense, thin = (read(cells, most_variable=20) for cells in (counts, sparse.csr_array(counts)))
    assert dense.digest == thin.digest
    assert len(set(dense.names) & {f"v{j}" for j in range(20)}) >= 18
    assert "v399" not in dense.names


def test_labels(tmp_path):
    labelled = COUNTS.T.assign(symbol=[f"G{j}" for j in range(8)])
    labelled.symbol.to_csv(tmp_path / "symbols.csv")
    dgm.import_data(labelled, tmp_path / "data.zarr", transpose=True)
    tables = read(tmp_path / "data.zarr", drop="g7"), read(COUNTS, labels=tmp_path / "symbols.csv", drop="g7")
    assert tables[0].digest == tables[1].digest
    assert all([column.label for column in table.columns] == [*labelled.symbol[:7]] for table in tables)
    with pytest.raises(InputError, match="none of the columns"):
        read(COUNTS, labels={"other": "x"})


def test_columns_that_describe_the_genes_are_no_samples():
    about = {"Chr": "chr1", "Start": range(8), "Strand": "+", "Length": 700, "Name": list("ABCDEFGH")}
    table = read(pd.DataFrame(about, GENES).join(COUNTS.T).assign(Total=COUNTS.sum()), transpose=True)
    assert (table.digest, table.columns[1].label) == (read(COUNTS).digest, "B")
    mixed = COUNTS.iloc[:, :2].assign(u=["x", "y"] * 30, w=["x", "y"] * 30).mask(np.eye(60, 4, dtype=bool))
    assert read(mixed.T, transpose=True).digest == read(mixed).digest


def test_a_covariate_from_obs_and_labels_reach_the_result():
    depth = rng.normal(size=200)
    obs, var = pd.DataFrame({"n_counts": depth}), pd.DataFrame({"symbol": list("ABCD")}, list("abcd"))
    data = SimpleNamespace(
        X=rng.normal(size=(200, 4)) + 2 * depth[:, None], obs=obs, var=var, var_names=var.index
    )
    assert len(dgm.fit(data, "inverse").edges()) >= 4
    result = dgm.fit(data, "inverse", covariates="n_counts")
    assert result.edges().empty
    assert result.nodes.label.tolist() == list("ABCD")
