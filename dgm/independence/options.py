"""The options that choose a test."""

from dataclasses import dataclass
from typing import Any

import click

from dgm.options import choice, option

GAUSSIAN_TESTS = ("fisher-z", "t", "gaussian-lr")
CATEGORICAL_TESTS = ("g2-sparse", "g2", "chi2")
TESTS = ("auto", *GAUSSIAN_TESTS, *CATEGORICAL_TESTS, "conditional-gaussian")


class _NameOrFunction(click.Choice):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if callable(value) else super().convert(value, param, ctx)


@dataclass(frozen=True)
class IndependenceOptions:
    test: Any = option(
        "auto",
        _NameOrFunction(TESTS, case_sensitive=False),
        "The conditional-independence test. The default follows the columns' types.",
    )
    degrees: str = option(
        "observed",
        choice("observed", "all"),
        "Which cells of a table of categories count towards its degrees of freedom. The default is observed.",
    )
    rows_per_cell: float = option(
        0.0,
        click.FloatRange(0, 1e9),
        "A table of categories with fewer rows per cell than this counts as independent. The default is 0.",
    )
