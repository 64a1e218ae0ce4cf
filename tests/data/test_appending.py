"""An append rewrites only what it touches, and loses or exposes nothing of the user's."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from latml import LatmlError, open_ensemble, write_ensemble
from latml.data import atomic, zarr_groups
from latml.data.ensemble import as_ensemble
from latml.data.readers import Layout, import_files

pytestmark = pytest.mark.filterwarnings("error")
STORE = Path("s.zarr")


@pytest.fixture(autouse=True)
def _shards_of_four_configurations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(zarr_groups, "CHUNK_BYTES", 96)
    monkeypatch.setattr(zarr_groups, "SHARD_BYTES", 192)


def toy(configs):
    values = np.random.default_rng(0).normal(size=(2, len(configs), 2, 3))
    variables = {name: (("config", "source", "t"), x) for name, x in zip("tT", values, strict=True)}
    variables = {f"c{name}": x for name, x in variables.items()}
    return as_ensemble(xr.Dataset(variables, {"config": configs, "source": [0, 1], "t": [0, 1, 2]}))


def append(more):
    write_ensemble(more, "more.zarr", overwrite=True)
    import_files("more.zarr", STORE, Layout(), append=True)


def shards_rewritten_by(more):
    shutil.rmtree("before", ignore_errors=True)
    shutil.copytree(STORE, "before", copy_function=os.link)
    append(more)
    shards = sorted(STORE.glob("c[tT]/c.*"))
    return [shard.relative_to(STORE).as_posix() for shard in shards if shard.stat().st_nlink == 1]


def test_more_of_the_first_chain_and_late_rows_rewrite_only_their_shards():
    whole = toy([f"{chain}/{number}" for chain in "ab" for number in range(7)])
    late = (whole.config == "a/4") & (whole.source == 1)
    write_ensemble(whole.assign(ct=whole.ct.where(~late)).drop_sel(config=["a/2", "a/6"]), STORE)
    assert shards_rewritten_by(whole.sel(config=["a/2", "a/6"])) == ["cT/c.3.0.0", "ct/c.3.0.0"]
    assert shards_rewritten_by(whole[["ct"]].sel(config=["a/4"], source=[1])) == ["ct/c.0.0.0"]
    xr.testing.assert_identical(open_ensemble(STORE), whole)
    for rows in (2, slice(1, 9, 3), [6, 2]):
        xr.testing.assert_identical(open_ensemble(STORE).isel(config=rows), whole.isel(config=rows))
    alone = xr.open_zarr(STORE, consolidated=False)
    np.testing.assert_array_equal(alone.ct.sel(config=whole.config.values), whole.ct)


def test_any_sequence_of_appends_gives_the_whole():
    whole, rng = toy([f"{chain}/{n}" for chain in "ab" for n in range(8)]), np.random.default_rng(1)
    ids = [[f"x{n}" for n in sorted(rng.choice(9, 2, replace=False))] for _ in range(16)]
    whole = whole.assign_coords(source_id=(("config", "source"), np.array(ids, dtype=object)))
    first, second = np.split(rng.permutation(16), [10])
    write_ensemble(whole.isel(config=first, t=[1, 2], source=[1]), STORE)
    append(whole.isel(config=first, t=[0], source=[1]))  # a label before the others
    append(whole.isel(config=second))  # a further slot for sources
    for configs in np.split(first, 2):
        append(whole.isel(config=configs, source=[0]))  # a source that moves the stored one
    xr.testing.assert_equal(open_ensemble(STORE), whole)


def test_without_hard_links_the_shards_are_copied(monkeypatch):
    def link(file, name, **options):
        if "s.zarr/" in str(file):
            raise PermissionError
        os_link(file, name, **options)

    os_link, whole = os.link, toy(range(6))
    write_ensemble(whole.isel(config=slice(5)), STORE)
    monkeypatch.setattr(os, "link", link)
    append(whole.isel(config=[5]))
    xr.testing.assert_identical(open_ensemble(STORE), whole)


def test_an_append_does_not_bless_a_damaged_shard(monkeypatch):
    monkeypatch.setattr("latml.data.manifest._SMALL_BYTES", 0)
    write_ensemble(toy(range(8)), STORE)
    with (STORE / "ct/c.0.0.0").open("r+b") as shard:
        shard.seek(50)
        shard.write(b"damage")
    append(toy([9]))
    with pytest.raises(LatmlError, match="damaged"):
        open_ensemble(STORE).load()


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_users_files_stay(overwrite):
    write_ensemble(toy(range(5)), STORE)
    mine = [STORE / name for name in ("README", "ct/notes.txt", "logs/deep/c.0")]
    for file in mine:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(file.name)
    (STORE / "link").symlink_to("nowhere")
    write_ensemble(toy([9]), STORE, overwrite=True) if overwrite else append(toy([9]))
    assert [file.read_text() for file in mine] == [file.name for file in mine]
    assert (STORE / "link").readlink() == Path("nowhere")
    assert open_ensemble(STORE).sizes["config"] == (1 if overwrite else 6)
    with pytest.raises(LatmlError, match=r"your file .*README"):
        append(toy([9]).rename(ct="README"))


def test_group_mode_and_acl_stay_and_new_files_get_them():
    write_ensemble(toy(range(5)), STORE)
    groups = [4242] if os.geteuid() == 0 else os.getgroups()
    # Linux's form of u::rwx, u:4243:r-x, g::r-x, m::r-x, o::---
    entries = [(1, 7, -1), (2, 5, 4243), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    for path in (STORE, *STORE.rglob("*")):
        os.chown(path, -1, groups[-1])
        try:
            os.setxattr(path, "system.posix_acl_access", acl)
        except (AttributeError, OSError):
            pytest.skip("needs a file system with POSIX access control lists")
        path.chmod(0o2750 if path.is_dir() else 0o640)

    def rights():
        return {
            (path.stat().st_gid, path.stat().st_mode, os.getxattr(path, "system.posix_acl_access"))
            for path in (STORE, *STORE.rglob("*"))
        }

    before = rights()
    append(toy(range(5, 12)).rename(ct="new"))
    assert rights() == before


@pytest.mark.parametrize("name", ["a\\b", "\\chi", "a/b", "..", "zarr.json", "x" * 300])
def test_a_name_that_zarr_would_lose_is_refused(name):
    with pytest.raises(LatmlError, match="rename it"):
        write_ensemble(toy([1]).rename(ct=name), STORE)


def test_names_that_differ_only_in_case_are_both_kept():
    whole = toy([1, 2]).rename(cT="T").assign_coords(Source=3)
    write_ensemble(whole.isel(config=[0]), STORE)
    append(whole.isel(config=[1]))
    xr.testing.assert_identical(open_ensemble(STORE), whole)


def test_a_path_with_a_double_colon_is_a_path():
    write_ensemble(toy([1]), "beta::6.0/s::t.zarr")
    xr.testing.assert_identical(open_ensemble("beta::6.0/s::t.zarr"), toy([1]))
    assert [path.name for path in Path().iterdir()] == ["beta::6.0"]


def test_a_writer_that_has_lost_its_turn_publishes_nothing():
    write_ensemble(toy([1]), STORE)
    with (
        pytest.raises(LatmlError, match="another process"),
        atomic.replacing(STORE, overwrite=True) as fresh,
    ):
        atomic._clear_leftovers(STORE.resolve())  # what the next writer does first
        fresh.mkdir(parents=True)  # as Zarr would, on its next chunk
    xr.testing.assert_identical(open_ensemble(STORE), toy([1]))


WITHOUT_FLOCK = """
import errno, fcntl, sys
def refuse(*arguments): raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock = fcntl.lockf = refuse
from latml.cli import main
main()
"""


@pytest.mark.slow
def test_processes_without_flock_take_turns():
    whole = toy(range(12))
    for start in (0, 3, 6, 9):
        write_ensemble(whole.isel(config=slice(start, start + 3)), f"{start}.zarr")
    Path("0.zarr").rename(STORE)
    command = [sys.executable, "-c", WITHOUT_FLOCK, "import", "-o", STORE, "--append"]
    writers = [subprocess.Popen([*command, f"{start}.zarr"]) for start in (3, 6, 9)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    xr.testing.assert_equal(open_ensemble(STORE), whole)


def test_the_first_imports_options_serve_for_files_that_lack_a_variable():
    options = {"var": ["cheap=two", "dear=three"], "dims": ["cheap=t", "dear=tau"]}
    layout = Layout(**options, labels="dear.tau=6,8")
    np.savez("c.1.npz", two=np.ones(3), three=np.ones(2))
    np.savez("d.2.npz", two=np.full(3, 2.0))
    with pytest.raises(LatmlError, match="nothing matches 'three'"):
        import_files("d.{config}.npz", "other.zarr", layout)
    import_files("c.{config}.npz", STORE, layout)
    import_files("d.{config}.npz", STORE, layout, append=True)
    stored = open_ensemble(STORE)
    assert stored.cheap.values[:, 0].tolist() == [1, 2]
    np.testing.assert_equal(stored.dear.values[:, 0], [1, np.nan])
    mistyped = Layout(var=["cheap=two", "new=tree"], dims="t")
    with pytest.raises(LatmlError, match="nothing matches 'tree'"):
        import_files("d.{config}.npz", STORE, mistyped, append=True)
