"""The board's YAML as entries: values that know their line, and can be read as text, a list or pairs.

YAML's own types are not used, so `no` and `1.10` stay as they were typed. An alias is followed only as far as the
caller reads, so aliases that refer to each other cannot multiply.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from nightloop.errors import UserError
from nightloop.modes.experiments.board import yaml_repair
from nightloop.system.text import one_line, plain

MAX_ITEMS = 200
_MERGE_KEY = "<<"
_PASTED_QUOTES = re.compile(r"`[^`]*`|“[^“”]*”|‘[^‘’]*’")


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    node: Any  # None for a key that the file leaves out
    name: str  # as messages show it, such as `metric.repeats`
    line: int
    source: str  # the text of the whole file
    file: str

    @property
    def is_given(self) -> bool:
        """A value that is left out, empty or null counts as not given."""
        return self.node is not None and bool(self.node.value) and not str(self.node.tag).endswith(":null")

    @property
    def has_keys(self) -> bool:
        return isinstance(self.node, MappingNode)

    def fail(self, problem: str) -> NoReturn:
        raise UserError(f"{self.file}, line {self.line}: {self.name or 'the board'} {problem}")

    def fail_as_repeat_of(self, earlier: Entry) -> NoReturn:
        self.fail(f"is on line {earlier.line} too. Keep one of them.")

    def absent(self, key: str) -> Entry:
        """Returns an entry for a key that this one lacks, so that a message about the key can name a line."""
        return replace(self, node=None, name=self._name_of(key))

    def pairs(self) -> dict[str, Entry]:
        """Returns the entries by key, as typed. An entry's own keys override those that it merges in with `<<`."""
        if self.is_given and not self.has_keys:
            self.fail("must be `key: value` lines, indented below it.")
        merged: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        merge_sources: dict[int, dict[str, Entry]] = {}  # An alias that is merged many times is read only once.
        for key, value in self._children():
            if not isinstance(key, ScalarNode):
                self.fail("has a key that is no word. Put the text in quotes.")
            entry = replace(self, node=value, name=self._name_of(key.value), line=_line_of(key))
            if key.value == _MERGE_KEY and entry.has_keys:
                if id(value) not in merge_sources:
                    merge_sources[id(value)] = self._pairs_to_merge(entry)
                merged |= merge_sources[id(value)]
            elif key.value in own:
                entry.fail_as_repeat_of(own[key.value])
            else:
                own[key.value] = entry
        return merged | own

    def items(self) -> list[Entry]:
        """Returns the items of a list, without the empty ones. A single value stands for a list of one."""
        if isinstance(self.node, SequenceNode):
            items = [replace(self, node=node, line=_line_of(node)) for node in self._children()]
        else:
            items = [self]
        return [item for item in items if item.is_given]

    def text(self) -> str:
        if not self.is_given:
            return ""
        text: str = self.node.value.strip() if isinstance(self.node, ScalarNode) else self._sentence_with_colon()
        if plain(text) != text:
            self.fail("holds a control character. Use single quotes, which keep a backslash as it is.")
        return text[1:-1] if _PASTED_QUOTES.fullmatch(text) else text

    def lines(self) -> list[str]:
        """Returns the lines as typed. YAML joins lines that have no dash or quotes, though people mean a list."""
        is_unquoted_text = self.is_given and isinstance(self.node, ScalarNode) and not self.node.style
        if is_unquoted_text and "\n" in (typed := self._as_typed()):
            return [line.strip() for line in typed.splitlines() if line.strip()]
        return self.text().splitlines()

    def _pairs_to_merge(self, merge: Entry) -> dict[str, Entry]:
        if any(key.value == _MERGE_KEY for key, _ in merge.node.value):
            merge.fail("merges a merge. Write the keys out.")
        return replace(merge, name=self.name).pairs()

    def _sentence_with_colon(self) -> str:
        """YAML reads a sentence such as `Style: any of it` as a key and a value. This gets the sentence back."""
        lines = [line for line in self._as_typed().strip().splitlines() if not line.lstrip().startswith("#")]
        text = "\n".join(lines).strip()
        if "\n" in text or not self.has_keys:
            self.fail("must be one piece of text. Put it in quotes.")
        return text

    def _as_typed(self) -> str:
        return self.source[self.node.start_mark.index : self.node.end_mark.index]

    def _children(self) -> list[Any]:
        children = self.node.value if self.is_given else []
        if len(children) > MAX_ITEMS:
            self.fail(f"has more than {MAX_ITEMS} entries. Shorten it.")
        return children

    def _name_of(self, key: str) -> str:
        return f"{self.name}.{one_line(key, 60)}".lstrip(".")


def parse(text: str, file: str) -> Entry:
    node, source = yaml_repair.parse(text, file)
    return Entry(node, name="", line=1, source=source, file=file)


def _line_of(node: Any) -> int:
    return int(node.start_mark.line) + 1
