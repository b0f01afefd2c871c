"""Reads the reply that lists a project's checks. It holds nothing else, so it is read more loosely than a backlog."""

import re

from nightloop.backlog import syntax
from nightloop.setup import agent_answer
from nightloop.system.text import plain

_LINE_MARKS = re.compile(r"^(?:[\s>|#]|[-*+•]\s|\d+[.)]\s)+")
_LEAD = re.compile(r"[*_]*project check\b([^:`]*):(?:\*\*|__)?", re.I)
_IN_BRACKETS = re.compile(r"(?<!\S)[(\[|]\s*[*_]*([A-Za-z][^()\[\]|]*)[)\]|]")
_KINDS = re.compile(r"\b(?:(?P<tests>test)|(?P<lint>lint)|(?P<format>format)|(?P<types>typ[ei])|(?P<generated>genera))")
_NONE = re.compile(r"\W*(none|n/a)\b", re.I)


def checks_in(reply: str) -> dict[str, str]:
    """The commands, by the name of their setting."""
    lines = [_unmarked(line) for line in plain(reply).splitlines()]
    led = [f"{lead[1]} {line[lead.end() :]}" for line in lines if (lead := _LEAD.match(line))]
    # A reply that drops the words "Project check" still has a command and a kind on each line.
    bare = [line for line in lines if syntax.SPAN.match(line) and _kind(line)]
    return agent_answer.proposals("".join(map(_as_asked, led or bare))).checks


def _unmarked(line: str) -> str:
    """Without the marks of a list, a quotation or a table, or backticks around the whole line."""
    line = _LINE_MARKS.sub("", line).rstrip()
    whole = syntax.SPAN.fullmatch(line)
    return whole[2] if whole and _LEAD.match(whole[2]) else line


def _as_asked(line: str) -> str:
    span = syntax.SPAN.search(line)
    if _NONE.match(line):
        return ""
    if not span:
        return f"Project check: {line}\n"
    kind = _kind(line)
    return f"Project check: {span[0]} ({kind})\n" if kind else f"Project check: {span[0]}\n"


def _kind(line: str) -> str:
    """From the first brackets outside the command: one of the kinds that were asked for, or else a single word."""
    label = _IN_BRACKETS.search(syntax.SPAN.sub(" ", line))
    if not label:
        return ""
    words = label[1].strip("*_ ").lower()
    known = _KINDS.search(words)
    return str(known.lastgroup) if known else words if words.isalpha() else ""
