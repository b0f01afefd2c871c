import click

from nightloop.cli.shared import task_commands
from nightloop.decisions import tasks
from nightloop.state.project import Project


@click.command()
@task_commands.with_state
def main(project: Project) -> None:
    """End the run after the tasks in flight."""
    task_commands.conclude(project, tasks.stop(project))
