"""spec-kit's tasks.md: checkboxes or headings with ids such as T012, in order. A run of [P] tasks goes side by side."""

import re
from collections.abc import Iterator
from itertools import groupby

from nightloop.importers import boxes, markdown
from nightloop.importers.model import Item, in_steps, leaves
from nightloop.importers.records import WAITS_FOR
from nightloop.importers.source import Source

NAME = "spec-kit"
RANK = 10
PLACES = ("specs/*/tasks.md", ".specify/specs/*/tasks.md")

_ID = r"T(?:-[a-z]{1,8})?-?[0-9]{1,6}[a-z]?(?:[.-][0-9a-z]{1,3}\b)?"
_TAGS = rf"(?>(?:[*`]{{0,2}}\[(?!{_ID}\])[\w ,+-]{{1,20}}\](?!\()(?:\*\*|`(?=\s))?\s*+)*)"
_LABEL = re.compile(
    rf"[^\w\[]{{0,6}}?{_TAGS}[*_`~\[]*+(?P<id>{_ID})(?![a-z0-9])[*_`~\]]*+\s*+{_TAGS}(?:[:.]|[–—-]\s)?[*_]*+\s*+", re.I
)
_RANGE = rf"({_ID})(?:\s*+(?:[–—-]|\.\.+|to|through)\s*+({_ID}))?"
_STATED = re.compile(rf"{WAITS_FOR}(?:tasks?\s++)?((?>(?:{_RANGE}(?>(?:[\s,&+/`*]|and\b|\([^()]*+\))*))+))", re.I)
_FINISHED = re.compile(r"[✅✓✔]|\[x\]|\b(?-i:DONE|COMPLETED?)\b", re.I)
_STATUS_DONE = re.compile(r"^[-* ]*+status[*: ]++(?:\[x\]|[✅✓✔]|done\b|completed?\b)", re.I | re.M)


def recognises(source: Source) -> bool:
    return _uses_headings(source) or boxes.mostly(source.boxes, _LABEL)


def read(source: Source) -> list[Item]:
    found = list(_headings(source) if _uses_headings(source) else _checkboxes(source))
    items = [task for task, _, _ in found]
    places = {task.id.upper(): at for at, task in reversed(list(enumerate(items)))}
    steps: dict[Item, object] = {}
    for task, text, phase in found:
        label = text[: len(text) - len(task.title)]
        tags = " ".join(tag for tag in re.findall(r"\[[^\[\]]++\]", label) if tag != f"[{task.id}]")
        task.details = f"{task.details}\nTags: {tags}".strip() if tags else task.details
        task.depends = [id for id in _stated(f"{text} {task.details}", items, places) if id != task.id]
        steps[task] = phase if "[P]" in tags.upper() else task
    in_steps(list(step) for _, step in groupby(leaves(items), steps.get))
    for at, task in enumerate(items):  # "after T003", "using the model from T003"
        named = (places.get(id.upper(), at) for id in re.findall(rf"\b{_ID}", task.title))
        task.after = [*task.after, *(items[place] for place in named if place < at and not items[place].aside)]
    return items


def _uses_headings(source: Source) -> bool:
    labelled = [line for line in source.lines if line.words and not line.doubtful and _LABEL.match(line.words)]
    headings = sum(line.mark is None for line in labelled)
    return headings > max(1, len(labelled) - headings)


def _checkboxes(source: Source) -> Iterator[tuple[Item, str, object]]:
    """Each task with its whole line, and what it shares with the others of its phase."""
    for box, task in boxes.labelled(source.boxes, _LABEL, source.notes).items():
        yield task, box.text, box.heading


def _headings(source: Source) -> Iterator[tuple[Item, str, object]]:
    phase = None
    for section in markdown.sections(source.lines, _LABEL):
        words = section.head.words
        if label := _LABEL.match(words):
            done = section.done or bool(_FINISHED.search(words) or _STATUS_DONE.search(section.text))
            yield Item(label["id"], boxes.title_after(label), done, details=section.text), words, phase
        else:
            phase = section.head
            source.leave_out(section.steps)


def _stated(text: str, items: list[Item], places: dict[str, int]) -> list[str]:
    ids: list[str] = []
    for statement in _STATED.finditer(text):
        for first, last in re.findall(_RANGE, re.sub(r"\([^()]*\)", "", statement[1]), re.I):
            if first.upper() not in places and (short := re.fullmatch(r"(T[0-9]+)-([0-9]+)", first)):  # T001-003
                first, last = short[1], short[1][: max(len(short[1]) - len(short[2]), 1)] + short[2]
            start, stop = places.get(first.upper()), places.get((last or first).upper())
            span = items[start : stop + 1] if start is not None and stop is not None else []
            ids += [task.id for task in span] or filter(None, [first, last])
    return list(dict.fromkeys(ids))
