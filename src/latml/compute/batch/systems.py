"""What latml must know about a batch system beyond what dask-jobqueue knows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class JobState:
    """Where a job stands, and the batch system's own words for it."""

    phase: Literal["queued", "running", "ended"]
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class System:
    """A batch system. `{user}` in `listing` is filled in."""

    cluster_class: str  # in dask-jobqueue
    listing: str
    line: str  # of the listing, with the groups `id`, `state` and optionally `reason`
    queued: str  # the states of a job that has yet to start
    ended: str  # the states of a job that will do no more work
    log: Callable[[Path], list[str]]  # the job is submitted from the log's folder
    after: Callable[[Sequence[str]], list[str]] | None

    def parse(self, listing: str) -> dict[str, JobState]:
        """The state of each job in the output of `listing`.

        >>> SYSTEMS["slurm"].parse("7|PENDING|Priority")
        {'7': JobState(phase='queued', detail='Priority')}
        """
        states = {}
        for job in re.finditer(self.line, listing, re.MULTILINE):
            state, reason = job["state"], job.groupdict().get("reason") or ""
            reason = "" if reason in ("None", "undefined") else reason
            if re.fullmatch(self.queued, state):
                states[job["id"]] = JobState("queued", reason)
            elif re.fullmatch(self.ended, state):
                states[job["id"]] = JobState("ended", f"{state}, {reason}" if reason else state)
            else:
                states[job["id"]] = JobState("running")
        return states


def _slurm_log(log: Path) -> list[str]:
    # Slurm expands % anywhere in the path, unless the path has a backslash.
    special = "\\" if "\\" in str(log) else "%"
    pattern = str(log).replace(special, 2 * special)
    return [f"--output={pattern}", f"--error={pattern}", "--open-mode=append"]


SYSTEMS = {
    "slurm": System(
        cluster_class="SLURMCluster",
        listing="squeue --noheader --all --states=all --user={user} --format=%i|%T|%r",
        line=r"^(?P<id>\d+)\|(?P<state>\w+)\|(?P<reason>.*)$",
        queued="PENDING|CONFIGURING|REQUEUE.*|RESV_DEL_HOLD",
        ended="BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED"
        "|TIMEOUT",
        log=_slurm_log,
        after=lambda ids: [f"--dependency=afterok:{':'.join(ids)}", "--kill-on-invalid-dep=yes"],
    ),
    "pbs": System(
        cluster_class="PBSCluster",
        listing="qstat -u {user}",
        line=r"^(?P<id>\d+)\S* .* (?P<state>[A-Z]) +\S+ *$",
        queued="[QHWT]",
        ended="[CFX]",
        log=lambda log: ["-j", "oe", "-o", log.name],
        after=lambda ids: ["-W", f"depend=afterok:{':'.join(ids)}"],
    ),
    "lsf": System(
        cluster_class="LSFCluster",
        listing="bjobs -a -w -u {user}",
        line=r"^(?P<id>\d+) +\S+ +(?P<state>[A-Z]+) ",
        queued="PEND|PSUSP|WAIT|PROV",
        ended="DONE|EXIT|ZOMBI",
        log=lambda log: ["-o", log.name],
        after=lambda ids: ["-w", " && ".join(f"done({job})" for job in ids), "-ti"],
    ),
    "sge": System(
        cluster_class="SGECluster",
        listing="qstat -u {user}",
        line=r"^ *(?P<id>\d+) +\S+ +\S+ +\S+ +(?P<state>\w+) ",
        queued="h?R?qw?",
        ended="E.*",
        log=lambda log: ["-S", "/bin/bash", "-j", "y", "-o", log.name],
        after=lambda ids: ["-hold_jid", ",".join(ids)],
    ),
    "htcondor": System(
        cluster_class="HTCondorCluster",
        listing="condor_q {user} -af:j JobStatus HoldReason",
        line=r"^(?P<id>\d+\.\d+) (?P<state>\d) (?P<reason>.*)$",
        queued="1",
        ended="[345]",
        log=lambda log: ["-append", f"output = {log.name}", "-append", f"error = {log.name}"],
        after=None,
    ),
}
