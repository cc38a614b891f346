"""One network, written by the rules of three other formats, gives the probabilities of its tables."""

import pytest

import dgm
from dgm import InputError

XMLBIF = """<?xml version="1.0"?>
<!DOCTYPE BIF [<!ELEMENT BIF ( NETWORK )*> <!ATTLIST BIF VERSION CDATA #REQUIRED>]>
<BIF VERSION="0.3"><NETWORK><NAME>three</NAME>
<VARIABLE TYPE="nature"><NAME>b</NAME><OUTCOME>y</OUTCOME><OUTCOME>n</OUTCOME></VARIABLE>
<VARIABLE TYPE="nature"><NAME>a</NAME><OUTCOME>y</OUTCOME><OUTCOME>n</OUTCOME></VARIABLE>
<VARIABLE><NAME> c </NAME><OUTCOME>u</OUTCOME><OUTCOME>v</OUTCOME><OUTCOME>w</OUTCOME></VARIABLE>
<DEFINITION><FOR>a</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>c</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>b</FOR><GIVEN>a</GIVEN><GIVEN>c</GIVEN>
<TABLE>0.9 0.1 0.8 0.2 0.7 0.3 0.4 0.6 0.3 0.7 0.2 0.8</TABLE></DEFINITION>
</NETWORK></BIF>"""
XDSL = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="three"><nodes>
<cpt id="a"><state id="y"/><state id="n"/><probabilities>0.2 0.8</probabilities></cpt>
<cpt id="c"><state id="u"/><state id="v"/><state id="w"/><probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="b"><state id="y"/><state id="n"/><parents>a c</parents>
<probabilities>0.9 0.1 0.8 0.2 0.7 0.3 0.4 0.6 0.3 0.7 0.2 0.8</probabilities></cpt>
<deterministic id="not_a"><state id="y"/><state id="n"/><parents>a</parents>
<resultingstates>n y</resultingstates></deterministic>
</nodes></smile>"""
HUGIN = """net { node_size = (80 40); }
discrete node a { label = "The first"; position = (1 -2); states = ("y" "n"); }
node b { states = ("y" "n"); }
node c { states = ("u" "v" "w"); }
potential ( a ) { data = ( 0.2 0.8 ); }
potential ( c | ) { data = ( 0.5 0.3 0.2 ); }
potential ( b | a c ) {
    data = ((( 0.9 0.1 ) ( 0.8 0.2 ) ( 0.7 0.3 ))  % a=y
            (( 0.4 0.6 ) ( 0.3 0.7 ) ( 0.2 0.8 )));
}"""
FILES = {"three.xml": XMLBIF, "three.xdsl": XDSL, "three.net": HUGIN}


def read(folder, name, text):
    (folder / name).write_text(text)
    return dgm.read_network(folder / name)


@pytest.mark.parametrize("name", FILES)
def test_probabilities(name, tmp_path):
    network = read(tmp_path, name, FILES[name])
    assert network.query(["b"], given={"a": "n", "c": "v"})["b"]["y"] == pytest.approx(0.3, abs=1e-12)
    assert network.query(["b"])["b"]["y"] == pytest.approx(0.2 * 0.83 + 0.8 * 0.33, abs=1e-12)


def test_a_deterministic_node(tmp_path):
    assert read(tmp_path, "three.xdsl", XDSL).query(["not_a"])["not_a"]["y"] == pytest.approx(0.8)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("old", "new"), [("0.3 0.2", "0.3"), ("0.3 0.2", "0.3 0.9"), ("0.5", "half"), ("a", "")]
)
def test_damage_is_refused(name, old, new, tmp_path):
    with pytest.raises(InputError, match=name):
        read(tmp_path, name, FILES[name].replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("three.xml", "<!ELEMENT", '<!ENTITY e "a"> <!ELEMENT', "entities"),
        ("three.xml", "<!ELEMENT", '<!ENTITY e SYSTEM "other.txt"> <!ELEMENT', "entities"),
        ("three.xml", 'nature"><NAME>a', 'decision"><NAME>a', "'a' is of the kind 'decision'"),
        ("three.xdsl", "deterministic", "noisymax", "'not_a' is of the kind 'noisymax'"),
    ],
)
def test_what_is_not_read(name, old, new, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, FILES[name].replace(old, new))


@pytest.mark.filterwarnings("ignore:builtin type")
@pytest.mark.parametrize("suffix", ["net", "bifxml", "xdsl"])
def test_what_pyagrum_writes(suffix, tmp_path):
    import pyagrum

    theirs = pyagrum.fastBN("a[3]->c[2]<-b[4]")
    pyagrum.saveBN(theirs, str(path := tmp_path / f"theirs.{suffix}"))
    ours = dgm.read_network(path).query(["c"], given={"a": "2", "b": "1"})["c"]
    assert list(ours.values()) == pytest.approx(theirs.cpt("c")[{"a": 2, "b": 1}], abs=1e-5)
