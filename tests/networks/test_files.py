import contextlib
import json
import re

import numpy as np
import pyagrum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import dgm
from dgm.networks import Discrete, Gaussian, Network
from dgm.networks.bif_reader import parse_bif
from dgm.networks.bif_writer import format_bif
from dgm.networks.document import format_json
from dgm.networks.files import parse_json

PLAIN = """\
network unknown {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable wind {
  type discrete [ 3 ] { <5, 5-12, 12+ };
}
variable late {
  type discrete [ 2 ] { yes, no };
}
probability ( rain ) {
  table 0.2, 0.8;
}
probability ( wind ) {
  table 0.5, 0.3, 0.2;
}
probability ( late | rain, wind ) {
  (no, 12+) 0.4, 0.6;
  (yes, <5) 0.7, 0.3;
  (no, <5) 0.1, 0.9;
  (yes, 12+) 0.9, 0.1;
  (no, 5-12) 0.1, 0.9;
  (yes, 5-12) 0.8, 0.2;
}
"""
ROWS = PLAIN[PLAIN.index("  (no, 12+)") : -2]
LATE = np.array([[0.7, 0.8, 0.9], [0.1, 0.1, 0.4]])


def content(network):
    return [(n.name, repr(n.states), n.parents, n.table.tolist()) for n in network.nodes.values()]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("\n", " "),
        PLAIN.replace(",", ""),
        re.sub(r" *([][(){},;|]) *", r"\1", PLAIN),
        re.sub(r"\b(rain|wind|late|yes|no|unknown)\b", r'"\1"', PLAIN).replace(" |", "").replace(",", ""),
        re.sub(r"variable|probability|table|type discrete", lambda word: word[0].upper(), PLAIN),
        PLAIN.replace(";\n", '; // a "note"; }\n').replace("{\n", "{ /* (yes) 1, 0;\n} */\n"),
        PLAIN.replace("{\n", '{\n property "a; b // }" ;\n').replace(
            ";\n}", ";\n property at = (1, 2) in file://map;\n}"
        ),
        PLAIN.replace(ROWS, "table .7 .8 .9 1e-1 .1 .4 .3 .2 .1 .9 .9 .6;"),
        PLAIN.replace("(no, <5) 0.1, 0.9;", "default 0.1, 0.9;").replace("(no, 5-12) 0.1, 0.9;", ""),
        PLAIN[PLAIN.index("probability") :] + PLAIN[: PLAIN.index("probability")],
    ],
)
def test_dialects_of_bif(text):
    network = parse_bif(text)
    assert network["wind"].states == ("<5", "5-12", "12+")
    assert network["late"].parents == ("rain", "wind")
    assert network["late"].table == approx(np.dstack([LATE, 1 - LATE]))


def test_bnlearn_leaves_spaces_and_brackets_unquoted():
    network = parse_bif(PLAIN.replace("rain", "heavy rain").replace("<5", "_0_5]").replace("12+", "a gale"))
    assert network.query("late", {"heavy rain": "no", "wind": "a gale"})["late"]["yes"] == approx(0.4)


def test_rounded_rows_are_rescaled():
    assert parse_bif(PLAIN.replace("0.5, 0.3, 0.2", "0.333, 0.333, 0.333"))["wind"].table == approx(1 / 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.7, 0.3", "0.7, 0.4", r"line 20: .*'late' for rain=yes, wind=<5 sum to 1\.1,"),
        ("0.7, 0.3", "1.3, -0.3", "line 20: .*negative"),
        ("0.7, 0.3", "nan, 0.3", "line 20: "),
        ("0.7, 0.3", "0,7, 0,3", "line 20: 'late' needs 2 probabilities here, not 4"),
        ("0.7, 0.3;", "0.7, 0.3", "line 20: Expected"),
        ("(yes, <5)", "(maybe, <5)", "line 20: 'rain' has no state 'maybe'. Its states are 'yes', 'no'"),
        ("(yes, <5)", "(yes)", "line 20: 'late' has 2 parents"),
        ("(no, <5)", "(yes, <5)", "line 21: .*already has this row"),
        ("  (no, <5) 0.1, 0.9;\n", "", "line 18: .*no row for rain=no, wind=<5"),
        (
            "( rain ) {\n  table",
            "( rain | late ) {\n  default",
            "line 18: .*cycle: 'rain' -> 'late' -> 'rain'",
        ),
        ("( rain ) {\n  table", "( rain | rain ) {\n  default", "line 12: .*cycle"),
        ("( wind )", "( gust )", "line 15: There is no variable 'gust'"),
        ("( wind )", "( rain )", "line 15: .*second probability block"),
        ("variable wind", "variable rain", "line 6: .*declared twice"),
        ("[ 3 ]", "[ 4 ]", "line 7: 'wind' should have 4 states"),
        ("5-12, 12+ }", "<5, 12+ }", "line 7: .*same state twice"),
        ("probability ( rain ) {\n  table 0.2, 0.8;\n}", "", "line 3: .*'rain' has no probability block"),
        ("0.8, 0.2;\n}", "0.8, 0.2;", "the end of the file"),
        (PLAIN, "", "declares no variable"),
    ],
)
def test_faults_in_bif_get_their_line(old, new, message):
    with pytest.raises(dgm.InputError, match=message):
        parse_bif(PLAIN.replace(old, new))


@pytest.mark.parametrize(("old", "new"), [("{ lt_5, _5_12,", "{ _5_12, lt_5,"), (" wind ", " gust ")])
def test_a_stale_comment_cannot_relabel_an_edited_file(old, new):
    with pytest.raises(dgm.InputError, match="no longer fits"):
        parse_bif(format_bif(parse_bif(PLAIN)).replace(old, new))


def test_lines_are_counted_through_comments():
    with pytest.raises(dgm.InputError, match="line 22: "):
        parse_bif("/* one\ntwo */\n" + PLAIN.replace("0.7, 0.3", "0.7, 0.4"))


def test_a_short_file_cannot_ask_for_a_huge_table():
    text = "".join(f"variable v{i} {{ type discrete [2] {{ a, b }}; }}\n" for i in range(50))
    text += f"probability (v0 | {', '.join(f'v{i}' for i in range(1, 50))}) {{ default 0.5, 0.5; }}"
    with pytest.raises(dgm.InputError, match=r"line 51: The table of 'v0'.*too large"):
        parse_bif(text)


awkward = st.sampled_from(["table", "default", "2e", "1e5", "a b", "a_b", "<5", "-1", "007", "NA", "é", "//"])
texts = awkward | st.text(max_size=4)
labels = texts | st.integers() | st.booleans() | st.floats(allow_nan=False)


@settings(max_examples=80)
@given(
    st.lists(texts, min_size=2, max_size=2, unique=True),
    st.lists(labels, min_size=3, max_size=3, unique_by=(lambda label: label, str)),
)
def test_any_labels_survive_and_pyagrum_reads_them(tmp_path_factory, names, states):
    table = np.array([[0.1, 0.2, 0.7], [1e-30, 0.5, 0.5], [0, 1, 0]])
    network = Network([Discrete(names[0], states, table[0]), Discrete(names[1], states, table, names[0])])
    assert content(parse_json(format_json(network))) == content(network)
    network.save(path := tmp_path_factory.getbasetemp() / "labels.bif")
    assert content(dgm.read_network(path)) == content(network)
    assert pyagrum.loadBN(str(path)).cpt(1).toarray() == approx(table, abs=1e-7)


@given(st.integers(0, 2**32))
def test_round_trip_through_pyagrum(tmp_path_factory, random_network, seed):
    network, path = random_network(seed, 7, zeros=0.2), tmp_path_factory.getbasetemp() / "peer.bif"
    network.save(path)
    theirs = pyagrum.loadBN(str(path))
    pyagrum.saveBN(theirs, str(path))
    back = dgm.read_network(path)
    for name, marginal in network.query().items():
        assert pyagrum.getPosterior(theirs, target=name).tolist() == approx(list(marginal.values()), abs=1e-6)
    rows = network.sample(200)
    assert back.log_likelihood(rows, by_row=True) == approx(
        network.log_likelihood(rows, by_row=True), abs=1e-5
    )


@pytest.mark.parametrize("name", ["asia", "sachs", "child", "alarm", "hepar2", "andes", "pigs"])
def test_standard_networks_round_trip(shared, tmp_path, name):
    network = dgm.read_network(shared / "reference" / "directed" / f"{name}.bif")
    for file in ("a.BIF", "a.json", "a.bif.gz"):
        network.save(tmp_path / file)
        assert content(dgm.read_network(tmp_path / file)) == content(network)
    assert pyagrum.loadBN(str(tmp_path / "a.BIF")).dim() == network.parameter_count


def mixed():
    truth = Network(
        [Discrete("g", [False, True], [0.4, 0.6]), Gaussian("x"), Gaussian("y", 0, 1, {"x": 2}, "g")]
    )
    fitted = Network.fit(truth.sample(50), truth.arcs)
    return Network([*fitted.nodes.values(), Gaussian("z", knots=[(1, -1), (2, 0), (9, 1)])])


def test_json_keeps_everything_and_bif_refuses_gaussians():
    network = mixed()
    back = parse_json(format_json(network))
    assert back.parameters().equals(network.parameters())
    assert back.sample(20).equals(network.sample(20))
    with pytest.raises(dgm.InputError, match="only discrete"):
        format_bif(network)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b'{"format": "dgm-network", "format_version": 3}', "format version is 3"),
        ("a.json", b"[" * 100_000, "not valid JSON"),
        ("a.json", b"{}", "not a network"),
        ("a.csv", b"a,b", r"\.bif or \.json"),
        ("a.bif", b"\xff\xfe\x00", "not UTF-8"),
        ("a.bif.gz", b"plain", "cannot be read"),
    ],
    ids=range(6),
)
def test_bad_files_are_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(dgm.InputError, match=f"{name}.*{message}"):
        dgm.read_network(tmp_path / name)


def test_windows_files(tmp_path):
    (tmp_path / "a.bif").write_bytes(PLAIN.replace("\n", "\r\n").encode("utf-8-sig"))
    assert content(dgm.read_network(tmp_path / "a.bif")) == content(parse_bif(PLAIN))


def works_or_is_refused(parse, text):
    with contextlib.suppress(dgm.InputError):
        network = parse(text)
        for name in network.discrete:
            assert sum(network.query(name)[name].values()) == approx(1)
        assert len(network.sample(2)) == 2
        assert len(network.parameters()) >= len(network.names)
        assert parse_json(format_json(network)).arcs == network.arcs


TOKENS = re.findall(r"//.*\n|[\w.]+|.|\n", format_bif(parse_bif(PLAIN)))
pieces = st.sampled_from([*TOKENS, "", '"', "/*", "default", "property", "1e999", "9" * 30]) | st.text(
    max_size=3
)


@settings(max_examples=400)
@given(st.dictionaries(st.integers(0, len(TOKENS) - 1), pieces, min_size=1, max_size=3))
def test_fuzzed_bif(changes):
    works_or_is_refused(parse_bif, "".join(changes.get(i, token) for i, token in enumerate(TOKENS)))


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["g", "x", "", 10**400])
values = st.recursive(
    leaves, lambda x: st.lists(x, max_size=3) | st.dictionaries(st.sampled_from("gxk"), x), max_leaves=5
)


@pytest.fixture(scope="module")
def document():
    return format_json(mixed())


@settings(max_examples=400)
@given(st.lists(st.integers(0, 99), max_size=4), values)
def test_fuzzed_json(document, steps, value):
    holder, key = (changed := json.loads(document)), "nodes"
    for step in steps:
        if isinstance(inner := holder[key], list | dict) and inner:
            holder, key = (
                inner,
                list(inner if isinstance(inner, dict) else range(len(inner)))[step % len(inner)],
            )
    holder[key] = value
    works_or_is_refused(parse_json, json.dumps(changed))
