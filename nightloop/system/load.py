"""Measures what the machine has to spare, and what one command's processes use of it."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Load(NamedTuple):
    cores: float = 0.0
    memory: int = 0  # In bytes.

    def at_least(self, other: Load) -> Load:
        return Load(max(self.cores, other.cores), max(self.memory, other.memory))


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def busy_cores() -> float:
    """On average since the calling thread last asked."""
    return psutil.cpu_percent() / 100 * cores()


def free_memory() -> int:
    return psutil.virtual_memory().available


class CommandMeter:
    """Follows one command and its descendants. It knows nothing until its second sample."""

    def __init__(self, pid: int) -> None:
        self.now = Load()
        self.typical: Load | None = None  # Its mean cores so far, and its most memory.
        self.sockets: set[str] = set()  # The paths of the Unix sockets that were seen in use in its own network.
        self._pid = pid
        self._first: tuple[float, float] | None = None  # When a sample was taken, and the processor time until then.
        self._last = (0.0, 0.0)

    def sample(self) -> None:
        with suppress(psutil.Error, OSError):
            root = psutil.Process(self._pid)
            processes = [root, *root.children(recursive=True)]
            spent, memory = 0.0, 0
            for process in processes:
                with suppress(psutil.Error):  # A process that has ended lives on in its parent's count.
                    spent += sum(process.cpu_times()[:4])
                    memory += process.memory_info().rss
            at = time.monotonic()
            if self._first:
                self.now = Load(max(spent - self._last[1], 0) / (at - self._last[0]), memory)
                mean = max(spent - self._first[1], 0) / (at - self._first[0])
                self.typical = Load(mean, max(memory, (self.typical or Load()).memory))
            self._first, self._last = self._first or (at, spent), (at, spent)
            self._note_sockets(Path(f"/proc/{processes[-1].pid}"))

    def _note_sockets(self, process: Path) -> None:
        """Linux lists the server's end of a connection in the client's network, under the server's path."""
        if (process / "ns/net").readlink() != Path("/proc/self/ns/net").readlink():
            rows = (line.split(None, 7) for line in (process / "net/unix").read_text(errors="replace").splitlines())
            self.sockets |= {row[7] for row in rows if len(row) == 8}
