import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from sites import Site, until

LOCAL_SLURM = Path(__file__).resolve().parents[2] / "deploy" / "local-slurm.sh"


@pytest.fixture
def account(tmp_path, monkeypatch):
    """A user on a machine that need not have a batch system."""
    site = Site(tmp_path)
    monkeypatch.setenv("LATML_HOME", str(site.home))
    yield site
    site.close()


@pytest.fixture(scope="session")
def slurm_conf():
    """A real Slurm with two nodes of four cores."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    for program in ("slurmctld", "slurmd", "sbatch", "munged"):
        if not shutil.which(program, path=path):
            pytest.skip(f"needs Slurm, but {program} is not installed; see deploy/local-slurm.sh")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("a test Slurm stays on loopback only if the host name resolves to it")
    settings = {"NODES": 2, "CPUS": 4, "PORT": 20000 + os.getpid() % 3000 * 3}
    env = {**os.environ, **{f"LOCAL_SLURM_{key}": str(value) for key, value in settings.items()}}
    # munged refuses pytest's folders, which others cannot enter.
    with tempfile.TemporaryDirectory(prefix="latml-slurm-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        subprocess.run([LOCAL_SLURM, "start", folder], env=env, check=True)
        yield f"{folder}/slurm.conf"
        subprocess.run([LOCAL_SLURM, "stop", folder], env=env, check=True)


@pytest.fixture
def site(slurm_conf, account, monkeypatch):
    """A user on a login node of that Slurm."""
    monkeypatch.setenv("SLURM_CONF", slurm_conf)
    yield account
    account.slurm("scancel", "--partition=debug")
    until(lambda: not account.jobs())
