import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from latml.compute import checkpoints
from latml.compute.checkpoints import Checkpoints
from latml.compute.execution import run
from latml.compute.tasks import task
from latml.errors import LatmlError

calls = []


def scaled(values, factor):
    calls.append(factor)
    return {"values": values * factor, "count": len(values)}


def compute(folder, values=(1.0, 2.0), factor=2):
    """The result, and whether it was computed."""
    calls.clear()
    graph = task("scale", scaled, np.array(values), factor, checkpoint=Checkpoints(folder))
    return run(graph, "scaling")["values"].tolist(), bool(calls)


def test_only_the_same_data_options_and_code_reuse_a_result(tmp_path, monkeypatch):
    assert compute(tmp_path) == ([2, 4], True)
    assert compute(tmp_path) == ([2, 4], False)
    assert compute(tmp_path, values=(1.0, 3.0)) == ([2, 6], True)
    assert compute(tmp_path, factor=3) == ([3, 6], True)
    monkeypatch.setattr(checkpoints, "code_version", lambda: "another")
    assert compute(tmp_path) == ([2, 4], True)


def test_no_truncation_or_changed_byte_gives_a_wrong_result(tmp_path):
    kept = Checkpoints(tmp_path)
    right = kept.keep("key", scaled, np.arange(3.0), 2)
    whole = kept.path("key").read_bytes()
    for place in range(len(whole)):
        kept.path("key").write_bytes(whole[:place])
        assert kept.load("key") is None
        kept.path("key").write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        if (loaded := kept.load("key")) is not None:
            np.testing.assert_equal(loaded, right)


def test_a_truncated_checkpoint_is_recomputed_and_mended(tmp_path):
    compute(tmp_path)
    (file,) = tmp_path.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:-30])
    assert compute(tmp_path) == ([2, 4], True)
    assert compute(tmp_path) == ([2, 4], False)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_is_never_unpickled(tmp_path):
    compute(tmp_path)
    (file,) = tmp_path.rglob("*.npz")
    payload = Touches(tmp_path / "ran")
    with zipfile.ZipFile(file, "w") as archive, archive.open("values.npy", "w") as member:
        archive.comment = b"1"
        np.save(member, np.array([payload], dtype=object))
    assert compute(tmp_path) == ([2, 4], True)
    file.write_bytes(pickle.dumps(payload))
    assert compute(tmp_path) == ([2, 4], True)
    assert not payload.path.exists()


def test_a_kept_task_needs_none_of_its_inputs(tmp_path):
    def graph():
        inner = task("input", np.ones, 2)
        return task("scale", scaled, inner, 2, checkpoint=Checkpoints(tmp_path))

    assert len(graph().dask) == 2
    run(graph(), "scaling")
    assert len(graph().dask) == 1


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LatmlError, match=r"cannot write a checkpoint in .*file"):
        compute(tmp_path / "file")
