"""A store gives back what went in, or an error."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import zarr

import dgm
from dgm import InputError
from dgm.data import store as stores
from dgm.data.chunks import Grid, read_names, write_names
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.data.table import Lazy, Table

rng = np.random.default_rng(2)
FRAME = pd.DataFrame(
    {"é": rng.normal(size=90), "zero": 0.0, "flag": rng.random(90) < 0.5, "dose": rng.choice([1, 5, 9], 90)}
).mask(rng.random((90, 4)) < 0.05)


@pytest.fixture
def store(tmp_path, small_memory):
    dgm.import_data(FRAME, tmp_path / "data.zarr")
    return tmp_path / "data.zarr"


def test_round_trip(store):
    direct, stored = (open_table(data, ReadOptions()) for data in (FRAME, store))
    stored = pickle.loads(pickle.dumps(stored))
    assert (stored.columns, stored.digest, stored.notes) == (direct.columns, direct.digest, direct.notes)
    np.testing.assert_array_equal(stored.read(), direct.read())


def test_the_layout_that_xarray_needs(store):
    group = zarr.open_group(store, mode="r")
    dimensions = {name: array.metadata.dimension_names for name, array in group.arrays()}
    assert dimensions == {"values": ("observation", "variable"), "variable": ("variable",)}
    assert group["variable"][:].tolist() == list(FRAME)


@pytest.mark.parametrize("chunk", [(7, 5), (3, 2), (1, 1), (4, 5)])
def test_zarr_and_dgm_read_each_other(tmp_path, chunk):
    cells, names = rng.normal(size=(7, 5)), ["", "é", "a\0b", "遺伝子" * 100]
    Grid.create(tmp_path / "ours", cells.shape, chunk, "variable").write(0, cells)
    write_names(tmp_path / "our-names", names)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "ours")[:], cells)
    assert zarr.open_array(tmp_path / "our-names")[:].tolist() == names

    checked = {"compressors": zarr.codecs.Crc32cCodec()}
    zarr.create_array(tmp_path / "theirs", data=cells, chunks=chunk, fill_value=np.inf, **checked)
    zarr.create_array(tmp_path / "their-names", shape=(4,), dtype=str, **checked)[:] = names
    assert read_names(tmp_path / "their-names") == names
    for key in (np.s_[:, :], np.s_[2:6, 1:4], np.s_[6:99, -1:], np.s_[3:3, :]):
        np.testing.assert_array_equal(Grid.open(tmp_path / "theirs")[key], cells[key])


def test_columns_of_a_store_can_be_chosen_and_retyped(store):
    options = ReadOptions(drop=("zero",), continuous=("dose",))
    assert open_table(store, options).digest == open_table(FRAME, options).digest


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE = {"lost": lambda path: path.unlink(), "cut": lambda path: path.write_bytes(path.read_bytes()[:9])}
DAMAGE |= {"emptied": lambda path: path.write_bytes(b""), "flipped": flip}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["values/c/1/0", "variable/c/0", "values/zarr.json", "zarr.json"])
def test_damage_is_an_error(store, damage, file):
    DAMAGE[damage](store / file)
    with pytest.raises(InputError, match="is damaged"):
        open_table(store, ReadOptions()).read()


def test_importing_again_mends_and_never_overwrites(store, tmp_path):
    (store / "values/c/1/0").unlink()
    dgm.import_data(FRAME, store)
    with pytest.raises(InputError, match="holds another table"):
        dgm.import_data(FRAME[1:], store)
    assert stores.open_store(store).read().shape == FRAME.shape
    for taken in (tmp_path, store / "zarr.json", store / "values"):
        with pytest.raises(InputError, match="is not a dgm store"):
            dgm.import_data(FRAME, taken)
    assert [path.name for path in tmp_path.iterdir()] == ["data.zarr"]


def test_a_failed_import_leaves_nothing(tmp_path):
    def fail(rows):
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        stores.write_store(
            Table(Lazy((9, 4), fail), open_table(FRAME, ReadOptions()).columns), tmp_path / "x"
        )
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(store):
    about = json.loads((store / "zarr.json").read_text())
    about["attributes"]["dgm"]["format_version"] += 1
    (store / "zarr.json").write_text(json.dumps(about))
    with pytest.raises(InputError, match="Upgrade dgm"):
        stores.open_store(store)


def test_the_command(run_dgm, tmp_path):
    FRAME.to_csv(tmp_path / "data.csv")
    done = run_dgm("import", "data.csv", "data.zarr", "--drop", "zero", cwd=tmp_path)
    assert "Read 90 rows and 3 variables" in done.stderr
    assert stores.open_store(tmp_path / "data.zarr").p == 3
