import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Answer
from nightloop.state.project import Project


@click.command()
@task_commands.task_id
@click.argument("text", nargs=-1, required=True)
@task_commands.with_state
def main(project: Project, task_id: str, text: tuple[str, ...]) -> None:
    """Answer an agent's question. The task is pending again, and its next prompt has the answer."""
    task_commands.decide(project, Answer(task_id, " ".join(text)))
