"""RUN/result.npz: numeric arrays, and a JSON header that says how they make up a result."""

import json
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgm.engine.files import Arrays, save_arrays
from dgm.errors import InputError

FORMAT_VERSION = 1
FILE_NAME = "result.npz"


def plain(value: Any) -> Any:
    """What `json` should write for a value that it does not know."""
    if value is pd.NA:
        return None
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _pack(value: Any, arrays: Arrays) -> list[Any]:
    """Describe `value` as [kind, contents], moving its numbers to `arrays`."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return ["json", value.tolist()]
        arrays[key := str(len(arrays))] = value
        return ["array", key]
    if isinstance(value, pd.DataFrame):
        return ["table", {name: _pack(cells.to_numpy(), arrays) for name, cells in value.items()}]
    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        return ["sparse", [_pack(part, arrays) for part in (matrix.data, matrix.indices, matrix.indptr)]]
    if isinstance(value, dict) and any(isinstance(item, pd.DataFrame) for item in value.values()):
        return ["tables", {name: _pack(item, arrays) for name, item in value.items()}]
    return ["json", value]


def _unpack(packed: list[Any], array: Callable[[str], np.ndarray]) -> Any:
    kind, contents = packed
    if kind == "json":
        return contents
    if kind == "array":
        return array(contents)
    if kind == "sparse":
        from scipy.sparse import csr_array

        data, indices, starts = (_unpack(part, array) for part in contents)
        return csr_array((data, indices, starts), shape=(len(starts) - 1,) * 2)
    parts = {name: _unpack(part, array) for name, part in contents.items()}
    return pd.DataFrame(parts, copy=False) if kind == "table" else parts


def write_fields(run: Path, fields: dict[str, Any]) -> None:
    arrays: Arrays = {}
    packed = {name: _pack(value, arrays) for name, value in fields.items()}
    header = json.dumps({"format_version": FORMAT_VERSION, "fields": packed}, default=plain)
    save_arrays(run / FILE_NAME, arrays | {"header": np.frombuffer(header.encode(), np.uint8)})


def _why_missing(run: Path) -> str:
    if not run.exists():
        return f"{run} does not exist. Give the folder that `dgm fit` wrote with --out."
    if (run / "edges.csv").exists() and (run / "run.json").exists():
        return f"{run / FILE_NAME} is missing. Repeat the `dgm fit` command to write it again."
    if (run / "run.json").exists():
        return f"The run in {run} has not finished. See `dgm status`, or repeat its command to resume it."
    return f"{run} is not a run. Give the folder that `dgm fit` wrote with --out."


def read_fields(run: Path, skip: Collection[str] = ()) -> dict[str, Any]:
    """The stored fields, with None for those in `skip`."""
    path = run / FILE_NAME
    if not path.is_file():
        raise InputError(_why_missing(run))
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format_version"] <= FORMAT_VERSION:
                return {
                    name: None if name in skip else _unpack(packed, archive.__getitem__)
                    for name, packed in header["fields"].items()
                }
    except PermissionError:
        raise
    except (OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, or dgm did not write it ({error}). "
            "Repeat the `dgm fit` command to write it again."
        ) from None
    raise InputError(
        f"{path} has format version {header['format_version']}, and this dgm reads up to "
        f"{FORMAT_VERSION}. Upgrade dgm."
    )
