"""From a user's table to a table of predictions."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.options import EveryRow
from dgm.data.readers.sentinels import CODES, FAMILY, far_codes, is_among
from dgm.data.readers.vocabulary import Vocabulary
from dgm.errors import DgmWarning, InputError, listing
from dgm.networks.factorisation import Factorisation
from dgm.networks.observations import encode
from dgm.networks.prediction.rows import predict_rows
from dgm.networks.sampling import draw
from dgm.options import parse

READING = ("missing", "not_missing", "transpose", "header", "sheet", "decimal", "encoding", "layer")


def _read(data: Any, reading: Mapping[str, Any]) -> pd.DataFrame:
    if unknown := reading.keys() - READING:
        raise InputError(f"Predicting does not take {listing(sorted(unknown))}. It takes {listing(READING)}.")
    if isinstance(data, pd.DataFrame) and all(value is None for value in reading.values()):
        return data.rename(columns=str)
    from dgm.data.sources import read_frame

    return read_frame(data, parse(EveryRow, reading))


def _respelled(frame: pd.DataFrame, network: Factorisation) -> pd.DataFrame:
    """A heading stands for a variable that has no column, and that it matches but for case and spaces."""
    wanted = {name.strip().casefold(): name for name in network if name not in frame}
    return frame.rename(
        columns=lambda name: name if name in network.nodes else wanted.get(name.strip().casefold(), name)
    )


def _sentinels(network: Factorisation, name: str, values: np.ndarray, kept: list[float]) -> np.ndarray:
    """Codes such as -999, as a fit finds them. The network gives the usual range, since rows may be few."""
    if name not in network.gaussian or not is_among(values, CODES).any():
        return values[:0]
    usual = network.gaussian[name].to_values(draw(network, [name], {}, 1000, seed=0)[0][name])
    suspects = values[is_among(values, FAMILY) & ~is_among(values, kept)]
    codes = far_codes(*np.unique(np.append(usual, suspects), return_counts=True))
    return codes[np.isin(codes, suspects)]


def predict(
    network: Factorisation, data: Any, variable: str, seed: int, reading: Mapping[str, Any]
) -> pd.DataFrame:
    target, frame = network[variable].name, _respelled(_read(data, reading), network)
    counts, others = frame.columns.value_counts(), [name for name in network if name != target]
    if network.adjusted_for:
        raise InputError(
            f"This network describes residuals after adjusting for {listing(network.adjusted_for)}, so it "
            "cannot predict recorded values. Fit again without --covariates, --subject and --time."
        )
    if repeated := [name for name in others if counts.get(name, 0) > 1]:
        raise InputError(f"The data have more than one column called {listing(repeated)}. Keep one.")
    if len(absent := [name for name in others if name not in counts]) == len(others) > 0:
        raise InputError(
            f"The data have none of the variables that predict {target!r}: {listing(others)}. "
            f"Their columns are {listing(frame.columns)}."
        )
    cautions = (
        [f"The data have no column for {listing(absent)}, taken as missing in every row."] if absent else []
    )
    options, cells = parse(EveryRow, reading), {}
    kept = Vocabulary(options).numbers(options.not_missing)
    for name in (name for name in others if name in counts):
        cells[name], unseen = encode(network.nodes[name], frame[name])
        if unseen:
            cautions.append(
                f"{name!r} has no state {listing(unseen, 3)}, so those cells were taken as missing."
            )
        if len(codes := _sentinels(network, name, cells[name], kept)):
            cells[name] = np.where(np.isin(cells[name], codes), np.nan, cells[name])
            cautions.append(
                f"Read {', '.join(f'{x:.9g}' for x in codes)} as missing in {name!r}, whose usual values are "
                "far from that. --not-missing keeps a value."
            )
    figures, errors = predict_rows(network, target, cells, len(frame), seed)
    if impossible := int(np.isnan(figures[0]).sum()):
        cautions.append(
            f"The network gives {impossible:,} of the rows no chance, so their predictions are empty."
        )
    for caution in cautions:
        warnings.warn(caution, DgmWarning, stacklevel=3)
    if target in network.gaussian:
        table = pd.DataFrame({"mean": figures[0], "sd": np.sqrt(figures[1])}, frame.index)
    else:
        table = pd.DataFrame(figures.T, frame.index, list(network.discrete[target].states))
    table.attrs = {"error": float(np.fmax.reduce(errors, initial=0)), "warnings": cautions}
    return table
