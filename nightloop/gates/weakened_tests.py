"""Flags changes that make the checks easier to pass. A task may ask for such a change, so none is refused."""

import re
from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change, FileChange

_TEST_FILE = re.compile(r"(^|/)(tests?|specs?|__tests__)/|(^|/)test_[^/]*$|[._-](test|spec)s?\.\w+$|Tests?\.\w+$")
_TEST = re.compile(r"\bdef test|\bfunc Test|#\[test\]|@Test\b|\b(it|test)\s*\(")
_ASSERTION = re.compile(r"\bassert|\bexpect\s*\(|\.should\b|pytest\.raises|\bt\.(Error|Fatal)|\brequire\.")
_SKIP = re.compile(
    r"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)|@(unittest\.)?(skip|expectedFailure)|[sS]kipTest"
    r"|\b(it|test|describe)\.(skip|only|todo)\b|\bx(it|test|describe)\s*\(|\bt\.Skip|#\[ignore|@(Disabled|Ignore)\b"
)
_TEST_CONFIG = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|sitecustomize\.py|\.coveragerc|Makefile|justfile"
    r"|\.mocharc[^/]*|(jest|vitest|karma|playwright)\.conf[^/]*|phpunit\.xml|\.rspec|\.pre-commit-config\.yaml)$"
    r"|(^|/)\.(husky|githooks|github/workflows)/"
)
_MIXED_CONFIG = re.compile(r"(^|/)(pyproject\.toml|setup\.cfg|package\.json|Cargo\.toml|pom\.xml|build\.gradle[^/]*)$")
_ABOUT_TESTS = re.compile(r"test|jest|mocha|addopts|coverage|norecursedirs", re.IGNORECASE)


def check(task: Task, change: Change) -> Iterator[Finding]:
    verify_words = {word.removeprefix("./") for command in task.verify for word in command.split()}
    for entry in change.entries:
        problems = list(_weakenings(entry))
        if entry.status != "A" and entry.old_path in verify_words and not _TEST_FILE.search(entry.old_path):
            problems.append("changes a file that verify names")
        yield from (Finding(Effect.FLAG, f"{entry.old_path}: {problem}") for problem in problems)


def _weakenings(entry: FileChange) -> Iterator[str]:
    if _TEST_CONFIG.search(entry.old_path) or _TEST_CONFIG.search(entry.path) or _edits_test_settings(entry):
        yield "changes the test configuration"
    if _count(_SKIP, entry.added) > _count(_SKIP, entry.removed):
        yield "skips a test"
    if not _TEST_FILE.search(entry.old_path):
        return
    if entry.status == "D":
        yield "deletes a test file"
        return
    if entry.status == "R":
        yield f"moves a test file to {entry.path}"
    if _count(_TEST, entry.removed) > _count(_TEST, entry.added):
        yield "deletes a test"
    kept = {line.strip() for line in entry.added}
    if lost := _count(_ASSERTION, [line for line in entry.removed if line.strip() not in kept]):
        noun = "assertion" if lost == 1 else "assertions"
        yield f"removes or changes {lost} {noun}"


def _edits_test_settings(entry: FileChange) -> bool:
    """Whether lines about tests change in an existing file that holds other settings too, such as pyproject.toml."""
    if entry.status == "A" or not _MIXED_CONFIG.search(entry.path):
        return False
    return _count(_ABOUT_TESTS, entry.added + entry.removed) > 0


def _count(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(1 for line in lines if pattern.search(line))
