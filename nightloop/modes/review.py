"""`review`: the critic, on a change of the user's own."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nightloop import gates
from nightloop.agents import critics_copy
from nightloop.agents.client import AgentClient, verdict_in
from nightloop.agents.project_sandbox import make_sandbox
from nightloop.agents.review_diff import reviewable, too_long
from nightloop.attempt import probes
from nightloop.attempt.probes import Judgment
from nightloop.backlog import Task
from nightloop.checks.result import CheckResult
from nightloop.checks.runner import CheckRunner
from nightloop.errors import UserError
from nightloop.gates import secrets
from nightloop.gates.finding import Effect
from nightloop.model import steps
from nightloop.model.outcome import Outcome, Verdict
from nightloop.state.event_log import EventLog
from nightloop.state.project import FOLDER, Project
from nightloop.state.settings import Settings
from nightloop.system import checkout_update, reaper
from nightloop.system.change import with_contents
from nightloop.system.diffing import between
from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import excerpt, one_line, quoted_output
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.dependencies import SetupFailed
from nightloop.system.workspace.pool import Pool

_TASK = """Review a change that the project's owner made: {what}.
Files: any. No checks were run. Answer PASS or FAIL, and fail it for a bug or a security hole that you can show.
"""


class UsersChange(NamedTuple):
    old: str  # A commit or a tree.
    new: str
    what: str  # Words for it.


def uncommitted(repo: Repo) -> UsersChange:
    """Staged, unstaged and untracked work as it is on disk."""
    base = repo.resolve("HEAD") or repo.empty_tree()
    status = repo.git.names("status", "--porcelain", "-z", "--no-renames", "-uall", "--", repo.prefix or ".")
    paths = [entry[3:] for entry in status if not entry.endswith("/") and FOLDER not in entry[3:].split("/")]
    return UsersChange(base, checkout_update.tree_with(repo, base, paths), "their uncommitted work")


def of_commit(repo: Repo, name: str) -> UsersChange:
    commit = _commit(repo, name)
    message = excerpt(repo.git("log", "-1", "--no-show-signature", "--format=%B", commit), 4000)
    return UsersChange(repo.resolve(f"{commit}^") or repo.empty_tree(), commit, f"a commit, which says:\n{message}")


def of_branch(repo: Repo, base: str) -> UsersChange:
    """The commits since this branch left `base`."""
    head = _commit(repo, "HEAD")
    fork = repo.git.attempt("merge-base", _commit(repo, base), head).out.strip()
    if not fork:
        raise UserError(f"{one_line(base)} shares no history with this branch. Name another, or fetch more history.")
    subjects = excerpt(repo.git("log", "--reverse", "--no-show-signature", "--format=- %s", f"{fork}..{head}"), 4000)
    return UsersChange(fork, head, f"a branch, whose commits say:\n{subjects}")


def judge(project: Project, settings: Settings, users: UsersChange, notes: list[str]) -> Judgment:
    """A change that holds a secret fails without going to the model."""
    repo = Repo(project.root)
    change = between(repo, users.old, users.new)
    if not change.entries:
        raise UserError("There is no change to review. Name one with --commit REVISION or --base BRANCH.")
    task = Task("", "", files=("**",), text=_TASK.format(what=users.what.rstrip()))
    sandbox = make_sandbox(project, settings, repo)
    sandbox.secrets.compare_with(change.base)  # HEAD may hold the very commits that are reviewed.
    change = replace(with_contents(change, repo.git), secrets=sandbox.secrets)
    if leaks := dict.fromkeys(finding.message for finding in secrets.check(task, change)):
        return Judgment(Verdict(Outcome.FAIL, "\n".join([*leaks, "The change was not sent to the critic."])))
    if reason := too_long(change):
        raise UserError(f"{reason} Review it a commit at a time, with --commit.")
    diff = reviewable(secrets.hidden_in(task, change))
    flags = [one_line(finding.message) for finding in gates.inspect(task, change) if finding.effect is Effect.FLAG]
    require_confinement(sandbox)
    values: dict[str, object] = {"task": task.text, "notes": notes, "diff": diff, "flags": flags[:40]}
    values |= {"output": "", "findings": [], "outside": []}
    with reaper.scratch() as folder:
        return _ask_the_critic(project, settings, repo, sandbox, users, values, folder)


def _ask_the_critic(
    project: Project,
    settings: Settings,
    repo: Repo,
    sandbox: Sandbox,
    users: UsersChange,
    values: dict[str, object],
    folder: Path,
) -> Judgment:
    """A review leaves no record in the project, so its state and workspace are in `folder`. It borrows the prompts."""
    scratch = Project(folder, backed_up=False)
    scratch.create()
    (scratch.state / "agents").symlink_to(project.state / "agents")
    events = EventLog(scratch)
    agents = AgentClient(scratch, settings, sandbox, events)
    agents.preflight([steps.REVIEW])
    access = agents.agent(steps.REVIEW).access
    branch = repo.branch() or "review"
    config = WorkspaceConfig(repo, branch, sandbox, os.environ, settings.setup, settings.stage_timeout, settings.checks)
    pool = Pool(config, folder / "workspaces")
    base = critics_copy.plain_commit(repo, repo.tree(users.old), "Before the change")
    commit = critics_copy.plain_commit(repo, repo.tree(users.new), "The change", base)

    def ask(workspace: Workspace, unproven: dict[str, str]) -> Verdict:
        if access == "test":
            critics_copy.prepare(workspace, commit, base)
        outcome = agents.ask(steps.REVIEW, values, workspace=workspace, postscript=agents.postscript(unproven=unproven))
        if outcome.kind != "answer":
            advice = "Try again, or with a smaller change."
            raise UserError(f"The critic gave no verdict: {one_line(outcome.text)} {advice}")
        return verdict_in(outcome, access)

    def run_probe(workspace: Workspace, script: str) -> CheckResult:
        try:
            return CheckRunner(project, settings, pool, events).probe(workspace, commit, script)
        except SetupFailed as error:
            return CheckResult(script, "could not run", f"{error}\n{quoted_output(error.output)}", 0)

    with pool.take() as workspace:
        return probes.judge(partial(ask, workspace), partial(run_probe, workspace), [])


def _commit(repo: Repo, name: str) -> str:
    commit = repo.resolve(f"{one_line(name)}^{{commit}}")
    if not commit:
        raise UserError(f"{one_line(name)} is no commit or branch here. Check the name.")
    return commit
