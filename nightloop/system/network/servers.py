"""The servers on this machine, and which of them run the project's code."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nightloop.system.network import containers, listeners, processes
from nightloop.system.network.listeners import Address, Listener
from nightloop.system.network.origin import Origin, from_project
from nightloop.system.text import one_line

RETRY_SECONDS = 2.0


@dataclass(frozen=True)
class Server:
    port: int
    name: str  # its program, or its container's image, or "" if neither is known
    from_project: bool  # It runs from the checkout or a workspace.
    addresses: tuple[Address, ...] = field(default=(), compare=False)  # where it answers on the loopback

    def __str__(self) -> str:
        return f"{self.name} on port {self.port}" if self.name else f"port {self.port}"


class _Known(NamedTuple):
    server: Server
    first_seen: float
    expires: float


class Servers:
    """`folders` are the checkouts, which have `.git`, and the folders that hold workspaces. Threads may share it."""

    def __init__(self, folders: Sequence[Path], *, per_process: bool = sys.platform != "linux") -> None:
        self._folders = [Path(os.path.realpath(folder)) for folder in folders]
        self._list = listeners.from_processes if per_process else listeners.from_kernel
        self._known: dict[Listener, _Known] = {}
        self._lock = threading.Lock()

    def listening(self) -> list[Server]:
        """The servers that can be reached on the loopback now, in the order of their ports."""
        addresses: dict[Server, list[Address]] = {}
        for listener, server in self._look_up(lambda listener: bool(listener.loopback_addresses())).items():
            addresses.setdefault(server, []).extend(listener.loopback_addresses())
        found = [replace(server, addresses=tuple(dict.fromkeys(its))) for server, its in addresses.items()]
        return sorted(found, key=lambda server: server.port)

    def at(self, address: Address, port: int) -> Server | None:
        """The server that a connection to this address of the machine would reach now."""
        found = self._look_up(lambda listener: listener.port == port and listener.answers(address))
        return max(found.values(), key=lambda server: server.from_project, default=None)

    def _look_up(self, wanted: Callable[[Listener], bool]) -> dict[Listener, Server]:
        with self._lock:
            current = self._list()
            self._known = {listener: self._known[listener] for listener in current if listener in self._known}
            chosen = list(filter(wanted, current))
            now = time.monotonic()
            self._identify([one for one in chosen if one not in self._known or self._known[one].expires <= now])
            return {listener: self._known[listener].server for listener in chosen}

    def _identify(self, new: list[Listener]) -> None:
        inspect = cache(lambda pid: processes.inspect(pid, self._folders))
        published = cache(containers.by_port)
        for listener, pids in listeners.holders(new).items():
            # The runner's working folder is the checkout, but it serves none of the project's code.
            origins = [Origin("nightloop")] if os.getpid() in pids else list(filter(None, map(inspect, sorted(pids))))
            settled = True
            if not origins or any(containers.FORWARDER.search(origin.name) for origin in origins):
                settled = listener.port in published()
                origins = published().get(listener.port, origins)
            ours = [origin for origin in origins if from_project(origin, self._folders)]
            server = Server(listener.port, one_line((ours or origins or [Origin("")])[0].name, 80), bool(ours))
            # A port opens before its container is listed, and an engine may be slow, so we ask again, ever more rarely.
            now = time.monotonic()
            first_seen = self._known[listener].first_seen if listener in self._known else now
            expires = math.inf if settled else now + max(RETRY_SECONDS, 10 * (now - first_seen))
            self._known[listener] = _Known(server, first_seen, expires)
