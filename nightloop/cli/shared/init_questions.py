"""The four questions that `init` asks. A flag answers a question in advance, and a saved setting is its default."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from nightloop import importers, providers
from nightloop.cli.shared.dialogue import Dialogue, say
from nightloop.errors import UserError
from nightloop.queries import planning_documents
from nightloop.setup import night_branch, repository
from nightloop.state import run_lock
from nightloop.state.project import Project
from nightloop.state.settings import CLIS, Settings
from nightloop.system.git import Repo
from nightloop.system.text import one_line, some

TEMPLATE = """\
# Backlog

<!-- One task looks like this. Write yours below this comment.
- [ ] Task 1: Round totals to cents
  - Files: ledger/money.py, tests/test_rounding.py
  - Description: Round half to even.
  - Verify: `pytest -q tests/test_rounding.py`
  - Depends: none
-->
"""
_MODEL_SETTINGS = {"codex": "CODEX_MODEL", "gemini": "LOOP_GEMINI_MODEL", "claude": "LOOP_CLAUDE_MODEL"}


class BranchChoice(NamedTuple):
    name: str
    prefix: str  # That the branch of every run must start with.
    declines_night_branch: bool = False

    @property
    def settings(self) -> dict[str, str]:
        declined = {"LOOP_NIGHT_BRANCH": "0"} if self.declines_night_branch else {}
        return {"LOOP_REQUIRE_BRANCH_PREFIX": self.prefix, **declined}


def cli(dialogue: Dialogue, settings: Settings) -> str:
    if "LOOP_CLI" in settings.sources:
        default = settings.cli
    elif settings.agent_command:
        default = "command"
    else:
        installed = filter(shutil.which, _MODEL_SETTINGS)
        default = next(installed, settings.cli)
    options = {name: "(installed)" if shutil.which(name) else "(not installed)" for name in CLIS}
    return dialogue.choose("Agent CLI", options | {"command": "(any other, as a shell command)"}, default)


def model(dialogue: Dialogue, settings: Settings, cli: str, flag: str | None) -> dict[str, str]:
    """Asks for the model, and returns the setting to save. For `--cli command` it asks for the command instead."""
    if cli == "command":
        if flag:
            raise UserError("`--cli command` has no model to choose. Name it in LOOP_AGENT_COMMAND.")
        line = settings.agent_command or dialogue.text("Shell command that reads a prompt and prints the answer", "")
        return {"LOOP_AGENT_COMMAND": line} if line else {}
    name = settings.model(cli) if flag is None else flag
    if flag is None and dialogue.asks:
        options = dict.fromkeys(providers.load(cli, settings).models(), "") | {"default": f"(whatever {cli} is set to)"}
        name = dialogue.choose("Model", options, name or "default", other="any model's name")
    return {_MODEL_SETTINGS[cli]: "" if name == "default" else name}


def branch(dialogue: Dialogue, project: Project, repo: Repo, flag: str | None, *, here: bool) -> BranchChoice:
    """`flag` is the prefix from the command line. An empty one, like `here`, stays on this branch."""
    settings, current = project.settings(), repo.branch()
    prefix = settings.branch_prefix if flag is None else flag
    is_needed = night_branch.is_needed(repo, settings, prefix)
    if is_needed and run_lock.holder(project.state):
        say(f"A run is going, so the branch stays {current}.")
        return BranchChoice(current, prefix)
    stays = bool(current) and (here or flag == "")
    default = night_branch.free_name(repo, prefix) if is_needed and not stays else current
    asks = dialogue.asks and flag is None and not here
    stay = f", {current} to stay" if current and default != current else ""
    question = f"Branch to work on (a new name{stay}, or a prefix such as night/ to require)"
    while True:
        name, required = (dialogue.text(question, default) or current) if asks else default, prefix
        if name.endswith("/"):
            name, required = current if current.startswith(name) else night_branch.free_name(repo, name), name
        problem = _fault_in_branch(repo, name, required)
        if not problem:
            return BranchChoice(name, required, declines_night_branch=is_needed and name == current and not required)
        if not asks:
            raise UserError(problem)
        say(problem)


def _fault_in_branch(repo: Repo, name: str, prefix: str) -> str:
    if repo.git.attempt("check-ref-format", "--branch", name).out.strip() != name or not name:
        return f"No branch name can be {one_line(name)!r}. Use letters, digits, - and /, as in loop/work."
    if not name.startswith(prefix):
        return f"Runs here need a branch that starts with {prefix}. To lift that, pass --branch-prefix=''."
    if name != repo.branch() and repo.resolve(f"refs/heads/{name}") and not night_branch.is_unused(repo, name):
        return f"The branch {name} exists. Choose another name, or `git switch {name}` first."
    return ""


def unasked(settings: Settings) -> dict[str, str]:
    """What a set-up chooses unless the user has."""
    return {} if "LOOP_PROPOSALS" in settings.sources else {"LOOP_PROPOSALS": "apply"}


def source(dialogue: Dialogue, project: Project, settings: Settings, docs: list[str], flag: str | None) -> str | Path:
    """Asks where the backlog comes from. Returns `keep`, `generated`, `user`, or the path of a file to import.

    If there is a backlog already, tasks are generated on top of it only when a person chooses that at the prompt. The
    flag alone keeps the backlog as it is.
    """
    has_backlog = project.backlog_or_empty().text.strip() not in ("", TEMPLATE.strip())
    if flag in ("generated", "user"):
        return "keep" if has_backlog else flag
    if flag:
        return _file(flag, Path.cwd())
    if has_backlog and not dialogue.asks:
        return "keep"
    options = _source_options(project.root, docs, has_backlog)
    default = settings.backlog_source if settings.backlog_source in options and not has_backlog else next(iter(options))
    while True:
        choice = dialogue.choose("Backlog source", options, default, other="a task file")
        if choice in options and choice in ("keep", "generated", "user"):
            return choice
        try:
            return _file(choice, project.root)
        except UserError as error:
            if not dialogue.asks:
                raise
            say(str(error))


def _source_options(root: Path, docs: list[str], has_backlog: bool) -> dict[str, str]:
    """Returns the possible sources of the backlog with their descriptions, best first.

    Another tool's task file is better than planning from documents. A plain checklist comes after planning if some
    other document is named as a plan, and before it otherwise.
    """
    formats = {str(path.relative_to(root)): importers.read(path).format for path in importers.find(root)}
    task_files = {name: f"(import its tasks: {format})" for name, format in formats.items()}
    generated = {"generated": f"(the setup agent plans from {some(docs, 4)})"} if docs else {}
    options = {"keep": "(the backlog that is here)"} if has_backlog else {}
    options |= {name: description for name, description in task_files.items() if formats[name] != "checklist"}
    if any(planning_documents.is_plan(doc) and doc not in task_files for doc in docs):
        options |= generated | task_files
    else:
        options |= task_files | generated
    if not has_backlog:
        options["user"] = "(write it yourself)"
    return options


def planning_docs(project: Project, named: tuple[str, ...]) -> list[str]:
    """Returns the documents that the user named, or else the ones that look like plans."""
    if not named:
        return planning_documents.choose(repository.Files(project.root).all)
    paths = [Path(name).resolve() for name in named]
    if outside := [str(path) for path in paths if not path.is_relative_to(project.root)]:
        raise UserError(f"{some(outside)} is outside the project, where agents cannot see it. Copy it in.")
    return [str(path.relative_to(project.root)) for path in paths]


def save(project: Project, answers: dict[str, str]) -> None:
    project.configure(answers)
    for name, value in answers.items():
        if os.environ.get(name, value) != value:
            say(f"{name} is exported with another value, which will win over this answer. Unset it.")


def _file(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"{one_line(name)} is no file. The backlog's source is `generated`, `user` or a task file.")
    return path
