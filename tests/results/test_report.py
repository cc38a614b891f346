"""The report, opened from a file in headless Chromium and Firefox."""

import base64
import io
import json
import re
import shlex
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy.ndimage import binary_erosion
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from dgm.cli.results import edges as edges_command
from dgm.results.pictures import page_data
from dgm.results.pictures.words import command
from tests.browsers import chromium, firefox, programs


def read_edges(text):
    return pd.read_csv(io.StringIO(text), dtype={"source": str, "target": str}, keep_default_na=False)


class Page:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads

    def open(self, path):
        self.browser.get(path.as_uri())
        return self.ready()

    def ready(self):
        self.wait(lambda: self.find("body").get_attribute("data-ready"))
        return self

    def wait(self, condition):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: condition())

    def settle(self):
        """Until the picture is drawn, and the history has the state."""
        self.browser.execute_async_script("setTimeout(() => requestAnimationFrame(arguments[0]), 150)")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(it => {expression})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "it.textContent")

    def set(self, selector, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.browser.execute_script(script, self.find(selector), value)

    def cut(self, mode, limit):
        Select(self.find("#mode")).select_by_value(mode)
        self.set("#limit", limit)

    def drawn(self, marks):
        return "".join(self.each(f"#picture .{marks} path", "it.getAttribute('d')")).count("M")

    def saved(self, button, name):
        self.find(button).click()
        path = self.downloads / name
        self.wait(lambda: [file for file in self.downloads.iterdir() if file.stat().st_size] == [path])
        text = path.read_text(encoding="utf-8")
        path.unlink()
        return text

    def listed(self):
        """What the command on the page prints."""
        program, subcommand, *arguments = shlex.split(self.texts("#command")[0])
        assert (program, subcommand) == ("dgm", "edges")
        return read_edges(CliRunner().invoke(edges_command, arguments, catch_exceptions=False).stdout)


@pytest.fixture(scope="module", params=[chromium, firefox])
def page(request, tmp_path_factory):
    with request.param(downloads := tmp_path_factory.mktemp("downloads")) as browser:
        yield Page(browser, downloads)


one_browser = pytest.mark.parametrize("page", [chromium], indirect=True)  # for logic that no browser affects


@pytest.fixture
def show(page, tmp_path):
    """Save a result, and open its report. In Chromium the console must stay clean, and nothing be fetched."""

    def show(result, **options):
        result.save(tmp_path / "my run")
        result.export(tmp_path / "report.html", **options)
        return page.open(tmp_path / "report.html")

    yield show
    if page.browser.name == "chrome":
        assert page.browser.get_log("browser") == []
        events = [json.loads(entry["message"])["message"] for entry in page.browser.get_log("performance")]
        sent = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
        assert sent and all(url.startswith(("file:", "data:", "chrome", "blob:")) for url in sent)


@pytest.fixture(scope="module", params=[(450, 15_000), (3_000, 9_000)], ids=["15000-edges", "3000-variables"])
def large(request, make_result, tmp_path_factory):
    """The report of blocks of 75 variables, with some edges between them, and a hub at g1."""
    (p, count), rng = request.param, np.random.default_rng(0)
    source = np.r_[np.ones(300, int), rng.integers(p, size=3 * count)]
    within = (rng.random(len(source)) < 0.6) & (source != 1)
    target = np.where(
        within, source // 75 * 75 + rng.integers(75, size=len(source)), rng.integers(p, size=len(source))
    )
    pairs = pd.DataFrame(np.sort(np.c_[source, target][source != target])).drop_duplicates().head(count)
    probability = rng.uniform(0.01, 1, count) ** np.where(pairs[0] // 75 == pairs[1] // 75, 0.8, 1.5)
    figures = {"probability": probability, "weight": rng.normal(0, 0.1, count), "lower": -0.5, "upper": 0.5}
    result = make_result([f"g{j}" for j in range(p)], pairs, **figures)
    result.save(run := tmp_path_factory.mktemp("large"))
    result.export(run / "report.html")
    return run / "report.html"


def test_counts_and_neighbours_are_those_of_dgm_edges(page, large):
    page.open(large)
    for cut in [None, ("threshold", 0.1), ("threshold", 0.97), ("fdr", 0.05), ("top", 30)]:
        if cut:
            page.cut(*cut)
            assert page.texts("#command")[0].endswith("--{} {}".format(*cut))
        edges = page.listed()
        assert page.texts("#totals b")[:2] == [f"{len(edges):,}", f"{(1 - edges['probability']).sum():.1f}"]
        assert page.texts("#edges .pages")[0].endswith(f" of {len(edges):,}")
        banded = re.search(r"([\d,]+) edges between modules", page.texts("#legend")[0])
        assert page.drawn("edges") + (int(banded[1].replace(",", "")) if banded else 0) == len(edges)
        ends = pd.concat([edges, edges.assign(source=edges["target"])]).groupby("source")["weight"]
        strongest, _, degree, strength = page.texts("#variables tbody tr:first-child td")[:4]
        assert strongest == ends.agg(lambda weights: weights.abs().sum()).idxmax()
        assert (int(degree), strength) == (
            ends.size()[strongest],
            f"{ends.get_group(strongest).abs().sum():.2f}",
        )

        page.set("#search", "g1")
        own = edges[(edges[["source", "target"]] == "g1").any(axis=1)]
        pd.testing.assert_frame_equal(page.listed(), own.reset_index(drop=True), check_dtype=False)
        if len(own) > 100:
            assert f"The first 100 of {len(own)}" in page.texts("#side-more")[0]
            page.each("#side-more button", "it.click()")
        assert sorted(page.texts("#side td:first-child")) == sorted({*own["source"], *own["target"]} - {"g1"})
        page.set("#search", "")
    page.cut("threshold", 0.3)
    pd.testing.assert_frame_equal(read_edges(page.saved("#save-edges", "edges.csv")), page.listed())


def test_on_paper_the_picture_leaves_the_panel_clear(page, large, tmp_path):
    programs("pdftotext", "pdftoppm")
    page.open(large).cut("threshold", 0.9)
    (tmp_path / "page.pdf").write_bytes(base64.b64decode(page.browser.print_page()))
    printed = subprocess.check_output(["pdftotext", "-l", "1", "-bbox", "page.pdf", "-"], cwd=tmp_path)
    tops = {
        word.text: float(word.get("yMin")) for word in ElementTree.fromstring(printed).findall(".//{*}word")
    }
    subprocess.run(
        ["pdftoppm", "-r", "144", "-singlefile", "-png", "page.pdf", "page"], cwd=tmp_path, check=True
    )
    tint = to_rgb(page.each(".discs circle[stroke='#f2b13d']", "it.getAttribute('fill')")[0])
    disc = binary_erosion((abs(imread(tmp_path / "page.png") - tint) < 0.005).all(axis=2), np.ones((2, 2)))
    assert disc.sum() > 50 and disc.nonzero()[0].max() / 2 < tops["positive"] < tops["Module"]
    assert f"{len(page.listed()):,}" in tops


def test_the_view_survives_back_reload_and_resizing(hostile, show):
    page = show(hostile)

    def view():
        page.settle()
        return (
            page.texts("#command, #totals"),
            page.each("input", "it.value"),
            page.each("#picture", "it.innerHTML"),
        )

    opening = view()
    page.find("#slider").send_keys(Keys.RIGHT * 20)
    page.find("#zoom-in").click()
    moved = view()
    assert moved[0][1].endswith("--threshold 0.7") and moved[1][:2] == ["0.7", "0.7"]
    page.find("#edges td button").click()
    assert "--around" in view()[0][1]
    page.browser.back()
    assert view() == moved
    page.browser.refresh()
    assert page.ready() and view() == moved
    for width in (900, 1300):
        page.browser.set_window_size(width, 1000)
        page.settle()
    assert view() == moved
    page.find("#reset").click()
    assert view() == opening


def test_awkward_names_stay_text_and_can_be_reached(hostile, show):
    hostile.estimate.notes = hostile.estimate.warnings = [*hostile.names[:2], "Use `refit`."]
    hostile.estimate.tables = {"own": hostile.nodes}
    hostile.settings["data"] = hostile.info["hub"] = hostile.names[1]
    page = show(hostile, top=12, modules=dict(zip(hostile.names, hostile.names[::-1], strict=True)))
    assert page.texts("#edges td:first-child") == page.listed()["source"].tolist() != []
    assert page.texts("#side b") == [name.strip() for name in hostile.names[::-1]]
    assert page.texts("img") == [] and page.browser.title.startswith("my run · <img")
    assert "`" not in page.find("body").text
    assert "'=cmd()" in read_edges(page.saved("#save-edges", "edges.csv"))["source"].tolist()
    picture = ElementTree.fromstring(page.saved("#save-picture", "graph.svg"))
    assert {"$x^$", "positive", hostile.names[1]} <= {text.text for text in picture.findall(".//{*}text")}

    page.find("#search").send_keys("two l")
    assert page.texts("#side-title") == ["two\nlines"] and len(page.listed()) == len(
        page.texts("#side tbody tr")
    )
    page.find("#search").send_keys("?")
    assert page.texts("#side-title") == ["No match"]
    for descending in (True, False):
        page.find("#edges th:nth-child(4) button").click()
        weights = [
            float(text.replace("\N{MINUS SIGN}", "-")) for text in page.texts("#edges td:nth-child(4)")
        ]
        assert weights == sorted(hostile.edges(top=12)["weight"], reverse=descending)


def test_a_click_a_keyboard_and_a_narrow_window(make_result, show, tmp_path):
    pairs = [(j // 3, j) for j in range(1, 40)]
    page = show(make_result([f"g{j}" for j in range(40)], pairs, probability=np.full(39, 0.9), weight=0.2))
    name = page.browser.find_element(By.XPATH, "//*[@class='names']/*[text()='g3']")
    ActionChains(page.browser).move_to_element(name).click().perform()
    assert sorted(page.texts("#side td:first-child")) == ["g1", "g10", "g11", "g9"]
    page.find("#close").click()
    page.find("#search").click()
    stops = []
    while "Next" not in stops:
        ActionChains(page.browser).send_keys(Keys.TAB).perform()
        stops.append(page.browser.switch_to.active_element.text)
        assert len(stops) <= 12
    # No window may be this narrow, but a frame may.
    (outer := tmp_path / "outer.html").write_text("<iframe width=400 height=900 src=report.html></iframe>")
    page.browser.get(outer.as_uri())
    page.browser.switch_to.frame(0)
    assert (
        max(page.ready().each("#explorer *:not(svg *), .cards td", "it.getBoundingClientRect().right")) <= 400
    )
    page.browser.switch_to.default_content()


@one_browser
def test_a_link_is_told_apart_from_its_direction(posterior, show):
    page = show(posterior, threshold=0.3)
    assert page.texts("#totals li")[:2] == ["3arcs", "2linked pairs"]
    assert (page.drawn("edges"), page.drawn("heads")) == (2, 3)
    assert "".join(page.each(".heads [fill=white]", "it.getAttribute('d')")).count("M") == 2
    page.set("#search", "b")
    assert page.texts("#side th") == ["", "Neighbour", "Link", "Direction", "Weight"]
    assert page.texts("#side tbody tr") == ["←a1.000.600.500", "→c0.600.970.500", "→a1.000.400.500"]
    assert page.texts("#side-note")[0].startswith("2 neighbours")


@one_browser
def test_without_probabilities_the_slider_counts_edges(arrows, show):
    arrows.estimate.tiers = np.array([1, 0, 0, -1, 1])
    page = show(arrows)
    assert (page.drawn("edges"), page.drawn("heads")) == (3, 2) and "direction open" in page.texts("#legend")[
        0
    ]
    assert page.texts(".layers text") == ["Tier 2", "Tier 1", "No tier"]
    page.find("#slider").send_keys(Keys.LEFT * 2)
    assert page.texts("#edges td") == ["b", "→", "a"] and len(page.listed()) == 1


@one_browser
def test_groups_share_a_layout(two_groups, show):
    page, places = show(two_groups, group="007"), []
    assert page.texts("#views [aria-pressed=true]") == ["007"]
    for tab, count in enumerate([6, 5, 6, 2], 1):
        page.find(f"#views button:nth-child({tab})").click()
        assert page.drawn("edges") == len(page.listed()) == count
        places.append(page.each(".names text", "it.outerHTML"))
    assert places == [places[0]] * 4 and "stronger in a, b" in page.texts("#legend")[0]
    page.cut("fdr", 0.02)
    pd.testing.assert_frame_equal(read_edges(page.saved("#save-edges", "differences.csv")), page.listed())


@one_browser
def test_factors_unsettled_variables_and_another_rule(hostile, show):
    estimate, loadings = hostile.estimate, np.r_[np.full(4, 0.8), np.zeros(8)]
    estimate.tables["loadings"] = pd.DataFrame({"name": hostile.names, "factor_1": loadings})
    estimate.tables["nodes"] = pd.DataFrame({"rhat": [np.inf, *[1] * 11], "settled": np.arange(12) > 0})
    estimate.rules = {"or": estimate.edges.assign(selected=True)}
    page = show(hostile, rule="or")
    assert page.texts("#totals b")[0] == "12" and page.texts("#command")[0].endswith("--rule or")
    page.find("#tabs button:nth-child(3)").click()
    assert page.texts("#side td:last-child") == ["21.3%"]
    assert len(set(page.each(".nodes path", "it.getAttribute('fill')"))) == 2
    page.find("#tabs button:nth-child(4)").click()
    assert page.texts("#side td:first-child") == [hostile.names[0]]


@one_browser
def test_the_page_says_when_it_holds_too_few_edges(hostile, show, monkeypatch):
    monkeypatch.setattr(page_data, "MOST_HELD", 9)
    page = show(hostile)
    assert page.texts("#omitted") == [""]
    page.cut("threshold", 0.1)
    assert "only the best 9 of 12" in page.find("#omitted").text


@one_browser
def test_an_empty_graph(empty, show):
    page = show(empty)
    page.find("#slider").send_keys(Keys.HOME)
    page.find("#tabs button:nth-child(2)").click()
    assert page.texts("#totals li") == ["0edges"] and page.texts(".names text") == ["a", "b", "c"]


def test_a_report_goes_when_its_result_changes(hostile, tmp_path, run_dgm):
    hostile.save(tmp_path)
    assert run_dgm("report", tmp_path).stdout.strip() == str(report := tmp_path / "report.html")
    hostile.save(tmp_path)
    assert report.exists()
    hostile.estimate.edges["probability"] *= 0.9
    hostile.save(tmp_path)
    assert not report.exists()


def test_the_command_to_repeat_a_run_is_quoted():
    options = {"drop": ["a b", "$(c)"], "transpose": True, "l1_ratio": 0.5}
    line = command({"method": "glasso", "seed": 3, "data": "my data.csv", "options": options})
    assert "'$(c)'" in line
    assert shlex.split(line)[2:] == [
        *["my data.csv", "--out", "RUN", "--method", "glasso", "--seed", "3"],
        *["--drop", "a b", "--drop", "$(c)", "--transpose", "--l1-ratio", "0.5"],
    ]
