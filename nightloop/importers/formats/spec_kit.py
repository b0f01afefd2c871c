"""spec-kit's tasks.md: checkboxes or headings with ids such as T012. Consecutive [P] tasks run side by side."""

import re
from collections.abc import Iterator
from itertools import groupby

from nightloop.importers import checkboxes, markdown
from nightloop.importers.model import Item, leaves, run_in_order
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
    return _uses_headings(source) or checkboxes.mostly_labelled(source.checkboxes, _LABEL)


def read(source: Source) -> list[Item]:
    parsed = list(_headings(source) if _uses_headings(source) else _checkboxes(source))
    items = [task for task, _, _ in parsed]
    positions: dict[str, int] = {}
    for position, task in enumerate(items):
        positions.setdefault(task.id.upper(), position)
    step_keys: dict[Item, object] = {}  # Consecutive tasks with the same key form one step.
    for task, text, phase in parsed:
        label = text[: len(text) - len(task.title)]
        tags = " ".join(tag for tag in re.findall(r"\[[^\[\]]++\]", label) if tag != f"[{task.id}]")
        if tags:
            task.details = f"{task.details}\nTags: {tags}".strip()
        stated = _stated_dependencies(f"{text} {task.details}", items, positions)
        task.depends = [id for id in stated if id != task.id]
        step_keys[task] = phase if "[P]" in tags.upper() else task
    run_in_order(list(step) for _, step in groupby(leaves(items), step_keys.get))
    _wait_for_mentioned_tasks(items, positions)
    return items


def _wait_for_mentioned_tasks(items: list[Item], positions: dict[str, int]) -> None:
    """Puts each task after the earlier ones that its title mentions, as in "using the model from T003"."""
    for position, task in enumerate(items):
        mentioned = (positions.get(id.upper(), position) for id in re.findall(rf"\b{_ID}", task.title))
        earlier = [items[other] for other in mentioned if other < position]
        task.after = [*task.after, *(other for other in earlier if not other.aside)]


def _uses_headings(source: Source) -> bool:
    """Whether the task ids are mostly on headings rather than on checkboxes."""
    labelled = [
        line for line in source.lines if line.content and not line.has_unknown_mark and _LABEL.match(line.content)
    ]
    headings = sum(line.mark is None for line in labelled)
    return headings > max(1, len(labelled) - headings)


def _checkboxes(source: Source) -> Iterator[tuple[Item, str, object]]:
    """Yields each task with the whole text of its line, and the heading of its phase."""
    for box, task in checkboxes.labelled(source.checkboxes, _LABEL, source.notes).items():
        yield task, box.text, box.heading


def _headings(source: Source) -> Iterator[tuple[Item, str, object]]:
    """Like `_checkboxes`, for a file in which each task is a heading."""
    phase = None
    for section in markdown.sections(source.lines, _LABEL):
        heading = section.head.content
        if label := _LABEL.match(heading):
            done = section.done or bool(_FINISHED.search(heading) or _STATUS_DONE.search(section.text))
            yield Item(label["id"], checkboxes.title_after(label), done, details=section.text), heading, phase
        else:
            phase = section.head
            source.note_left_out(section.steps)


def _stated_dependencies(text: str, items: list[Item], positions: dict[str, int]) -> list[str]:
    """Returns the ids after words such as "depends on". A range such as T001-T003 stands for every task in it."""
    ids: list[str] = []
    for statement in _STATED.finditer(text):
        without_remarks = re.sub(r"\([^()]*\)", "", statement[1])
        for first, last in re.findall(_RANGE, without_remarks, re.I):
            if first.upper() not in positions and (short_range := re.fullmatch(r"(T[0-9]+)-([0-9]+)", first)):
                # In T001-003 or T001-3, the digits after the dash replace the end of the first id.
                first, last_digits = short_range.groups()
                last = first[: max(len(first) - len(last_digits), 1)] + last_digits
            start, stop = positions.get(first.upper()), positions.get((last or first).upper())
            if start is not None and stop is not None and start <= stop:
                ids += [task.id for task in items[start : stop + 1]]
            else:
                ids += filter(None, [first, last])
    return list(dict.fromkeys(ids))
