"""Flags the parts of a change that its diff cannot show, unless the task lists that very file."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatch

from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.backlog.wishes import Wishes
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change
from nightloop.system.manifests import LOCK_FILES
from nightloop.system.text import some
from nightloop.system.workspace.tree import GENERATED


def check(task: Task, change: Change) -> Iterator[Finding]:
    wishes = Wishes(task)
    unlisted = [entry for entry in change.entries if entry.status != "D" and not wishes.lists(entry.path)]
    if binary := [entry.path for entry in unlisted if entry.binary]:
        yield Finding(Effect.FLAG, f"Binary or very large, so not shown: {some(binary)}")
    changed = {posixpath.basename(path) for path in change.paths}
    expected = {lock for name in changed for lock in LOCK_FILES.get(name, ())}
    summarised = [entry for entry in unlisted if entry.summarised_as and posixpath.basename(entry.path) not in expected]
    for why in dict.fromkeys(entry.summarised_as for entry in summarised):
        paths = [entry.path for entry in summarised if entry.summarised_as == why]
        yield Finding(Effect.FLAG, f"Summarised for the critic as {why}: {some(paths)}")
    if ignored := list(change.ignored):
        message = f"Ignored by git, so removed before verify and not committed: {some(ignored)}"
        yield Finding(Effect.FLAG, message, may_fail_verify=True)
    attribute_files = [path for path in change.paths if posixpath.basename(path) == ".gitattributes"]
    if unasked := [path for path in attribute_files if not wishes.lists(path)]:
        yield Finding(Effect.FLAG, f"Changes how git treats files: {some(unasked)}")
    named = {posixpath.normpath(word) for command in change.filters for word in re.split(r"[\s\"';|&]+", command)}
    if scripts := [path for path in change.paths if any(f"/{word}".endswith(f"/{path}") for word in named)]:
        yield Finding(Effect.FLAG, f"Changes a git filter, which your own git runs with no sandbox: {some(scripts)}")


def may_be_wanted(task: Task, path: str) -> bool:
    """Whether an ignored path may have been meant as part of the change.

    A path outside the task's Files could not have landed anyway. It is probably a tool's output, such as `coverage`.
    """
    name = posixpath.basename(path)
    return overlap(task.files, [path]) and not any(fnmatch(name, pattern) for pattern in GENERATED)
