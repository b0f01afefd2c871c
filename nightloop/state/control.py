"""`control.json`: how people and runs tell each other to pause, stop or wait."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nightloop.state import json_files
from nightloop.state.project import Project


@dataclass
class Control:
    paused: bool = False
    stop: bool = False  # each run starts by clearing it
    limits: dict[str, float] = field(default_factory=dict)  # CLI -> when to try it again; clear one to end the wait


def read(project: Project) -> Control:
    return Control(**json_files.load(project.state / "control.json"))


@contextmanager
def edit(project: Project) -> Iterator[Control]:
    with project.lock():
        control = read(project)
        yield control
        project.write(project.state / "control.json", json_files.dump(vars(control)))
