"""Flags tests that a change deletes, skips or blunts, unless the task asks for that.

This reads only the diff, so it also covers tests that no check runs or counts. `checks.lost_tests` goes by the effect.
"""

import re
from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.backlog.wishes import REMOVE, REWRITE, SKIP, Wishes
from nightloop.gates.finding import Effect, Finding
from nightloop.system import changed_tests
from nightloop.system.change import Change, FileChange
from nightloop.system.changed_tests import assertions, declarations, may_hold_tests, not_among
from nightloop.system.check_files import ONE_TEST

_SKIP = re.compile(
    r"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)|@(unittest\.)?(skip|expectedFailure)|[sS]kipTest"
    r"|\b(it|test|describe)\.(skip|todo)\b|\bx(it|test|describe)\s*\(|\bt\.Skip|#\[ignore|@(Disabled|Ignore)\b"
)
_ONLY = re.compile(r"\b(it|test|describe)\.only\b")


def check(task: Task, change: Change) -> Iterator[Finding]:
    wishes = Wishes(task)
    entries = [entry for entry in change.entries if may_hold_tests(entry.old_path)]
    added = [line for entry in change.entries if may_hold_tests(entry.path) for line in entry.added]
    has_new_tests = changed_tests.adds_tests(change)
    for entry in entries:
        problems = []
        if _skips(entry) and not wishes.for_tests(SKIP):
            problems.append("skips a test")
        if not is_removal_wanted(wishes, entry) and (loss := _loss(entry, added, has_new_tests, wishes)):
            problems.append(loss)
        yield from (Finding(Effect.FLAG, f"{entry.old_path}: {problem}") for problem in problems)


def is_removal_wanted(wishes: Wishes, entry: FileChange) -> bool:
    """The tests of a feature go with that feature."""
    names = [*declarations(entry.removed), *[entry.old_path] * (entry.status == "D")] or assertions(entry.removed)
    return wishes.for_tests(REMOVE) or wishes.for_what_is_in(REMOVE, names)


def _skips(entry: FileChange) -> bool:
    """A new test may well need a condition. One that never runs shows in the runner's report."""
    if _gained(_ONLY, entry.added, entry.removed) > 0:
        return True
    return _gained(_SKIP, entry.added, entry.removed) > 0 and any(
        _gained(_SKIP, added, removed) > 0 and len(declarations(added)) <= len(declarations(removed))
        for removed, added in changed_tests.edits(entry)
        if entry.status != "A"
    )


def _loss(entry: FileChange, added: list[str], has_new_tests: bool, wishes: Wishes) -> str:
    """`added` are the new lines of all test files, where a test may have moved to."""
    tests, checks = declarations(entry.removed), assertions(entry.removed)
    if entry.status == "D":
        is_one = tests or checks or ONE_TEST.search(entry.old_path)
        has_moved = (tests or checks) and not not_among([*tests, *checks], added)
        return "deletes a test file" if is_one and not has_moved else ""
    if not may_hold_tests(entry.path):
        return f"moves a test file to {entry.path}" if ONE_TEST.search(entry.old_path) else ""
    # A mark such as `@Test` reads the same for every test, so then the assertions tell whether they have moved.
    lost = len(tests) - len(declarations(entry.added))
    if lost > 0 and not_among([*tests, *checks], added):
        return "deletes a test" if lost == 1 else f"deletes {lost} tests"
    if not changed_tests.is_test(entry.path) or wishes.for_tests(REWRITE):
        return ""
    gone, net = len(not_among(checks, added)), len(checks) - len(assertions(entry.added))
    # Where behaviour changes, old assertions change too, and new tests come with them.
    if gone and (net > 0 or (net == 0 and not has_new_tests)):
        return f"removes or changes {gone} {'assertion' if gone == 1 else 'assertions'}"
    return ""


def _gained(pattern: re.Pattern[str], added: list[str], removed: list[str]) -> int:
    return sum(1 for line in added if pattern.search(line)) - sum(1 for line in removed if pattern.search(line))
