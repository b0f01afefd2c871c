import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.task_id
@click.argument("text", nargs=-1, required=True)
@deciding.with_state
def main(project: Project, task_id: str, text: tuple[str, ...]) -> None:
    """Answer an agent's question. The task is pending again, and its next prompt has the answer."""
    deciding.conclude(project, decisions.answer(project, task_id, " ".join(text)))
