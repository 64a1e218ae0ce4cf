"""Keep the wanted number of worker jobs in the queue, and say why when there are no workers."""

import logging
import math
import secrets
from asyncio import to_thread
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import monotonic

from distributed import Scheduler, SchedulerPlugin

from latml.compute.batch.commands import PACE, BusyError
from latml.compute.batch.processes import ProcessQueue
from latml.compute.batch.profiles import Size
from latml.compute.batch.queues import BatchQueue
from latml.compute.batch.shell import last_lines, local_path, preamble
from latml.compute.batch.systems import JobState
from latml.compute.cluster.folder import ClusterFolder
from latml.compute.cluster.worker import processes_per_job, worker_script
from latml.errors import LatmlError

logger = logging.getLogger(__name__)

_ATTEMPTS = 3  # failures in a row after which the fault is not taken for bad luck
_LINGER = 30  # seconds for which an adaptive cluster keeps jobs it no longer needs
_QUEUE_PAUSE = 20  # seconds between looks at a batch queue; leaves a question for `disband`
_UNLISTED = JobState("queued")


@dataclass
class _Job:
    id: str
    log: Path
    state: JobState = field(default_factory=lambda: JobState("queued"))
    served: bool = False


class _Arrivals(SchedulerPlugin):
    """The `jobs` whose workers have connected. One may come and go between two steps."""

    def __init__(self) -> None:
        self.jobs: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.jobs.add(_job_of(scheduler.workers[worker].name))


def _job_of(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]


class Fleet:
    """The worker jobs of one scheduler. Only `step` and `disband` touch the queue."""

    def __init__(self, scheduler: Scheduler, folder: ClusterFolder, size: Size) -> None:
        self.scheduler, self.folder, self.profile = scheduler, folder, folder.profile()
        self.queue = BatchQueue(self.profile) if self.profile.is_batch else ProcessQueue()
        # Now, as it asks the batch system, which must not hold up a running scheduler.
        self._address = self.queue.record() if isinstance(self.queue, BatchQueue) else None
        self.jobs: dict[str, _Job] = {}
        self._arrivals = _Arrivals()
        scheduler.add_plugin(self._arrivals, name="latml-arrivals")
        self._preamble = preamble(self.profile)  # while the working directory surely exists
        run = secrets.token_hex(3)
        self._names = (f"worker_{run}_{number}" for number in count(1))
        self._changed = self._polled = monotonic()
        self._ever_accepted = False
        self._queue_trouble = ""
        self.trouble, self._failures, self._retry_at = "", 0, 0.0
        self.resize(size)

    def resize(self, size: Size) -> None:
        """Aim at another size, and try again at once if jobs have been failing."""
        self.size = size
        self._demand: deque[tuple[float, int]] = deque()
        self._forgive()

    async def step(self) -> None:
        """Notice the jobs that ended, then submit or cancel some."""
        await self._follow()
        surplus = len(self.jobs) - self._wanted()
        if surplus > 0:
            await self._dismiss(surplus)
        # A few at a time, so that a request to stop is not kept waiting.
        for _ in range(min(-surplus, 10)):
            if monotonic() >= self._retry_at:
                await self._submit()

    async def disband(self) -> bool:
        """Cancel every job, and say whether the queue has shown that they are gone."""
        ids = [job.id for job in self.jobs.values()]
        return not await to_thread(self.queue.cancel, ids, wait=20)

    def notice(self) -> dict[str, str]:
        """For clients: what the cluster waits for, and why it has given up, if so."""
        given_up = self._failures >= _ATTEMPTS and not self.jobs and monotonic() < self._retry_at
        return {"waiting": self._waiting(), "failure": self.trouble if given_up else ""}

    def _waiting(self) -> str:
        if not self.size.most:
            return "waiting for workers: the cluster is scaled to 0 jobs"
        states = [job.state for job in self.jobs.values()]
        if states and all(state.phase == "queued" for state in states) and self.profile.is_batch:
            reasons = self._queue_trouble or ", ".join(sorted({s.detail for s in states} - {""}))
            return "waiting in the queue" + (f" ({reasons})" if reasons else "")
        return "waiting for workers to start"

    def _workers(self) -> dict[str, list[str]]:
        addresses = defaultdict(list)
        for address, worker in self.scheduler.workers.items():
            addresses[_job_of(worker.name)].append(address)
        return addresses

    async def _follow(self) -> None:
        workers = self._workers()
        for name in workers.keys() & self.jobs.keys():
            if not self.jobs[name].served:
                self._forgive()
            self.jobs[name].state, self.jobs[name].served = JobState("running"), True
        silent = self.jobs.keys() - workers.keys()  # a job with workers is alive
        if not silent:
            self._changed = monotonic()
        if not silent or not self._is_time_to_ask():
            return
        self._polled, ids = monotonic(), [self.jobs[name].id for name in silent]
        try:
            states, self._queue_trouble = await to_thread(self.queue.states, ids), ""
        except LatmlError as error:  # a busy controller says nothing about the jobs
            self._queue_trouble = str(error)
            return
        for name in silent:
            job = self.jobs[name]
            # A new job may take a moment to be listed, and an ended job's log to arrive.
            missing = JobState("ended") if job.state is _UNLISTED else _UNLISTED
            job.state = states.get(job.id, missing)
            if job.state.phase == "ended":
                await self._bury(name)

    def _is_time_to_ask(self) -> bool:
        waited = monotonic() - self._polled
        if not self.profile.is_batch or PACE.is_free():
            return waited >= 1
        # The longer nothing changes, the less often.
        pause = min(_QUEUE_PAUSE + (monotonic() - self._changed) / 10, 60)
        return waited >= pause and not PACE.delay()

    async def _bury(self, name: str) -> None:
        job = self.jobs[name]
        ended = f"job {job.id} ended" + (f" ({job.state.detail})" if job.state.detail else "")
        logger.info(ended)
        await self._cancel([name])  # a job held after an error would stay in the queue
        if name in self._arrivals.jobs:
            self._forgive()
        else:
            log = (
                last_lines(job.log) or f" it wrote no log; can its node write to {job.log.parent}?"
            )
            self._fail(f"workers die at start: {ended} before they connected:{log}")

    def _wanted(self) -> int:
        if self.size.least == self.size.most:
            return self.size.least
        jobs = math.ceil(self.scheduler.adaptive_target() / processes_per_job(self.profile))
        self._demand.append((monotonic(), jobs))
        while self._demand[0][0] < monotonic() - _LINGER:
            self._demand.popleft()
        return min(max(self.size.least, *(jobs for _, jobs in self._demand)), self.size.most)

    async def _submit(self) -> None:
        name, logs = next(self._names), self.profile.options["log-directory"]
        log = (local_path(logs) if logs else self.folder.path) / f"{name}.log"
        address = self.scheduler.contact_address or self.scheduler.address
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            lines = worker_script(self.profile, self.folder, address, name, self._preamble)
            self.jobs[name] = _Job(await to_thread(self.queue.submit, lines, log), log)
        except (LatmlError, OSError) as error:
            # A controller that has worked before comes back, however long it is busy.
            if isinstance(error, BusyError) and self._ever_accepted:
                logger.warning(error)
            else:
                self._fail(f"cannot submit a worker job: {error}", surely=not self._ever_accepted)
            self._retry_at = max(self._retry_at, monotonic() + 10)
            return
        logger.info("submitted job %s, whose log is %s", self.jobs[name].id, log)
        self._ever_accepted = True
        self._record()

    async def _dismiss(self, number: int) -> None:
        workers = self._workers()

        def usefulness(name: str) -> tuple[bool, int]:
            busy = sum(len(self.scheduler.workers[address].processing) for address in workers[name])
            return self.jobs[name].state.phase == "running", busy

        names = sorted(self.jobs, key=usefulness)[:number]
        if addresses := [address for name in names for address in workers[name]]:
            await self.scheduler.retire_workers(addresses, close_workers=True)
        await self._cancel(names)

    async def _cancel(self, names: list[str]) -> None:
        await to_thread(self.queue.cancel, [self.jobs.pop(name).id for name in names])
        self._record()

    def _record(self) -> None:
        self._changed = monotonic()
        if self._address:
            ids = [job.id for job in self.jobs.values()]
            self.folder.write("jobs", {**self._address, "ids": ids})

    def _fail(self, trouble: str, *, surely: bool = False) -> None:
        logger.warning(trouble)
        self.trouble = trouble
        self._failures = max(self._failures + 1, _ATTEMPTS if surely else 0)
        if self._failures >= _ATTEMPTS:
            self._retry_at = monotonic() + 60 * 2 ** min(self._failures - _ATTEMPTS, 6)

    def _forgive(self) -> None:
        self.trouble, self._failures, self._retry_at = "", 0, 0.0
