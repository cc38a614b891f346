import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import dgm
from dgm.results import storage


def test_a_run_loads_as_it_was_saved(result, tmp_path):
    table = pd.DataFrame({"name": ["NA", "007", None], "count": [1, 2, 3], "ok": [True, False, True]})
    result.estimate.tables = {"own": table}
    result.estimate.info = {"penalty": np.float32(0.5), "sizes": np.arange(2)}
    result.estimate.rules = {"or": result.estimate.edges.assign(selected=True)}
    result.save(tmp_path)
    loaded = dgm.load(tmp_path)
    assert_frame_equal(loaded.edges(details=True), result.edges(details=True))
    assert_frame_equal(loaded.edges(rule="or"), result.edges(rule="or"))
    assert_frame_equal(loaded.tables["own"], table)
    assert loaded.info == {"penalty": 0.5, "sizes": [0, 1]}
    assert (loaded.columns, loaded.summary()) == (result.columns, result.summary())
    assert (loaded.precision() != result.precision()).nnz == 0


def test_folders_that_hold_no_result(tmp_path):
    with pytest.raises(dgm.InputError, match="does not exist"):
        dgm.load(tmp_path / "typo")
    with pytest.raises(dgm.InputError, match="is not a run"):
        dgm.load(tmp_path)
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(dgm.InputError, match="has not finished"):
        dgm.load(tmp_path)


def test_damage_is_an_error_or_changes_nothing(hostile, tmp_path):
    hostile.save(tmp_path)
    path = tmp_path / "result.npz"
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 37):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x5A]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert dgm.load(tmp_path).edges(top=99).equals(hostile.edges(top=99))
            except dgm.InputError as error:
                refused += "damaged" in str(error)
    assert refused > len(whole) // 37


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def test_a_foreign_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "result.npz", header=np.array([Trap()]))
    with pytest.raises(dgm.InputError, match="dgm did not write it"):
        dgm.load(tmp_path)


def test_a_newer_format_is_refused(empty, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        empty.save(tmp_path)
    with pytest.raises(dgm.InputError, match="Upgrade dgm"):
        dgm.load(tmp_path)
