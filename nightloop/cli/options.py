"""Options that many commands share."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from nightloop.state.project import Project


def with_project(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--project`, which may also stand before the command, and passes the Project as the first argument."""

    @click.option("--project", metavar="DIR", help="The project. Default: the current repository.")
    @functools.wraps(function)
    def wrapper(project: str | None, **options: Any) -> Any:
        outer = click.get_current_context().find_root().params.get("project")
        return function(Project.find(project or outer), **options)

    return wrapper


def on_terminal() -> bool:
    """Whether there is someone to ask."""
    return sys.stdin.isatty() and sys.stdout.isatty()
