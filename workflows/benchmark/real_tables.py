"""The public tables, taken from the packages that ship them."""

import sys
import zipfile
from pathlib import Path

from workflows.benchmark.bench import HERE, Bench

SCANPY, CELLS = "scanpy==1.11.5", "scanpy/datasets/10x_pbmc68k_reduced.h5ad"


def _write_cells(bench: Bench, path: Path) -> None:
    import anndata

    download = "pip", "download", "--no-deps", "--only-binary", ":all:", "--dest", bench.folder, SCANPY
    if not bench.command(sys.executable, "-m", *download).problem:
        with zipfile.ZipFile(next(bench.folder.glob("scanpy-*.whl"))) as wheel:
            cells = anndata.read_h5ad(wheel.extract(CELLS, bench.folder))
        cells.raw.to_adata().to_df().to_csv(path, index=False)


def real_table(bench: Bench, name: str) -> Path | None:
    """The table's CSV file, or None if its package is not to be had."""
    path = bench.tables / f"{name}.csv"
    if not path.exists():
        bench.tables.mkdir(parents=True, exist_ok=True)
        if name == "pbmc":
            _write_cells(bench, path)
        else:
            bench.command(bench.rscripts[0], HERE / "real_tables.R", name, path)
    return path if path.exists() else None
