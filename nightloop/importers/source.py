"""The file being imported, parsed once for all the formats that look at it."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from nightloop.backlog.blocks import MAX_LINES
from nightloop.backlog.syntax import BOM
from nightloop.errors import UserError
from nightloop.importers import checkboxes, markdown, structured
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
        self.notes: list[str] = []  # These tell the user what was left out or changed.
        self.part = ""  # A format may set this. See `Reading.part`.
        suffix = path.suffix.lower()
        self.is_json = suffix in (".json", ".jsonl") or (suffix != ".md" and bool(_JSON.match(self.text)))
        self.is_yaml = suffix in (".yaml", ".yml") or (suffix != ".md" and bool(_YAML.search(self.text)))

    @cached_property
    def data(self) -> Any:
        """The parsed JSON or YAML. It is None for Markdown and for an empty file."""
        if not (self.is_json or self.is_yaml) or not self.text.strip():
            return None
        return structured.load(self.text, self.path, is_json=self.is_json)

    @cached_property
    def lines(self) -> list[markdown.Line]:
        return [] if self.is_json or self.is_yaml else markdown.lines(self.text, self.path)

    @cached_property
    def checkboxes(self) -> list[checkboxes.Checkbox]:
        return checkboxes.tree(self.lines)

    def note_left_out(self, lines: list[markdown.Line]) -> None:
        if lines:
            self.notes.append(f"Checkboxes in no task are left out: {len(lines)} from line {lines[0].number}.")

    def why_empty(self) -> str:
        if not self.text.strip():
            return "it is empty. Check the path."
        if self.is_json or self.is_yaml:
            return "it lists none under `tasks` or `userStories`, and no beads or GitHub issues. Check the path or tag."
        return 'no line outside code is a checkbox. Write each task as "- [ ] what to do".'
