import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.task_id
@click.option("--files", metavar="PATH", multiple=True, help="Allow this path instead of those proposed. Repeatable.")
@deciding.with_state
def main(project: Project, task_id: str, files: tuple[str, ...]) -> None:
    """Apply a proposal to widen or split a task, or confirm that it was done before."""
    deciding.conclude(project, decisions.accept(project, task_id, files))
