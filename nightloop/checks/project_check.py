"""The project check, LOOP_CHECK: green before a run starts, and green on each tree that the branch moves to."""

from collections.abc import Collection

from nightloop.backlog.task import Task
from nightloop.checks.greenfield import has_nothing_to_check
from nightloop.checks.result import CheckResult, failure
from nightloop.checks.runner import CheckRunner
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.exceptions import StopRun
from nightloop.state.event_log import EventLog
from nightloop.state.journal import Journal
from nightloop.state.settings import Settings
from nightloop.system.machine_failures import likely_cause
from nightloop.system.text import excerpt
from nightloop.system.workspace import Workspace


class ProjectCheck:
    def __init__(self, settings: Settings, runner: CheckRunner, journal: Journal, events: EventLog) -> None:
        self.command = settings.check
        self._settings, self._runner, self._journal, self._events = settings, runner, journal, events
        self._timeout = 0.0  # Its first pass sets this, since only that shows how long it takes.

    def run(self, workspace: Workspace, commit: str) -> CheckResult | None:
        """The failure, if there is one."""
        if not self.command:
            return None
        results = self._runner.run(workspace, commit, [[self.command]], self._timeout or self._settings.stage_timeout)
        if not failure(results) and not self._timeout:
            self._timeout = max(self._settings.verify_timeout, 3 * results[0].seconds)
        return failure(results)

    def at_start(self, workspace: Workspace, tip: str, tasks: Collection[Task], *, allow_red: bool) -> None:
        """Raises UserError if it is red with no excuse."""
        if not self.command:
            return
        with self._events.timed(steps.PROJECT_CHECK):
            red = self.run(workspace, tip)
            if red:  # Once more, so that a flaky test does not cost the whole night.
                red = self.run(workspace, tip)
        with self._journal.edit() as state:
            is_allowed = allow_red or state.check_awaits_green
            if red and not (is_allowed or has_nothing_to_check(workspace.repo, tip, tasks, red)):
                raise UserError(
                    f"The project check is red before any task: `{red.command}` {red.problem}.\n"
                    f"{excerpt(red.output, 2000).rstrip()}\n"
                    f"{likely_cause(red.output, workspace.repo)}\n"
                    "Fix that, or pass --allow-red to have it gate from its first green."
                )
            state.check_awaits_green = bool(red)
        if red:
            self._events.notice("The project check is red. It will gate from its first green.")

    def at_landing(self, workspace: Workspace, batch: list[Attempt], tip: str) -> CheckResult | None:
        """The failure to hold against the batch, if any. Raises StopRun if the branch fails without the batch too."""
        failed = self.run(workspace, batch[-1].commit)
        if self.command and self._journal.read().check_awaits_green:
            if not failed:
                with self._journal.edit() as state:
                    state.check_awaits_green = False
                self._events.notice("The project check is green, and gates from now on.")
            return None
        if not failed or len(batch) > 1:
            return failed
        if not self.run(workspace, batch[0].commit):
            batch[0].flags.append("The project check is flaky: it failed, then passed on the same tree")
            return None
        self._runner.forget_passes()  # The tip may have passed before a service that the tests need went down.
        if red := self.run(workspace, tip):
            raise StopRun(
                f"The project check fails on the branch itself, so no task is charged: {red.reason} Fix that."
            )
        return failed
