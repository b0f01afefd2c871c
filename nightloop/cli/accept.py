import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Accept
from nightloop.state.project import Project


@click.command()
@task_commands.task_ids("Every proposal to widen or split a task.")
@click.option("--files", metavar="PATH", multiple=True, help="Allow this path instead of those proposed. Repeatable.")
@task_commands.with_state
def main(project: Project, ids: tuple[str, ...], every: bool, files: tuple[str, ...]) -> None:
    """Apply a proposal to widen or split a task, overrule the secret gate, or confirm a task as done."""
    if files and len(ids) != 1:
        raise click.UsageError("--files goes with the id of one task.")
    chosen = task_commands.chosen(project, Accept, ids, every)
    task_commands.decide(project, *(Accept(task_id, files) for task_id in chosen))
