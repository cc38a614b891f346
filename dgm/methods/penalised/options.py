"""The options of the penalised methods."""

from dataclasses import dataclass

import click

from dgm.errors import InputError
from dgm.options import FRACTION, POSITIVE, choice, flag, option

_SERVES = {"ebic_gamma": "ebic", "folds": "cv", "subsamples": "stars", "instability": "stars"}


@dataclass(frozen=True)
class PenaltyOptions:
    penalty: float | None = option(
        None,
        POSITIVE,
        "The penalty (lambda): a larger one gives fewer edges. The default is to choose it from the data.",
    )
    selection: str | None = option(
        None,
        choice("ebic", "cv", "stars"),
        "How to choose the penalty: by the extended BIC (the default), cross-validation or stability "
        "(StARS).",
    )
    ebic_gamma: float | None = option(
        None, click.FloatRange(0, 10), "The extended BIC's gamma: 0 is the plain BIC, and 1 is strict."
    )
    folds: int | None = option(None, click.IntRange(min=2), "Folds for --selection cv. The default is 5.")
    subsamples: int | None = option(
        None, click.IntRange(min=2), "Subsamples for --selection stars. The default is 20."
    )
    instability: float | None = option(
        None, FRACTION, "The instability that --selection stars accepts. The default is min(0.025, 8 / p)."
    )

    def __post_init__(self) -> None:
        for name in ("selection", *_SERVES):
            if getattr(self, name) is None:
                continue
            if self.penalty is not None:
                raise InputError(
                    f"--penalty fixes the penalty and {flag(name)} chooses it. Give one of them."
                )
            if name in _SERVES and _SERVES[name] != (self.selection or "ebic"):
                raise InputError(f"{flag(name)} applies only with --selection {_SERVES[name]}.")
