"""The shipped profiles, against stand-ins for commands of batch systems that CI does not have."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from latml.compute.batch.profiles import Size, load_profile
from latml.compute.batch.queues import BatchQueue
from latml.compute.batch.shell import path_on_node, preamble, words
from latml.compute.batch.systems import SYSTEMS
from latml.compute.cluster.folder import ClusterFolder
from latml.compute.cluster.worker import worker_script
from latml.errors import LatmlError

DEPLOY = Path(__file__).resolve().parents[3] / "deploy"
SUBMISSIONS = {
    "slurm": ("sbatch", "Project 12 has 34 hours left\nSubmitted batch job 71", "#SBATCH -t"),
    "pbs": ("qsub", "71.server", "#PBS -l walltime"),
    "lsf": ("bsub", "Job <71> is submitted to queue <normal>.", "#BSUB -W"),
    "sge": ("qsub", 'Your job 71 ("latml-worker") has been submitted', "#$ -l h_rt"),
    "htcondor": ("condor_submit", "1 job(s) submitted to cluster 71.", "RequestCpus"),
}
LISTINGS = {
    "slurm": "1|PENDING|Priority\n2|RUNNING|None\n3|TIMEOUT|TimeLimit\n",
    "pbs": "server:\nJob ID  Username Queue Jobname SessID NDS TSK Memory Time  S Time\n"
    "1.server  ann  workq  latml-work*  --  1  4  8gb 01:00 Q   -- \n"
    "2.server  ann  workq  latml-work* 812  1  4  8gb 01:00 R 00:03\n"
    "3.server  ann  workq  latml-work* 640  1  4  8gb 01:00 C 00:09\n",
    "lsf": "JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME\n"
    "1  ann  PEND  normal login - w Jan  2 10:00\n2  ann  RUN  normal login n1 w Jan  2 10:00\n"
    "3  ann  EXIT  normal login n1 w Jan  2 10:00\n",
    "sge": "job-ID prior name user state submit/start at\n------\n"
    "  1 0.00000 latml-work ann hqw 01/02/2025 10:00:00  1\n"
    "  2 0.55500 latml-work ann r   01/02/2025 10:00:00 all.q@n1 1\n"
    "  3 0.55500 latml-work ann Eqw 01/02/2025 10:00:00  1\n",
    "htcondor": "1.0 1 undefined\n2.0 2 undefined\n3.0 5 Failed to execute\n",
}


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_shipped_profile_gives_a_job_in_which_paths_stay_text(system, account, monkeypatch):
    command, answer, directive = SUBMISSIONS[system]
    program(account.folder / command, 'printf %s "$SAY"')
    monkeypatch.setenv("SAY", answer)
    monkeypatch.setenv("PATH", f"{account.folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(account.folder)
    echo = "import json, sys; print(json.dumps(sys.argv))"
    python = program(account.folder / "python", f'{words(sys.executable, "-c", echo)} "$@"')
    profile = load_profile(str(DEPLOY / f"{system}.yaml")).having(
        {"python": str(python), "local-directory": "$SAY/a b;$(c)"}
    )
    folder = ClusterFolder.named("test")
    folder.create(profile, Size(1, 1))
    lines = worker_script(profile, folder, "tls://login:1", "worker", preamble(profile))

    assert BatchQueue(profile).submit(lines, folder.path / "job.log") in ("71", "71.0")
    assert directive in (folder.path / "job.sh").read_text()
    script = folder.path / ("job.body.sh" if system == "htcondor" else "job.sh")
    argv = json.loads(subprocess.check_output(["bash", script]))
    assert argv[argv.index("--tls-key") + 1] == str(folder.credentials)
    assert argv[argv.index("--local-directory") + 1] == f"{answer}/a b;$(c)"


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_listing_tells_queued_running_and_ended_apart(system):
    states = SYSTEMS[system].parse(LISTINGS[system])
    assert [state.phase for state in states.values()] == ["queued", "running", "ended"]
    assert [job.removesuffix(".0") for job in states] == ["1", "2", "3"]


def test_text_that_a_script_cannot_hold_is_refused(tmp_path):
    with pytest.raises(LatmlError, match="line break"):
        path_on_node("a\n#$ -q other")
    queue = BatchQueue(load_profile(str(DEPLOY / "slurm.yaml")))
    with pytest.raises(LatmlError, match="a job's id"):
        queue.submit(["true"], tmp_path / "job.log", after=["1 --hold"])


def test_cancelling_outlasts_a_busy_controller(tmp_path, monkeypatch):
    program(tmp_path / "scancel", "test -e tried && touch cancelled; touch tried; exit 1")
    program(tmp_path / "squeue", "test -e cancelled || echo '7|PENDING|Priority'")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    assert BatchQueue(load_profile(str(DEPLOY / "slurm.yaml"))).cancel(["7"], wait=60) == []
    assert (tmp_path / "cancelled").exists()
