"""Identifiers and dates stay beside the table, row for row, and serve the options that name them."""

import json

import numpy as np
import pandas as pd
import pytest

import dgm
from dgm import InputError
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.model.roles import named_columns

rng = np.random.default_rng(3)
FRAME = pd.DataFrame(rng.normal(size=(900, 3)), columns=list("abc"))
WHO = np.arange(900) // 3
DAYS = pd.Timestamp("2023-12-25") + pd.to_timedelta(rng.integers(60, size=900), "D")
SECONDS = (DAYS - pd.Timestamp("1970")).total_seconds()


def saved(frame, folder):
    frame.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


@pytest.mark.parametrize("ids", [7 * WHO[::-1], [f"secret-{k}" for k in WHO]])
def test_identifiers_are_numbered_and_follow_the_rows(ids, tmp_path, small_memory):
    frame = FRAME.assign(id=ids)
    frame.iloc[4, :3] = np.nan  # this row is left out
    frame.loc[7, "id"] = np.nan
    dgm.import_data(saved(frame, tmp_path), store := tmp_path / "data.zarr")
    assert "secret" not in json.dumps(json.loads((store / "zarr.json").read_text()))
    for data, options in [(frame, {}), (store, {}), (store, {"drop": ("a",)})]:
        about = open_table(data, ReadOptions(**options)).annotations
        assert [(c.name, c.kind, c.levels) for c in about.columns] == [("id", "nominal", ())]
        np.testing.assert_array_equal(
            about.read()[:, 0], np.delete(np.where(frame.id.isna(), np.nan, WHO), 4)
        )


FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%b %d, %Y", "%Y%m%d"]
FORMS += ["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%y %I:%M %p"]


@pytest.mark.parametrize("dates", [*(DAYS.strftime(form) for form in FORMS), SECONDS / 86_400 + 25_569])
def test_dates_in_text(dates, tmp_path):
    table = open_table(saved(FRAME.assign(date=dates), tmp_path), ReadOptions())
    np.testing.assert_array_equal(table.annotations.read()[:, 0], SECONDS)


@pytest.mark.parametrize("dates", [DAYS, DAYS.tz_localize("UTC").tz_convert("+02:00"), DAYS.date])
def test_dates_in_a_frame(dates):
    table = open_table(FRAME.assign(when=dates), ReadOptions())
    np.testing.assert_array_equal(table.annotations.read()[:, 0], SECONDS)
    assert table.digest == open_table(FRAME, ReadOptions()).digest


def test_the_order_of_day_and_month_is_not_guessed():
    frame = FRAME.assign(when=["01/02/2024", "02/01/2024"] * 450)
    table = open_table(frame, ReadOptions())
    assert table.annotations is None
    assert "--date-order" in " ".join(table.notes)
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date-order"):
        open_table(frame, ReadOptions(), roles={"time": ["when"]})
    for order, days in {"dmy": -30, "mdy": 30}.items():
        first, second = open_table(frame, ReadOptions(date_order=order)).annotations.read()[:2, 0]
        assert second - first == days * 86_400


@pytest.mark.parametrize("role", ["subject", "covariates", "groups"])
def test_a_named_column_may_have_any_number_of_levels(role):
    frame = FRAME.assign(family=[f"f{k}" for k in WHO])
    table = open_table(frame, ReadOptions(columns=("a,b",)), roles={role: ["family"]})
    assert "Left out" not in " ".join(table.notes)
    found, positions = named_columns(table, ["family", "b"], "--covariates")
    assert (found.names.tolist(), found.columns[1].levels, positions) == (
        ["b", "family"],
        (*range(300),),
        [1],
    )
    np.testing.assert_array_equal(found.read(), np.column_stack([FRAME.b, WHO]))


def test_as_is_leaves_nothing_out():
    table = open_table(FRAME.assign(k=range(900), id=WHO), ReadOptions(as_is=True))
    assert table.names.tolist() == ["a", "b", "c", "k", "id"]
    with pytest.raises(InputError, match="--drop"):
        open_table(FRAME.assign(who=[f"p{k}" for k in range(900)]), ReadOptions(as_is=True))


@pytest.mark.parametrize(
    "cells", [[f"1980-01-{13 + i % 9}" for i in range(899)] + ["about 1931"], ["01/02/31", "03/04/31"] * 450]
)
def test_a_note_quotes_no_unreadable_date(cells):
    notes = " ".join(open_table(FRAME.assign(born=cells), ReadOptions()).notes)
    assert "cannot serve as --time" in notes and "31" not in notes


def test_groups_that_look_like_identifiers_keep_their_names(tmp_path):
    data = FRAME.assign(site_id=[f"S{12 - i % 12}" for i in range(900)])
    table = open_table(data, ReadOptions(), roles={"groups": ["site_id"]})
    assert table.columns[-1].levels[int(table.read()[0, -1])] == "S12"
    dgm.import_data(data, tmp_path / "data.zarr")
    with pytest.raises(InputError, match="would have no names"):
        dgm.fit(tmp_path / "data.zarr", groups="site_id", workers=1)
