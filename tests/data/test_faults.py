"""Files that are easy to misread give the right values, or a question that names the option."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm import InputError
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table, read_frame
from dgm.options import parse

rng = np.random.default_rng(4)
FRAME = pd.DataFrame(rng.normal(50, 10, (80, 4)).round(1), columns=list("abcd"))
NAMED = FRAME.set_axis([f"s{i}" for i in range(80)])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return open_table(tmp_path / name, parse(ReadOptions, options))

    return read


@pytest.mark.parametrize(
    ("low", "high", "separator"),
    [(600, 1500, ";"), (600, 1500, "\t"), (600, 1500, ","), (20_000, 90_000, ";"), (900_000, 2_000_000, ",")],
)
def test_points_that_may_mark_thousands(read, low, high, separator):
    plain = pd.DataFrame({"rent": rng.integers(low, high, 80), "area": rng.integers(30, 150, 80)})
    dotted = plain.assign(rent=[f"{x:,}".replace(",", ".") for x in plain.rent])
    with pytest.raises(InputError, match="--decimal"):
        read(dotted.to_csv(index=False, sep=separator))
    np.testing.assert_array_equal(
        read(dotted.to_csv(index=False, sep=separator), decimal="comma").read(), plain
    )


@pytest.mark.parametrize("form", ["%.3f", "%g"])
def test_three_decimals_are_not_thousands(read, form):
    frame = pd.DataFrame(rng.uniform(1, 400, (80, 30)).round(3)).add_prefix("v")
    np.testing.assert_array_equal(read(frame.to_csv(index=False, float_format=form)).read(), frame)


SUMMARIES = [
    {"Mean": "mean", "SD": "std", "N": "count"},
    {"N": "count", "Min": "min", "Max": "max", "Median": "median"},
    {"Mittelwert": "mean", "Stdabw.": "std"},
    {"": "sum", " ": "mean", "  ": "count"},
    {"Average:": "mean"},
    {"max": "max"},
]


@pytest.mark.parametrize("rows", SUMMARIES)
def test_summary_rows(read, rows, small_memory):
    frame = pd.concat([NAMED, FRAME.agg(list(rows.values())).round(2).set_axis(list(rows))])
    for content in (frame.to_csv(), frame.assign(id=frame.index)):
        np.testing.assert_array_equal(read(content).read(), FRAME)
    assert read(frame.to_csv(), as_is=True).n == len(FRAME) + len(rows)


@pytest.mark.parametrize("name", ["Max", "SD", "N", "SE"])
def test_a_last_row_with_a_name_like_a_summary_stays(read, name):
    assert read(NAMED.rename({"s79": name}).to_csv()).n == 80


LIKERT = pd.DataFrame(rng.integers(1, 6, (80, 4)), columns=list("abcd"))
INCOME = pd.DataFrame(rng.lognormal(9, 1, (80, 4)).round(), columns=list("abcd"))


@pytest.mark.parametrize(
    ("frame", "codes"),
    [
        (FRAME, [-999]),
        (FRAME, [999.9]),
        (FRAME, [9999, 9998]),
        (LIKERT, [99, 98, 77]),
        (LIKERT, [-9, -8]),
        (LIKERT, [9]),
        (LIKERT, [9, 8]),
        (INCOME, [-99]),
        (LIKERT.map("vwxyz_".__getitem__), [-999]),
    ],
)
def test_codes_far_from_all_else_are_missing(read, frame, codes):
    holes = np.arange(320).reshape(80, 4) % 13 == 0
    coded = frame.astype(object).mask(holes, np.resize(codes, (4, 80)).T)
    table = read(coded)
    assert table.digest == read(frame.mask(holes)).digest
    assert f"{codes[0]}" in next(note for note in table.notes if "as missing" in note)
    for options in ({"as_is": True}, {"not_missing": codes}):
        assert not np.isnan(read(coded, **options).read()).any()


@given(st.integers(0, 99), st.sampled_from([12, 60, 400]))
def test_ordinary_numbers_are_not_taken_for_codes(seed, n):
    rng = np.random.default_rng(seed)
    counts = rng.negative_binomial(0.3, 0.3 / (0.3 + rng.lognormal(0, 2, 600)), (n, 600))
    nine_points, saturation = rng.integers(1, 10, (n, 20)), rng.integers(94, 100, (n, 3))
    for cells in (
        counts,
        nine_points,
        saturation,
        rng.choice([1, 3, 9], (n, 5)),
        rng.integers(-9, 10, (60, 5)),
    ):
        assert not np.isnan(open_table(cells, ReadOptions()).read()).any()


@pytest.mark.parametrize("names", [[2010.36, 2010.14, 2010.25, 2010.12], [-5, 0.5, 2, 1]])
@pytest.mark.parametrize("rows", [NAMED.index, rng.permutation(10**6)[:80]])
@pytest.mark.parametrize("corner", ["", "sample"])
def test_names_that_are_numbers(read, names, rows, corner):
    table = read(FRAME.set_axis(rows).to_csv(header=list(map(str, names)), index_label=corner))
    assert table.names.tolist() == list(map(str, names))
    np.testing.assert_array_equal(table.read(), FRAME)


def test_the_times_that_r_names_rows_by(read):
    assert read(FRAME.set_axis(1962 + np.arange(80) / 4).to_csv()).digest == read(FRAME).digest


def test_a_first_row_unlike_the_others_may_be_names(read):
    with pytest.raises(InputError, match="--header"):
        read(FRAME.set_axis([2010.36, 2010.14, 2010.25, 2010.12], axis=1))


@pytest.mark.parametrize("answers", [LIKERT, LIKERT.map("vwxyz_".__getitem__)])
@pytest.mark.parametrize("headers", [1, 2])
def test_questions_below_the_names_become_labels(read, answers, headers):
    questions = [f"How often, if ever, do you {name}?" for name in answers]
    above = pd.DataFrame([questions, [f'{{"ImportId":"QID{k}"}}' for k in range(4)]], columns=list(answers))
    table = read(pd.concat([above[:headers], answers]))
    assert table.digest == read(answers).digest
    assert [column.label for column in table.columns] == questions


def test_a_star_is_missing_unless_there_are_more(read):
    frame = FRAME.assign(w=["x", "y"] * 40)
    holes = np.arange(400).reshape(80, 5) % 7 == 0
    assert read(frame.astype(object).mask(holes, "*")).digest == read(frame.mask(holes)).digest
    assert read(FRAME.assign(w=["*", "**"] * 40)).columns[-1].levels == ("*", "**")


def test_codes_stay_as_they_are_written(read, tmp_path):
    codes = ["250.10", "250.1", "250.2", "V10"]
    frame = FRAME.assign(icd=codes * 20, dose=[1, 2] * 40)
    dgm.import_data(frame, store := tmp_path / "data.zarr", categorical="icd")
    options = ReadOptions(categorical=("icd,dose",))
    for table in (
        read(frame, categorical="icd,dose"),
        open_table(frame, options),
        open_table(store, options),
    ):
        assert [column.levels for column in table.columns[-2:]] == [
            ("250.1", "250.2", "250.10", "V10"),
            (1, 2),
        ]
        assert table.read()[:4, -2].tolist() == [2, 0, 1, 3]


def test_none_may_be_zero(read):
    frame = FRAME.assign(kids=["None", 1, 2, 3] * 20)
    with pytest.raises(InputError, match="--zero None or --missing None"):
        read(frame)
    assert read(frame, zero="None").columns[-1].levels == (0, 1, 2, 3)
    for table in (read(frame, missing="None"), read(FRAME.assign(kids=["None", 0, 1, 2] * 20))):
        assert np.isnan(table.read()[:, -1]).sum() == 20


def test_percent_signs_on_only_some_numbers(read):
    frame = FRAME.assign(a=[f"{x}%" if i % 3 else x for i, x in enumerate(FRAME.a)])
    for reader in (read, lambda data, **options: open_table(data, ReadOptions(**options))):
        with pytest.raises(InputError, match=r"'a'.*--percent whole"):
            reader(frame)
        np.testing.assert_array_equal(reader(frame, percent="whole").read(), FRAME)
    assert read(FRAME.assign(a=["12.5%", 0, "50%", "7%"] * 20)).read()[:3, 0].tolist() == [0.125, 0, 0.5]


def test_numbers_too_small_to_square(read):
    with pytest.raises(InputError, match=r"'a'.*1e-100"):
        read(FRAME * 1e-170)


@pytest.mark.parametrize("cell", ["Z1048576", "XFD900000"])
def test_a_far_cell_is_refused_and_a_far_format_is_not(tmp_path, cell):
    book = openpyxl.Workbook()
    for row in [list(FRAME), *FRAME.to_numpy().tolist()]:
        book.active.append(row)
    book.active[cell].number_format = "0.00"
    book.save(path := tmp_path / "data.xlsx")
    np.testing.assert_array_equal(open_table(path, ReadOptions()).read(), FRAME)
    book.active[cell] = "x"
    book.save(path)
    with pytest.raises(InputError, match="far from the table"):
        open_table(path, ReadOptions())


GENES = NAMED.T.to_csv(sep="\t", header=False).splitlines()
SAMPLES, SEXES = "\t".join(NAMED.index), ["f", "m"] * 40
SYMBOLS = [row.replace("\t", f"\tGENE{k}\t", 1) for k, row in enumerate(GENES)]
SERIES = [
    '!Series_title\t"A 5" disc, tried"',
    "",
    "\t".join(["!Sample_characteristics_ch1", *(f'"sex: {sex}"' for sex in SEXES)]),
    "!series_matrix_table_begin",
    f'"ID_REF"\t{SAMPLES}',
]
EXPRESSION = {
    "GCT 1.2": (["#1.2\t\t", "4\t80", f"Name\tDescription\t{SAMPLES}", *SYMBOLS], {"labels"}),
    "GCT 1.3": (
        ["#1.3", "4\t80\t1\t1", f"id\tsymbol\t{SAMPLES}", "\t".join(["sex", "na", *SEXES]), *SYMBOLS],
        {"labels", "sex"},
    ),
    "GEO": ([*SERIES, *GENES, "!series_matrix_table_end"], {"sex"}),
}


@pytest.mark.parametrize("form", EXPRESSION)
@pytest.mark.parametrize("transpose", [False, True])
def test_formats_with_genes_in_rows(read, form, transpose):
    lines, extras = EXPRESSION[form]
    table = read("\n".join(lines), "genes.txt", transpose=transpose)
    assert table.digest == read(FRAME).digest
    assert table.columns[1].label == ("GENE1" if "labels" in extras else "")
    if "sex" in extras:
        assert (table.annotations.names.tolist(), table.annotations.columns[0].levels) == (
            ["sex"],
            ("f", "m"),
        )
        assert table.annotations.read()[:, 0].tolist() == [0, 1] * 40


def test_a_cut_gct_file(read):
    with pytest.raises(InputError, match="announces 4 genes"):
        read("\n".join(EXPRESSION["GCT 1.2"][0][:-1]), "genes.gct")


def test_arff(read):
    head = "% weather\n@relation w\n@attribute sky {grey,clear,dark}\n@attribute 'a b' numeric\n"
    rows = "grey,1.5,yes\nclear,?,no\n?,0.5,no\ndark,2.5,yes\n" * 5
    table = read(f"{head}@attribute walk {{yes,no}}\n@data\n{rows}", "weather.arff")
    assert [(c.name, c.levels) for c in table.columns] == [
        ("sky", ("grey", "clear", "dark")),
        ("a b", ()),
        ("walk", ("no", "yes")),
    ]
    np.testing.assert_array_equal(table.read()[:3], [[0, 1.5, 1], [1, np.nan, 0], [np.nan, 0.5, 0]])
    with pytest.raises(InputError, match="ARFF"):
        read("a,b\n1,2\n", "weather.arff")


@pytest.mark.parametrize(("first", "mark"), [("", " "), ("/covariance\n", "\t"), ("", ",")])
def test_tetrad_covariance(read, first, mark):
    text = first + "200\nA B C\n1.0\n.50 1.0\n.25 .50 1.0\n".replace(" ", mark)
    table = read(text, "cov.txt")
    assert (table.n, table.names.tolist()) == (200, ["A", "B", "C"])
    assert table.read().tolist() == [[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]]
    with pytest.raises(InputError, match="lower triangle"):
        read(text[:-5], "cov.txt")


@pytest.mark.parametrize(
    ("version", "dtype", "fill", "attributes"),
    [(2, "i2", -9999, {}), (3, "i2", 0, {"_FillValue": -9999}), (3, "f4", 0, {"_FillValue": "AAAAAICHw8A="})],
)
def test_what_xarray_packs_is_unpacked(tmp_path, version, dtype, fill, attributes):
    expected = FRAME.mask(FRAME < 40)
    attributes = attributes | {"scale_factor": 0.1, "add_offset": 1000}
    named = {"dimension_names": ["t", "v"]} if version == 3 else {}
    zarr.create_array(
        tmp_path / "x.zarr",
        data=((expected - 1000) * 10).round().replace(-9999, -9998).fillna(-9999).to_numpy().astype(dtype),
        zarr_format=version,
        fill_value=fill,
        attributes=attributes if named else attributes | {"_ARRAY_DIMENSIONS": ["t", "v"]},
        **named,
    )
    np.testing.assert_allclose(open_table(tmp_path / "x.zarr", ReadOptions()).read(), expected)


def test_a_frame_is_read_untyped(tmp_path):
    (tmp_path / "new.csv").write_text("id,x,w\np1,1.5,yes\np2,NA,\n")
    expected = pd.DataFrame({"id": ["p1", "p2"], "x": [1.5, np.nan], "w": ["yes", np.nan]})
    pd.testing.assert_frame_equal(read_frame(tmp_path / "new.csv", ReadOptions()), expected)


def test_a_declared_category_that_no_row_has(tmp_path):
    states = pd.CategoricalDtype(["lo", "hi", "mid"])
    frame = pd.DataFrame({"a": ["lo", "mid", "mid"] * 20, "b": ["lo", "mid"] * 30}, dtype=states)
    frame.to_parquet(tmp_path / "data.parquet")
    dgm.import_data(tmp_path / "data.parquet", tmp_path / "data.zarr")
    network = dgm.Network.fit(tmp_path / "data.zarr", [("a", "b")], estimator="ml")
    assert network.query(["a"])["a"] == pytest.approx({"lo": 1 / 3, "hi": 0, "mid": 2 / 3})
