"""spec-kit's tasks.md: checkboxes with ids such as T012, in order, where a run of [P] tasks goes side by side."""

import re
from itertools import groupby

from nightloop.importers import markdown
from nightloop.importers.model import Item, in_steps, leaves
from nightloop.importers.source import Source

NAME = "spec-kit"
RANK = 10
PLACES = ("specs/*/tasks.md", ".specify/specs/*/tasks.md")

_ID = r"T-?[0-9]{1,6}[a-z]?(?:[.-][0-9a-z]{1,3}\b)?"
_LABEL = re.compile(rf"[*_`~\[]*+(?P<id>{_ID})(?![a-z0-9])[*_`\]]*+[:.]?[*_]*+\s*+", re.I)
_TAGS = re.compile(r"(?:[*`]{0,2}\[[\w ,+-]{1,20}\](?!\()(?:\*\*|`(?=\s))?\s*+)*+")
_RANGE = rf"({_ID})(?:\s*+(?:[–—-]|\.\.+|to|through)\s*+({_ID}))?"
_STATED = re.compile(
    rf"\b(?:depends(?:\s++on)?|dependencies|blocked\s++by)[\s:*]*+((?:{_RANGE}(?:[\s,&+/`*]|and\b|\([^()]*+\))*+)++)",
    re.I,
)


def recognises(source: Source) -> bool:
    return markdown.mostly(source.lines, _LABEL)


def read(source: Source) -> list[Item]:
    found = markdown.labelled(markdown.boxes(source.lines), _LABEL, source.notes)
    items = list(found.values())
    places = {task.id.upper(): at for at, task in enumerate(items)}
    steps: dict[Item, object] = {}
    for box, task in found.items():
        tags = "".join(_TAGS.findall(task.title)[:1])
        task.title = task.title[len(tags) :]
        task.details = f"{task.details}\nTags: {tags}".strip() if tags else task.details
        task.depends = [id for id in _stated(f"{box.text} {task.details}", items, places) if id != task.id]
        steps[task] = box.heading if "[P]" in tags.upper() else task
    in_steps(list(step) for _, step in groupby(leaves(items), steps.get))
    return items


def _stated(text: str, items: list[Item], places: dict[str, int]) -> list[str]:
    ids: list[str] = []
    for statement in _STATED.finditer(text):
        for first, last in re.findall(_RANGE, re.sub(r"\([^()]*\)", "", statement[1]), re.I):
            start, stop = places.get(first.upper()), places.get((last or first).upper())
            span = items[start : stop + 1] if start is not None and stop is not None else []
            ids += [task.id for task in span] or filter(None, [first, last])
    return list(dict.fromkeys(ids))
