import click

from nightloop.cli.shared.options import with_project
from nightloop.cli.should_run import agent_option
from nightloop.errors import UserError
from nightloop.state.event_log import Event
from nightloop.state.project import Project
from nightloop.system.text import excerpt, plain


def _announce(event: Event) -> None:
    if event["event"] == "notice":
        click.echo(plain(event["text"]))
    elif event["event"] == "stage_start" and event["stage"] == "impl_critic":
        click.echo("Starting the critic: a separate, read-only process that sees the task and the diff.")


@click.command()
@click.argument("task_id", metavar="[TASK]", default="")
@agent_option
@with_project
def main(project: Project, task_id: str, agent: str) -> int:
    """Have a claim's work gated, verified, reviewed and landed. In the TUI it needs the user's approval.

    Exits 0 once it has landed, 2 at a usage limit, and otherwise 1, with the findings.
    """
    from nightloop.model.exceptions import Halt
    from nightloop.modes.visible import sealed_state, should_run, submit
    from nightloop.run.runtime import Night
    from nightloop.system import process
    from nightloop.system.workspace.dependencies import SetupFailed

    project.backlog()
    sealed_state.require_reach(project, "submit")
    if claim := should_run.the_claim(project, task_id, agent):
        task_id = claim.task.id
        if agent and claim.extra["agent"] not in ("", agent):
            raise UserError(f"Task {task_id} is claimed by another agent. To take over: --agent {claim.extra['agent']}")
    elif not task_id:
        raise UserError("You have no open claim. Name a task to see how it ended, or claim one.")
    sealed = sealed_state.read(project).claims.get(task_id)
    process.cancel_on_signals()
    night = Night(project, project.settings(wait=False), branch=sealed["record"]["branch"] if sealed else "")
    night.events.subscribers.append(_announce)
    try:
        code, text = submit.submit(night, task_id)
    except Halt as halt:
        code, text = halt.code, f"{halt} The claim stays open, and nothing was charged."
    except SetupFailed as error:
        raise UserError(f"{error}\n{excerpt(error.output, 2000)}\nThe user has to fix that.") from error
    click.echo(plain(text))
    return code
