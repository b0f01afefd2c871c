"""`review`: the critic, on a change of the user's own."""

import tempfile
from dataclasses import replace
from pathlib import Path

from nightloop import gates
from nightloop.agents.client import AgentClient, verdict_in
from nightloop.agents.project_sandbox import make_sandbox
from nightloop.agents.review_diff import reviewable, too_long
from nightloop.backlog import Task
from nightloop.errors import UserError
from nightloop.gates import secrets
from nightloop.gates.finding import Effect
from nightloop.model import steps
from nightloop.model.outcome import Outcome, Verdict
from nightloop.state.event_log import EventLog
from nightloop.state.project import FOLDER, Project
from nightloop.state.settings import Settings
from nightloop.system import checkout_update
from nightloop.system.change import Change, with_contents
from nightloop.system.diffing import between
from nightloop.system.git import Repo
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import excerpt, one_line

_TASK = """Review a change that the project's owner made: {what}.
Files: any. No checks were run. Answer PASS or FAIL, and fail it for a bug or a security hole that you can point to.
"""


def uncommitted(repo: Repo) -> tuple[Change, str]:
    """Staged, unstaged and untracked work as it is on disk, and words for it."""
    base = repo.resolve("HEAD") or repo.empty_tree()
    status = repo.git.names("status", "--porcelain", "-z", "--no-renames", "-uall", "--", repo.prefix or ".")
    paths = [entry[3:] for entry in status if not entry.endswith("/") and FOLDER not in entry[3:].split("/")]
    return between(repo, base, checkout_update.tree_with(repo, base, paths)), "their uncommitted work"


def of_commit(repo: Repo, name: str) -> tuple[Change, str]:
    commit = _commit(repo, name)
    message = excerpt(repo.git("log", "-1", "--no-show-signature", "--format=%B", commit), 4000)
    return between(repo, repo.resolve(f"{commit}^") or repo.empty_tree(), commit), f"a commit, which says:\n{message}"


def of_branch(repo: Repo, base: str) -> tuple[Change, str]:
    """The commits since this branch left `base`."""
    head = _commit(repo, "HEAD")
    fork = repo.git.attempt("merge-base", _commit(repo, base), head).out.strip()
    if not fork:
        raise UserError(f"{one_line(base)} shares no history with this branch. Name another, or fetch more history.")
    subjects = excerpt(repo.git("log", "--reverse", "--no-show-signature", "--format=- %s", f"{fork}..{head}"), 4000)
    return between(repo, fork, head), f"a branch, whose commits say:\n{subjects}"


def judge(project: Project, settings: Settings, change: Change, what: str, notes: list[str]) -> Verdict:
    """The verdict. A change that holds a secret fails without going to the model."""
    if not change.entries:
        raise UserError("There is no change to review. Name one with --commit REVISION or --base BRANCH.")
    task = Task("", "", files=("**",), text=_TASK.format(what=what.rstrip()))
    repo = Repo(project.root)
    sandbox = make_sandbox(project, settings, repo)
    sandbox.secrets.compare_with(change.base)  # HEAD may hold the very commits that are reviewed.
    change = replace(with_contents(change, repo.git), secrets=sandbox.secrets)
    if leaks := dict.fromkeys(finding.message for finding in secrets.check(task, change)):
        return Verdict(Outcome.FAIL, "\n".join([*leaks, "The change was not sent to the critic."]))
    if reason := too_long(change):
        raise UserError(f"{reason} Review it a commit at a time, with --commit.")
    diff = reviewable(secrets.hidden_in(task, change))
    flags = [one_line(finding.message) for finding in gates.inspect(task, change) if finding.effect is Effect.FLAG]
    require_confinement(sandbox)
    # A review leaves no record in the project. It only borrows the project's prompts.
    with tempfile.TemporaryDirectory(prefix="nightloop-") as folder:
        scratch = Project(Path(folder), backed_up=False)
        scratch.create()
        (scratch.state / "agents").symlink_to(project.state / "agents")
        agents = AgentClient(scratch, settings, sandbox, EventLog(scratch))
        agents.preflight([steps.REVIEW])
        values = {"task": task.text, "notes": notes, "diff": diff, "output": "", "flags": flags[:40], "findings": []}
        outcome = agents.ask(steps.REVIEW, values)
    if outcome.kind != "answer":
        raise UserError(f"The critic gave no verdict: {one_line(outcome.text)} Try again, or with a smaller change.")
    return verdict_in(outcome)


def _commit(repo: Repo, name: str) -> str:
    commit = repo.resolve(f"{one_line(name)}^{{commit}}")
    if not commit:
        raise UserError(f"{one_line(name)} is no commit or branch here. Check the name.")
    return commit
