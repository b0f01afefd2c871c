"""`control.json`: how people and runs tell each other to pause, stop or wait."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from nightloop.state import json_files
from nightloop.state.project import Project


class Controls(Struct):
    paused: bool = False
    stop: bool = False  # Each run clears it when it starts.
    limits: dict[str, float] = {}  # By CLI: when to try it again. Removing an entry ends the wait.


def read(project: Project) -> Controls:
    return json_files.load(project.state / "control.json", Controls)


@contextmanager
def edit(project: Project) -> Iterator[Controls]:
    with project.lock():
        controls = read(project)
        yield controls
        project.write(project.state / "control.json", json_files.dump(controls))
