"""The project check, LOOP_CHECK: green before a run starts, and green on each tree that the branch moves to."""

from collections.abc import Collection
from contextlib import nullcontext

from nightloop.backlog.task import Task
from nightloop.checks import conditions, lost_tests, rehearsal
from nightloop.checks.greenfield import has_nothing_to_check
from nightloop.checks.known_results import Group
from nightloop.checks.named_checks import NamedChecks, explained
from nightloop.checks.result import CheckResult, failure
from nightloop.checks.runner import CheckRunner
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.exceptions import StopRun
from nightloop.state.event_log import EventLog
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system.machine_failures import likely_cause
from nightloop.system.sandbox import Network
from nightloop.system.text import excerpt, some
from nightloop.system.workspace import Workspace


class ProjectCheck:
    def __init__(self, project: Project, settings: Settings, runner: CheckRunner, events: EventLog) -> None:
        self.command = settings.check
        self.named = NamedChecks(settings, runner)
        self._project, self._settings, self._runner, self._events = project, settings, runner, events
        self.has_been_red = False
        self._journal = Journal(project)
        self._timeout = 0.0  # Its first pass sets this, since only that shows how long it takes.

    @property
    def _time_limit(self) -> float:
        return self._timeout or self._settings.stage_timeout

    def timeouts(self) -> dict[Group, float]:
        """Of every check, named or not."""
        own: dict[Group, float] = {(self.command,): self._time_limit} if self.command else {}
        return own | {(command,): self.named.timeout(name) for name, command in self.named.commands.items()}

    def run(self, workspace: Workspace, commit: str, *, is_base: bool = False) -> CheckResult | None:
        """The failure, if there is one."""
        if not self.command:
            return None
        results = self._runner.run(workspace, commit, [[self.command]], self._time_limit, is_base=is_base)
        self.has_been_red |= bool(failure(results))
        if not failure(results) and not self._timeout:
            self._timeout = max(self._settings.verify_timeout, 3 * results[0].seconds)
        return failure(results)

    def broken_by(self, workspace: Workspace, commit: str, tip: str) -> CheckResult | None:
        """For a commit that is no task's: the first check, named or not, that it makes worse."""
        if (red := self.run(workspace, commit)) and not self.run(workspace, tip):
            return red
        return self.named.broken_by(workspace, commit, tip, [])

    def rehearse(self, workspace: Workspace, tip: str) -> CheckResult | None:
        """Settles the conditions that all checks run under. Returns the failure, if it is red under any."""
        runner, timeout = self._runner, self._settings.stage_timeout
        red = rehearsal.settle(
            runner,
            lambda: self.run(workspace, tip, is_base=True),
            lambda: runner.passes_beside_project_servers(workspace, tip, self.command, timeout),
        )
        conditions.save(self._project, runner.conditions)
        return red

    def remarks(self) -> list[str]:
        """What the user should know after the rehearsal."""
        runner = self._runner
        remarks = runner.conditions.explained()
        if reason := conditions.reason_for_turns(self._project):
            remarks.append(reason)
        if runner.services:
            remarks.append(f"The project check uses your {some([*runner.services], 20)}.")
        if runner.network is Network.HOST and (servers := runner.project_servers()):
            remarks.append(
                f"Checks can reach {some(servers)}, which runs from your checkout, and could pass against it. "
                "Stop it, or what lands beside it will be flagged."
            )
        return remarks

    def at_start(self, workspace: Workspace, tip: str, tasks: Collection[Task], *, allow_red: bool) -> None:
        """Raises UserError if LOOP_CHECK is red with no excuse. A named check never stops a run."""
        self._require_green(workspace, tip, tasks, allow_red=allow_red)
        with self._events.timed(steps.PROJECT_CHECK) if self.named.commands else nullcontext():
            results = self.named.rehearse(workspace, tip)
        for name, result in results.items():
            if result.problem:
                self._events.notice(explained(name, result))

    def _require_green(self, workspace: Workspace, tip: str, tasks: Collection[Task], *, allow_red: bool) -> None:
        with self._events.timed(steps.PROJECT_CHECK) if self.command else nullcontext():
            red = self.rehearse(workspace, tip)
        for remark in self.remarks():
            self._events.notice(remark)
        if not self.command:
            return
        with self._journal.edit() as state:
            is_allowed = allow_red or state.check_awaits_green
            if red and not (is_allowed or has_nothing_to_check(workspace.repo, tip, tasks, red)):
                raise UserError(
                    f"The project check is red before any task: `{red.command}` {red.problem}.\n"
                    f"{excerpt(red.output, 2000).rstrip()}\n"
                    f"{red.advice or likely_cause(red.output, workspace.repo)}\n"
                    "Fix that, or pass --allow-red to have it gate from its first green."
                )
            state.check_awaits_green = bool(red)
        if red:
            self._events.notice("The project check is red. It will gate from its first green.")

    def at_landing(self, workspace: Workspace, batch: list[Attempt], tip: str) -> CheckResult | None:
        """The failure to hold against the batch, if any. Raises StopRun if the branch fails without the batch too."""
        if failed := self._fails_at_landing(workspace, batch, tip):
            return failed
        flags: list[str] = []
        if failed := self.named.broken_by(workspace, batch[-1].commit, tip, flags):
            return failed
        for attempt in batch:
            attempt.flags += [flag for flag in flags if flag not in attempt.flags]
        for group in self.timeouts():
            before, after = (self._runner.known(commit, group) for commit in (tip, batch[-1].commit))
            if before and after and before[0].command == after[0].command:
                lost_tests.flag_at_landing(workspace.repo, batch, before[0], after[0])
        return None

    def _fails_at_landing(self, workspace: Workspace, batch: list[Attempt], tip: str) -> CheckResult | None:
        failed = self.run(workspace, batch[-1].commit)
        if self.command and self._journal.read().check_awaits_green:
            if not failed:
                with self._journal.edit() as state:
                    state.check_awaits_green = False
                self._events.notice("The project check is green, and gates from now on.")
            return None
        if not failed or len(batch) > 1:
            return failed
        if not failed.is_repeat and not self.run(workspace, batch[0].commit):
            batch[0].flags.append("The project check is flaky: it failed, then passed on the same tree")
            return None
        self._runner.forget_passes()  # The tip may have passed before a service that the tests need went down.
        if red := self.run(workspace, tip):
            raise StopRun(
                f"The project check fails on the branch itself, so no task is charged: {red.reason} Fix that."
            )
        return failed
