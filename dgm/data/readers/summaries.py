"""Totals, means and the like below a table are not observations."""

import numpy as np

from dgm.data.readers.vocabulary import LARGEST, WORD, Vocabulary

MOST_ROWS = 12
JUDGED_COLUMNS = 60
SURE = frozenset(
    {"total", "totals", "grand total", "sum", "mean", "average", "median", "count", "variance", "minimum"}
    | {"maximum", "standard deviation", "std", "stdev", "std dev", "std deviation", "standard error"}
)
# These may also be a name or a place, so the numbers or a row above must bear them out.
DOUBTFUL = frozenset(
    {"n", "valid n", "sd", "se", "sem", "cv", "var", "avg", "min", "max", "range", "iqr", "q1", "q3"}
    | {"missing", "mode", "skewness", "kurtosis"}
)


def _moments(cells: np.ndarray) -> np.ndarray:
    """The count, the sum and the sum of squares of each column's numbers."""
    known = np.abs(cells) < LARGEST
    numbers, ones = np.where(known, cells, 0), np.ones(len(cells))
    return np.array([ones @ known, ones @ numbers, ones @ np.square(numbers)])  # quicker than sums


class Summaries:
    """Watches the rows go by, and then says how many at the end summarise the others."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.moments: np.ndarray | float = 0

    def add(self, block: np.ndarray) -> None:
        self.moments = self.moments + _moments(block[:, :JUDGED_COLUMNS])

    def count(self, tail: np.ndarray) -> int:
        """`tail` holds the last rows: enough of them to show which labels are those of observations."""
        tail = tail[:, :JUDGED_COLUMNS]
        labels = [self._label(tail, i) for i in range(len(tail))[1:][-MOST_ROWS:]]
        for count in range(len(labels), 0, -1):
            above = self.moments - _moments(tail[-count:])
            rows = list(zip(labels[-count:], tail[-count:], strict=True))
            opening = tail[-count, np.argmax(tail[-count] == tail[-count])]
            is_titled = rows[0][0] in SURE and opening >= WORD  # further right, such a word may be a remark
            if (is_titled or _summarises(*rows[0], tail[:-count], above)) and all(
                label in SURE | DOUBTFUL or _summarises(label, row, tail[:-count], above)
                for label, row in rows[1:]
            ):
                return count
        return 0

    def _label(self, tail: np.ndarray, i: int) -> str:
        """A row's first word, unless an earlier row has it too."""
        first = int(np.argmax(tail[i] >= WORD))
        if not WORD <= tail[i, first] < np.inf or tail[i, first] in tail[:i, first]:
            return ""
        return str(self.vocabulary.label(tail[i, first])).casefold().rstrip(":").replace(".", "")


def _summarises(label: str, row: np.ndarray, earlier: np.ndarray, moments: np.ndarray) -> bool:
    """Whether `row` holds a statistic of the rows above, which have these moments."""
    numeric = (np.abs(row) < LARGEST) & (moments[0] > 5)
    row, earlier, (count, total, squares) = row[numeric], earlier[:, numeric], moments[:, numeric]
    mean = total / count
    sd = np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1))
    # Only a sum that no one cell could be is evidence.
    beyond = np.abs(total) > np.fmax.reduce(np.abs(earlier), axis=0, initial=0)
    if (beyond & (np.abs(row - total) <= 1e-3 * np.abs(total))).sum() >= max(2, 0.8 * beyond.sum()):
        return True
    if len(row) > 2 and (row == count).all():
        return True
    if label in DOUBTFUL:
        low, high = np.fmin.reduce(earlier, axis=0), np.fmax.reduce(earlier, axis=0)
        fits = {"n": row == count, "min": row <= low, "max": row >= high}.get(label)
        if fits is not None:
            return len(row) > 1 and bool(fits.all())
    # With no label, a chance match must be out of the question: so whole numbers do not count.
    enough = len(row) > 1 if label in SURE | DOUBTFUL else ((row % 1 != 0) & (sd > 0)).sum() >= 3
    return bool(enough) and any(np.all(np.abs(row - value) <= 0.01 * sd) for value in (mean, sd))
