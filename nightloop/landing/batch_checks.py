"""Tests the tree that a batch of changes would leave on the branch."""

from typing import NamedTuple

from nightloop.checks.project_check import ProjectCheck
from nightloop.checks.result import CheckResult, failure
from nightloop.checks.runner import CheckRunner
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import BrokenVerify
from nightloop.queries import commits, earlier_tasks
from nightloop.queries.attempt_log import AttemptLog
from nightloop.queries.held_work import HeldWork
from nightloop.state import task_history
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.system.text import excerpt, quoted_output
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed

Verify = tuple[str, ...]


class BatchFailure(NamedTuple):
    reason: str
    output: str
    broken: tuple[BrokenVerify, ...] = ()  # If what failed is the verify of earlier tasks whose files it touches.


class BatchChecks:
    def __init__(
        self,
        project: Project,
        runner: CheckRunner,
        project_check: ProjectCheck,
        held: HeldWork,
        log: AttemptLog,
        events: EventLog,
    ) -> None:
        self._project, self._runner, self._project_check = project, runner, project_check
        self._held, self._log, self._events = held, log, events

    def run(self, batch: list[Attempt], tip: str, workspace: Workspace) -> BatchFailure | None:
        """The failure of the batch's last commit, if any. What fails on `tip` as well is not held against it."""
        try:
            failed = self._run(batch, tip, workspace)
        except SetupFailed as error:
            workspace.prepare(tip)  # If set-up fails here too, that stops the run, and no task is charged.
            return _failure_of(CheckResult("set-up", "failed", quoted_output(error.output), 0))
        flags = self._runner.flags_for(workspace.repo.tree(batch[-1].commit))
        for attempt in batch:
            attempt.flags += [flag for flag in flags if flag not in attempt.flags]
        return failed

    def _run(self, batch: list[Attempt], tip: str, workspace: Workspace) -> BatchFailure | None:
        repo, commit = workspace.repo, batch[-1].commit
        own = [attempt.task.verify for attempt in batch if repo.tree(attempt.snapshot) != repo.tree(commit)]
        held, waived = self._held.stack().attempts, self._waived(batch)
        touched = {} if self._project_check.command else self._verify_of_touched_tasks(repo, batch, held)
        touched = {verify: task_id for verify, task_id in touched.items() if verify not in waived}
        meanwhile = self._verify_of_tasks_meanwhile(repo, batch, tip, held)
        meanwhile = [verify for verify in meanwhile if verify not in waived and verify not in touched]

        # Everything starts now, where checks can run side by side. The results are then judged in order.
        checks = self._project_check.timeouts()
        timeouts = checks | {verify: 0.0 for verify in (*own, *touched, *meanwhile) if verify not in checks}
        is_worth_it = len(timeouts) > 1 and self._runner.turns.most_at_once > 1
        with self._runner.ahead(commit, timeouts if is_worth_it else {}):
            if failed := failure(self._runner.run(workspace, commit, own)):
                return _failure_of(failed)
            if broken := self._broken_among(touched, commit, tip, workspace):
                return broken
            for verify in meanwhile:
                if failed := self._newly_fails(verify, commit, tip, workspace):
                    return _failure_of(failed)
            failed = self._project_check.at_landing(workspace, batch, tip)
        return _failure_of(failed) if failed else None

    def _broken_among(
        self, touched: dict[Verify, str], commit: str, tip: str, workspace: Workspace
    ) -> BatchFailure | None:
        broken: dict[BrokenVerify, CheckResult] = {}  # All of them, so that the user is asked only once.
        for verify, task_id in touched.items():
            if failed := self._newly_fails(verify, commit, tip, workspace):
                broken[BrokenVerify(task_id, verify, failed.command)] = failed
        if not broken:
            return None
        reason = " ".join(f"Task {earlier.task_id}: {result.reason}" for earlier, result in broken.items())
        return BatchFailure(reason, excerpt("\n".join(map(str, broken.values())), 12_000), tuple(broken))

    def _newly_fails(self, verify: Verify, commit: str, tip: str, workspace: Workspace) -> CheckResult | None:
        failed = failure(self._runner.run(workspace, commit, [verify]))
        if failed and failure(self._runner.run(workspace, tip, [verify])):
            self._events.notice(f"`{failed.command}`, an earlier task's verify, fails on the branch's tip already.")
            return None
        return failed

    def _waived(self, batch: list[Attempt]) -> set[Verify]:
        """What the user lets every task of the batch break. Where only some may, halving the batch sorts them out."""
        return set.intersection(*(set(task_history.of(self._project, attempt.task).waived) for attempt in batch))

    def _verify_of_touched_tasks(self, repo: Repo, batch: list[Attempt], held: list[Attempt]) -> dict[Verify, str]:
        """The commands of the night's earlier tasks whose files the batch touches, each with its task's id."""
        changes = [attempt.commit for attempt in batch if attempt.in_backlog]
        earlier = earlier_tasks.of_the_night(self._project, repo, self._log, held) if changes else []
        return {task.verify: task.id for task in earlier_tasks.touched_by(repo, changes, earlier) if task.verify}

    def _verify_of_tasks_meanwhile(
        self, repo: Repo, batch: list[Attempt], tip: str, held: list[Attempt]
    ) -> list[Verify]:
        """The commands of the tasks that landed since the batch's tasks began, and of the held work under it."""
        starts = {it.first_base if repo.resolve(f"{it.first_base}^0") else it.base for it in batch} - {tip}
        landed = [commit for start in starts for commit in commits.between(repo, start, tip)]
        task_ids = dict.fromkeys(task_id for commit in landed for task_id in commit.task_ids)
        # Anyone can write a trailer, and an id becomes a file name.
        groups = [tuple(task_history.load(self._project, id).verify) for id in task_ids if "/" not in id]
        groups += [attempt.task.verify for attempt in held]
        return list(dict.fromkeys(filter(None, groups)))


def _failure_of(result: CheckResult) -> BatchFailure:
    return BatchFailure(result.reason, result.output)
