"""Decides when a check may start: beside others where that is safe and the machine has room, and else in turn."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nightloop.state.settings import Settings
from nightloop.system import files, load, process
from nightloop.system.load import CommandMeter, Load
from nightloop.system.sandbox import system_paths

_MOST_PER_JOB = 4  # Each check needs a workspace, however little it does.
_UNMEASURED = Load(1.0, 500_000_000)
_LIGHT_CORES = 0.1  # A check that mostly waits slows nothing down, even on a busy machine.
_SPARE_MEMORY = 500_000_000
_FIRST_SAMPLES, _LATER_SAMPLES = 0.1, 1.0  # Seconds between samples, while a check is new and afterwards.


class CheckTurn:
    """One check's leave to run. The sandbox reports to it."""

    def __init__(self, name: str, service_lock: Path | None, *, alone: bool) -> None:
        self.name, self.alone = name, alone
        self.had_company = False  # Another check ran at some moment of it.
        self.wants_services = False  # It has the local services to itself, or is waiting for them.
        self.used_services = False
        self.passed = False  # Its holder sets this. A check that fails early says little about what it needs.
        self.began = time.monotonic()
        self.meter: CommandMeter | None = None
        self.cost: Load | None = None  # The most that any of its commands has typically used.
        self.locks = ExitStack()
        self._service_lock = service_lock
        self._asking = threading.Lock()

    def started(self, pid: int) -> None:
        self.meter, self.began = CommandMeter(pid), time.monotonic()

    def may_use_services(self) -> bool:
        self.used_services = True
        return self.reserve_services()

    def reserve_services(self) -> bool:
        """Once this has said yes, no other check gets a local service until this one ends."""
        with self._asking:  # Each connection asks from a thread of its own.
            self.wants_services = True
            if self._service_lock:
                try:
                    self.locks.enter_context(files.locked(self._service_lock, wait=False))
                except BlockingIOError:
                    self.had_company = True
                    return False
                self._service_lock = None
            return True

    def end(self) -> None:
        with self._asking:
            self._service_lock = None  # A sample that comes late must not take it.
            self.locks.close()

    def sample(self) -> None:
        if meter := self.meter:
            meter.sample()
            self.cost = meter.typical.at_least(self.cost or Load()) if meter.typical else self.cost
            if any(map(system_paths.is_database_socket, meter.sockets)):
                self.may_use_services()  # The connection cannot be held back, but later checks can.


class Turns:
    def __init__(self, settings: Settings, folder: Path, could_clash: Callable[[], bool]) -> None:
        """`could_clash` says whether checks share ports, or are known to disturb each other."""
        self._chosen = settings.verify_jobs  # The user's word, or 0.
        self._jobs, self._folder, self._could_clash = settings.jobs, folder, could_clash
        self._changed = threading.Condition()
        self._waiting: list[CheckTurn] = []
        self._running: list[CheckTurn] = []
        self._costs: dict[str, Load] = {}  # By name.
        self._used_services: dict[str, bool] = {}  # By name.
        self._other_cores = 0.0  # What everything but the checks uses.
        self._is_sampling = False

    @property
    def most_at_once(self) -> int:
        return self._chosen or (1 if self._jobs == 1 or self._could_clash() else _MOST_PER_JOB * self._jobs)

    @contextmanager
    def take(self, name: str = "", *, alone: bool = False, services: bool = False) -> Iterator[CheckTurn]:
        """`name` says which earlier checks this one is like. `services` reserves the local services from the start."""
        alone = alone or self.most_at_once == 1
        turn = CheckTurn(name, None if self._chosen else self._folder / "services.lock", alone=alone)
        try:
            self._wait_for_room(turn, services)
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Another process, such as a `submit`, may be running this project's checks too.
            turn.locks.enter_context(files.locked(self._folder / "checks.lock", shared=not alone))
            while turn.wants_services and not turn.reserve_services():
                process.sleep(0.05)
            yield turn
        finally:
            turn.end()
            with self._changed:
                (self._running if turn in self._running else self._waiting).remove(turn)
                if turn.cost or turn.passed:
                    self._costs[name] = self._costs.get(name, Load()).at_least(turn.cost or Load())
                if turn.used_services or turn.passed:
                    self._used_services[name] = turn.used_services or self._used_services.get(name, False)
                self._changed.notify_all()

    def _expects_services(self, turn: CheckTurn) -> bool:
        """Once one check has used a service, so may any that has not yet passed without."""
        return self._used_services.get(turn.name, any(self._used_services.values()))

    def _wait_for_room(self, turn: CheckTurn, services: bool) -> None:
        with self._changed:
            turn.wants_services = services or self._expects_services(turn)
            self._waiting.append(turn)
            self._changed.wait_for(lambda: turn is self._next() and self._has_room_for(turn))
            self._waiting.remove(turn)
            self._running.append(turn)
            turn.began = time.monotonic()
            for each in self._running:
                each.had_company |= len(self._running) > 1
            if not (self._is_sampling or self._chosen or self.most_at_once == 1):
                self._is_sampling = True
                threading.Thread(target=self._sample, name="load", daemon=True).start()
            self._changed.notify_all()

    def _next(self) -> CheckTurn | None:
        """The first in line. One that only waits for a service lets the others pass."""
        is_taken = not self._chosen and any(turn.wants_services for turn in self._running)
        return next((it for it in self._waiting if it.alone or not (is_taken and it.wants_services)), None)

    def _has_room_for(self, turn: CheckTurn) -> bool:
        if not self._running:
            return True
        if turn.alone or any(it.alone for it in self._running) or len(self._running) >= self.most_at_once:
            return False
        if self._chosen:
            return True
        cores, memory = load.cores() - self._other_cores, load.free_memory() - _SPARE_MEMORY
        for other in self._running:
            now, expected = other.meter.now if other.meter else Load(), self._expected(other)
            cores -= max(now.cores, expected.cores)
            memory -= max(expected.memory - now.memory, 0)
        wanted = self._expected(turn)
        return memory >= wanted.memory and (wanted.cores <= _LIGHT_CORES or cores >= wanted.cores / 2)

    def _expected(self, turn: CheckTurn) -> Load:
        """A check that has never been measured is taken to be like the project's heaviest."""
        known = [*filter(None, (turn.cost, self._costs.get(turn.name)))]
        others = [*self._costs.values(), *(it.cost for it in self._running)]
        known = known or [cost for cost in others if cost and cost.memory] or [_UNMEASURED]
        return Load(max(it.cores for it in known), max(it.memory for it in known))

    def _sample(self) -> None:
        load.busy_cores()
        sampled = 0.0
        while True:
            time.sleep(_FIRST_SAMPLES)
            with self._changed:
                running = self._running.copy()
                self._is_sampling = bool(running)
                if not running:
                    self._other_cores = 0.0
                    return
            now = time.monotonic()
            is_due = now - sampled >= _LATER_SAMPLES
            sampled = now if is_due else sampled
            for turn in running:
                if is_due or now - turn.began < 4 * _FIRST_SAMPLES:
                    turn.sample()
            with self._changed:
                if is_due:
                    own = sum(turn.meter.now.cores for turn in running if turn.meter)
                    self._other_cores = max(load.busy_cores() - own, 0)
                self._changed.notify_all()
