"""Subscribes the views to a run's events."""

from collections.abc import Iterator
from contextlib import contextmanager

from nightloop.state.events import Event, Events
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system.text import plain


@contextmanager
def watch(project: Project, settings: Settings, events: Events) -> Iterator[None]:
    events.subscribers.append(_print)
    yield


def _print(event: Event) -> None:
    if event["event"] not in ("activity", "stage_end"):
        words = (event.get(key) for key in ("event", "task_id", "stage", "outcome", "reason", "text"))
        print(plain(" ".join(filter(None, words))), flush=True)
