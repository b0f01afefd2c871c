import click

from nightloop.cli.shared import task_commands
from nightloop.decisions import tasks
from nightloop.state.project import Project


@click.command()
@task_commands.with_state
def main(project: Project) -> None:
    """Start no more tasks until `resume`. Those in flight finish."""
    task_commands.conclude(project, tasks.pause(project))
