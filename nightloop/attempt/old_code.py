"""Runs verify on the old code with only the change's tests added. A failure there proves that they test the change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from nightloop.attempt.context import StepContext
from nightloop.backlog.task import Task
from nightloop.checks import lost_tests
from nightloop.checks.result import CheckResult, failure
from nightloop.model import steps
from nightloop.system import changed_tests, tests_alone
from nightloop.system.text import one_line, some
from nightloop.system.workspace.dependencies import SetupFailed


class OldCode:
    def __init__(self, context: StepContext) -> None:
        self._context, self._checks = context, context.tools.checks
        self._attempt, self._change = context.attempt, context.edits.change()
        attempt, repo = context.attempt, context.repo
        self._verify = attempt.task.verify
        # An experiment's verify is meant to pass on the old code.
        tree = tests_alone.tree(self._change, attempt.snapshot, self._verify) if attempt.in_backlog else ""
        self._is_only_tests = tree == repo.tree(attempt.snapshot)
        self._has_tests = tree not in ("", repo.tree(attempt.base)) and not self._is_only_tests
        self._commit = repo.commit(tree, attempt.base, "The tests alone") if self._has_tests else attempt.base

    @contextmanager
    def started(self) -> Iterator[None]:
        """Where checks can run side by side, the run goes on while the body runs verify on the change."""
        checks, workspace = self._checks, self._context.workspace
        if workspace.is_cold:  # Only a run on the plain base may leave builds and downloads for later ones.
            with self._context.timed(steps.OLD_CODE):
                checks.look(workspace, self._attempt.base, self._verify, is_base=True)
        overlaps = self._context.tools.settings.jobs > 1 and checks.turns.most_at_once > 1
        first = checks.quickest_to_fail(self._verify) if self._has_tests else self._verify
        with (
            checks.ahead(self._commit, {first: 0.0} if overlaps else {}, is_base=not self._has_tests),
            checks.ahead(self._attempt.snapshot, {first: 0.0} if overlaps and first != self._verify else {}),
        ):
            yield

    def judge(self, results: list[CheckResult]) -> str:
        """Takes verify's passing results, and sets the attempt's proof and flags. Returns a sentence for the critic."""
        attempt = self._attempt
        if not self._verify:
            return ""
        with self._context.timed(steps.OLD_CODE) as event:
            old = self._with_its_tests() if self._has_tests else self._on_the_base()
            event["outcome"] = "failed" if failure(old) else "passed"
            # The old code has had the same tests, so there new tests cannot make up for lost ones.
            attempt.flags += self._lost(self._counted_before(results), results) or self._lost(old, results)
        if not attempt.in_backlog:
            return ""
        if self._is_only_tests:
            if _asks_for_code(attempt.task):
                attempt.flags.append("Changes only tests, though the task's Files name code too")
            return "The change touches only tests, so there is no old code to try them on."
        if failed := failure(old):
            where = "With only the change's tests added to the old code" if self._has_tests else "On the old code"
            attempt.proof = one_line(f"{where}, verify fails: {failed.reason}", 400)
            return attempt.proof
        return self._without_proof(old, results)

    def _lost(self, before: list[CheckResult], after: list[CheckResult]) -> list[str]:
        pairs = [(old, new) for old in before for new in after if old.command == new.command]
        return [flag for pair in pairs for flag in lost_tests.flags(self._attempt.task, self._change, *pair)]

    def _without_proof(self, old: list[CheckResult], results: list[CheckResult]) -> str:
        change, unproven = self._change, "so verify does not show that the change does anything."
        if not old:
            return f"Set-up fails on the old code with the change's tests, {unproven}"
        if inseparable := tests_alone.leaves_out(change):
            return f"The new tests in {one_line(some(inseparable))} cannot be tried without their code, {unproven}"
        adds_tests, revised = self._has_tests and changed_tests.adds_tests(change), self._attempt.task.revises
        # Its verify was written for other work, and need not run the new tests. Only if it does can they be at fault.
        if revised and not (adds_tests and _tests_run(old) > _tests_run(self._on_the_base())):
            return f"The verify is that of task {revised}. It passes on the old code too, as expected, {unproven}"
        if not adds_tests:
            return f"The change adds no tests, and verify passes on the old code too, {unproven}"
        if _tests_run(old) < _tests_run(results):  # As when a build file has to name each test.
            return f"The new tests do not run without the rest of the change, {unproven}"
        if any(map(changed_tests.is_code, change.paths)):
            self._attempt.flags.append("Verify passes on the old code too, with the new tests added")
        return f"With only the change's tests added to the old code, verify passes, {unproven}"

    def _with_its_tests(self) -> list[CheckResult]:
        """Empty if that tree cannot be set up. It holds unchecked code, so nothing that it builds is kept."""
        checks, workspace = self._checks, self._context.workspace
        try:
            results = checks.look(workspace, self._commit, first := checks.quickest_to_fail(self._verify))
            # Its failure shows nothing if it fails on the change too, for want of the part that was left out.
            is_settled = first == self._verify or (
                failure(results) and not failure(checks.look(workspace, self._attempt.snapshot, first))
            )
            return results if is_settled else checks.look(workspace, self._commit, self._verify)
        except SetupFailed:
            return []

    def _on_the_base(self) -> list[CheckResult]:
        checks, base = self._checks, self._attempt.base
        return checks.known(base, self._verify) or checks.look(
            self._context.workspace, base, self._verify, is_base=True
        )

    def _counted_before(self, results: list[CheckResult]) -> list[CheckResult]:
        """Verify on the plain base, if that is known or is the only way to see that tests were lost."""
        checks, base = self._checks, self._attempt.base
        if known := checks.known(base, self._verify):
            return known
        # The landing compares the counts of the project check, at no cost.
        is_counted_later = any(it.counts for it in checks.known(base, (self._context.tools.settings.check,)))
        if is_counted_later or not any(result.counts for result in results):
            return []
        return self._on_the_base() if changed_tests.edits_old_tests(self._change) else []


def _asks_for_code(task: Task) -> bool:
    """A task for tests may list the code too, in case they find a fault."""
    names_code = any(changed_tests.is_code(path) and re.fullmatch(r"[^*]+\.\w+", path) for path in task.files)
    return names_code and not re.search(r"(?i)test|\bspecs?\b|\bcover", task.title)


def _tests_run(results: list[CheckResult]) -> int:
    return sum(result.counts.ran for result in results if result.counts)
