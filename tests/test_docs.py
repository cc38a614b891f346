"""Every `python` and `sh` block of the docs runs, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dgm.cli.fit import fit
from dgm.keywords import FitKeywords
from dgm.options import flag

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def title(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=title)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__example__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, code + done.stderr


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=title)
def test_the_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [anchor for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_an_index_lists_every_page():
    listed = {file for page in PAGES if page.name == "README.md" for file, _ in links(page)}
    assert set(PAGES[1:]) <= listed


def test_help_and_import_load_no_numerical_library():
    code = "import dgm.cli.main as cli, sys; cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "fit" in loaded.split() and not {"numpy", "pandas", "numba", "dask"} & set(loaded.split())


def test_help_starts_with_the_most_used_options_and_lists_them_all():
    brief, full = (CliRunner().invoke(fit, [option]).stdout for option in ("-h", "--help"))
    assert full.startswith(brief) and "--covariates" in brief and "--gamma0" not in brief
    assert set(map(flag, FitKeywords.__annotations__)) < set(re.findall(r"^  (--\S+)", full, re.MULTILINE))
