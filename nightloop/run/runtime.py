"""Wires up the parts that work on one project and branch. Only commands and the code that drives a mode see this."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from nightloop.agents.client import AgentClient
from nightloop.agents.project_sandbox import make_sandbox
from nightloop.agents.stop_signal import StopSignal
from nightloop.attempt.context import StepTools
from nightloop.attempt.finish import Finisher
from nightloop.attempt.pipeline import Pipeline
from nightloop.checks.project_check import ProjectCheck
from nightloop.checks.runner import CheckRunner
from nightloop.errors import UserError, command
from nightloop.landing import destinations
from nightloop.landing.batch_checks import BatchChecks
from nightloop.landing.delivery import Delivery
from nightloop.landing.queue import MergeQueue
from nightloop.model.attempt import Attempt
from nightloop.queries import cost
from nightloop.queries.readiness import TaskTracker
from nightloop.state import seen_secrets
from nightloop.state.event_log import EventLog, new_run_id
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.workspace import git_filters
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.pool import Pool


@dataclass(frozen=True)
class Runtime:
    project: Project
    settings: Settings
    repo: Repo
    branch: str
    journal: Journal
    events: EventLog
    tracker: TaskTracker
    sandbox: Sandbox
    pool: Pool
    stop: StopSignal
    agents: AgentClient
    checks: CheckRunner
    project_check: ProjectCheck
    finisher: Finisher
    tools: StepTools
    pipeline: Pipeline
    delivery: Delivery
    queue: MergeQueue

    def work_on(self, attempt: Attempt) -> None:
        """Takes an open attempt through its steps and the merge queue."""
        with self.pool.take() as workspace:
            has_passed = self.pipeline.advance(attempt, workspace)
        if has_passed:
            self.queue.land(attempt)

    def deliver_held_work(self) -> bool:
        """Tries again, and returns whether that changed anything."""

        def held_commits() -> list[str]:
            return [attempt.commit for attempt in self.journal.attempts() if attempt.held]

        before = held_commits()
        if before:
            self.queue.retry_held_work()
        return held_commits() != before


def open_runtime(
    project: Project,
    settings: Settings,
    *,
    branch: str = "",
    skip: Collection[str] = (),
    unaccepted: Sequence[str] = (),
    stores_events: bool = True,
) -> Runtime:
    """By default on the branch that is checked out. `skip` holds the words of `run --skip`.

    `unaccepted` holds proposed commands, which may be rehearsed but are not granted the paths that they name.
    """
    repo = Repo(project.root, lambda checkout: git_filters.for_checkout(sandbox, checkout))
    sandbox = make_sandbox(project, settings, repo)
    branch = branch or repo.branch()
    if not branch:
        raise UserError("No branch is checked out. Finish any rebase, or `git switch -c NAME`, and try again.")
    if not repo.resolve(f"refs/heads/{branch}"):
        raise UserError(f"The branch {branch} has no commit yet. `{command('init')}` makes the first one.")

    seen_secrets.watch(project, sandbox.secrets.spellings_of_those_in)
    journal, tracker = Journal(project), TaskTracker(project, branch, repo)
    events = EventLog(project, new_run_id(), stores=stores_events)
    config = WorkspaceConfig(repo, branch, sandbox, os.environ, settings.setup, settings.stage_timeout, settings.checks)
    config = replace(config, unaccepted=unaccepted, planned_files=cache(partial(_planned_files, project)))
    pool = Pool(config, project.private)

    stop = StopSignal(settings.run_tokens, lambda: cost.of_run(tracker.log.refresh(), events.run).tokens)
    agents = AgentClient(project, settings, sandbox, events, stop)
    checks = CheckRunner(project, settings, pool, events)
    project_check = ProjectCheck(project, settings, checks, events)

    finisher = Finisher(project, settings, repo, events)
    destination = destinations.of_kind("branch" if settings.commit_on_pass else "files", repo, branch)
    delivery = Delivery(project, destination, tracker, finisher, events)
    batch_checks = BatchChecks(project, checks, project_check, delivery.held, tracker.log, events)
    tools = StepTools(project, settings, events, tracker.log, agents, checks, delivery.held.tip)
    return Runtime(
        project=project,
        settings=settings,
        repo=repo,
        branch=branch,
        journal=journal,
        events=events,
        tracker=tracker,
        sandbox=sandbox,
        pool=pool,
        stop=stop,
        agents=agents,
        checks=checks,
        project_check=project_check,
        finisher=finisher,
        tools=tools,
        pipeline=Pipeline(tools, finisher, skip),
        delivery=delivery,
        queue=MergeQueue(project, pool, delivery, batch_checks, finisher, events),
    )


def _planned_files(project: Project) -> list[str]:
    return [path for task in project.backlog_or_empty().tasks.values() if task.state != "done" for path in task.files]
