"""Tells the critic about the parts of a change that its diff cannot show."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatch

from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change
from nightloop.system.text import some
from nightloop.system.workspace.tree import GENERATED


def check(task: Task, change: Change) -> Iterator[Finding]:
    if binary := [entry.path for entry in change.entries if entry.binary and entry.status != "D"]:
        yield Finding(Effect.FLAG, f"Binary or very large, so not shown: {some(binary)}")
    for why in dict.fromkeys(entry.summarised_as for entry in change.entries if entry.summarised_as):
        paths = [entry.path for entry in change.entries if entry.summarised_as == why]
        yield Finding(Effect.FLAG, f"Summarised for the critic as {why}: {some(paths)}")
    if ignored := [path for path in change.ignored if _may_be_wanted(task, path)]:
        message = f"Ignored by git, so removed before verify and not committed: {some(ignored)}"
        yield Finding(Effect.FLAG, message, may_fail_verify=True)
    if attribute_files := [
        entry.path for entry in change.entries if posixpath.basename(entry.path) == ".gitattributes"
    ]:
        yield Finding(Effect.FLAG, f"Changes how git treats files: {some(attribute_files)}")
    named = {posixpath.normpath(word) for command in change.filters for word in re.split(r"[\s\"';|&]+", command)}
    if scripts := [path for path in change.paths if any(f"/{word}".endswith(f"/{path}") for word in named)]:
        yield Finding(Effect.FLAG, f"Changes a git filter, which your own git runs with no sandbox: {some(scripts)}")


def _may_be_wanted(task: Task, path: str) -> bool:
    """Whether an ignored path may have been meant as part of the change.

    A path outside the task's Files could not have landed anyway. It is probably a tool's output, such as `coverage`.
    """
    name = posixpath.basename(path)
    return overlap(task.files, [path]) and not any(fnmatch(name, pattern) for pattern in GENERATED)
