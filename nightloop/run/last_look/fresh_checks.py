"""Runs the checks in fresh clones, and finds the commit since which one fails."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nightloop.checks.result import CheckResult, failure, without_timings
from nightloop.checks.runner import CheckRunner
from nightloop.model.last_look import LastLook, RedCheck
from nightloop.queries.night_work import LandedTask
from nightloop.run.runtime import Runtime
from nightloop.state import task_history
from nightloop.system import files
from nightloop.system.machine_failures import outside_cause
from nightloop.system.text import excerpt, one_line, quoted_output
from nightloop.system.workspace.dependencies import SetupFailed
from nightloop.system.workspace.pool import Pool

_OUTPUT_KEPT = 3000


class _Check(NamedTuple):
    commands: tuple[str, ...]
    verify_of: LandedTask | None = None


_SET_UP = _Check(())


class FreshChecks:
    def __init__(self, runtime: Runtime, look: LastLook, landed: Sequence[LandedTask]) -> None:
        self._runtime, self._look, self._landed = runtime, look, landed

    def run(self, tip: str) -> None:
        """Writes the results into the look."""
        checks = self._checks()
        first = self._failures(tip, [_SET_UP, *checks])
        red = self._failures(tip, [_SET_UP, *(check for check in first if check != _SET_UP)]) if first else {}
        if _SET_UP in red:
            first = red = {_SET_UP: red[_SET_UP]}
        on_base = self._failures(self._look.base, list(red))
        red_before = [check for check in on_base if self._is_not_the_nights(check, red[check], on_base[check])]
        look, repairs = self._look, {tuple(it.commands): it.repair for it in self._look.red}
        look.red = [self._explained(check, result, tip, is_old=check in red_before) for check, result in red.items()]
        for it in look.red:
            it.repair = repairs.get(tuple(it.commands), "")
        look.flaky = list(dict.fromkeys(result.command for check, result in first.items() if check not in red))
        look.checked, look.check_count = tip, len(checks)

    def _checks(self) -> list[_Check]:
        """Without LOOP_CHECK, the tasks' own verify stands in for it, as it does when they land."""
        settings = self._runtime.settings
        checks: dict[tuple[str, ...], _Check] = {(command,): _Check((command,)) for command in settings.checks}
        if not settings.check:
            histories = {it: task_history.load(self._runtime.project, it.attempt.task_id) for it in self._landed}
            waived = {verify for history in histories.values() for verify in history.waived}
            for it, history in histories.items():
                verify = tuple(history.verify)
                if verify and history.last_key == it.attempt.key and verify not in waived:
                    checks.setdefault(verify, _Check(verify, it))
        return list(checks.values())

    def _is_not_the_nights(self, check: _Check, on_tip: CheckResult, on_base: CheckResult) -> bool:
        """For a check that fails on the base too. A verify is meant to, so for that it takes more to show it."""
        if not check.verify_of:
            return True
        if _signs(on_base) == _signs(on_tip) != _signs(self._in_a_workspace(self._look.base, check)):
            return True  # A fresh clone of the base lacks the same thing, which the user has.
        # It passed there when it landed, so if it fails there now, the machine has changed.
        return bool(outside_cause(on_tip.output) and self._in_a_workspace(check.verify_of.commit, check))

    def _in_a_workspace(self, commit: str, check: _Check) -> CheckResult | None:
        """How it fails with the user's packages and builds at hand, if it does."""
        runtime = self._runtime
        runtime.checks.forget_passes()
        with runtime.pool.take() as workspace:
            return failure(runtime.checks.look(workspace, commit, check.commands))

    def _explained(self, check: _Check, result: CheckResult, tip: str, *, is_old: bool) -> RedCheck:
        verify_of = check.verify_of.attempt.task_id if check.verify_of else ""
        commit = "" if is_old else self._first_red(check, tip)
        task_id = next((it.attempt.task_id for it in self._landed if it.commit == commit), "")
        reason, output = one_line(result.reason, 600), excerpt(result.output, _OUTPUT_KEPT)
        return RedCheck(list(check.commands), reason, output, verify_of, commit, task_id)

    def _first_red(self, check: _Check, tip: str) -> str:
        """A verify is meant to fail until its own task has landed, so the search for that starts there."""
        base = f"{check.verify_of.commit}^" if check.verify_of else self._look.base
        commits = self._runtime.repo.bare("rev-list", "--first-parent", "--reverse", f"{base}..{tip}").split() or [tip]
        found = bisect_left(commits, True, hi=len(commits) - 1, key=lambda it: bool(self._failures(it, [check])))
        return commits[found]

    def _failures(self, commit: str, checks: Sequence[_Check]) -> dict[_Check, CheckResult]:
        """Sets up a clone that shares nothing with any other, and deletes it afterwards."""
        if not checks:
            return {}
        runtime = self._runtime
        pool = Pool(replace(runtime.pool.config, is_fresh=True), runtime.project.private / "fresh")
        runner = CheckRunner(runtime.project, runtime.settings, pool, runtime.events)
        timeout = max(runtime.settings.stage_timeout, runtime.settings.verify_timeout)  # It builds from nothing.
        files.remove(pool.folder)  # A run that was killed leaves its clone behind.
        try:
            with pool.take() as workspace:
                workspace.prepare(commit)
                results = {it: runner.look(workspace, commit, it.commands, timeout) for it in checks}
        except SetupFailed as error:
            return dict.fromkeys(checks, CheckResult(error.command, "failed", quoted_output(error.output), 0))
        finally:
            files.remove(pool.folder)
        return {check: failed for check, found in results.items() if (failed := failure(found))}


def _signs(result: CheckResult | None) -> tuple[str, str] | None:
    """What two failures with one cause have in common."""
    return (result.problem, without_timings(result.output)) if result else None
