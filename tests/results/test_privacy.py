"""Nothing that is made to be shared holds a row's label or measurements."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm.data.knots import pooled_knots
from dgm.results.privacy import shared_notes

N = 90


@pytest.fixture(scope="module")
def patients():
    """Skewed columns, one nearly all at a detection limit, an outlier, a missing value and a repeated row."""
    rng = np.random.default_rng(0)
    x = 1000 * np.exp(rng.standard_normal((N, 4)).cumsum(axis=1))
    x[:, 3] = np.where(rng.random(N) < 0.85, 123.4567, 123.4567 + x[:, 3])
    x[0, 0], x[1, 1], x[2] = 7654321.987, np.nan, x[3]
    frame = pd.DataFrame(x.round(4), columns=list("abcd"))
    frame.insert(0, "patient", [f"SECRET-{i}" for i in range(N)])
    return frame.assign(site=rng.choice(["secretville", "Secretville", "SECRETBURG", "Secretton"], N))


def text_of(path):
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return "".join(book.read(name).decode() for name in book.namelist())
    return re.sub(r"<script>.*?</script>", "", path.read_text(), flags=re.DOTALL)  # Bokeh's own code


def assert_private(path, frame):
    """A measurement counts as present if it is there to six significant digits."""
    text = text_of(path)
    assert not re.findall(r"(?i).{0,40}secret.{0,40}", text), path.name
    written = {f"{float(number):g}" for number in re.findall(r"\d+\.\d+(?:e[-+]\d+)?", text)}
    cells = frame.select_dtypes("number").stack().dropna()
    own = cells[cells.map(cells.value_counts()) < 5]
    assert not written & {f"{value:g}" for value in own}, path.name


@pytest.mark.parametrize(
    "options",
    [
        {"method": "quasi-bayes", "covariates": "site"},
        {"method": "shrinkage", "drop": "site"},
        {"method": "search", "drop": "site"},
        {"method": "search", "drop": "site", "discretise": 3},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_reports_exports_and_networks(patients, tmp_path, options):
    patients.to_csv(tmp_path / "data.csv", index=False)
    dgm.fit(tmp_path / "data.csv", out=tmp_path / "run", workers=1, **options)
    result = dgm.load(tmp_path / "run")
    for suffix in (".html", ".json", ".graphml", ".xlsx"):
        result.export(shared := tmp_path / f"shared{suffix}")
        assert_private(shared, patients)
    if result.directed:
        assert_private(tmp_path / "run/network.json", patients)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "search"},
        {"method": "pc", "lags": 1},
        {"method": "search", "covariates": "site,town,grade,dose"},
    ],
)
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_a_label_that_one_row_has(tmp_path, options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(N, 2)).cumsum(axis=1), columns=["a", "b"]).assign(
        site="clinic", dose=0.0
    )
    data = data.assign(town=np.where(data.a > 0, "north", "south"), grade=rng.choice(["low", "high"], N))
    data.loc[40, ["site", "town", "grade", "dose"]] = "Secret's (not a) ward", "Secretton", "SECRET", 765.4321
    result = dgm.fit(
        data, out=tmp_path / "run", levels="low,high,SECRET", categorical="dose", workers=1, **options
    )
    dgm.load(tmp_path / "run").export(tmp_path / "report.html")
    assert_private(tmp_path / "report.html", data)
    assert ("clinic" in text_of(tmp_path / "report.html")) == ("covariates" not in options)
    if result.directed:
        assert_private(tmp_path / "run/network.json", data)
        assert dgm.read_network(tmp_path / "run")["town"].states == ("north", "Secretton", "south")


@pytest.mark.parametrize("suffix", [".json", ".bif"])
def test_a_network_that_was_fitted_by_hand(tmp_path, suffix):
    data = pd.DataFrame({"site": ["clinic"] * 19 + ["secret"], "ill": ["no"] * 19 + ["yes"]})
    network = dgm.Network.fit(data, [("ill", "site")])
    with pytest.warns(dgm.DgmWarning, match="labels of 'site' belong to only one or two rows"):
        network.save(path := tmp_path / f"network{suffix}")
    assert dgm.read_network(path).query("site", {"ill": "yes"})["site"] == pytest.approx(
        dict(
            zip(["clinic", "withheld_2"], network.query("site", {"ill": "yes"})["site"].values(), strict=True)
        )
    )
    assert "secret" not in path.read_text()


def test_an_observation_that_is_dropped_by_name(patients, tmp_path):
    patients.set_index("patient")[list("abc")].T.to_csv(tmp_path / "wide.csv")
    result = dgm.fit(tmp_path / "wide.csv", "inverse", transpose=True, drop="SECRET-1", transform="none")
    result.export(tmp_path / "report.html")
    assert_private(tmp_path / "report.html", patients)


def test_notes_keep_only_the_labels_that_several_rows_have():
    notes = ["""Rows such as "O'Neil" are observations.""", "Read 'SMOKER' as 'smoker', 'p1' as 'P1'."]
    assert shared_notes(notes, {"smoker"}) == [
        "Rows such as '…' are observations.",
        "Read 'SMOKER' as 'smoker', '…' as '…'.",
    ]


@given(st.integers(0, 999), st.integers(10, 2000))
def test_knots_follow_the_map_and_avoid_the_values(seed, n):
    values = np.sort(np.exp(np.random.default_rng(seed).standard_normal(n)))
    at, scores = np.array(pooled_knots(values, np.log(values))).T
    assert not np.isin(at, values).any()
    assert (np.diff(at) > 0).all() and (np.diff(scores) > 0).all()
    assert values[0] < at[0] < values[9] and values[-10] < at[-1] < values[-1]
    np.testing.assert_allclose(scores, np.interp(at, values, np.log(values)))
