"""Which CLI can be called now. A limit on one pauses every call to it."""

import threading
import time
from collections.abc import Callable

from nightloop.errors import EXIT_LIMIT
from nightloop.model.events import EventName, RunStatus
from nightloop.model.exceptions import StopRun
from nightloop.state import control
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system import process
from nightloop.system.text import one_line

NEAR_QUOTA, LOW_QUOTA = 0.75, 0.9


def back_off(settings: Settings, tries: int) -> float:
    """By default a minute, doubling up to half an hour."""
    return settings.retry_delay * min(30 << min(tries, 5), 900)


def clock(seconds: float) -> str:
    return time.strftime("%a %d %b %H:%M %Z", time.localtime(seconds))


class Limits:
    def __init__(self, project: Project, settings: Settings, events: EventLog) -> None:
        self.recently_hit = False  # The scheduler clears this once the attempts that were cut off have finished.
        self._were_hit = False  # In this run, or at the end of the last.
        self._deadline = float("inf")
        self._quota_used: dict[str, float] = {}
        self._project, self._settings, self._events = project, settings, events
        self._lock = threading.Lock()
        self._limited: dict[str, str] = {}  # By CLI: the message about its limit.
        self._lost: dict[str, str] = {}  # By CLI: why it is out of this run.
        self._strikes: dict[str, int] = {}  # By CLI: its limits in a row that named no reset time.

    @property
    def quota_is_low(self) -> bool:
        return any(used >= LOW_QUOTA for cli, used in list(self._quota_used.items()) if cli not in self._limited)

    @property
    def are_tight(self) -> bool:
        """Whether calls are too scarce to risk one for speed."""
        return self._were_hit or any(used >= NEAR_QUOTA for used in list(self._quota_used.values()))

    def start_run(self, deadline: float, *, after_limit: bool) -> None:
        self._deadline = deadline
        self.recently_hit = self._were_hit = after_limit

    def note_quota(self, cli: str, used: float) -> None:
        self._quota_used[cli] = used

    def choose(self, clis: list[str], check_may_go_on: Callable[[], None]) -> str:
        """The first of `clis` that is not out. Sleeps until one is back, or raises StopRun."""
        while True:
            check_may_go_on()
            with self._lock:
                resets = self._resets()
                usable = [name for name in clis if name not in self._lost]
                if not usable:
                    raise StopRun(self._lost[clis[0]])
                if free := [name for name in usable if name not in resets]:
                    return free[0]
                first = min(usable, key=resets.__getitem__)
                if not self._settings.wait or resets[first] > self._deadline or control.read(self._project).stop:
                    raise StopRun(
                        f"{self._limited[first]} Run the same command again then.", EXIT_LIMIT, RunStatus.LIMIT
                    )
            # One long sleep would not count the time that a laptop is suspended.
            process.sleep(min(resets[first] - time.time(), 1))

    def hit(self, cli: str, resets_at: float | None, message: str) -> None:
        with self._lock:
            self.recently_hit = self._were_hit = True
            if cli in self._limited:
                return
            until, when = resets_at or 0, "It resets at"
            if until <= time.time():
                until, when = time.time() + back_off(self._settings, self._strikes.get(cli, 0)), "No reset time; try at"
                self._strikes[cli] = self._strikes.get(cli, 0) + 1
            said = one_line(message.removeprefix(f"{cli}: "), 160).rstrip(".")
            self._limited[cli] = f"{cli} hit a usage limit ({said}). {when} {clock(until)}."
            with control.edit(self._project) as controls:
                controls.limits[cli] = until
            self._events.emit(EventName.LIMIT, cli=cli, until=until, reason=self._limited[cli])

    def lose(self, cli: str, reason: str) -> None:
        """A lost login or the like: the CLI is out for the rest of the run."""
        with self._lock:
            if cli not in self._lost and self._settings.fallback:
                self._events.notice(f"{cli} is out of this run: {one_line(reason)}")
            self._lost[cli] = reason

    def answered(self, cli: str, quota_used: float | None) -> None:
        self._strikes.pop(cli, None)
        if quota_used is not None:
            self.note_quota(cli, quota_used)

    def _resets(self) -> dict[str, float]:
        """The limits that still hold. They are read from the file, since `resume` can end them early."""
        stored = control.read(self._project).limits if self._limited else {}
        for cli in [cli for cli in self._limited if stored.get(cli, 0) <= time.time()]:
            del self._limited[cli]
            self._quota_used.pop(cli, None)
            with control.edit(self._project) as controls:
                controls.limits.pop(cli, None)
            self._events.emit(EventName.LIMIT_OVER, cli=cli)
        return {cli: stored[cli] for cli in self._limited}
