"""Reads the setup agent's answer: tasks in Markdown, which may be fenced or follow prose, and optional proposals."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

from nightloop.backlog import Backlog, syntax, writing
from nightloop.backlog.blocks import INDEX_HEADING, NAMES_A_TASK, Block
from nightloop.system.text import plain

_PROPOSAL = re.compile(
    r"^(?:[-*] )?[*_]{0,2}(project check|ignore)(?: patterns)?[*_]{0,2}:(?:\*\*|__)?(.*)\n?", re.I | re.M
)
_TITLE = re.compile(r"#\s")


class Proposals(NamedTuple):
    """The project check and the .gitignore patterns that the agent proposes for a project that has no code yet."""

    check: str = ""
    ignore: tuple[str, ...] = ()

    def __str__(self) -> str:
        named = {"Project check": [self.check] if self.check else [], "Ignore": self.ignore}
        return "".join(f"{name}: {writing.spans(values)}\n\n" for name, values in named.items() if values)


def proposals(text: str) -> Proposals:
    check, ignore = "", []
    for name, value in _PROPOSAL.findall(plain(text)):
        parts = [span for _, span in syntax.SPAN.findall(value)] or [value]
        if name.lower() == "ignore":
            ignore += [pattern.strip() for part in parts for pattern in part.split(",")]
        else:
            check = parts[0].strip()
    usable = (pattern for pattern in dict.fromkeys(ignore) if pattern.lower() not in ("", "none"))
    return Proposals("" if check.lower() == "none" else check, tuple(usable))


def without_proposals(text: str) -> str:
    return _PROPOSAL.sub("", text).lstrip("\r\n")


def open_tasks(answer: str) -> str:
    """Returns the tasks in an answer, all pending. An agent may not mark a task as done, blocked or imported."""
    text = without_proposals(plain(answer)) + "\n"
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
