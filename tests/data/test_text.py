"""A table saved in any ordinary way reads as the clean one, or is refused with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgm import InputError
from dgm.data.options import ReadOptions
from dgm.data.readers import delimited
from dgm.data.readers.delimited import read_rows
from dgm.data.sources import open_table

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "NA": rng.normal(size=30).round(3),
        "1-Mar": rng.normal(3000, 900, 30).round(2),
        "007": rng.integers(2, size=30),
        "gène β": rng.choice(["no", "yes"], 30),
        "colour": rng.choice(["red", "green", "None"], 30),
    }
)
CLEAN = FRAME.to_csv(index=False)
HEAD, *BODY = CLEAN.splitlines()
IDS = [f"s{i}" for i in range(30)]


def lines(*rows):
    return "\n".join(rows) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**options))

    return read


def assert_clean(table):
    assert table.names.tolist() == list(FRAME)
    assert table.kinds.tolist() == ["continuous", "continuous", "binary", "binary", "nominal"]
    np.testing.assert_array_equal(table.read()[:, :3], FRAME.iloc[:, :3])
    for j in (3, 4):
        assert [table.columns[j].levels[int(k)] for k in table.read()[:, j]] == FRAME.iloc[:, j].tolist()


def grouped(mark, decimal):
    shown = [f"{x:,.2f}".translate({44: mark, 46: decimal}) for x in FRAME["1-Mar"]]
    return FRAME.assign(**{"1-Mar": shown})


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces after quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace("\n", " \n"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands commas": grouped(",", ".").to_csv(index=False),
    "thousands points": grouped(".", ",").to_csv(index=False, sep=";", decimal=","),
    "thousands spaces": grouped("\u00a0", ",").to_csv(index=False, sep=";", decimal=","),
    "minus sign": lines(HEAD, *(row.replace("-", "\u2212") for row in BODY)),
    "decomposed accent": CLEAN.replace("è", "e\u0300"),
    "separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "title": "Results, final\n\n" + CLEAN,
    "padded title": "Results,,,,\n,,,,\n" + CLEAN,
    "comments": lines("# Exported: today", HEAD, *BODY[:5], "# half way", *BODY[5:]),
    "commented header": "# " + CLEAN,
    "groups above": "Measured,,Asked,,\n" + CLEAN,
    "units below": lines(HEAD, "kg,cm,-,,", *BODY),
    "blank rows": lines("", HEAD, *BODY[:5], "", "  ", ",,,,", *BODY[5:], ",,,,", ""),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below": lines(HEAD, *(row + "," for row in BODY)),
    "code fence": "```csv\n" + CLEAN + "```\n",
    "labelled total": CLEAN + "Total,1,2,,\n",
    "bare total": CLEAN + ",".join(map(str, FRAME.iloc[:, :3].sum())) + ",,\n",
    "pandas index": FRAME.to_csv(),
    "pandas index read back": "Unnamed: 0" + FRAME.set_axis(rng.permutation(90)[:30]).to_csv(),
    "write.csv": FRAME.set_axis(IDS).to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "write.table": FRAME.set_axis(IDS).to_csv(sep=" ", index_label=False),
    "identifiers": FRAME.assign(who=IDS, patient_id=rng.permutation(999)[:30]).to_csv(index=False),
    "numbered samples": FRAME.assign(
        **dict.fromkeys(["Sample", "Patient no."], rng.permutation(99)[:30])
    ).to_csv(),
    "row numbers": FRAME.assign(k=range(1, 31)).to_csv(index=False),
    "dates": FRAME.assign(a=["31/01/2024", "1 Feb 2024"] * 15, visit_date=[45000, 45001] * 15).to_csv(),
    "letter case": CLEAN.replace("yes", "YES", 1).replace("green", "Green.", 1),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file(read, variant):
    assert_clean(read(VARIANTS[variant]))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed(read, suffix):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("data.csv", CLEAN)
    module = {"gz": gzip, "bz2": bz2, "xz": lzma}.get(suffix)
    content = module.compress(CLEAN.encode()) if module else archive.getvalue()
    assert_clean(read(content, f"data.csv.{suffix}"))
    with pytest.raises(InputError, match="Cannot read"):
        read(content[:-30], f"data.csv.{suffix}")


def test_named_rows_get_a_pointer_to_transposing(read):
    assert "use --transpose" in " ".join(read(FRAME.set_axis(IDS).to_csv()).notes)
    assert "--transpose" not in " ".join(read(FRAME.to_csv()).notes)


def test_another_encoding_must_be_named(read):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode("utf-16"))
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))


def test_blocks_may_end_anywhere(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    assert_clean(read(FRAME.assign(remark=[f"line\nbreak {i}" for i in range(30)]).to_csv(index=False)))
    with pytest.raises(InputError, match="line 32,"):
        read(CLEAN + "1,2\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (HEAD, "too few rows"),
        (lines(HEAD, *BODY[:3]), "too few rows"),
        (lines("x", *map(str, FRAME["NA"])), "too few usable columns"),
        (CLEAN + "1,2,0,no,red,7\n", "ragged: line 32,"),
        (CLEAN[:-12], "ragged: line 31,"),
        (CLEAN.replace("007", "NA", 1), "duplicate column names: 'NA'"),
        (CLEAN.replace("007", "", 1), "has values but no name"),
        (CLEAN + "1,-inf,0,no,red\n", "'1-Mar' .* infinite .* row 31"),
        (CLEAN + "1e300,1,0,no,red\n", "'NA' .* infinite"),
        (CLEAN + "<0.01,1,0,no,red\n", "'NA' .* row 31 holds '<0.01'"),
        (CLEAN + "1,1,O,no,red\n", "'007' .* row 31 holds 'O'"),
        (FRAME.assign(m=FRAME["NA"].astype(str) + " kg").to_csv(), "'m' .* should hold numbers"),
        (CLEAN + '1,1,0,no,"red\n' + lines(*BODY), "quotation mark"),
        (lines("a\tb", *(f"1,{i}00\t2,{i}50" for i in range(9))), "--decimal"),
        (lines("3,1,2", *["1,2,5", "2,2,0", "4,1,1"] * 3), "--header"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_file_without_a_header_loses_no_row(read):
    table = read(lines(*BODY))
    assert (table.n, table.names[0]) == (30, "v0")
    numbers = io.StringIO()
    np.savetxt(numbers, FRAME.iloc[:, :2])
    np.testing.assert_array_equal(read(numbers.getvalue()).read(), FRAME.iloc[:, :2])


@pytest.mark.parametrize("names", [["0", "1"], ["7157", "672"]])
def test_numbers_can_be_names(read, names):
    assert read(FRAME.iloc[:, :2].to_csv(index=False, header=names)).names.tolist() == names


def test_header_line_can_be_given(read):
    assert_clean(read("a,b,c,d,e\nf,g,h,i,j\n" + CLEAN, header=3))


def test_missing_values(read):
    table = read(CLEAN + "NA,,-,n/a,?\n#DIV/0!,-5,1,no,red\n")
    assert table.n == 31  # the row with no value at all is left out
    assert np.isnan(table.read()[-1]).tolist() == [True, False, False, False, False]
    table = read(CLEAN + "NA,-999,1,no,NA\n", missing=("-999",))
    assert np.isnan(table.read()[-1]).tolist() == [True, True, False, False, True]
    assert "NA" in read(CLEAN + "0,3000,1,no,NA\n", not_missing=("NA",)).columns[4].levels


def test_transpose_keeps_names_as_typed(read):
    numbers = FRAME.iloc[:, :3].set_axis(IDS)
    table = read(numbers.T.assign(length=[5, 6, 7]).to_csv(), transpose=True, drop=("length",))
    assert table.names.tolist() == ["NA", "1-Mar", "007"]
    np.testing.assert_array_equal(table.read(), numbers)


def test_workbook(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        dated = FRAME.assign(day=pd.date_range("2024-01-01", periods=30))
        dated.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(open_table(path, ReadOptions()))
    with pytest.raises(InputError, match="'About', 'Data'"):
        open_table(path, ReadOptions(sheet="Other"))


def test_small_files(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text('\ufeff# a remark\nsource;target;\n\n"a;b"; 007 ;\n', encoding="utf-8")
    assert read_rows(path) == [(2, ["source", "target"]), (4, ["a;b", "007"])]


NAME = st.text('ab"é,;\t<=* \n', min_size=1, max_size=5).map(lambda text: f"x{text}y")


@given(
    st.lists(NAME, min_size=2, max_size=4, unique=True),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(0, 99),
)
def test_any_names_and_numbers_survive(tmp_path_factory, names, separator, quoting, seed):
    cells = np.random.default_rng(seed).normal(size=(12, len(names))) * 10.0 ** (seed % 30 - 20)
    path = tmp_path_factory.getbasetemp() / "names.csv"
    pd.DataFrame(cells, columns=names).to_csv(path, sep=separator, quoting=quoting, index=False)
    table = open_table(path, ReadOptions())
    assert table.names.tolist() == names
    np.testing.assert_array_equal(table.read(), cells)


@given(st.lists(st.lists(st.text('a1,"\n', max_size=2), min_size=1, max_size=3), min_size=1), st.booleans())
def test_quoted_fields_are_read_as_they_were_written(tmp_path_factory, rows, final_newline):
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    path.write_text(text.getvalue()[: None if final_newline else -1])
    blocks = delimited.read_blocks(path, separator=",")[1]
    assert [row for block in blocks for row in block.fields.to_pylist()] == rows


def test_words_that_start_and_end_as_numbers_stay_words(read):
    frame = pd.DataFrame({"a": rng.normal(size=30), "first": ["1-2", "3"] * 15, "later": ["3", "1/2"] * 15})
    table = read(frame.to_csv(index=False))
    assert [column.levels for column in table.columns] == [(), (3, "1-2"), (3, "1/2")]
    np.testing.assert_array_equal(table.read()[:, 0], frame.a)


def test_transposed_rows_take_their_names_from_a_later_column(read):
    frame = pd.DataFrame(rng.normal(size=(30, 6))).add_prefix("sample").assign(gene=IDS)
    assert read(frame.to_csv(index=False), transpose=True).names.tolist() == IDS


def test_transposed_counts_of_the_first_sample_are_no_names(read):
    frame = pd.DataFrame(np.arange(180).reshape(30, 6) ** 2 + 100).add_prefix("sample")
    table = read(frame.assign(gene=IDS).to_csv(index=False), transpose=True)
    assert (table.n, table.names.tolist()) == (6, IDS)
    table = read(frame.rename(columns={"sample0": "entrez"}).to_csv(index=False), transpose=True)
    assert (table.n, table.names[0]) == (5, "100") and "under 'entrez'" in " ".join(table.notes)


def test_a_labelled_covariance_with_a_row_too_many_is_not_square(read):
    with pytest.raises(InputError, match="is square, apart from"):
        read(lines(",a,b", "a,1,0.5", "b,0.5,1", "c,0.1,0.2"), covariance=20)


PIECES = [
    "",
    ",",
    ",",
    ";",
    "\t",
    " ",
    "\n",
    "\n",
    '"',
    "#",
    "# ",
    "1",
    "2.5",
    "-",
    "a",
    "NA",
    "inf",
    "\0",
    "e",
]
OPTIONS = st.sampled_from([{}, {}, {"transpose": True}, {"header": 0}, {"header": 2}, {"covariance": 9}])


@settings(max_examples=400)
@given(st.integers(0, 32), st.lists(st.tuples(st.integers(0, 999), st.sampled_from(PIECES))), OPTIONS)
def test_damaged_text_is_read_or_refused(tmp_path_factory, rows, edits, options):
    pieces = re.split("([,\n])", lines(*CLEAN.splitlines()[:rows]))
    for where, piece in edits:
        pieces[where % len(pieces)] = piece
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        table = open_table(path, ReadOptions(**options))
    except InputError:
        return
    assert not (np.abs(table.read()) > 1e100).any()
    assert len(set(table.names)) == table.p
