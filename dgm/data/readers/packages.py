"""The files of SPSS, Stata, SAS and Weka, which declare their columns' labels and missing values."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from dgm.data.names import clean
from dgm.data.options import ReadOptions
from dgm.data.readers.extras import extra
from dgm.data.readers.objects import from_frame
from dgm.data.readers.sheet import Declared, Sheet
from dgm.errors import InputError

READSTAT = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
SHARED_SCALE = 3  # value labels that this many columns share are those of a rating scale


def from_readstat(path: Path, options: ReadOptions) -> Sheet:
    """A column keeps its codes, so that they give the order. If each has a label, that names its level."""
    pyreadstat = extra("pyreadstat", path)
    read = getattr(pyreadstat, f"read_{READSTAT[path.suffix.lower()]}")
    try:
        frame, about = read(path, **({"encoding": options.encoding} if options.encoding else {}))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Is it whole, and of the kind that its name says?"
        ) from None
    sheet = from_frame(frame, options, str(path))
    sheet.labels = {name: clean(label) for name, label in about.column_names_to_labels.items() if label}
    uses = Counter(tuple(labels.items()) for labels in about.variable_value_labels.values())
    for name, labels in about.variable_value_labels.items():
        j, seen = frame.columns.get_loc(name), frame[name].dropna().unique()
        seen = [code for code in seen if code != "" and code not in sheet.vocabulary.missing_numbers]
        if len({labels[code] for code in seen if code in labels}) == len(seen):
            sheet.vocabulary.typed[j] = {sheet.vocabulary.token(str(code)): labels[code] for code in seen}
            # SPSS calls any column with few values nominal until its user says otherwise.
            if about.variable_measure.get(name) == "nominal" and uses[tuple(labels.items())] < SHARED_SCALE:
                sheet.declared[j] = Declared("nominal")
    return sheet


def from_arff(path: Path, options: ReadOptions) -> Sheet:
    from scipy.io import arff

    try:
        with path.open(encoding=options.encoding or "utf-8-sig") as file:
            records, about = arff.loadarff(file)
    except (OSError, ValueError, IndexError, StopIteration, NotImplementedError) as error:
        raise InputError(f"Cannot read {path} as dense ARFF in ASCII: {error}. Save it as CSV.") from None
    columns = {}
    for name in about.names():
        (kind, states), cells = about[name], records[name]
        if kind == "nominal":
            # Weka's files often declare {yes,no}, which must not make "no" count as 1.
            order = pd.Index(states if len(states) > 2 else sorted(states))
            cells = pd.Categorical.from_codes(order.get_indexer(np.char.decode(cells)), order)
        columns[name.strip("'\"")] = cells
    return from_frame(pd.DataFrame(columns), options, str(path))
