"""Options that many commands share."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from nightloop.errors import aim_advice
from nightloop.state.project import Project


def with_project(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--project`, which may also stand before the command, and passes the Project as the first argument."""

    @click.option("--project", metavar="DIR", help="The project. Default: the current repository.")
    @functools.wraps(function)
    def wrapper(project: str | None, **options: Any) -> Any:
        outer = click.get_current_context().find_root().params.get("project")
        found = Project.find(project or outer)
        if (project or outer) and found.root != Project.find().root:
            aim_advice(found.root)
        return function(found, **options)

    return wrapper


def on_terminal() -> bool:
    """Whether there is someone to ask."""
    return sys.stdin.isatty() and sys.stdout.isatty()
