"""Subscribes the views to a run's events. Each works in a thread of its own, so none can slow or end the run."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from nightloop.errors import UserError
from nightloop.model.events import Event, EventName
from nightloop.state import known_projects, run_lock
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.views.markdown import report
from nightloop.views.summary import Summary
from nightloop.views.terminal import event_lines
lazy from nightloop.views.notifications import Notifier
lazy from nightloop.views.terminal.live_run import LiveDisplay

_NOTIFY_SECONDS = 60  # How long the end of a run waits for its notifications.
_REPORT_SECONDS = 2  # The least time between two writes of report.md.
_REPORT_SHARE = 0.02  # The most of the run's processor time that goes into writing it.


@contextmanager
def attached(project: Project, settings: Settings, events: EventLog) -> Iterator[None]:
    known_projects.register(project)
    with ExitStack() as stack:
        stack.callback(_flush)
        if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            display = LiveDisplay(project)
            stack.enter_context(display.shown())
            stack.enter_context(_in_own_thread(events, display))
        else:
            stack.enter_context(_in_own_thread(events, _print))
        if settings.notify_urls or settings.notify_command:
            stack.enter_context(_in_own_thread(events, Notifier(project, settings, events), _NOTIFY_SECONDS))
        stack.enter_context(_keeping_report_current(project, events))
        try:
            yield
        except UserError as error:
            if not run_lock.holder(
                project.state
            ):  # A run that a timer starts may find another going, which is no news.
                events.show(EventName.NOT_STARTED, reason=str(error))
            raise


@contextmanager
def _in_own_thread(events: EventLog, view: Callable[[Event], None], patience: float | None = None) -> Iterator[None]:
    waiting: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def work() -> None:
        while event := waiting.get():
            with suppress(Exception):
                view(event)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    events.subscribers.append(waiting.put)
    try:
        yield
    finally:
        events.subscribers.remove(waiting.put)
        waiting.put({})
        thread.join(patience)


@contextmanager
def _keeping_report_current(project: Project, events: EventLog) -> Iterator[None]:
    stale, over = threading.Event(), threading.Event()

    def save() -> float:
        started = time.thread_time()
        with suppress(UserError, OSError):
            report.save(Summary(project))
        return time.thread_time() - started

    def work() -> None:
        cost = 0.0
        while not over.wait(max(_REPORT_SECONDS, cost / _REPORT_SHARE)):
            if stale.is_set():
                stale.clear()
                cost = save()

    def note(event: Event) -> None:
        if event["event"] != EventName.ACTIVITY:
            stale.set()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    events.subscribers.append(note)
    try:
        yield
    finally:
        over.set()
        thread.join()
        if project.events_file.exists():
            save()


def _print(event: Event) -> None:
    if line := event_lines.describe(event):
        print(time.strftime("%H:%M:%S"), line, flush=True)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # nobody reads it any more, and Python would turn that into exit code 120
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
