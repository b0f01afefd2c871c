"""Flags tests that a change deletes, skips or blunts, unless the task asks for that.

This reads only the diff, so it also covers tests that no check runs or counts. `checks.lost_tests` goes by the effect.
"""

import re
from collections import Counter
from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.backlog.wishes import REMOVE, REWRITE, SKIP, Wishes
from nightloop.gates.finding import Effect, Finding
from nightloop.system import changed_tests
from nightloop.system.change import Change, FileChange
from nightloop.system.changed_tests import Edit, Statements, assertions, declarations, may_hold_tests
from nightloop.system.check_files import ONE_TEST

# Among these are the ways that leave no trace in a report, such as Go's and Node's `expectFailure`.
_SKIP = re.compile(
    r"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)|@(unittest\.)?(skip|expectedFailure)|[sS]kipTest"
    r"|\b(it|test|describe)\.(skip|todo)\b|\bx(it|test|describe)\s*\(|\bt\.Skip|#\[ignore|@(Disabled|Ignore)\b"
    r"|^//go:build|\bexpectFailure\b"
)
_ONLY = re.compile(r"\b(it|test|describe)\.only\b")
_LEAVES = re.compile(r"\s*(return|exit 0|\w+\.[eE]xit\(0?\));?\s*")
# The words with which an assertion judges, as opposed to the values that it judges.
_JUDGES = re.compile(r"[=!<>]=+|\s[<>]\s|\b(?:\w*[aA]ssert\w*|to[A-Z]\w*)")
_EXCUSES = re.compile(r"\|\||\bor\b")


def check(task: Task, change: Change) -> Iterator[Finding]:
    wishes = Wishes(task)
    entries = [entry for entry in change.entries if may_hold_tests(entry.old_path)]
    added = [line for entry in change.entries if may_hold_tests(entry.path) for line in entry.added]
    removed = [line for entry in entries for line in entry.removed]
    kept = Statements(added if removed else [])
    has_new_tests = changed_tests.adds_tests(change)
    is_as_many = all(len(kind(added)) >= len(kind(removed)) for kind in (declarations, assertions))
    is_rewrite = is_as_many and wishes.for_tests(REWRITE)
    for entry in entries:
        problems = [_skipping(entry)] if not wishes.for_tests(SKIP) else []
        if not (is_rewrite or is_removal_wanted(wishes, entry)):
            problems.append(_lost_tests(entry, kept) or _lost_assertions(entry, kept, has_new_tests))
        yield from (Finding(Effect.FLAG, f"{entry.old_path}: {problem}") for problem in problems if problem)


def is_removal_wanted(wishes: Wishes, entry: FileChange) -> bool:
    """The tests of a feature go with that feature."""
    names = [*declarations(entry.removed), *[entry.old_path] * (entry.status == "D")]
    return wishes.for_tests(REMOVE) or wishes.for_what_is_in(REMOVE, names or entry.removed)


def _skipping(entry: FileChange) -> str:
    """A new test may well need a condition. One that never runs shows in the runner's report."""
    if _gained(_ONLY, entry.added, entry.removed) > 0:
        return "skips a test"
    edits = list(changed_tests.edits(entry)) if entry.status != "A" else []
    if _gained(_SKIP, entry.added, entry.removed) > 0 and any(
        _gained(_SKIP, added, removed) > 0 and len(declarations(added)) <= len(declarations(removed))
        for removed, added in edits
    ):
        return "skips a test"
    # Every runner counts a test that returns early as passed.
    leaves = any(not removed and _LEAVES.fullmatch("".join(added)) for removed, added in edits)
    return "ends a test early" if leaves and changed_tests.is_test(entry.path) else ""


def _lost_tests(entry: FileChange, kept: Statements) -> str:
    """`kept` are the new lines of all test files, where a test may have moved to."""
    if entry.status == "D":
        holds_tests = _tests_and_assertions(entry.removed)
        is_lost = _tests_and_assertions(kept.lacking(entry.removed)) if holds_tests else ONE_TEST.search(entry.path)
        return "deletes a test file" if is_lost else ""
    if not may_hold_tests(entry.path):
        return f"moves a test file to {entry.path}" if ONE_TEST.search(entry.old_path) else ""
    # Each edit counts alone, so that new tests elsewhere hide nothing. A mark such as `@Test` reads the same for
    # every test, so then the assertions tell whether they have moved.
    lost = sum(
        max(len(declarations(removed)) - len(declarations(added)), 0)
        for removed, added in changed_tests.edits(entry)
        if _tests_and_assertions(kept.lacking(removed))
    )
    return f"deletes {'a test' if lost == 1 else f'{lost} tests'}" if lost else ""


def _lost_assertions(entry: FileChange, kept: Statements, has_new_tests: bool) -> str:
    """Where behaviour changes, expected values change too, and new tests come with them."""
    if entry.status == "D" or not changed_tests.is_test(entry.path):
        return ""
    edits = [edit for edit in changed_tests.edits(entry) if not has_new_tests or _judges_less(edit)]
    gone = sum(len(assertions(kept.lacking(edit.removed))) for edit in edits)
    return f"removes or changes {gone} {'assertion' if gone == 1 else 'assertions'}" if gone else ""


def _judges_less(edit: Edit) -> bool:
    old = assertions(edit.removed)
    starts = [index for index, line in enumerate(edit.added) if declarations([line])]
    own = edit.added[: starts[0]] if starts and not declarations(edit.removed) else edit.added  # New tests may follow.
    before, after = (Counter(_JUDGES.findall("\n".join(lines))) for lines in (old, own))
    return len(old) > len(assertions(own)) or bool(before - after) or _gained(_EXCUSES, assertions(own), old) > 0


def _tests_and_assertions(lines: list[str]) -> list[str]:
    return [*declarations(lines), *assertions(lines)]


def _gained(pattern: re.Pattern[str], added: list[str], removed: list[str]) -> int:
    return sum(1 for line in added if pattern.search(line)) - sum(1 for line in removed if pattern.search(line))
