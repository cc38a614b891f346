import errno
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from dgm import InputError
from dgm.engine.files import (
    atomic_write,
    load_arrays,
    load_record,
    read_text,
    save_arrays,
    save_record,
    stored_checksum,
)


def test_every_cut_and_every_flipped_byte_is_noticed(tmp_path):
    path = tmp_path / "unit.npz"
    save_arrays(path, {"a": np.arange(3), "b": np.eye(2)})
    whole = path.read_bytes()
    assert load_arrays(path)["b"].tolist() == np.load(path)["b"].tolist() == [[1, 0], [0, 1]]
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            assert load_arrays(path) is None


def test_a_file_of_zeros_is_noticed(tmp_path):
    for size in (0, 4, 4096):
        (tmp_path / "unit.npz").write_bytes(bytes(size))
        assert load_arrays(tmp_path / "unit.npz") is None


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("file", "old")]


def test_a_newer_record_is_refused(tmp_path):
    save_record(path := tmp_path / "run.json", {"a": 1})
    assert load_record(path) == {"a": 1}
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer version"):
        load_record(path)


def test_a_file_that_another_node_replaced_is_read_again(tmp_path, monkeypatch):
    save_record(tmp_path / "a.json", {"a": 1})
    save_arrays(tmp_path / "a.npz", {"a": 1})
    opened, calls = Path.open, itertools.count(1)

    def stale_twice_in_three(*arguments, **options):
        if next(calls) % 3:
            raise OSError(errno.ESTALE, "Stale file handle")
        return opened(*arguments, **options)

    monkeypatch.setattr(Path, "open", stale_twice_in_three)
    assert load_record(tmp_path / "a.json") == load_arrays(tmp_path / "a.npz") == {"a": 1}
    assert '"a": 1' in read_text(tmp_path / "a.json") and len(stored_checksum(tmp_path / "a.npz")) == 4
