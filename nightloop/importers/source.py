"""The file being imported, parsed once for all the formats that look at it."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from nightloop.backlog.blocks import MAX_LINES
from nightloop.backlog.syntax import BOM
from nightloop.errors import UserError
from nightloop.importers import boxes, markdown, structured
from nightloop.system.files import read_text
from nightloop.system.text import plain

_JSON = re.compile(r'\s*+(?:\{|\[\s*+[{\["\]])')
_YAML = re.compile(
    r"^[\"']?tasks[\"']?[ \t]*+:[ \t]*+(?:[#\[].*)?\n(?>(?:[ \t]*+(?:#.*)?\n)*)[ \t]*+- (?!\[)", re.M | re.I
)


class Source:
    def __init__(self, path: Path, tag: str | None) -> None:
        self.path, self.tag, self.tag_used = path, tag, False
        self.text = plain(read_text(path).removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n"))
        if self.text.count("\n") > MAX_LINES:
            raise UserError(f"{path} is over the limit of {MAX_LINES:,} lines. Split it into smaller files.")
        self.notes: list[str] = []  # what is not carried over as it stands
        self.part = ""
        suffix = path.suffix.lower()
        self.is_json = suffix in (".json", ".jsonl") or (suffix != ".md" and bool(_JSON.match(self.text)))
        self.is_yaml = suffix in (".yaml", ".yml") or (suffix != ".md" and bool(_YAML.search(self.text)))

    @cached_property
    def data(self) -> Any:
        """None for Markdown."""
        if not (self.is_json or self.is_yaml) or not self.text.strip():
            return None
        return structured.load(self.text, self.path, is_json=self.is_json)

    @cached_property
    def lines(self) -> list[markdown.Line]:
        return [] if self.is_json or self.is_yaml else markdown.lines(self.text, self.path)

    @cached_property
    def boxes(self) -> list[boxes.Box]:
        return boxes.tree(self.lines)

    def leave_out(self, checkboxes: list[markdown.Line]) -> None:
        if checkboxes:
            self.notes.append(
                f"Checkboxes in no task are left out: {len(checkboxes)} from line {checkboxes[0].number}."
            )

    def why_empty(self) -> str:
        if not self.text.strip():
            return "it is empty. Check the path."
        if self.is_json or self.is_yaml:
            return "it lists none under `tasks` or `userStories`, and no beads or GitHub issues. Check the path or tag."
        return 'no line outside code is a checkbox. Write each task as "- [ ] what to do".'
