"""The file being imported, parsed once for all the formats that look at it."""

import json
import re
from collections.abc import Sized
from functools import cached_property
from pathlib import Path
from typing import Any

from nightloop.backlog.blocks import MAX_LINES, MAX_TASKS
from nightloop.backlog.syntax import BOM
from nightloop.errors import UserError
from nightloop.importers import boxes, markdown
from nightloop.system.files import read_text
from nightloop.system.text import one_line, plain

MAX_DEPTH = 50
MAX_YAML = 2_000_000
MAX_GROWTH = 10  # how many times its size aliases may make a file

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
        """Lists, dicts and texts: an id such as 1.10 is no number. None for Markdown."""
        if not (self.is_json or self.is_yaml) or not self.text.strip():
            return None
        self._room = MAX_GROWTH * len(self.text) + 100_000
        try:
            return self._bounded(self._json() if self.is_json else self._yaml(), 0)
        except RecursionError:
            raise UserError(f"{self.path} is nested over {MAX_DEPTH} levels deep. Flatten it.") from None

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

    def limit(self, tasks: Sized) -> None:
        if len(tasks) > MAX_TASKS:
            raise UserError(f"{self.path} is over the limit of {MAX_TASKS:,} tasks. Split it into smaller files.")

    def why_empty(self) -> str:
        if not self.text.strip():
            return "it is empty. Check the path."
        if self.is_json or self.is_yaml:
            return "it lists none under `tasks` or `userStories`, and no beads or GitHub issues. Check the path or tag."
        return 'no line outside code is a checkbox. Write each task as "- [ ] what to do".'

    def _json(self) -> Any:
        decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
        values, at, gap = [], 0, re.compile(r"\s*")
        try:
            while (space := gap.match(self.text, at)) and space.end() < len(self.text):  # JSONL is one after another
                value, at = decoder.raw_decode(self.text, space.end())
                values.append(value)
        except json.JSONDecodeError as error:
            raise UserError(f"{self.path}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from error
        single = len(values) == 1 and not (isinstance(values[0], dict) and {"id", "status"} <= values[0].keys())
        return values[0] if single else values

    def _yaml(self) -> Any:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        if len(self.text) > MAX_YAML:
            raise UserError(f"{self.path} is over the limit of {MAX_YAML // 1_000_000} MB for YAML. Split it.")
        try:
            return YAML(typ="base").load(self.text)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = one_line(str(getattr(error, "problem", error)))
            where = f"{self.path}, line {mark.line + 1}" if mark else self.path
            raise UserError(
                f"{where}: not valid YAML ({cause}). Check the indents, and quote text with a colon."
            ) from error
        except (OverflowError, ValueError) as error:
            raise UserError(f"{self.path} has a \\U escape that is no character. Use single quotes there.") from error

    def _bounded(self, value: Any, depth: int) -> Any:
        self._room -= 1 + (len(value) if isinstance(value, str) else 0)
        if self._room < 0:
            raise UserError(f"Aliases make {self.path} over {MAX_GROWTH} times its size. Write the tasks out.")
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, list):
            self.limit(value)
            return [self._bounded(part, depth + 1) for part in value]
        if isinstance(value, dict):
            own = {str(key): self._bounded(part, depth + 1) for key, part in value.items()}
            return {**own.pop("<<"), **own} if isinstance(own.get("<<"), dict) else own
        if value is None or (self.is_yaml and value in ("~", "null")):
            return ""
        return str(value).lower() if isinstance(value, bool) else str(value)
