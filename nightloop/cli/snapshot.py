import json

import click

from nightloop.cli.shared.options import with_project
from nightloop.cli.should_run import agent_option
from nightloop.modes.visible import sealed_state
from nightloop.state.project import Project
from nightloop.views.summary import Summary
from nightloop.views.terminal import visible_snapshot


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")
@click.option("--accept-edits", is_flag=True, help="For the user: confirm your edits to settings, prompts or tasks.")
@agent_option
@with_project
def main(project: Project, as_json: bool, accept_edits: bool, agent: str) -> None:
    """Print the goal, the question that waits for the user, the top todo of each side, and the next safe action."""
    if project.state.is_dir():
        project.create()  # one that LoopDex or the user made does not ignore itself yet
    if accept_edits:
        sealed_state.accept_edits(project)
    lines = visible_snapshot.five_lines(Summary(project), agent)
    click.echo(json.dumps({"version": 1, **lines._asdict()}) if as_json else lines)
