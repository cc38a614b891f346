"""Choosing the test for a table, and running a single one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.options import ReadOptions
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.independence.options import CATEGORICAL_TESTS, GAUSSIAN_TESTS, IndependenceOptions
from dgm.independence.tester import Outcome, Tester
from dgm.model.ordinal import ordered_columns
from dgm.options import flag, parse, specs


def chosen_test(table: Table, options: IndependenceOptions) -> Any:
    """The name or function that `options.test` stands for, if it suits the columns."""
    test, continuous = options.test, table.kinds == "continuous"
    if callable(test):
        if table.covariance_of:
            raise InputError("A test function needs the rows of the data, not their covariance.")
        return test
    if not continuous.all() and continuous.any():
        continuous &= table.cached(moments).sd > 0  # a constant column suits every test
    if test in ("auto", "conditional-gaussian"):
        numbers = continuous.any() or table.cached(ordered_columns).any()
        with_categories = "conditional-gaussian" if numbers else "g2-sparse"
        test = "fisher-z" if (table.kinds == "continuous").all() else with_categories
    if test in CATEGORICAL_TESTS and continuous.any():
        raise InputError(
            f"The test {test} takes categories, and {listing(table.names[continuous])} are continuous. "
            "Cut them into levels with --discretise, or leave --test out."
        )
    if test in GAUSSIAN_TESTS and (nominal := table.kinds == "nominal").any():
        raise InputError(
            f"The test {test} takes numbers, and {listing(table.names[nominal])} are unordered categories. "
            "Leave --test out."
        )
    if test in GAUSSIAN_TESTS and (options.degrees != "observed" or options.rows_per_cell):
        raise InputError(
            f"--degrees and --rows-per-cell are for tests on categories, and the test is {test}."
        )
    return test


def make_tester(table: Table, options: IndependenceOptions) -> Tester:
    """For options whose `test` comes from `chosen_test`. Each kind's imports wait until it is used."""
    if callable(options.test):
        from dgm.independence.functions import FunctionTester

        return FunctionTester(table, options.test)
    if options.test in GAUSSIAN_TESTS:
        from dgm.independence.gaussian import GaussianTester

        return GaussianTester(table, options.test)
    from dgm.independence.categorical import CategoricalTester

    name = options.test if options.test in CATEGORICAL_TESTS else "g2-sparse"
    categorical = CategoricalTester(table, name, options.degrees == "all", options.rows_per_cell)
    if options.test in CATEGORICAL_TESTS:
        return categorical
    from dgm.independence.mixed import MixedTester

    return MixedTester(table, categorical)


def ci_test(data: Any, x: Any, y: Any, given: Any = (), **options: Any) -> Outcome:
    """Test whether two columns are independent given others.

    Parameters
    ----------
    data : DataFrame, array or path
        Anything that `dgm.fit` reads. Rows with a missing value in the columns used are left out.
    x, y : str
        The two columns.
    given : str or list of str
        The columns to condition on.
    **options
        `test`, `degrees` and `rows_per_cell`, as for the method pc, and the options for reading.

    Examples
    --------
    >>> data = dgm.simulate(n=2000, p=3, graph="band", degree=2).data  # v0 - v1 - v2
    >>> dgm.independence.ci_test(data, "v0", "v1", given="v2").p_value < 0.001
    True
    """
    from dgm.data.sources import open_table

    if unknown := [
        flag(name) for name in options if name not in specs(IndependenceOptions) | specs(ReadOptions)
    ]:
        raise InputError(f"A test does not take {', '.join(unknown)}.")
    given = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    names = [str(name) for name in (x, y, *given)]
    if len(set(names)) < len(names):
        raise InputError(f"A variable may appear only once among x, y and given: {listing(names)}.")
    reading = parse(ReadOptions, options)
    if (
        isinstance(data, pd.DataFrame)
        and reading == ReadOptions()
        and data.columns.isin(names).sum() == len(names)
    ):
        data = data[names]  # spares checking all the other columns
    table = _complete_rows(open_table(data, reading), names)
    chosen = parse(IndependenceOptions, options)
    tester = make_tester(table, replace(chosen, test=chosen_test(table, chosen)))
    return tester.outcome(0, 1, range(2, len(names)))


def _complete_rows(table: Table, names: list[str]) -> Table:
    numbers = {name: j for j, name in enumerate(table.names)}
    if unknown := [name for name in names if name not in numbers]:
        raise InputError(f"The data has no variable {listing(unknown)}. It has {listing(table.names)}.")
    wanted = [numbers[name] for name in names]
    values = np.concatenate([block[:, wanted] for _, block in table.batches()])
    values = values[wanted] if table.covariance_of else values[~np.isnan(values).any(axis=1)]
    if len(values) < 2:
        raise InputError(f"Fewer than two rows have values for all of {listing(names)}.")
    return Table(values, tuple(table.columns[j] for j in wanted), covariance_of=table.covariance_of)
