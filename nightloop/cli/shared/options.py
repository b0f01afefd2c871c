"""Options that many commands share."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from nightloop.errors import aim_advice, command
from nightloop.state.project import FOLDER, Project, StateGone, how_to_recover


def finds_project(function: Callable[..., Any]) -> Callable[..., Any]:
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


def with_project(function: Callable[..., Any], *, needs_state: bool = True) -> Callable[..., Any]:
    """`finds_project`, and then `check_state`."""

    @functools.wraps(function)
    def wrapper(project: Project, **options: Any) -> Any:
        check_state(project, needs_state=needs_state)
        return function(project, **options)

    return finds_project(wrapper)


def with_any_project(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a command that also works in a project with no state."""
    return with_project(function, needs_state=False)


def check_state(project: Project, *, needs_state: bool) -> None:
    """Backs up the user's edits to the state folder. If the folder was deleted, says how to get it back."""
    if not project.has_lost_state():
        project.back_up_hand_edits()
        return
    gone = f"{FOLDER}/ was deleted, perhaps by `git clean` or `git stash --all`."
    # A script may copy a backlog into a clean checkout before each run.
    if needs_state and not (project.backlog_file.exists() or project.board_file.exists()):
        raise StateGone(f"{gone} {how_to_recover()} To start afresh instead, run `{command('init')}`.")
    click.echo(
        f"nightloop: {gone} Going on without what it held. `{command('recover')}` puts that back, "
        f"or `{command('recover --earlier')}` once a new one has been written.",
        err=True,
    )


def on_terminal() -> bool:
    """Whether there is someone to ask."""
    return sys.stdin.isatty() and sys.stdout.isatty()
