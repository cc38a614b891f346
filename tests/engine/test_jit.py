import os
import subprocess
import sys

import pytest

CALLER = (
    "from callee import step\nfrom dgm.kernels.jit import kernel\n"
    "@kernel\ndef twice(x):\n    return step(step(x))\n"
)
CALLEE = "from dgm.kernels.jit import kernel\n@kernel\ndef step(x):\n    return x + {}\n"


@pytest.fixture
def call(tmp_path):
    """The value of `twice(0)` in a new process, and how often it said that it was compiling."""
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}

    def call(**environment):
        command = [sys.executable, "-B", "-c", "import caller; print(caller.twice(0))"]
        done = subprocess.run(
            command, cwd=tmp_path, env=inherited | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return int(done.stdout), done.stderr.count("Compiling")

    return call


def test_the_cache_is_reused_until_a_callee_in_another_file_changes(call, tmp_path):
    assert [call(), call()] == [(2, 1), (2, 0)]
    files = set(tmp_path.rglob("*.nb?"))
    (tmp_path / "callee.py").write_text(CALLEE.format(5))
    assert call() == (10, 1)
    assert len(after := set(tmp_path.rglob("*.nb?"))) == len(files) and not after & files


def test_the_cache_sees_a_named_tuples_fields_change_places(call, tmp_path):
    (tmp_path / "caller.py").write_text(
        "from pair import Pair\nfrom dgm.kernels.jit import kernel\n"
        "@kernel\ndef first(pair):\n    return pair.a\n"
        "def twice(x):\n    return first(Pair(a=1, b=2))\n"
    )
    for fields in ("a b", "b a"):
        (tmp_path / "pair.py").write_text(
            f"import collections\nPair = collections.namedtuple('Pair', '{fields}')"
        )
        assert call() == (1, 1)


def test_cpus_share_no_file_and_cut_files_are_mended(call, tmp_path):
    call()
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.nb?")}
    assert call(NUMBA_CPU_NAME="generic") == (2, 1)
    assert files and all(path.read_bytes() == contents for path, contents in files.items())
    for path, contents in files.items():
        path.write_bytes(contents[: len(contents) // 2])
    assert [call(), call()] == [(2, 1), (2, 0)]


def test_a_read_only_installation_is_cached_in_the_users_folder(call, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert [call(XDG_CACHE_HOME=str(tmp_path / "cache")) for _ in range(2)] == [(2, 1), (2, 0)]


def test_kernels_run_where_nothing_is_writable(call, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file in the folder's place stops root too
    assert call(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (2, 1)
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize(
    "change",
    [
        "del caching.FunctionCache, caching.IndexDataCacheFile",
        "caching.FunctionCache.__init__ = lambda self: None",
        "caching.Cache.flush = None",
    ],
)
def test_kernels_run_uncached_if_numbas_private_classes_change(call, tmp_path, change):
    (tmp_path / "caller.py").write_text(
        f"from numba.core import caching, ccallback\n{change}\n{CALLER}"
        "import numba\nfrom dgm.kernels.jit import callback\n"
        "assert callback(step, numba.int64(numba.int64)).ctypes(1) == 2\n"
    )
    assert call() == (2, 1)
    assert not list(tmp_path.rglob("*.nbc"))
