"""What another user of the same machine can see of a running cluster."""

import os
import pwd
import shutil
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import Client, Security

import latml
from latml.compute.cluster.folder import ClusterFolder

pytestmark = pytest.mark.slow

# A profile that asks for all that Dask's defaults get wrong.
CARELESS = {
    "cores": 2,
    "processes": 2,
    "scheduler-options": {"dashboard_address": ":0", "protocol": "tcp://"},
    "worker-extra-args": ["--dashboard", "--protocol", "tcp"],
}
STRANGER = """
import http.client, sys
credentials, port = sys.argv[1:]
try:
    open(credentials)
except PermissionError:
    print("denied")
for method, path in [("GET", "/"), ("GET", "/status"), ("GET", "/status?token=guess"),
        ("GET", "/json/identity.json"), ("GET", "/info/main/logs.html"), ("GET", "/metrics"),
        ("GET", "/health"), ("GET", "/status/ws"), ("POST", "/api/v1/retire_workers")]:
    connection = http.client.HTTPConnection("127.0.0.1", int(port))
    connection.request(method, path, headers={"Cookie": f"latml-{port}=guess"})
    print(connection.getresponse().status)
"""


@pytest.fixture
def cluster(site, monkeypatch):
    """A running cluster, in a home that others may enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home).chmod(0o755)
        Path(home, "clusters").mkdir(mode=0o755)
        site.env["LATML_HOME"] = home
        monkeypatch.setenv("LATML_HOME", home)
        site.configure(**CARELESS)
        site.latml("cluster", "start", "--jobs", 1)
        with latml.connect() as client:
            client.wait_for_workers(2, timeout=120)
        yield ClusterFolder.find(None)
        site.latml("cluster", "stop")


def greeting(address, credentials=None):
    """What a Dask server sends first over TLS, which is nothing to a client it refuses."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if credentials:
        context.load_cert_chain(credentials)
    try:
        with context.wrap_socket(socket.create_connection(address, timeout=30)) as connection:
            return connection.recv(8)
    except (ssl.SSLError, ConnectionError):
        return b""


def test_every_listening_socket_is_protected(site, cluster):
    contact = cluster.read("contact")
    listening = {
        tuple(each.laddr)
        for process in site.processes()
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    }
    listening.remove(("127.0.0.1", urlsplit(contact["dashboard"]).port))
    assert len(listening) == 5  # the scheduler, two nannies and their workers
    for address in listening:
        assert greeting(address, cluster.credentials)
        assert not greeting(address)
    with pytest.raises(OSError):
        Client(contact["address"], security=Security.temporary(), timeout=2)
    with pytest.raises(OSError):
        Client(contact["address"].replace("tls", "tcp"), timeout=2)
    token = cluster.read("settings")["token"]
    assert not any(token in " ".join(process.cmdline()) for process in site.processes())


def test_a_second_unix_user_gets_nothing(cluster):
    python = shutil.which("python3", path="/usr/bin:/usr/local/bin")
    if os.getuid() or not python:
        pytest.skip("needs root, to act as a second user, and a Python that this user can run")
    nobody, contact = pwd.getpwnam("nobody"), cluster.read("contact")
    port = str(urlsplit(contact["dashboard"]).port)
    seen = subprocess.run(
        [python, "-c", STRANGER, cluster.credentials, port],
        user=nobody.pw_uid,
        group=nobody.pw_gid,
        extra_groups=[],
        cwd="/",
        capture_output=True,
        text=True,
        check=True,
    )
    assert seen.stdout.split() == ["denied", *["403"] * 9]
    assert cluster.credentials.stat().st_mode & 0o777 == 0o600
