"""Reads the setup agent's answer: tasks in Markdown, which may be fenced or follow prose, and optional proposals."""

import itertools
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from markdown_it import MarkdownIt

from nightloop.backlog import Backlog, syntax, writing
from nightloop.backlog.blocks import INDEX_HEADING, NAMES_A_TASK, Block
from nightloop.system.text import one_line, plain

_PROPOSAL = re.compile(
    r"^(?:[-*] )?[*_]{0,2}(project check|ignore)(?: patterns)?[*_]{0,2}:(?:\*\*|__)?(.*)\n?", re.I | re.M
)
_LABEL = re.compile(r"\s\(([a-z][\w -]{0,30})\)\.?\s*$", re.I | re.A)
_KINDS = {
    "tests": r"(?<!\S)(py|vi|c)?test\b",
    "types": r"mypy|pyright|\btsc\b|\btyp(e|ing)",
    "generated": r"generate|git diff",
    "lint": r"lint|ruff|flake8|clippy|\bvet\b|fmt|format|prettier|pre-commit|rubocop",
}
_TITLE = re.compile(r"#\s")
# A question outside any task cannot hold one back, so it is shown as a note.
_NOTE = r"(?:[-*] )?[*_`]{0,2}(?:NOTE|BLOCKED)[*_]{0,2}:(?:\*\*|__)?(.*)\n?"
_ANY_NOTE = re.compile(rf"^[ \t]*{_NOTE}", re.M)
_NOTE_OUTSIDE_TASKS = re.compile(rf"^{_NOTE}", re.M)
_LEADING_NOTES = re.compile(r"(?:NOTE: .*\s*)*")


class Proposals(NamedTuple):
    """The checks that the agent proposes, by the name of their setting, and the .gitignore patterns."""

    checks: dict[str, str]
    ignore: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = []
        for name, command in self.checks.items():
            kind = name.removeprefix("LOOP_CHECK").lstrip("_").lower() or "tests"
            lines.append(f"Project check: {writing.spans([command])} ({kind})")
        if self.ignore:
            lines.append(f"Ignore: {writing.spans(self.ignore)}")
        return "".join(f"{line}\n\n" for line in lines)


def proposals(text: str) -> Proposals:
    checks: dict[str, str] = {}
    ignore = []
    for name, value in _PROPOSAL.findall(plain(text)):
        parts = [span for _, span in syntax.SPAN.findall(value)]
        if name.lower() == "ignore":
            ignore += [pattern.strip() for part in parts or [value] for pattern in part.split(",")]
            continue
        label = _LABEL.search(syntax.SPAN.sub(" ", value))
        command = (parts[0] if parts else _LABEL.sub("", value)).strip()
        if command.lower().rstrip(".") not in ("", "none") and command not in checks.values():
            checks[_setting_for(label[1] if label else _kind_of(command), checks)] = command
    usable = (pattern for pattern in dict.fromkeys(ignore) if pattern.lower() not in ("", "none"))
    return Proposals(checks, tuple(usable))


def _kind_of(command: str) -> str:
    """For a line that does not say."""
    return next((kind for kind, words in _KINDS.items() if re.search(words, command)), "tests")


def _setting_for(kind: str, taken: Collection[str]) -> str:
    """The first test suite is LOOP_CHECK. A second check of one kind gets a number."""
    name = "LOOP_CHECK_" + re.sub(r"\W", "_", kind).upper()
    if re.search(r"_TESTS?$", name) and "LOOP_CHECK" not in taken:
        return "LOOP_CHECK"
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def without_proposals(text: str) -> str:
    return _PROPOSAL.sub("", text).lstrip("\r\n")


def notes(answer: str, tasks: str = "") -> list[str]:
    """What the agent tells the owner, apart from the lines that they will read in `tasks`."""
    lines = {line.strip() for line in tasks.splitlines()}
    found = (one_line(it[1], 1000) for it in _ANY_NOTE.finditer(plain(answer)) if it[0].strip() not in lines)
    return list(dict.fromkeys(filter(None, found)))


def with_notes(notes: Iterable[str], text: str) -> str:
    """A draft keeps its notes at the top, where they cannot be mistaken for a line of the owner's."""
    return "".join(f"NOTE: {note}\n\n" for note in notes) + text


def without_notes(draft: str) -> str:
    return _LEADING_NOTES.sub("", draft, count=1)


def open_tasks(answer: str) -> str:
    """Returns the tasks in an answer, all pending. An agent may not mark a task as done, blocked or imported."""
    text = without_proposals(_NOTE_OUTSIDE_TASKS.sub("", plain(answer))) + "\n"
    if not Backlog(text).tasks:
        fenced = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
        text = "".join(part for part in fenced if Backlog(part).tasks) or text
    blocks = Backlog(text).blocks
    start = next((position for position, block in enumerate(blocks) if _starts_task_list(block)), 0)
    return "".join(map(_reset_block, blocks[start:])).strip("\n") + "\n"


def renumbered(task_text: str, id: str) -> str:
    head = syntax.TASK.match(task_text)
    assert head
    return task_text[: head.start("id")] + id + task_text[head.end("id") :]


def _starts_task_list(block: Block) -> bool:
    """Whether the agent's introduction ends at this block. A malformed task counts too, so that lint can report it."""
    lines = block.text.splitlines()
    return block.kind == "heading" or any(syntax.CHECKBOX.match(line) or NAMES_A_TASK.match(line) for line in lines)


def _reset_block(block: Block) -> str:
    """Returns the block's text with a task reset to pending. A document title and a completed index are dropped."""
    if block.task:
        cleared: dict[str, str | None] = dict.fromkeys(("source", *syntax.LOOP_FIELDS[1:]))
        return writing.with_state(writing.with_fields(block.text, cleared | {"Fail count": "0"}, "\n"), "pending")
    dropped = block.kind == "heading" and (INDEX_HEADING.match(block.text) or _TITLE.match(block.text))
    return "" if dropped or block.kind == "index" else block.text
