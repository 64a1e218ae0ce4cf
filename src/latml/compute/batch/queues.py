"""Submit, list and cancel jobs: in a batch system, or as processes of this machine."""

import getpass
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask

from latml.compute.batch.jobqueue import dask_jobqueue
from latml.compute.batch.profiles import Profile
from latml.compute.batch.shell import words
from latml.compute.batch.systems import SYSTEMS, JobState
from latml.errors import LatmlError


class BatchQueue:
    """Jobs whose directives and commands come from dask-jobqueue."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.system = SYSTEMS[profile.system]
        self._job_class = getattr(dask_jobqueue(), self.system.cluster_class).job_cls

    def submit(self, lines: Sequence[str], log: Path, *, after: Sequence[str] = ()) -> str:
        """Queue `lines` of shell, keep the script beside `log`, and return the job's id."""
        job = self._job()
        if self.profile.system == "htcondor":
            # Its description has room for one line, and expands macros in it.
            body = log.with_suffix(".body.sh")
            body.write_text("\n".join([*lines, ""]))
            lines = [words("exec", "bash", body).replace("$", "$(DOLLAR)")]
        job._command_template = "\n".join(lines)
        script = log.with_suffix(".sh")
        script.write_text(job.job_script())
        command = [*shlex.split(job.submit_command), *self.system.log(log), *self._after(after)]
        if getattr(job, "use_stdin", False):
            answer = _ask(command, cwd=log.parent, text=script.read_text())
        else:
            answer = _ask([*command, script.name], cwd=log.parent)
        try:
            # Sites print banners with numbers before Slurm's own line.
            return job._job_id_from_submit_output(answer.rpartition("Submitted batch job")[2])
        except ValueError as error:
            raise LatmlError(f"{command[0]} gave no job id: {answer.strip()}") from error

    def states(self) -> dict[str, JobState]:
        """This user's jobs. One that ended may be missing."""
        command = [word.format(user=getpass.getuser()) for word in self.system.listing.split()]
        return self.system.parse(_ask(command))

    def cancel(self, ids: Collection[str], *, wait: float = 0) -> list[str]:
        """Cancel jobs, and return those not seen to leave the queue within `wait` seconds."""
        left, deadline, pause = list(ids), time.monotonic() + wait, 0.2
        while left:
            # Either command fails while the controller is busy, and the first for an ended job.
            with suppress(LatmlError):
                _ask([*shlex.split(self._job().cancel_command), *left])
            if time.monotonic() >= deadline:
                break
            time.sleep(pause := min(1.5 * pause, 5))
            with suppress(LatmlError):
                states = self.states()
                left = [job for job in left if job in states and states[job].phase != "ended"]
        return left

    def _after(self, ids: Sequence[str]) -> list[str]:
        if not ids:
            return []
        if self.system.after is None:
            raise LatmlError(f"{self.profile.system} cannot make one job wait for another")
        for job in ids:
            if not re.fullmatch(r"\d[\w.\[\]-]*", job):
                raise LatmlError(f"--after takes a job's id, such as 4711; got {job!r}")
        return self.system.after(ids)

    def _job(self) -> Any:
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", str(self.profile.options["name"]))
        # latml writes the prologue and names the log, as dask-jobqueue would not quote them.
        ours = self.profile.having(
            {"job-script-prologue": [], "env-extra": None, "log-directory": None, "name": name}
        )
        with dask.config.set({"jobqueue.latml-job": ours.options}):
            try:
                return self._job_class(name=name, config_name="latml-job")
            except (TypeError, ValueError) as error:
                raise LatmlError(f"the cluster {self.profile.name!r}: {error}") from error


class ProcessQueue:
    """Jobs that are children of this process."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def submit(self, lines: Sequence[str], log: Path) -> str:
        """Start `lines` of shell, and return the process's id."""
        with log.open("ab") as output:
            process = subprocess.Popen(
                ["bash", "-c", "\n".join(lines)],
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._processes[str(process.pid)] = process
        return str(process.pid)

    def states(self) -> dict[str, JobState]:
        """Every job that was not cancelled."""
        return {
            job: JobState("running")
            if process.poll() is None
            else JobState("ended", f"exit status {process.returncode}")
            for job, process in self._processes.items()
        }

    def cancel(self, ids: Collection[str], *, wait: float = 5) -> list[str]:
        """End jobs: politely, and after at most five seconds by force."""
        processes = [self._processes.pop(job) for job in ids]
        deadline = time.monotonic() + min(wait, 5)
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in processes:
                if process.poll() is None:
                    os.killpg(process.pid, number)
            for process in processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(max(deadline - time.monotonic(), 0.1))
        return []


def _ask(command: list[str], *, cwd: Path | None = None, text: str = "") -> str:
    """The output of a batch system's command, or an error in its own words."""
    try:
        done = subprocess.run(
            command, cwd=cwd, input=text, capture_output=True, errors="replace", timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LatmlError(f"cannot run {command[0]} on this machine: {error}") from error
    # To LSF an empty queue is an error.
    if done.returncode and "No job found" not in done.stderr:
        raise LatmlError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
