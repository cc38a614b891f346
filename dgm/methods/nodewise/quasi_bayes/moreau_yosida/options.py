"""The options that only the Moreau-Yosida sampler takes. None means the default."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from dgm.options import POSITIVE, Either, choice, option


def _read(path: Path) -> Any:
    from scipy.io import mmread

    from dgm.data.readers.delimited import read_rows

    return (
        mmread(path)
        if path.suffix.lower() == ".mtx"
        else [row[0] if len(row) == 1 else row for _, row in read_rows(path)]
    )


class Diagonal(click.ParamType):
    """Positive numbers, as a sequence, a square matrix or a file of either.

    They are read at once, so that a run's settings hold the numbers and not a path.
    """

    name = "diagonal"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        import numpy as np

        try:
            value = _read(Path(value)) if isinstance(value, str | os.PathLike) else value
            value = value if hasattr(value, "diagonal") else np.asarray(value, float)
            is_square = value.ndim == 2 and value.shape[0] == value.shape[1]
            numbers = np.asarray(value.diagonal() if is_square else value, float)
        except (OSError, ValueError) as error:
            self.fail(f"it takes one number per line, or a Matrix Market file. {error}")
        if numbers.ndim != 1 or not (np.isfinite(numbers) & (numbers > 0)).all():
            self.fail("it takes one positive number per column.")
        return tuple(numbers.tolist())


@dataclass(frozen=True)
class MoreauYosidaOptions:
    gamma0: float | None = option(
        None,
        click.FloatRange(0, 0.25, min_open=True),
        "For the moreau-yosida sampler, the envelope's smoothing, in (0, 0.25]. Smaller is closer to the "
        "exact posterior.",
    )
    rho: float | str | None = option(
        None,
        Either("a positive number, learned or theory", choice("learned", "theory"), POSITIVE),
        "For the moreau-yosida sampler, the rate of the Laplace slab: learned (the default), theory or a "
        "number.",
    )
    diagonal: tuple[float, ...] | None = option(
        None,
        Diagonal(),
        "For the moreau-yosida sampler, a file with the precision matrix's diagonal, if it is known.",
    )
    start: str | None = option(
        None,
        choice("lasso", "empty"),
        "For the moreau-yosida sampler, where the first chain starts. The default is lasso.",
    )
