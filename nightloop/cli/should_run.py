import json

import click

from nightloop.cli.shared.options import with_project
from nightloop.errors import EXIT_LIMIT, EXIT_NEEDS_USER
from nightloop.modes.visible.should_run import Outlook
from nightloop.state.project import Project

agent_option = click.option(
    "--agent", default="", envvar="CODEX_THREAD_ID", metavar="NAME", help="Who is asking. Default: the Codex thread."
)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")
@agent_option
@with_project
def main(project: Project, as_json: bool, agent: str) -> int:
    """Say whether an agent may work now, or why not. Exits 0 for yes, 2 at a usage limit, and 1 for any other no."""
    outlook = Outlook(project, agent)
    answer = outlook.answer()
    fields = {"version": 1, "should_run": bool(answer.task), "reason": answer.reason, "detail": answer.detail}
    fields |= {"task_id": answer.task and answer.task.id, "slots": outlook.slots, "slots_spent": outlook.spent}
    click.echo(json.dumps(fields) if as_json else answer)
    return 0 if answer.task else EXIT_LIMIT if answer.reason == "limit" else EXIT_NEEDS_USER
