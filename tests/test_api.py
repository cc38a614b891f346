"""The Python interface as an editor, a type checker and a reader of its errors see it."""

import doctest
import inspect
import re
import runpy
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import numpy as np
import pytest

import dgm
from dgm.data.options import ReadOptions
from dgm.evaluation.options import SimulateOptions
from dgm.keywords import FitKeywords, ReadKeywords, SimulateKeywords
from dgm.methods.registry import METHODS
from dgm.options import choice, specs
from dgm.prepare.options import PrepareOptions
from dgm.spelling import as_flags, spelled

ROOT = Path(__file__).resolve().parents[1]
FIT_OPTIONS = (ReadOptions, PrepareOptions, *(method.options for method in METHODS.values()))
NOISE = np.random.default_rng(0).standard_normal((50, 3))
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "dgm").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def keywords(flags):
    with as_flags(False):
        yield


@pytest.mark.parametrize(
    ("keywords", "groups"),
    [(FitKeywords, FIT_OPTIONS), (ReadKeywords, [ReadOptions]), (SimulateKeywords, [SimulateOptions])],
)
def test_the_typed_keywords_are_the_options(keywords, groups):
    declared = [item for group in groups for item in specs(group).items()]
    assert set(keywords.__annotations__) == {name for name, _ in declared}, "Update dgm/keywords.py."
    for name, annotation in keywords.__annotations__.items():
        types = [spec.type for other, spec in declared if other == name]
        if get_origin(first := get_args(annotation)[0]) is Literal:
            assert set(get_args(first)) == {word for one in types for word in one.choices}, name
        for kind, python in ((click.types.IntParamType, int), (click.types.FloatParamType, float)):
            assert not isinstance(types[0], kind) or first is python, name


def test_help_shows_every_option():
    assert set(FitKeywords.__annotations__) < set(inspect.signature(dgm.fit).parameters)
    assert "\nl1_ratio\n    With glasso: The elastic net's mix" in dgm.fit.__doc__
    assert " --" not in dgm.fit.__doc__


def test_every_public_name_loads_and_is_in_the_reference():
    names = runpy.run_path(str(ROOT / "docs/make_api.py"))["public_names"]()
    listed = re.findall(r"^## `([\w.]+)", (ROOT / "docs/reference/api.md").read_text("utf-8"), re.MULTILINE)
    assert set(listed) == set(names), "Run docs/make_api.py."


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_docstrings_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    options = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    outcome = doctest.testmod(import_module(module), globs={"dgm": dgm}, optionflags=options)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give --max-depth 3 or a smaller --alpha.", "Give max_depth=3 or a smaller `alpha`."),
        ("Try --alpha 1e-03.", "Try alpha=1e-03."),
        ("Use --method pc, search or dag-mcmc; or", 'Use method="pc", "search" or "dag-mcmc"; or'),
        ("Use --selection ebic or --penalty.", 'Use selection="ebic" or `penalty`.'),
        ("Name it in --drop or --categorical.", "Name it in `drop` or `categorical`."),
        ("The column '--x' of a--b.csv: `dgm edges --top 3`", None),
    ],
)
def test_flags_are_read_as_keywords(message, expected):
    choice(*METHODS)
    assert spelled(message) == (expected or message)
    with as_flags():
        assert spelled(message) == message


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"fdr": 0.05}, "result.edges(fdr="),
        ({"iteration": 10}, "Did you mean `iterations`?"),
        ({"alpha": 0.1}, 'Use method="pc".'),
        ({"method": "glasso", "l1_ratio": 2}, "Invalid `l1_ratio`"),
    ],
)
def test_errors_name_keywords(options, advice):
    with pytest.raises(dgm.InputError) as raised:
        dgm.fit(NOISE, **options)
    assert advice in str(raised.value) and "--" not in str(raised.value)


def test_warnings_and_the_summary_name_keywords():
    with pytest.warns(dgm.DgmWarning, match="the strongest with `top`"):
        result = dgm.fit(NOISE.reshape(5, -1), "inverse", as_is=True)
    assert "the strongest with `top`" in result.summary()


def test_the_command_still_names_flags(run_dgm, tmp_path):
    done = run_dgm("fit", "data.csv", "--out", tmp_path, "--fdr", 0.05, status=2)
    assert "does not take --fdr" in done.stderr and "`dgm edges RUN --fdr" in done.stderr


def test_mypy_checks_a_users_script_against_the_wheel(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    venv.create(home := tmp_path / "home", symlinks=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(sysconfig.get_path("purelib", "venv", {"base": home}))
    (tmp_path / "script.py").write_text(
        "import dgm\n"
        "result = dgm.fit('data.csv', iterations=100, covariates=['batch'], transform='rank')\n"
        "result.edges(fdr=0.05)\n"
        "dgm.fit('data.csv', iteratoins=100)\n"
        "dgm.fit('data.csv', chains='two')\n"
        "result.edgse()\n"
        "dgm.fti\n"
    )
    command = [sys.executable, "-m", "mypy", "--python-executable", home / "bin/python", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["4", "5", "6", "7"], done.stdout + done.stderr
    assert "iteratoins" in errors[0] and "edgse" in errors[2]
