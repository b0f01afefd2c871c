"""Tests the tree that a batch of changes would leave on the branch."""

from nightloop.checks.project_check import ProjectCheck
from nightloop.checks.result import CheckResult, failure
from nightloop.checks.runner import CheckRunner
from nightloop.model.attempt import Attempt
from nightloop.queries import commits
from nightloop.queries.held_work import HeldWork
from nightloop.state import task_history
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.system.text import quoted_output
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed


class BatchChecks:
    def __init__(
        self, project: Project, runner: CheckRunner, project_check: ProjectCheck, held: HeldWork, events: EventLog
    ) -> None:
        self._project, self._runner, self._project_check = project, runner, project_check
        self._held, self._events = held, events

    def run(self, batch: list[Attempt], tip: str, workspace: Workspace) -> CheckResult | None:
        """The failure of the batch's last commit, if any. What fails on `tip` as well is not held against it."""
        repo, commit = workspace.repo, batch[-1].commit
        own = [attempt.task.verify for attempt in batch if repo.tree(attempt.snapshot) != repo.tree(commit)]
        others = self._verify_of_other_tasks(repo, batch, tip)
        try:
            while failed := failure(self._runner.run(workspace, commit, [*own, *others])):
                suspects = [group for group in others if failed.command in group and group not in own]
                if not suspects or not failure(self._runner.run(workspace, tip, suspects[:1])):
                    return failed
                self._events.notice(f"`{failed.command}`, an earlier task's verify, fails on the branch's tip already.")
                others.remove(suspects[0])
            return self._project_check.at_landing(workspace, batch, tip)
        except SetupFailed as error:
            workspace.prepare(tip)  # If set-up fails here too, that stops the run, and no task is charged.
            return CheckResult("set-up", "failed", quoted_output(error.output), 0)

    def _verify_of_other_tasks(self, repo: Repo, batch: list[Attempt], tip: str) -> list[tuple[str, ...]]:
        """The commands of the tasks that landed since the batch's tasks began, and of the held work under it."""
        starts = {it.first_base if repo.resolve(f"{it.first_base}^0") else it.base for it in batch} - {tip}
        landed = [commit for start in starts for commit in commits.between(repo, start, tip)]
        task_ids = dict.fromkeys(task_id for commit in landed for task_id in commit.task_ids)
        # Anyone can write a trailer, and an id becomes a file name.
        groups = [tuple(task_history.load(self._project, id).verify) for id in task_ids if "/" not in id]
        groups += [attempt.task.verify for attempt in self._held.stack().attempts]
        return list(dict.fromkeys(filter(None, groups)))
