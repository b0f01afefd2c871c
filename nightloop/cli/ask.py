import click

from nightloop.cli.shared.options import with_project
from nightloop.cli.should_run import agent_option
from nightloop.modes.visible import ask
from nightloop.modes.visible.agent_texts import agent_command
from nightloop.state.project import Project


@click.command()
@click.argument("question")
@click.option("--task", "task_id", default="", metavar="ID", help="The task it is about. Default: your claim.")
@agent_option
@with_project
def main(project: Project, question: str, task_id: str, agent: str) -> None:
    """Put QUESTION to the user. The task waits for the answer, uncharged, and keeps its edits."""
    if not question.strip():
        raise click.BadParameter("it is empty.", param_hint="QUESTION")
    task_id = ask.ask(project, question, task_id, agent)
    click.echo(f"Task {task_id} waits for the user, and any claim on it is over. Show them the question.")
    click.echo("They answer with: " + agent_command(f'answer {task_id} "..."'))
