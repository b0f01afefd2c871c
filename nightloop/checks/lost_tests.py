"""Flags a change after which a command runs fewer tests or skips more, whatever it did to bring that about."""

from nightloop.backlog.task import Task
from nightloop.backlog.wishes import REMOVE, SKIP, Wishes
from nightloop.checks.result import CheckResult
from nightloop.gates.weakened_tests import is_removal_wanted
from nightloop.model.attempt import Attempt
from nightloop.system import diffing
from nightloop.system.change import Change
from nightloop.system.changed_tests import declarations, edits_old_tests, may_hold_tests
from nightloop.system.git import Repo
from nightloop.system.text import one_line

_FEWER, _SKIPPED, _SILENT = "ran fewer", "skipped more tests", "no longer reports any tests"


def flags(task: Task, change: Change, before: CheckResult, after: CheckResult) -> list[str]:
    loss = _loss(before, after)
    return [f"`{one_line(after.command, 150)}` {loss}"] if loss and not _is_wanted(task, change, loss) else []


def flag_at_landing(repo: Repo, batch: list[Attempt], before: CheckResult, after: CheckResult) -> None:
    """For a project check on the tip, and with the batch. Only the batch as a whole is known to be the cause."""
    if not (loss := _loss(before, after)):
        return
    changes = {attempt: diffing.between(repo, attempt.parent, attempt.commit) for attempt in batch}
    is_told = any(kind in flag for it in batch for flag in it.flags for kind in (_FEWER, _SKIPPED, _SILENT))
    if is_told or any(_is_wanted(attempt.task, change, loss) for attempt, change in changes.items()):
        return
    suspects = [attempt for attempt, change in changes.items() if edits_old_tests(change) or attempt.flags] or batch
    shared = f", after {len(batch)} tasks that landed together" if len(batch) > 1 else ""
    for attempt in suspects:
        attempt.flags.append(f"`{one_line(after.command, 150)}` {loss}{shared}")


def _loss(before: CheckResult, after: CheckResult) -> str:
    old, new = before.counts, after.counts
    if not (old and old.ran):  # A run that broke before its first test says nothing about skips either.
        return ""
    if not new:
        return "" if before.problem else f"{_SILENT}, and ran {old.ran} before"
    if new.unit != old.unit and new.ran:
        return ""
    may_have_stopped_early = before.problem and new.ran > old.ran
    if new.skipped > old.skipped and not may_have_stopped_early:
        return f"{_SKIPPED}: {new.skipped}, up from {old.skipped}"
    return f"{_FEWER} {old.unit}: {new.ran}, down from {old.ran}" if new.ran < old.ran else ""


def _is_wanted(task: Task, change: Change, loss: str) -> bool:
    wishes = Wishes(task)
    if loss.startswith(_SKIPPED):
        return wishes.for_tests(SKIP)
    # A row in a table of cases is a test too, with no declaration of its own.
    tests = [entry for entry in change.entries if may_hold_tests(entry.old_path)]
    shrunk = [entry for entry in tests if len(declarations(entry.removed)) > len(declarations(entry.added))]
    shrunk = shrunk or [entry for entry in tests if len(entry.removed) > len(entry.added)]
    return wishes.for_tests(REMOVE) or (bool(shrunk) and all(is_removal_wanted(wishes, entry) for entry in shrunk))
