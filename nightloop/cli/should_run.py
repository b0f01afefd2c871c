import json

import click

from nightloop.cli.shared.options import with_project
from nightloop.errors import EXIT_LIMIT, EXIT_NEEDS_USER
from nightloop.modes.visible.should_run import Reason, WorkAvailable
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
    available = WorkAvailable(project, agent)
    reply = available.reply()
    fields = {"version": 1, "should_run": bool(reply.task), "reason": reply.reason, "detail": reply.detail}
    fields |= {"task_id": reply.task and reply.task.id, "slots": available.slots, "slots_spent": available.slots_spent}
    click.echo(json.dumps(fields) if as_json else reply)
    if reply.task:
        return 0
    return EXIT_LIMIT if reply.reason is Reason.LIMIT else EXIT_NEEDS_USER
