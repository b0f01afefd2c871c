import json
from dataclasses import replace

import click
import msgspec

from nightloop.cli.shared.dialogue import say
from nightloop.cli.shared.options import with_any_project
from nightloop.model import steps
from nightloop.state.project import Project
from nightloop.state.settings import CLIS, StageChoice
lazy from nightloop.modes import review
lazy from nightloop.system.git import Repo


@click.command()
@click.argument("intent", required=False)
@click.option("--uncommitted", is_flag=True, help="Staged, unstaged and untracked work. This is the default.")
@click.option("--commit", metavar="REVISION", help="One commit.")
@click.option("--base", metavar="BRANCH", help="The commits since this branch left BRANCH.")
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI.")
@click.option("-m", "--model", metavar="NAME", help="The critic's model.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@with_any_project
def main(
    project: Project,
    intent: str | None,
    uncommitted: bool,
    commit: str | None,
    base: str | None,
    cli: str | None,
    model: str | None,
    as_json: bool,
) -> int:
    """Run the independent critic on your own change. INTENT says what the change is meant to do.

    Exits 0 on PASS, and 1 otherwise.
    """
    if uncommitted + (commit is not None) + (base is not None) > 1:
        raise click.UsageError("Give only one of --uncommitted, --commit and --base.")
    repo = Repo(project.root)
    if commit is not None:
        change = review.of_commit(repo, commit)
    elif base is not None:
        change = review.of_branch(repo, base)
    else:
        change = review.uncommitted(repo)
    settings = project.settings(wait=False)
    usual = settings.stages[steps.REVIEW.stage]
    critic = StageChoice(cli, effort=usual.effort) if cli and cli != (usual.cli or settings.cli) else usual
    settings = replace(settings, stages={steps.REVIEW.stage: critic._replace(model=model or critic.model)})
    verdict, output = review.judge(project, settings, change, [intent] if intent else [])
    if as_json:
        say(json.dumps(msgspec.to_builtins(verdict) | ({"probe_output": output} if output else {})))
    else:
        say(f"{verdict.outcome}: {verdict.reason}")
        if verdict.probe:
            say(f"\nTo see it:\n{verdict.probe.rstrip()}\n\nThat gave:\n{output}")
        if verdict.unchecked:
            say(f"Not checked: {verdict.unchecked}")
    return 0 if verdict.passed else 1
