"""Flags a change to what verify, a project check or CI really runs, unless the task asks for it."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.backlog.wishes import REMOVE, SKIP, Wishes
from nightloop.gates.finding import Effect, Finding
from nightloop.system import check_parts
from nightloop.system.change import Change
from nightloop.system.changed_tests import is_test
from nightloop.system.check_files import CommitFiles
from nightloop.system.check_parts import CheckPart

_VERSION = re.compile(r"\bv?\d+(\.\d+)+\b|\bpy(py)?\d+\b|\b[0-9a-f]{40}\b")
_WORD = re.compile(r"[\w./*-]+|\|\||[;!]")
_ENDS_EARLY = re.compile(r"(?m)^(exit( 0)?|set \+e|true)\s*$")
_PYTEST_HOOK = re.compile(r"\bdef pytest_(collection|ignore|runtest|pyfunc|sessionfinish)|\bcollect_ignore")
_RUNS_ELSEWHERE = re.compile(r"(^|/)\.(husky/|githooks/|github/workflows/|circleci/|gitlab-ci\.yml|pre-commit-config)")
_RUNS_TESTS = re.compile(
    r"^(?!\s*(#|-? *(name|uses|needs):)).*(\b(pytest|tox|nox|jest|vitest|rspec)\b|\w (run )?test\b)"
)
_HIDES_FAILURE = re.compile(r"(continue-on-error|allow_failure): *true|\bif: *false")


def check(task: Task, change: Change) -> Iterator[Finding]:
    wishes = Wishes(task)
    messages = [
        f"{part.path}: changes {_described(part)}"
        for part in _changed_parts(task, change)
        if not _is_wanted(wishes, part)
    ]
    for entry in change.entries:
        is_hook = entry.path.endswith("conftest.py") and any(map(_PYTEST_HOOK.search, entry.added))
        if is_hook and not wishes.names("conftest.py", "conftest"):
            messages.append(f"{entry.path}: changes which tests pytest runs, or how it judges them")
    if not wishes.for_tests(f"{REMOVE}|{SKIP}"):
        messages += _weaker_ci(change)
    yield from (Finding(Effect.FLAG, message) for message in messages)


def _changed_parts(task: Task, change: Change) -> list[CheckPart]:
    """A new version number, or a line for a file that the change adds, takes nothing away from a check."""
    if not (change.entries and (task.verify or change.checks)):
        return []
    old_files = CommitFiles(change.repo, change.base)
    before = check_parts.reached_by(old_files, task.verify, change.checks)
    after = check_parts.reached_by(old_files.after(change.entries), task.verify, change.checks)
    new_files = {posixpath.basename(entry.path).partition(".")[0] for entry in change.entries if entry.status in "AR"}
    touched, changed = set(change.paths), []
    for part in (part for part in before | after if part.path in touched):
        if part in before:
            is_changed = _does_otherwise(part, before[part], after.get(part, ""), new_files - {""})
        else:  # A script or a setting for a project's first tests weakens nothing.
            is_changed = part.is_settings and bool(after[part]) and any(map(is_test, old_files.modes))
        changed += [part] * is_changed
    return changed


def _does_otherwise(part: CheckPart, old: str, new: str, new_files: set[str]) -> bool:
    old_words, new_words = (Counter(_WORD.findall(_VERSION.sub("", text))) for text in (old, new))
    if old_words - new_words:
        return True
    if is_test(part.path) and not part.name:  # What is added to a script among the tests is more tests.
        return len(_ENDS_EARLY.findall(new)) > len(_ENDS_EARLY.findall(old))
    about_new_files = [line for line in new.split("\n") if new_files.intersection(re.findall(r"[\w-]+", line))]
    return bool((new_words - old_words).keys() - set(_WORD.findall("\n".join(about_new_files))).difference(["||"]))


def _described(part: CheckPart) -> str:
    if part.is_settings:
        return f"the settings of {part.name}, which the checks run"
    return f"`{part.name}`, which the checks run" if part.name else "a script that the checks run"


def _is_wanted(wishes: Wishes, part: CheckPart) -> bool:
    """A target's name alone, such as "test", is in too many tasks. So is that of a file which holds much else."""
    name = posixpath.basename(part.path)
    phrases = [f"{quote}{part.name}{quote} {noun}" for quote in ("", "`") for noun in ("target", "script")]
    if part.name and wishes.names(*phrases, part.name if part.is_settings else ""):
        return True
    is_whole_file = not part.name or (part.is_settings and part.name in name.lower())
    return wishes.names(name) and (is_whole_file or wishes.names(part.name, "tests", "checks"))


def _weaker_ci(change: Change) -> Iterator[str]:
    """No check here runs these, so no report can show the effect."""
    entries = [entry for entry in change.entries if _RUNS_ELSEWHERE.search(entry.old_path)]
    # The command may have moved into a matrix, as in `task: [test:node, test:edge]`.
    keeps_testing = any(_RUNS_TESTS.search(line.replace("[", "run ")) for entry in entries for line in entry.added)
    for entry in (entry for entry in entries if entry.status != "A"):
        if not keeps_testing and any(map(_RUNS_TESTS.search, entry.removed)):
            yield f"{entry.old_path}: drops a step that runs tests"
        elif len(_HIDES_FAILURE.findall("\n".join(entry.added))) > len(
            _HIDES_FAILURE.findall("\n".join(entry.removed))
        ):
            yield f"{entry.old_path}: lets a step fail unnoticed"
