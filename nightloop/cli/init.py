from pathlib import Path

import click

from nightloop.cli.shared.dialogue import Dialogue, exits_at_a_limit, say
from nightloop.cli.shared.options import with_any_project
from nightloop.errors import UserError, command
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
lazy from nightloop import importers
lazy from nightloop.backlog import lint
lazy from nightloop.cli.shared import import_steps, init_questions, init_steps, init_summary
lazy from nightloop.cli.shared.init_checks import CheckChoice
lazy from nightloop.model import steps
lazy from nightloop.run.runtime import Runtime
lazy from nightloop.setup import draft_requests, repository
lazy from nightloop.state import known_projects
lazy from nightloop.system.text import some


@click.command()
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI. Default: the first that is installed.")
@click.option("--model", metavar="NAME", help="Default: the CLI's own.")
@click.option("--branch-prefix", metavar="PREFIX", help="Run only on such branches, as in loop/. Default: any.")
@click.option("--here", is_flag=True, help="Stay on this branch, even if it is the default one.")
@click.option("--backlog-source", "source", metavar="generated|user|FILE", help="Plan from docs, by hand, or import.")
@click.option("--doc", "named", multiple=True, type=click.Path(True, dir_okay=False), help="Plan from this document.")
@click.option("--check", metavar="COMMAND", help="The project check. Default: what the setup agent finds.")
@click.option("--no-agent", is_flag=True, help="Call no model: the project's files decide the check.")
@click.option("-y", "--yes", is_flag=True, help="Take every default, and a backlog that lint and the critic accept.")
@with_any_project
@exits_at_a_limit
def main(
    project: Project,
    cli: str | None,
    model: str | None,
    branch_prefix: str | None,
    here: bool,
    source: str | None,
    named: tuple[str, ...],
    check: str | None,
    no_agent: bool,
    yes: bool,
) -> None:
    """Set a project up, and make its backlog. Running it again loses nothing."""
    dialogue = Dialogue(yes)
    repository.refuse_home(project.root)
    if not (yes or dialogue.asks):
        raise click.UsageError("There is no terminal to ask on. Pass --yes to take the defaults.")
    if no_agent and (named or source == "generated"):
        raise click.UsageError("Planning from documents needs the setup agent. Leave --no-agent out.")
    settings = project.settings()
    with init_steps.repository_on_trial(project) as repo:
        docs = [] if no_agent else init_questions.planning_docs(project, named)
        cli = cli or init_questions.cli(dialogue, settings)
        answers = {"LOOP_CLI": cli, **init_questions.model(dialogue, settings, cli, model)}
        branch = init_questions.branch(dialogue, project, repo, branch_prefix, here=here)
        chosen = init_questions.source(dialogue, project, settings, docs, source or ("generated" if named else None))
        if chosen != "keep":
            answers["LOOP_BACKLOG_SOURCE"] = "generated" if chosen == "generated" else "user"
        init_questions.save(project, answers | branch.settings | init_questions.unasked(settings))
        known_projects.register(project)
        init_steps.require_sandbox(dialogue, project)

        checks, rest = CheckChoice(project, cli, check, use_agent=not no_agent), dialogue
        to_commit = [] if chosen in ("keep", "user") else docs
        if dialogue.asks:
            rows = init_summary.of_the_repository(project, repo, branch.name, to_commit, bool(named))
            can_rehearse = repo.branch() and repo.resolve("HEAD")
            rows += checks.preview(dialogue) if can_rehearse else [("Project check", check or "found after the commit")]
            rest = init_summary.confirm(rows)

    init_steps.go_to_branch(repo, branch.name)
    init_steps.ignore_and_commit(rest, project, repo, to_commit, bool(named))
    init_steps.offer_secret_files(rest, project, repo)
    runtime = checks.settle(rest)
    for note in runtime.agents.provider(cli).disclosures():
        say(note)
    _make_backlog(dialogue, runtime, chosen, docs if named else draft_requests.plan_among(runtime, docs), no_agent)
    _say_what_becomes_of_proposals(project)
    _say_what_is_next(project)


def _make_backlog(dialogue: Dialogue, runtime: Runtime, source: str | Path, docs: list[str], no_agent: bool) -> None:
    project = runtime.project
    if source == "user" and not project.backlog_file.exists():
        project.write(project.backlog_file, init_questions.TEMPLATE)
    try:
        if source in ("keep", "user"):  # the setup stage makes this check itself
            runtime.agents.preflight([steps.SETUP_AGENT, steps.SETUP_CRITIC])
        say(runtime.agents.provider(runtime.settings.cli).billing())
    except UserError as error:
        say(f"Before the first run: {error}")
    if isinstance(source, Path) and no_agent:
        import_steps.take_alone(dialogue, project, importers.read(source))
    elif isinstance(source, Path):
        import_steps.take(dialogue, runtime, importers.read(source))
    elif source == "generated":
        _plan(dialogue, runtime, docs)


def _plan(dialogue: Dialogue, runtime: Runtime, docs: list[str]) -> None:
    if not docs:
        raise UserError("No planning document is committed. Commit one, such as SPEC.md, or name yours with --doc.")
    say(f"Planning from {some(docs)}.")
    init_steps.accept_plan(dialogue, runtime, draft_requests.plan(runtime, docs, dialogue.answer))


def _say_what_becomes_of_proposals(project: Project) -> None:
    choice = project.settings().proposals or "wait"
    effect, other = ("is applied that night", "wait") if choice == "apply" else ("waits for you", "apply")
    say(f"\nLOOP_PROPOSALS={choice}: a critic's proposal to widen a task's Files or to split it {effect}.")
    say(f"To change that, set it to `{other}` in .loop-agent/config.env.")


def _say_what_is_next(project: Project) -> None:
    backlog, run = project.backlog(), command("run -i 30")
    if backlog.text == init_questions.TEMPLATE:
        say(f"\nWrite your tasks in .loop-agent/backlog.md, or use `{command('add')}`. Then: {run}")
    elif problems := lint(backlog):
        say("\n".join(["\nFix .loop-agent/backlog.md:", *(f"  {it}" for it in problems[:20]), f"Then: {run}"]))
    else:
        say(f"\nNext: {run}")
