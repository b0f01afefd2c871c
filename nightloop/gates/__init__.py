"""Checks on a change that need no model. A gate is a function of a task and its change that yields findings."""

from collections.abc import Callable, Iterator

from nightloop.backlog.task import Task
from nightloop.gates import (
    conflict_markers,
    not_in_diff,
    scope,
    secrets,
    state_files,
    symlinks,
    weakened_checks,
    weakened_tests,
)
from nightloop.gates.finding import Finding
from nightloop.system.change import Change

GATES: tuple[Callable[[Task, Change], Iterator[Finding]], ...] = (
    conflict_markers.check,
    not_in_diff.check,
    scope.check,
    secrets.check,
    state_files.check,
    symlinks.check,
    weakened_checks.check,
    weakened_tests.check,
)


def inspect(task: Task, change: Change) -> list[Finding]:
    return [finding for gate in GATES for finding in gate(task, change)]
