"""Text files that say what they are in their first lines: GCT, GEO's series matrix, and Tetrad's matrix."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dgm.data.options import ReadOptions
from dgm.data.readers.delimited import Lines, open_lines, read_blocks
from dgm.data.readers.objects import about_sheet
from dgm.data.readers.sheet import Declared, Sheet
from dgm.data.readers.tetrad import tetrad_covariance
from dgm.data.readers.text import read_text
from dgm.errors import InputError


def _fields(line: str) -> list[str]:
    return [field.strip().strip('"') for field in line.rstrip("\n").split("\t")]


def _genes_in_rows(
    path: Path, header: int, skipped: int, options: ReadOptions, scratch: Path | None
) -> Sheet:
    """The names of the samples are on the line `header`, and the genes start `skipped` lines below."""

    def table() -> Iterator[Lines]:
        for lines, fields in read_blocks(path, options.encoding, "\t", header)[1]:
            is_closing = np.asarray(pc.starts_with(pc.list_element(fields, 0), "!series_matrix"))
            kept = ((lines == header) | (lines > header + skipped)) & ~is_closing
            yield Lines(lines[kept], fields.filter(kept))

    reading = replace(options, header=header, transpose=True, decimal=options.decimal or "point")
    sheet = read_text(table(), "\t", str(path), reading, scratch, plain=True)
    return replace(sheet, notes=[], variables_in_rows=True)


def _about_samples(facts: dict[str, list[str]], sheet: Sheet, options: ReadOptions) -> Sheet | None:
    whole = {name: cells for name, cells in facts.items() if len(cells) == len(sheet.names)}
    return about_sheet(pd.DataFrame(whole), options, sheet.origin)


def _gct(path: Path, lines: Iterator[str], options: ReadOptions, scratch: Path | None) -> Sheet:
    """Line 2 counts the genes and the samples and, from version 1.3, the descriptions of each."""
    sizes = next(lines, "").split()
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise InputError(f"{path}, line 2: a GCT file gives its numbers of genes and samples there.")
    genes, samples, of_genes, of_samples = map(int, [*sizes, "1", "0"][:4])
    facts = {row[0]: row[1:] for row in map(_fields, islice(lines, 1, 1 + of_samples))}
    sheet = _genes_in_rows(path, 3, of_samples, options, scratch)
    if sheet.cells.shape != (genes, of_genes + samples):
        raise InputError(
            f"{path} announces {genes:,} genes and {samples:,} samples, but holds {sheet.n:,} and "
            f"{len(sheet.names) - of_genes:,}. Is the file whole? If you have cut it, correct line 2."
        )
    sheet.declared = dict.fromkeys(range(of_genes), Declared("text"))
    return replace(sheet, about_columns=_about_samples(facts, sheet, options))


def _series_matrix(path: Path, lines: Iterator[str], options: ReadOptions, scratch: Path | None) -> Sheet:
    above = list(takewhile(lambda line: not line.startswith("!series_matrix_table_begin"), lines))
    if len(list(islice(lines, 3))) < 3:
        raise InputError(f"{path} holds no measurements. GEO has them among the series' supplementary files.")
    facts: dict[str, list[str]] = {}
    for key, *cells in (_fields(line) for line in above if line.startswith("!Sample_")):
        if key.startswith("!Sample_characteristics"):  # each is "name: value", in an order that can vary
            for k, (name, _, value) in enumerate(cell.partition(": ") for cell in cells):
                if value:
                    facts.setdefault(name, [""] * len(cells))[k] = value
        elif len(set(cells)) > 1:
            facts.setdefault(key.removeprefix("!Sample_"), cells)
    sheet = _genes_in_rows(path, len(above) + 3, 0, options, scratch)
    return replace(sheet, about_columns=_about_samples(facts, sheet, options))


def from_dialect(path: Path, options: ReadOptions, scratch: Path | None) -> Sheet | None:
    """None for an ordinary table."""
    with open_lines(path, options.encoding) as lines:
        first = next(lines, "").strip().strip('"')
        if first in ("#1.2", "#1.3"):
            return _gct(path, lines, options, scratch)
        if first.startswith("!Series_"):
            return _series_matrix(path, lines, options, scratch)
        return tetrad_covariance(path, first, lines, options)
