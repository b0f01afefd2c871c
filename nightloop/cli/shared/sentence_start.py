"""What `run "SENTENCE"` does before the run: the repository, the night branch, the set-up and the tasks."""

from collections.abc import Callable, Mapping

from nightloop.cli.shared import init_questions, init_steps
from nightloop.cli.shared.dialogue import Dialogue, narrated, open_setup_runtime, say
from nightloop.cli.shared.init_checks import CheckChoice
from nightloop.cli.shared.options import on_terminal
from nightloop.errors import UserError, command
from nightloop.model import steps
from nightloop.model.events import EventName
from nightloop.run.runtime import open_runtime
from nightloop.setup import draft_requests, night_branch, repository
from nightloop.state import config, event_log, run_lock
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.git import Repo
from nightloop.system.text import some
from nightloop.views import run_observers


def prepare(
    project: Project,
    sentence: str,
    flags: Mapping[str, object],
    *,
    deadline: float,
    here: bool,
    yes: bool,
    check: Callable[[], object],
) -> bool:
    """Returns whether a run should follow. Each part can be cut off, and the same command goes on from there.

    `check` is called once the branch is settled, before any model is.
    """
    repository.refuse_home(project.root)
    run_lock.require_free(project.state, f"Nothing was added: `{command('add')}` gives that run a task.")
    dialogue, settings = Dialogue(yes or not on_terminal()), project.settings(**flags)
    with init_steps.repository_on_trial(project) as repo:
        needs_branch = not here and night_branch.is_needed(repo, settings, settings.branch_prefix)
        if not repo.resolve("HEAD"):
            _make_first_commit(Dialogue(yes), project, repo)
    project.create()
    refusal = "Another run is planning its tasks in this project. Let it end, and try again."
    with files.locked_or_refused(project.state / "start.lock", refusal):  # Two must not both plan one sentence.
        source = draft_requests.source_of(sentence)
        planned = draft_requests.tasks_from(project, source)
        if planned:
            say(f"This sentence is planned already, as Task {some(planned)}. For new tasks, use other words.")
        cli = str(flags["cli"] or init_questions.cli(Dialogue(yes=True), settings))
        is_new = not _is_set_up(project)
        if is_new:
            _require_an_agent(dialogue, project, repo, cli)
        if needs_branch:
            if planned and project.backlog().done_ids.issuperset(planned):
                say(f"They are done, so no branch is made. See `{command('status')}`.")
                return False
            earlier = _branch_of(project, repo, source) if planned else ""
            init_steps.go_to_branch(repo, earlier or night_branch.free_name(repo, settings.branch_prefix, sentence))
        check()
        if is_new:
            _set_up(project, repo, cli)
        if not planned:
            _plan(dialogue, project, sentence, flags, deadline)
    return True


def _make_first_commit(dialogue: Dialogue, project: Project, repo: Repo) -> None:
    """A timer may start in the wrong folder, so only a person or `--yes` has a folder's files committed."""
    if not dialogue.confirm(f"Agents see only commits, and {project.root} has none. Commit its files with git?"):
        raise UserError(
            f"{project.root} is not a git repository with a commit. Run this in the project's folder, "
            "or pass --yes to have this folder's files committed."
        )
    init_steps.ignore_and_commit(Dialogue(yes=True), project, repo, init_questions.planning_docs(project, ()))


def _is_set_up(project: Project) -> bool:
    """Until there are tasks, a project check that was not found is looked for again."""
    has_more = project.backlog_file.exists() or "LOOP_CHECK" in project.settings().sources
    return has_more and config.sets(project.config_file, "LOOP_CLI")


def _require_an_agent(dialogue: Dialogue, project: Project, repo: Repo, cli: str) -> None:
    """Before a branch is made, or a CLI that does not work is saved as the default."""
    init_steps.require_sandbox(dialogue, project)
    if repo.branch():
        open_setup_runtime(project, cli=cli).agents.preflight([steps.SETUP_AGENT, steps.SETUP_CRITIC])


def _branch_of(project: Project, repo: Repo, source: str) -> str:
    """The branch that the sentence was planned on, if it holds work that this one lacks."""
    planned = [it for it in event_log.read(project, source) if it["event"] == EventName.PLANNED]
    ref = f"refs/heads/{planned[-1]['branch']}" if planned else ""
    return planned[-1]["branch"] if ref and repo.resolve(ref) and not repo.is_ancestor(ref, "HEAD") else ""


def _set_up(project: Project, repo: Repo, cli: str) -> None:
    defaults, settings = Dialogue(yes=True), project.settings()
    say(f"Setting the project up with the defaults, for {cli}. `{command('init')}` changes them.")
    init_steps.ignore_privately(project, repo)
    init_steps.offer_secret_files(defaults, project, repo)
    runtime = CheckChoice(project, cli).settle(defaults)
    for note in runtime.agents.provider(cli).disclosures():
        say(note)
    # These come last, since LOOP_CLI is the sign that the set-up is complete.
    answers = init_questions.model(defaults, settings, cli, None) | init_questions.unasked(settings)
    init_questions.save(project, {**answers, "LOOP_CLI": cli})


def _plan(dialogue: Dialogue, project: Project, sentence: str, flags: Mapping[str, object], deadline: float) -> None:
    """With a question still to come, a usage limit is not slept through."""
    flags = {**flags, "wait": False} if dialogue.asks else flags
    runtime = narrated(open_runtime(project, project.settings(**flags)))
    runtime.agents.limits.start_run(deadline, after_limit=False)
    try:
        init_steps.accept_plan(dialogue, runtime, draft_requests.from_sentence(runtime, sentence, dialogue.answer))
    except UserError:
        if on_terminal():
            raise
        with run_observers.attached(project, runtime.settings, runtime.events):
            raise  # Nobody is watching, so the owner is notified, as of any run that could not start.
