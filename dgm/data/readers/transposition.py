"""A sheet whose rows are variables is turned round. Some of its columns may describe them."""

import re

import numpy as np

from dgm.data.names import find, numbered
from dgm.data.options import ReadOptions
from dgm.data.readers.sheet import Sheet, dense
from dgm.data.readers.vocabulary import WORD
from dgm.data.table import Lazy
from dgm.errors import listing

# What tables of genes call the numbers that are no sample.
_DESCRIPTION = re.compile(
    r"(gene[ ._]?)?(length|width|start|end|stop|chr|chromosome|id)|entrez.*|total|sum|mean|average|basemean",
    re.IGNORECASE,
)


def _columns(sheet: Sheet, which: np.ndarray) -> np.ndarray:
    return dense(sheet.cells[:, which[0] : which[-1] + 1]).T[which - which[0]]


def _texts(sheet: Sheet, among: np.ndarray) -> np.ndarray:
    """Which of these columns hold text, such as gene symbols, in what is otherwise a table of numbers."""
    is_text = np.array([sheet.is_declared(j, "text") for j in among.tolist()], bool)
    if sheet.vocabulary.words and sheet.n:
        first = sheet.read(sheet.split(slice(None))[0])[:, among]
        share = (first >= WORD).sum(axis=0) / np.maximum((first == first).sum(axis=0), 1)
        if 2 * (share < 0.1).sum() > len(among):
            is_text |= share > 0.5
    return is_text


def _labels(sheet: Sheet, names: list[str], texts: np.ndarray) -> dict[str, str]:
    """From the first of the columns of text that tells most variables apart."""
    for tokens in _columns(sheet, texts) if len(texts) else ():
        known = np.flatnonzero(tokens == tokens)
        if 2 * len(np.unique(tokens[known])) > len(known):
            return {names[i]: str(sheet.vocabulary.label(float(tokens[i]))) for i in known}
    return {}


def transposed(sheet: Sheet, options: ReadOptions) -> tuple[Sheet, tuple[str, ...]]:
    """Also returns those entries of --drop that named none of the old columns."""
    found = find(options.drop, sheet.names)
    among = np.setdiff1d(np.arange(len(sheet.names)), [j for some in found.values() for j in some])
    describes = is_text = _texts(sheet, among)
    if not options.as_is:
        describes = is_text | np.array([bool(_DESCRIPTION.fullmatch(sheet.names[j])) for j in among], bool)
    kept, names = among[~describes], sheet.row_names or numbered(sheet.n)
    labels = _labels(sheet, names, among[is_text])
    if not sheet.row_names and len(set(labels.values())) == sheet.n:  # the names are in a later column
        names, labels = list(labels.values()), {}
    notes = [*sheet.notes, "Transposed the table: each of its rows is a variable."]
    if describes.any():
        notes.append(
            "These columns describe the variables, and are not observations: "
            f"{listing(map(sheet.title, among[describes]))}."
        )
    if sheet.is_sparse:
        cells = sheet.cells[:, :].T.tocsr()[kept]
    else:
        cells = Lazy((len(kept), sheet.n), lambda rows: _columns(sheet, kept[rows]))
    sheet.vocabulary.forget_columns()
    turned = Sheet(
        sheet.origin,
        names,
        cells,
        sheet.vocabulary,
        [sheet.names[j] for j in kept],
        notes=notes,
        labels=labels,
        about_rows=sheet.about_columns and sheet.about_columns.with_rows(kept),
    )
    return turned, tuple(entry for entry, some in found.items() if not some)
