import json

import click

from nightloop.cli.shared import task_commands
from nightloop.state import rewards
from nightloop.state.project import Project
from nightloop.views.json import status_json
from nightloop.views.markdown import report
from nightloop.views.summary import Summary


@click.command()
@click.argument("target", metavar="[RUN_OR_TASK_ID]", default="")
@click.option("--decision", metavar="TEXT", required=True, help="What you decided, such as keep or redo.")
@click.option("--reward", type=click.Choice(rewards.VALUES), required=True, help="How good it was.")
@click.option("--reason-summary", metavar="TEXT", required=True, help="Why, in a sentence.")
@click.option("--follow-up", metavar="TEXT", default="", help="What should happen next.")
@click.option("--dry-run", is_flag=True, help="Validate it, and record nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@task_commands.with_state
def main(project: Project, target: str, dry_run: bool, as_json: bool, **fields: str) -> None:
    """Record your judgment of a run or task: by default, the last run. Later planners read it."""
    reward = rewards.draft(project, task_commands.bare_id(target), **fields)
    if not dry_run:
        rewards.record(project, reward)
        report.save(Summary(project))
    if as_json:
        click.echo(json.dumps(status_json.reward(project, reward, appended=not dry_run), indent=2))
    else:
        click.echo(f"{'Valid, and not recorded' if dry_run else 'Recorded'}: {reward}")
