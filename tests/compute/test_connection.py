import socket

import pytest

import latml
from latml.compute.batch.profiles import Size, load_profile
from latml.compute.cluster.folder import ClusterFolder


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def made(name):
    folder = ClusterFolder.named(name)
    folder.create(load_profile("local"), Size(1, 1))
    return folder


def test_the_cluster_must_be_unambiguous(account):
    with pytest.raises(latml.LatmlError, match="latml cluster start"):
        latml.connect()
    assert made("..").path.parent == made("a/b").path.parent == account.home / "clusters"
    for name in (None, "c"):
        with pytest.raises(latml.LatmlError, match=r"there are: \.\., a/b"):
            latml.connect(name)


def test_a_stale_cluster_is_called_dead(account, closed_port):
    contact = {"address": f"tls://127.0.0.1:{closed_port}", "host": socket.gethostname()}
    made("old").write("contact", contact)
    with pytest.raises(latml.LatmlError, match="'old' is no longer running"):
        latml.connect()


def test_credentials_that_others_can_reach_are_refused(account):
    made("open").path.chmod(0o750)
    with pytest.raises(latml.LatmlError, match="yours alone"):
        latml.connect()


def test_a_bad_address_or_file_is_named(account, closed_port):
    with pytest.raises(latml.LatmlError, match=f"{closed_port}.*refused"):
        latml.connect(f"tcp://127.0.0.1:{closed_port}")
    with pytest.raises(latml.LatmlError, match="cannot use a Dask scheduler"):
        latml.connect("tcp://127.0.0.1:port")
    with pytest.raises(latml.LatmlError, match="scheduler file"):
        latml.connect(account.folder / "missing.json")
