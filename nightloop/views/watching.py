"""Subscribes the views to a run's events."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nightloop.state import registry
from nightloop.state.events import Event, Events
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.views import lines


@contextmanager
def watch(project: Project, settings: Settings, events: Events) -> Iterator[None]:
    registry.register(project)
    events.subscribers.append(_print)
    yield


def _print(event: Event) -> None:
    if line := lines.describe(event):
        sys.stdout.write(f"{time.strftime('%H:%M:%S')} {line}\n")
        sys.stdout.flush()
