"""Dask's scheduler, closed to other users and patient with workers that reach their wall time."""

import socket
from typing import Any

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin, Security

from latml.compute.batch.profiles import Profile
from latml.compute.cluster.dashboard import require_token


class _Advances(SchedulerPlugin):
    """Notes the workers that have finished a task which none had finished before."""

    def __init__(self) -> None:
        self.finished: set[Key] = set()
        self.workers: set[str] = set()

    def transition(self, key: Key, start: str, finish: str, *args: Any, **details: Any) -> None:
        if finish == "forgotten":
            self.finished.discard(key)
        elif (start, finish) == ("processing", "memory") and key not in self.finished:
            self.finished.add(key)
            self.workers.add(details["worker"])


class PrivateScheduler(Scheduler):
    """Takes a profile's `scheduler-options`, except those that would let others in."""

    def __init__(self, profile: Profile, security: Security, token: str) -> None:
        given = profile.options["scheduler-options"] or {}
        options = {key.replace("-", "_"): value for key, value in given.items()}
        if not (options.get("host") or options.get("interface")):
            if profile.options["interface"]:
                options["interface"] = profile.options["interface"]
            else:
                options["host"] = "127.0.0.1" if profile.system == "local" else socket.gethostname()
        port = str(options.get("dashboard_address") or 0).rpartition(":")[2]
        self._token = token
        self._advances = _Advances()
        options |= {
            "security": security,
            "protocol": "tls",
            "dashboard": True,
            "dashboard_address": f"127.0.0.1:{port}",
            "http_prefix": "/",
            "jupyter": False,
            "plugins": [self._advances],
        }
        super().__init__(**options)

    def start_http_server(self, *args: Any, **options: Any) -> None:
        super().start_http_server(*args, **options)
        require_token(self.http_application, self.http_server.port, self._token)

    async def remove_worker(self, address: str, **options: Any) -> Any:
        # Dask gives up on a task once four workers have died holding it, which wall times alone
        # bring about in a long run. So only the loss of a worker that achieved nothing counts,
        # which also ends a run that recomputes the same lost results for ever.
        options["expected"] = address in self._advances.workers
        self._advances.workers.discard(address)
        return await super().remove_worker(address, **options)
