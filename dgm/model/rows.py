"""Facts about the observations that are not measurements."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Rows:
    """Each fact has one entry for each row. With none, the rows are independent and alike."""

    subject: np.ndarray | None = None  # 0, 1, 2...; rows with the same number are repeated measures
    time: np.ndarray | None = None  # in any unit
    weight: np.ndarray | None = None  # a row's precision, relative to the others'
    seen: np.ndarray | None = None  # the share of its cells that were recorded, if others have been imputed

    def sequence(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in order of subject and time and, for each, how many of its subject's come before it."""
        keys = [fact for fact in (self.time, self.subject) if fact is not None]
        order, position = np.lexsort(keys) if keys else np.arange(n), np.arange(n)
        if self.subject is None:
            return order, position
        return order, position - np.searchsorted(self.subject[order], self.subject[order])

    @property
    def are_dependent(self) -> bool:
        return self.subject is not None or self.time is not None

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(**{name: fact[rows] for name, fact in vars(self).items() if fact is not None})
