import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Accept
from nightloop.state.project import Project


@click.command()
@task_commands.task_id
@click.option("--files", metavar="PATH", multiple=True, help="Allow this path instead of those proposed. Repeatable.")
@task_commands.with_state
def main(project: Project, task_id: str, files: tuple[str, ...]) -> None:
    """Apply a proposal to widen or split a task, overrule the secret gate, or confirm a task as done."""
    task_commands.decide(project, Accept(task_id, files))
