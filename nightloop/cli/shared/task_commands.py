"""What the commands that take a task's id share."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from nightloop import decisions
from nightloop.cli.shared import task_choice
from nightloop.cli.shared.options import with_project
from nightloop.errors import UserError
from nightloop.model.actions import Decision
from nightloop.state.project import Project
from nightloop.system.text import one_line, plain
from nightloop.views import command_lines
from nightloop.views.markdown import report
from nightloop.views.summary import Summary


def with_state(function: Callable[..., Any]) -> Callable[..., Any]:
    """`with_project`, for a command that must not leave a state folder in a place that is no project."""

    @functools.wraps(function)
    def wrapper(project: Project, **options: Any) -> Any:
        if not project.state.is_dir():
            project.backlog()  # This raises the error that says how to make one.
        return function(project, **options)

    return with_project(wrapper)


def bare_id(text: str) -> str:
    """`Task 1.2`, as the backlog spells it, is 1.2."""
    return re.sub(r"(?i)^task ?(?=[0-9])", "", one_line(text, 100))


def _complete(context: click.Context, _argument: click.Parameter, typed: str) -> list[str]:
    try:
        project = Project.find(context.params.get("project") or context.find_root().params.get("project"))
        backlog = project.backlog()
    except UserError:
        return []
    done, others = sorted(backlog.done_ids), [id for id in backlog.tasks if id not in backlog.done_ids]
    by_command = dict.fromkeys(("undo", "revise"), done) | dict.fromkeys(("show", "logs", "restore"), others + done)
    ids = by_command.get(context.info_name or "", others)
    return [task_id for task_id in ids if task_id.startswith(typed)]


_id_argument = functools.partial(
    click.argument, "task_id", callback=lambda _, __, text: bare_id(text or ""), shell_complete=_complete
)
task_id = _id_argument(metavar="ID")
optional_task_id = _id_argument(metavar="[ID]", required=False)


def task_ids(all_means: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For a command that takes several ids, or `--all` in their place. `chosen` then gives the tasks."""
    ids = click.argument("ids", metavar="ID...", nargs=-1, shell_complete=_complete)
    every = click.option("--all", "every", is_flag=True, help=all_means)
    return lambda function: ids(every(function))


def chosen(project: Project, kind: task_choice.Kind, ids: tuple[str, ...], every: bool) -> list[str]:
    """The tasks to decide on. If one of several is refused, that happens here, before anything has changed."""
    if bool(ids) == every:
        raise click.UsageError("Name one task or more by id, or else pass --all.")
    if every:
        return task_choice.every(Summary(project), kind)
    unique = list(dict.fromkeys(map(bare_id, ids)))
    if len(unique) > 1:
        task_choice.check(Summary(project), kind, unique)
    return unique


def decide(project: Project, *made: Decision) -> None:
    refusals = []
    for decision in made:
        try:
            click.echo(plain(decisions.apply(project, decision)))
        except UserError as error:  # A proposal can fail lint, or a run can land the task at this moment.
            if len(made) == 1:
                raise
            refusals.append(f"`{command_lines.in_project(decision)}` was refused. {error}")
    if not made:
        click.echo("No task waits for that.")
    summary = Summary(project)
    report.save(summary)
    click.echo(f"Next: {command_lines.from_here(summary.next_action, project)}")
    if refusals:
        raise UserError("\n".join(refusals))
