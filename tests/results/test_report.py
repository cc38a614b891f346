"""The report, driven in headless Chromium."""

import json
import shlex

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from dgm.results.pictures.report import command


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get_log("performance")
        browser.get(path.as_uri())
        WebDriverWait(browser, 60, 0.05).until(lambda _: self.find("body").get_attribute("data-ready"))

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent)"
        return self.browser.execute_script(script, selector)

    def drawn(self, source, column):
        """What Bokeh was given to draw."""
        script = "return Bokeh.documents[0].get_model_by_name(arguments[0]).data[arguments[1]]"
        return self.browser.execute_script(script, source, column)

    def requests(self):
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        sent = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
        return [url for url in sent if not url.startswith(("data:", "chrome:"))]


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's report. Afterwards the console must be clean, and nothing else requested."""
    path, pages = tmp_path / "report.html", []

    def show(result=None, **cut):
        if result:
            result.export(path, **cut)
        pages.append(Page(browser, path))
        return pages[0]

    yield show
    assert browser.get_log("browser") == []
    assert pages[0].requests() == [path.as_uri()]


def test_the_slider_and_the_search(hostile, show, tmp_path, run_dgm):
    hostile.save(tmp_path)
    assert run_dgm("report", tmp_path).stdout.strip() == str(tmp_path / "report.html")
    page = show()
    assert len(page.drawn("edges", "x0")) == len(page.texts("#edges tbody tr")) == 7
    page.find("#slider").send_keys(Keys.RIGHT * 20)
    assert page.find("#limit").text == "0.70"
    assert len(page.drawn("edges", "x0")) == len(hostile.edges(threshold=0.7)) == 4
    assert page.find("#count").text == "4 edges shown, 13.0% expected to be false"
    page.find("#slider").send_keys(Keys.HOME)
    assert len(page.drawn("edges", "x0")) == 12

    page.find("#search").send_keys("CMD")
    assert page.find("#side-title").text == "=cmd()"
    assert sorted(page.texts("#side span:first-child")) == sorted(hostile.names[[1, 3]])
    assert np.flatnonzero(np.equal(page.drawn("nodes", "opacity"), 1)).tolist() == [1, 2, 3]
    assert len(page.texts("#edges tbody tr")) == 2
    page.find("#search").send_keys("?")
    assert page.find("#side-title").text == "No match"
    page.find("#restore").click()
    assert len(page.drawn("edges", "x0")) == 7


def test_names_stay_text_and_the_table_sorts(hostile, show):
    hostile.estimate.notes = hostile.estimate.warnings = list(hostile.names[:2])
    hostile.estimate.tables = {"nodes": hostile.nodes}
    hostile.settings["data"] = hostile.info["hub"] = hostile.names[1]
    page = show(hostile, top=12)
    assert page.texts("#edges td:first-child") == hostile.edges(top=12)["source"].tolist()
    assert page.drawn("nodes", "name") == list(hostile.names)
    assert page.texts("img") == [] and page.browser.title.endswith("dgm report")
    for descending in (True, False):
        page.find("th[data-key=weight]").click()
        weights = [
            float(text.replace("\N{MINUS SIGN}", "-")) for text in page.texts("#edges td:nth-child(4)")
        ]
        assert weights == sorted(hostile.edges(top=12)["weight"], reverse=descending)


def test_a_click_selects_a_node_and_its_tooltip_is_text(make_result, show):
    name = "<img src=x onerror=alert(1)>"
    page = show(make_result([name], []))
    # A lone node lies in the middle of the frame, which the toolbar shifts to the left.
    mouse = ActionChains(page.browser).move_to_element_with_offset(page.find("#network"), -15, 0)
    mouse.pause(0.2).click().move_by_offset(1, 1).perform()
    shadow_text = """
        const text = (root) => [...root.querySelectorAll("*")].filter((inner) => inner.shadowRoot)
            .map(({ shadowRoot }) => shadowRoot.textContent + text(shadowRoot)).join();
        return text(document)"""
    wait = WebDriverWait(page.browser, 10, 0.05)
    wait.until(lambda browser: name in browser.execute_script(shadow_text))
    wait.until(lambda _: page.find("#side-title").text == name)


def test_without_probabilities_the_slider_counts_edges(arrows, show):
    page = show(arrows)
    assert (len(page.drawn("edges", "x0")), len(page.drawn("heads", "x"))) == (3, 2)
    page.find("#slider").send_keys(Keys.LEFT * 2)
    assert page.texts("#edges td") == ["b", "→", "a"]


def test_an_empty_graph(empty, show):
    page = show(empty)
    page.find("#slider").send_keys(Keys.HOME)
    assert page.find("#count").text == "0 edges shown"
    assert page.drawn("nodes", "name") == ["a", "b", "c"]


def test_a_thousand_variables(make_result, show):
    pairs = [(j // 3, j) for j in range(1, 1000)]
    result = make_result(
        [f"g{j}" for j in range(1000)], pairs, probability=np.linspace(1, 0.3, 999), weight=0.1
    )
    page = show(result)
    assert len(page.drawn("edges", "x0")) == len(result.edges())
    before = page.drawn("nodes", "size")
    wheel = ActionChains(page.browser).key_down(Keys.CONTROL)
    wheel.scroll_from_origin(ScrollOrigin.from_element(page.find("#network")), 0, -500).key_up(
        Keys.CONTROL
    ).perform()
    WebDriverWait(page.browser, 10, 0.05).until(lambda _: page.drawn("nodes", "size") > before)
    page.find("#next").click()
    assert page.texts("#edges td:nth-child(2)") == result.edges()["target"][15:30].tolist()
    page.find("#search").send_keys("g100")
    assert sorted(page.drawn("labels", "text")) == ["g100", "g300", "g301", "g302", "g33"]


def test_the_command_to_repeat_a_run_is_quoted():
    options = {"drop": ["a b", "$(c)"], "transpose": True, "l1_ratio": 0.5}
    line = command({"method": "glasso", "seed": 3, "data": "my data.csv", "options": options})
    assert "'$(c)'" in line
    assert shlex.split(line)[2:] == [
        *["my data.csv", "--out", "RUN", "--method", "glasso", "--seed", "3"],
        *["--drop", "a b", "--drop", "$(c)", "--transpose", "--l1-ratio", "0.5"],
    ]
