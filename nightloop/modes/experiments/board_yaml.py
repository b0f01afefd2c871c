"""YAML as people type it. Every value stays text until it is asked for, and knows its line."""

import math
import re
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from nightloop.errors import UserError
from nightloop.system.text import one_line, plain

MAX_CHARACTERS = 32_000
MAX_LINES = 1000
MAX_ITEMS = 200
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

_REPAIR_BUDGET = 200_000  # characters parsed in all, since each repair parses the file again
_MAX_DEPTH = 30
_PAIR = re.compile(r"( *(?:- +)?[\w -]+:(?: +|(?=[^\s/]))| *- +)(\S.*?)( +#.*)? *")
_QUOTED = re.compile(r"`([^`]*)`|“([^“”]*)”|‘([^‘’]*)’")
_SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|)")


class Entry:
    """One value. Aliases are followed only as far as a caller asks, so they cannot multiply."""

    def __init__(self, node: Any, name: str, line: int, source: str, file: str) -> None:
        self._node, self.name, self.line, self._source, self._file = node, name, line, source, file

    def __bool__(self) -> bool:
        return self._node is not None and bool(self._node.value) and not str(self._node.tag).endswith(":null")

    @property
    def has_keys(self) -> bool:
        return isinstance(self._node, MappingNode)

    def fail(self, problem: str) -> NoReturn:
        raise UserError(f"{self._file}, line {self.line}: {self.name or 'the board'} {problem}")

    def pairs(self) -> dict[str, "Entry"]:
        if self and not self.has_keys:
            self.fail("must be `key: value` lines, indented below it.")
        merged: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key, value in self._bounded():
            if not isinstance(key, ScalarNode):
                self.fail("has a key that is no word. Put the text in quotes.")
            entry = self._child(value, f"{self.name}.{one_line(key.value, 60)}".lstrip("."), key)
            if key.value == "<<" and entry.has_keys:
                if any(inner.value == "<<" for inner, _ in value.value):
                    entry.fail("merges a merge. Write the keys out.")
                merged |= self._child(value, self.name, key).pairs()
            elif own.setdefault(key.value, entry) is not entry:
                entry.fail(f"is on line {own[key.value].line} too. Keep one of them.")
        return merged | own

    def keys(self, names: str, synonyms: Mapping[str, str] | None = None) -> dict[str, "Entry"]:
        """An entry for each of `names`, given or not. Case, spaces and hyphens in a key make no difference."""
        spellings = {_folded(name): name for name in names.split()}
        spellings |= {_folded(other): name for other, name in (synonyms or {}).items()}
        found: dict[str, Entry] = {}
        for key, entry in self.pairs().items():
            if not (name := spellings.get(_folded(key))):
                near = get_close_matches(_folded(key), spellings, n=1)
                advice = f"Did you mean {spellings[near[0]]}?" if near else f"Use {', '.join(names.split())}."
                entry.fail(f"means nothing here. {advice}")
            if found.setdefault(name, entry) is not entry:
                entry.fail(f"is on line {found[name].line} too. Keep one of them.")
        return {name: self._child(None, f"{self.name}.{name}".lstrip(".")) for name in names.split()} | found

    def items(self) -> list["Entry"]:
        """One value stands for a list of one."""
        if not isinstance(self._node, SequenceNode):
            return [self] if self else []
        return [entry for node in self._bounded() if (entry := self._child(node, self.name, node))]

    def text(self) -> str:
        if not self:
            return ""
        if isinstance(self._node, ScalarNode):
            text = self._node.value.strip()
        else:  # a sentence with a colon in it reads as a key and a value
            text = self._source[self._node.start_mark.index : self._node.end_mark.index].strip()
            text = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith("#")).strip()
            if "\n" in text or not self.has_keys:
                self.fail("must be one piece of text. Put it in quotes.")
        if plain(text) != text:
            self.fail("holds a control character. Use single quotes, which keep a backslash as it is.")
        return str(quoted[quoted.lastindex or 0] if (quoted := _QUOTED.fullmatch(text)) else text)

    def lines(self) -> list[str]:
        """As typed. YAML joins lines that have no dash or quotes, though a person means them as a list."""
        if self and isinstance(self._node, ScalarNode) and not self._node.style:
            typed = self._source[self._node.start_mark.index : self._node.end_mark.index]
            if "\n" in typed:
                return [line.strip() for line in typed.splitlines() if line.strip()]
        return self.text().splitlines()

    def command(self) -> str:
        """Of several lines, each must succeed. The shell alone would heed only the last."""
        lines, text = self.lines(), self.text()
        if "\n" in text:
            return f"set -e\n{text}"
        for line, following in pairwise(lines):
            if not (line.endswith(("&&", "|", ";")) or following.startswith(("-", "&&", "|"))):
                self.fail("has lines that YAML joins into one command. Put it on one line, or put | after the colon.")
        return text

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def needed(self, example: str) -> str:
        return self.text() or self.fail(f"is missing. Add it, as in `{example}`.")

    def number(self, unit: str = "") -> float:
        text = self.text().replace("−", "-").removesuffix(unit).strip()
        if re.fullmatch(r"[-+]?[1-9]\d{0,2}(?:(?:_\d{3})+|(?:,\d{3}){2,})(?:\.\d+)?", text):  # 1,500 may be 1.5
            text = re.sub("[,_]", "", text)
        if not re.fullmatch(NUMBER, text) or not math.isfinite(float(text)):
            self._refuse("a number, such as 1500 or 0.25")
        return float(text)

    def whole(self, default: int, least: int, most: int) -> int:
        if not self:
            return default
        if not re.fullmatch(r"\d{1,9}", self.text()) or not least <= int(self.text()) <= most:
            self._refuse(f"a whole number from {least} to {most}")
        return int(self.text())

    def choice(self, meanings: Mapping[str, Any], wanted: str) -> Any:
        known = {_folded(word): meaning for word, meaning in meanings.items()}
        return known[_folded(self.text())] if _folded(self.text()) in known else self._refuse(wanted)

    def switch(self) -> bool:
        return bool(self and self.choice(_SWITCH, "true or false"))

    def seconds(self, default: float, *, bare: bool = False) -> float:
        """`bare` lets a number with no unit mean seconds."""
        if not self:
            return default
        match = _DURATION.fullmatch(self.text().lower())
        if not match or not float(match[1]) or not (match[2] or bare):
            self._refuse("a length of time, such as 90s, 30m, 12h or 7d")
        return float(match[1]) * _SECONDS[match[2][:1] or "s"]

    def _refuse(self, wanted: str) -> NoReturn:
        self.fail(f"is {one_line(self.text(), 60)!r}. Make it {wanted}." if self else f"is missing. Make it {wanted}.")

    def _bounded(self) -> list[Any]:
        if self and len(self._node.value) > MAX_ITEMS:
            self.fail(f"has more than {MAX_ITEMS} entries. Shorten it.")
        return list(self._node.value) if self else []

    def _child(self, node: Any, name: str, at: Any = None) -> "Entry":
        return Entry(node, name, at.start_mark.line + 1 if at else self.line, self._source, self._file)


def parse(text: str, file: str) -> Entry:
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"), maxsplit=MAX_LINES)
    if len(text) > MAX_CHARACTERS or len(lines) > MAX_LINES:
        raise UserError(f"{file} is over the limit of {MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines. Cut it.")
    tab = min(map(len, re.findall(r"^ {2,8}(?=[\w-])", text, re.MULTILINE)), default=4)  # one level, as indented here
    lines = [_tidied(line, tab) for line in lines]
    first_error = ""
    for _ in range(_REPAIR_BUDGET // (len(text) + 3000)):
        source = "\n".join(lines) + "\n"
        try:
            _check_depth(source, file)
            return Entry(YAML(typ="safe", pure=True).compose(source), "", 1, source, file)
        except MarkedYAMLError as error:
            marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark and mark.line < len(lines)]
            first_error = first_error or f"line {marks[0] + 1 if marks else len(lines)}: {one_line(str(error.problem))}"
            # `key:value` swallows the next line, so the parser stumbles one line late.
            glued = [at - 1 for at in marks[:1] if at and re.match(r" *(- +)?\w+:[^\s/]", lines[at - 1])]
            if not any(_quote(lines, at) for at in (*glued, *marks)):
                break
        except YAMLError as error:
            line = source.count("\n", 0, getattr(error, "position", 0)) + 1
            raise UserError(f"{file}, line {line}: this holds a control character. Remove it.") from error
        except (OverflowError, ValueError) as error:
            raise UserError(f"{file} has a \\U escape that is no character. Use single quotes there.") from error
    raise UserError(f"{file}, {first_error}. Check the indentation there, and put text with : or # in quotes.")


def _check_depth(source: str, file: str) -> None:
    """The parser takes quadratic time, and then the stack, on deep nesting."""
    depth = 0
    for match in re.finditer(r"[\[\]{}]|(?:[-?] +){30}|^ {200}", source, re.MULTILINE):
        depth = max(0, depth + (_MAX_DEPTH + 1 if len(match[0]) > 1 else 1 if match[0] in "[{" else -1))
        if depth > _MAX_DEPTH:
            line = source.count("\n", 0, match.start()) + 1
            raise UserError(f"{file}, line {line}: this is nested more than {_MAX_DEPTH} deep. Flatten it.")


def _tidied(line: str, tab: int) -> str:
    """Tabs and no-break spaces where they stand for spaces, a pasted code fence, and a shell's `!`."""
    if re.fullmatch(r"(```\w*|%YAML .*)\s*", line):
        return ""
    if (match := _PAIR.fullmatch(line)) and match[2].startswith("! "):  # YAML would drop it, and invert the command
        return match[1] + _quoted(match[2])
    line = re.sub(r"^[ \t\xa0]+", lambda match: match[0].replace("\xa0", " ").expandtabs(tab), line.rstrip(" \t\xa0"))
    return re.sub(r"^( *(?:-|(?:- )?[\w -]+:))[\t\xa0]+", r"\1 ", line)


def _quote(lines: list[str], at: int) -> bool:
    """Takes a value that YAML stumbles on, such as `*.py` or `faster: much`, as the text that it plainly is."""
    match = _PAIR.fullmatch(lines[at])
    if not match:
        return False
    head, value = match[1].rstrip() + " ", match[2]
    if value[0] == "[" and value[-1] == "]" and "*" in value and not re.search("[\"'{]", value):
        value = "[" + ", ".join(f"'{word.strip()}'" for word in value[1:-1].split(",")) + "]"
    elif value[0] in "\"'|>{" or re.match(r"\[\S", value):
        return False
    else:
        value = _quoted(value)
    lines[at] = head + value
    return True


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _folded(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())
