"""Single-cell data on disk: AnnData in HDF5 or zarr, and the output of 10x Genomics' Cell Ranger."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from dgm.data.options import ReadOptions
from dgm.data.readers.extras import extra
from dgm.data.readers.objects import from_anndata, require_layer
from dgm.data.readers.sheet import Sheet
from dgm.errors import InputError


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of older formats, and of names that repeat
            yield
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, EOFError, AttributeError) as error:
        raise InputError(f"Cannot read {path} as {what}: {error}") from None


class _SparseRows:
    """A CSR matrix on disk. anndata's own class for this breaks with new releases of SciPy."""

    format = "csr"

    def __init__(self, group: Any, path: Path) -> None:
        self.path = path
        self.data, self.indices, self.starts = group["data"], group["indices"], group["indptr"][:]
        self.shape, self.dtype = tuple(map(int, group.attrs["shape"])), self.data.dtype

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        from scipy.sparse import csr_array

        start, stop, _ = key[0].indices(self.shape[0])
        starts = self.starts[start : stop + 1]
        stored = slice(int(starts[0]), int(starts[-1]))
        with _reading(self.path, "AnnData"):
            parts = self.data[stored], self.indices[stored], starts - starts[0]
            rows = csr_array(parts, (stop - start, self.shape[1]))
            rows.check_format()  # a damaged index would otherwise be followed out of the array
        return rows if key[1] == slice(None) else rows[:, key[1]]


def from_anndata_group(group: Any, path: Path, options: ReadOptions) -> Sheet:
    """Only the one matrix is read, and unless it is sparse by columns, only a few rows at a time."""
    io, layer = extra("anndata.io", path), options.layer
    with _reading(path, "AnnData"):
        matrices = {name: f"layers/{name}" for name in group.get("layers", ())}
        matrices |= {name: key for name, key in {"raw": "raw/X", None: "X"}.items() if key in group}
        require_layer(layer, list(matrices), str(path))
        matrix = group[matrices[layer]]
        if matrix.attrs.get("encoding-type") == "csr_matrix":
            matrix = _SparseRows(matrix, path)
        elif not hasattr(matrix, "shape"):
            matrix = io.read_elem(matrix)
        var = io.read_elem(group["raw/var" if matrices[layer] == "raw/X" else "var"])
        data = SimpleNamespace(X=matrix, obs=io.read_elem(group["obs"]), var=var, var_names=var.index)
    return from_anndata(data, None, options, str(path))


def from_h5(path: Path, options: ReadOptions) -> Sheet:
    with _reading(path, "AnnData, or as Cell Ranger's matrix"):
        file = extra("h5py", path).File(path)  # it stays open for as long as its matrix is in use
        if "matrix/features" in file:
            return _from_10x_h5(file["matrix"], path, options)
        if file["obs"].attrs.get("encoding-type"):
            return from_anndata_group(file, path, options)
        data = extra("anndata", path).read_h5ad(path)  # older files can only be read whole
    return from_anndata(data, options.layer, options, str(path))


def _from_10x(counts: Any, barcodes: Any, features: pd.DataFrame, path: Path, options: ReadOptions) -> Sheet:
    """`counts` has genes in rows. `features` has their identifiers, and then their symbols."""
    if counts.shape != (len(features), len(barcodes)):
        raise InputError(
            f"The matrix of {path} has the shape {counts.shape}, but there are {len(features):,} genes and "
            f"{len(barcodes):,} barcodes. Use the three files of one run."
        )
    var = pd.DataFrame(
        {"label": features.iloc[:, 0].to_numpy()}, features.iloc[:, min(1, features.shape[1] - 1)]
    )
    data = SimpleNamespace(X=counts.T, obs=pd.DataFrame(index=barcodes), var=var, var_names=var.index)
    return from_anndata(data, options.layer, options, str(path))


def _from_10x_h5(matrix: Any, path: Path, options: ReadOptions) -> Sheet:
    from scipy.sparse import csc_array

    counts = csc_array(
        tuple(matrix[part][:] for part in ("data", "indices", "indptr")), tuple(matrix["shape"])
    )
    features = pd.DataFrame({part: matrix["features"][part].asstr("utf-8")[:] for part in ("id", "name")})
    return _from_10x(counts, matrix["barcodes"].asstr("utf-8")[:], features, path, options)


def matrices_in(folder: Path) -> list[Path]:
    return [*folder.glob("*matrix.mtx"), *folder.glob("*matrix.mtx.gz")]


def from_10x_folder(matrix: Path, options: ReadOptions) -> Sheet:
    """`matrix` is the matrix.mtx. GEO puts the same prefix before the names of all three files."""
    from scipy.io import mmread

    prefix = matrix.name.rpartition("matrix.mtx")[0]

    def beside(*stems: str) -> pd.DataFrame:
        paths = [matrix.with_name(f"{prefix}{stem}.tsv{end}") for stem in stems for end in ("", ".gz")]
        if not (found := [path for path in paths if path.is_file()]):
            raise InputError(f"{matrix} needs {paths[0].name} beside it, gzipped or not.")
        return pd.read_csv(found[0], sep="\t", header=None, dtype=str, keep_default_na=False)

    with _reading(matrix, "Cell Ranger's matrix"):
        barcodes, features = beside("barcodes")[0].to_numpy(), beside("features", "genes")
        counts = mmread(matrix)
    return _from_10x(counts, barcodes, features, matrix, options)
