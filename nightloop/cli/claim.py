import json

import click

from nightloop.cli.shared.options import with_project
from nightloop.cli.should_run import agent_option
from nightloop.state.project import Project
lazy from nightloop.modes.visible import claim, sealed_state
lazy from nightloop.run.runtime import open_runtime
lazy from nightloop.state import known_projects
lazy from nightloop.system import process


@click.command()
@click.argument("task_id", metavar="[TASK]", default="")
@click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")
@agent_option
@with_project
def main(project: Project, task_id: str, as_json: bool, agent: str) -> None:
    """Take TASK, or the next runnable one, with a lease and a workspace. In the TUI it needs the user's approval."""
    project.backlog()
    sealed_state.require_write_access(project, "claim")
    known_projects.register(project)
    process.cancel_on_signals()
    attempt, workspace = claim.claim(open_runtime(project, project.settings()), task_id, agent)
    task, text = attempt.task, claim.briefing(project, attempt, workspace)
    fields = {"version": 1, "task_id": task.id, "title": task.title, "files": task.files, "verify": task.verify}
    fields |= {"workspace": str(workspace.cwd), "lease_until": attempt.claim.lease_until, "briefing": text}
    click.echo(json.dumps(fields) if as_json else text)
