"""What a fleet makes of a job that has ended."""

import asyncio

import pytest
from distributed import Scheduler, Worker

from latml.compute.batch.profiles import Size, load_profile
from latml.compute.cluster.fleet import Fleet
from latml.compute.cluster.folder import ClusterFolder

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.mark.slow
@pytest.mark.parametrize("connects", [True, False])
def test_a_worker_that_came_and_went_between_two_steps_did_start(connects, tmp_path, monkeypatch):
    monkeypatch.setattr(ClusterFolder, "profile", lambda self: load_profile("local"))
    monkeypatch.setattr("latml.compute.cluster.fleet.worker_script", lambda *_: ["exit 1"])

    async def trouble():
        async with Scheduler(dashboard=False, **LOOPBACK) as scheduler:
            fleet = Fleet(scheduler, ClusterFolder(tmp_path), Size(1, 1))
            await fleet.step()
            (name,) = fleet.jobs
            if connects:
                async with Worker(scheduler.address, name=f"{name}-0", **LOOPBACK):
                    pass
                while scheduler.workers:
                    await asyncio.sleep(0.05)
            while name in fleet.jobs:
                await asyncio.sleep(0.1)
                await fleet.step()
            await fleet.disband()
            return fleet.trouble

    assert ("die at start" in asyncio.run(asyncio.wait_for(trouble(), 60))) != connects
