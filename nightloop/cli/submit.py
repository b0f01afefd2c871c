import click

from nightloop.cli.shared.options import with_project
from nightloop.cli.should_run import agent_option
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.events import Event, EventName
from nightloop.state.project import Project
from nightloop.system.text import plain
lazy from nightloop.model.exceptions import StopRun
lazy from nightloop.modes.visible import claim, sealed_state, should_run, submit
lazy from nightloop.run.runtime import open_runtime
lazy from nightloop.system import process
lazy from nightloop.system.workspace.dependencies import SetupFailed


def _announce(event: Event) -> None:
    if event["event"] == EventName.NOTICE:
        click.echo(plain(event["text"]))
    elif event["event"] == EventName.STAGE_START and event["stage"] == steps.REVIEW.stage:
        click.echo("Starting the critic: a separate process that gets the task and the change, and can alter neither.")


@click.command()
@click.argument("task_id", metavar="[TASK]", default="")
@agent_option
@with_project
def main(project: Project, task_id: str, agent: str) -> int:
    """Have a claim's work gated, verified, reviewed and landed. In the TUI it needs the user's approval.

    Exits 0 once it has landed, 2 at a usage limit, and otherwise 1, with the findings.
    """
    project.backlog()
    sealed_state.require_write_access(project, "submit")
    if attempt := should_run.find_claim(project, task_id, agent):
        task_id = attempt.task.id
        if agent and attempt.claim.agent not in ("", agent):
            raise UserError(f"Task {task_id} is claimed by another agent. To take over: --agent {attempt.claim.agent}")
    elif not task_id:
        raise UserError("You have no open claim. Name a task to see how it ended, or claim one.")
    sealed = sealed_state.read(project).claims.get(task_id)
    process.cancel_on_signals()
    runtime = open_runtime(project, project.settings(wait=False), branch=sealed.attempt.branch if sealed else "")
    runtime.events.subscribers.append(_announce)
    try:
        code, text = submit.submit(runtime, task_id)
    except StopRun as stop:
        code, text = stop.code, f"{stop} The claim stays open, and nothing was charged."
    except SetupFailed as error:
        raise claim.for_the_user(error) from error
    click.echo(plain(text))
    return code
