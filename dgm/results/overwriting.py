"""What an export may replace: never a run's input, nor what could be one.

A run knows its inputs by place and, for options' files, by contents. That fails once the data has moved,
and says nothing of other runs. So any table that dgm did not export is taken for somebody's data.
"""

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dgm.engine.files import load_record
from dgm.engine.fingerprint import file_contents
from dgm.errors import InputError

Inputs = Mapping[str, str]  # each file's path, and its `file_contents` or ""

NETWORK_FILES = ("network.json", "withheld.json")
RESULT_FILES = ("result.npz", *NETWORK_FILES, "edges.csv", "edges.xlsx", "nodes.csv")
MATRIX_CORNER = "dgm_variable"  # the heading of the names in a matrix that is exported as CSV
_RUN_FILES = {"run.json", "progress.json", *RESULT_FILES}
_RUN_FOLDERS = {"units", "slurm"}
_STORE_MARKS = ("zarr.json", ".zarray", ".zgroup")
_FEWEST_LINES = 4  # of a table that can be fitted


def _is_at(path: Path, place: str) -> bool:
    try:
        return path.samefile(place)
    except OSError:  # it has gone, or is on another's machine
        return False


def find_inputs(settings: Mapping[str, Any]) -> Inputs:
    """The data, which may be too large to read once more, and every file that an option names."""
    inputs = {}
    for value in settings.get("options", {}).values():
        with suppress(OSError, RuntimeError, TypeError, ValueError):  # most options name no file
            if (path := Path(value).expanduser().resolve()).is_file():
                inputs[str(path)] = file_contents(path)
    if data := settings.get("data"):
        inputs.setdefault(str(Path(data).expanduser().resolve()), "")
    return inputs


def recall_inputs(run: Path, settings: Mapping[str, Any]) -> Inputs:
    """For a result of dgm 0.1, which has only the paths as they were typed, from an unknown folder."""
    contents = (load_record(run / "run.json") or {}).get("fingerprint", {}).get("settings", {})
    typed = {"data": settings.get("data")} | settings.get("options", {})
    return {
        str(folder / Path(typed[name]).expanduser()): contents.get(name) or ""
        for name in ("data", "knowledge", "penalty_factors")
        for folder in (Path.cwd(), *run.resolve().parents)
        if typed.get(name)
    }


def refuse_input(path: Path, inputs: Inputs) -> None:
    """Refuse a file that is one of `inputs`, under any name."""
    if not path.is_file():
        return
    if any(_is_at(path, place) for place in inputs) or (
        any(inputs.values()) and file_contents(path) in inputs.values()
    ):
        raise InputError(f"{path} is an input of the run. Choose another name.")


def _belongs_to_run(path: Path) -> bool:
    return any(
        (part.parent / "run.json").exists() or (part.parent / "result.npz").exists()
        for part in (path, *path.parents)
        if part.name.lower() in (_RUN_FILES if part == path else _RUN_FOLDERS)
    )


def _is_foreign_table(path: Path) -> bool:
    """Whether the file could be read as data, and does not begin as dgm's exports do."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as book:
            return b'name="edges"' not in book.read("xl/workbook.xml")
    if suffix == ".parquet":
        from pyarrow import ArrowException, parquet

        with suppress(ArrowException):
            return parquet.read_schema(path).names[:3] != ["source", "target", "probability"]
    if suffix not in (".csv", ".xlsx", ".parquet", ".mtx"):
        return False
    with path.open("rb") as file:
        lines = file.read(1 << 22).splitlines()
        long = len(lines) >= _FEWEST_LINES or bool(file.read(1))
    return long and not (
        lines[0].startswith((b"source,target,probability,weight", f"{MATRIX_CORNER},".encode()))
        or b"".join(lines[1:2]).startswith(b"% dgm:")
    )


def require_replaceable(path: Path, inputs: Inputs) -> None:
    """Refuse to export to `path` if that could lose anything but an earlier export."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    real = path.resolve()
    if _belongs_to_run(real):
        raise InputError(f"{path} belongs to the run itself. Choose another name.")
    # Even a new file can spoil a store: a zarr.json hides the .zgroup beside it.
    if any((real.parent / mark).exists() for mark in _STORE_MARKS):
        raise InputError(f"{path} is inside a zarr store. Choose another name.")
    if not real.is_file():
        return
    refuse_input(path, inputs)
    if _is_foreign_table(real):
        raise InputError(
            f"{path} holds a table that dgm did not export, which may be an input of a run. "
            "Choose another name, or delete the file first."
        )
