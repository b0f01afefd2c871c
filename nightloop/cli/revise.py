import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Revise
from nightloop.state.project import Project


@click.command()
@task_commands.task_id
@click.argument("text", nargs=-1, required=True)
@task_commands.with_state
def main(project: Project, task_id: str, text: tuple[str, ...]) -> None:
    """Say what should change in a landed task. This adds a follow-up with its Files and verify, and calls no model.

    Put `--` before a text that starts with a dash.
    """
    task_commands.decide(project, Revise(task_id, " ".join(text)))
