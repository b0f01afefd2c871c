"""Keeps text that others wrote, such as an issue, from choosing a verify command through the setup agent."""

import re
from collections.abc import Iterator, Sequence

from nightloop.attempt.widening import names_more_outside
from nightloop.backlog import Backlog, Task
from nightloop.run.runtime import Runtime
from nightloop.system.text import one_line

_BETWEEN_COMMANDS = re.compile(r"[;&|\n]+|\$\(|`")


def problems(runtime: Runtime, imported: Sequence[Task], answer: Backlog) -> list[str]:
    """`answer` holds the tasks of `imported` as the setup agent has filled them in."""
    text = " ".join(word for task in imported for word in task.text.split() if word != ">")
    return [
        f"Task {task.id}'s verify `{one_line(command, 100)}` {fault}. Write one of your own, from the repository."
        for task in answer.tasks.values()
        for command in task.verify
        for fault in _faults(runtime, command, text)
    ]


def _faults(runtime: Runtime, command: str, text: str) -> Iterator[str]:
    checks = runtime.settings.checks
    if names_more_outside(runtime.pool.config, [command], checks):
        yield "names a path outside the project, which only the owner may grant"
    parts = (" ".join(part.split()).rstrip(")") for part in _BETWEEN_COMMANDS.split(command))
    copied = (part for part in parts if " " in part and part in text and not any(part in it for it in checks))
    if not all(_is_committed(runtime, part) for part in copied):
        yield "repeats a command from the imported text"


def _is_committed(runtime: Runtime, command: str) -> bool:
    """A failed check's log quotes the project's own commands, and those may well be the right ones."""
    tip = runtime.delivery.destination.tip()
    return runtime.repo.bare.attempt("grep", "-q", "-F", "-f", "-", tip, stdin=command).code == 0
