import h5py
import pytest

from latml import progress


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hdf5(tmp_path):
    """Write an HDF5 file of the given arrays."""

    def write(name, arrays):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(tmp_path / name, "w") as file:
            file.update(arrays)
        return name

    return write


@pytest.fixture
def said():
    """The lines that the user is told."""
    lines = []

    class Listener(progress.Reporter):
        say = staticmethod(lines.append)

    with progress.reporting(Listener()):
        yield lines
