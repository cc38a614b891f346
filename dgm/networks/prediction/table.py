"""From a user's table to a table of predictions."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.options import OF_NEW_ROWS, EveryRow
from dgm.data.readers.dates import seconds_of, seconds_of_words
from dgm.data.readers.sentinels import CODES, FAMILY, far_codes, is_among
from dgm.data.readers.vocabulary import WORD, Vocabulary
from dgm.errors import DgmWarning, InputError, listing
from dgm.model.lags import History, earlier_rows, lagged_name
from dgm.model.roles import subject_numbers
from dgm.model.rows import Rows
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Gaussian, Node
from dgm.networks.observations import encode
from dgm.networks.prediction.rows import predict_rows
from dgm.networks.sampling import draw
from dgm.options import parse


def _read(data: Any, reading: Mapping[str, Any]) -> pd.DataFrame:
    if unknown := reading.keys() - OF_NEW_ROWS:
        raise InputError(
            f"Predicting does not take {listing(sorted(unknown))}. It takes {listing(OF_NEW_ROWS, 20)}."
        )
    if isinstance(data, pd.DataFrame) and all(value is None for value in reading.values()):
        return data.rename(columns=str)
    from dgm.data.sources import read_frame

    return read_frame(data, parse(EveryRow, reading))


def _respelled(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """A heading stands for a name that has no column, and that it matches but for case and spaces."""
    wanted = {name.strip().casefold(): name for name in names if name not in frame}
    return frame.rename(
        columns=lambda name: name if name in names else wanted.get(name.strip().casefold(), name)
    )


def _without_markers(node: Node, column: pd.Series, vocabulary: Vocabulary) -> pd.Series:
    """Text as a fit reads it: a mark such as NA, * or - is a missing value, unless it is a state."""
    if column.dtype.kind != "O":
        return column
    codes, labels = pd.factorize(column)

    def read(label: Any) -> Any:
        if not isinstance(node, Gaussian) and node.find(label) is not None:
            return label
        token = vocabulary.token(str(label))
        if np.isnan(token) or str(label).strip().casefold() in vocabulary.placeholders:
            return None
        return token if token < WORD else label

    if (cells := list(map(read, labels))) == list(labels):
        return column
    return pd.Series(np.array([*cells, None], object)[codes])


def _times(column: pd.Series, date_order: str | None) -> np.ndarray:
    if column.dtype.kind == "M":
        times = seconds_of(column)
    elif np.isnan(times := pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)).all():
        times = seconds_of_words(list(map(str, column)), date_order)
    if unread := int(np.isnan(times).sum()):
        raise InputError(
            f"{column.name!r} gives the time, and is no number or date in {unread:,} of the rows."
        )
    return times


def _past(
    frame: pd.DataFrame, cells: Mapping[str, np.ndarray], history: History, date_order: str | None
) -> dict[str, np.ndarray]:
    """The lagged variables, from the rows before. As in a fit, they never cross subjects or gaps in time."""
    if not history.lags or (history.subject is not None and history.subject not in frame):
        return {}
    subject = time = None
    if history.subject is not None:
        codes = pd.factorize(frame[history.subject])[0]
        subject = subject_numbers(np.where(codes < 0, np.nan, codes))
    if history.time is not None and history.time in frame:
        time = _times(frame[history.time], date_order)
    earlier = earlier_rows(Rows(subject, time), len(frame), history.lags)
    return {
        lagged_name(name, lag): np.append(column, np.nan)[earlier[lag]]
        for name, column in cells.items()
        for lag in range(1, history.lags + 1)
    }


def _sentinels(network: Factorisation, name: str, values: np.ndarray, kept: list[float]) -> np.ndarray:
    """Codes such as -999, as a fit finds them. The network gives the usual range, since rows may be few."""
    if (
        name not in network.gaussian
        or not len(large := values[abs(values) >= CODES[0]])
        or not is_among(large, CODES).any()
    ):
        return values[:0]
    usual = network.gaussian[name].to_values(draw(network, [name], {}, 1000, seed=0)[0][name])
    suspects = values[is_among(values, FAMILY) & ~is_among(values, kept)]
    codes = far_codes(*np.unique(np.append(usual, suspects), return_counts=True))
    return codes[np.isin(codes, suspects)]


def _cells(
    network: Factorisation, frame: pd.DataFrame, names: Sequence[str], options: EveryRow, cautions: list[str]
) -> dict[str, np.ndarray]:
    vocabulary, cells = Vocabulary(options), {}
    kept = vocabulary.numbers(options.not_missing)
    for name in names:
        node = network.nodes[name]
        cells[name], unseen = encode(node, _without_markers(node, frame[name], vocabulary))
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
    return cells


def predict(
    network: Factorisation, data: Any, variable: str, seed: int, reading: Mapping[str, Any]
) -> pd.DataFrame:
    if network.adjusted_for and not network.unadjusted:
        raise InputError(
            f"This network is of what is left after adjusting for {listing(network.adjusted_for)}, and its "
            "run was too wide to keep one of the recorded values. To predict, fit fewer columns, or fit "
            "without adjusting."
        )
    history, network = network.history, network.unadjusted or network
    target, cautions = network[variable].name, list[str]()
    known = dict.fromkeys([*network, *filter(None, [history.subject, history.time])])
    frame, others = _respelled(_read(data, reading), known), [name for name in network if name != target]
    used = known if history.lags else dict.fromkeys(others)  # the target's earlier rows are its past
    if repeated := [name for name in frame.columns[frame.columns.duplicated()].unique() if name in used]:
        raise InputError(f"The data have more than one column called {listing(repeated)}. Keep one.")
    present = [name for name in network if name in used and name in frame]
    options = parse(EveryRow, reading)
    cells = _cells(network, frame, present, options, cautions)
    cells = _past(frame, cells, history, options.date_order) | cells
    cells = {name: cells[name] for name in others if name in cells}
    if others and not cells:
        raise InputError(
            f"The data have none of the variables that predict {target!r}: {listing(others)}. "
            f"Their columns are {listing(frame.columns)}."
        )
    if absent := [name for name in others if name not in cells]:
        cautions.insert(0, f"The data have no column for {listing(absent)}, taken as missing in every row.")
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
