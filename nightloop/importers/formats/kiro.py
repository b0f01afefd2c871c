"""Kiro's tasks.md: numbered checkboxes, where 2.1 is a part of 2. They go in order, or in the waves that it lists."""

import json
import re

from nightloop.importers import boxes
from nightloop.importers.model import Item, in_steps, leaves
from nightloop.importers.source import Source

NAME = "kiro"
RANK = 30
PLACES = (".kiro/specs/*/tasks.md",)

_NUMBER = r"[0-9]++[a-z]?"
_LABEL = re.compile(rf"(?:\\?\*\s++)?[*_~]*+(?P<id>{_NUMBER}(?:(?>(?:\.{_NUMBER})+)|(?=[.)])))[.):]?[*_]*+\s++")


def recognises(source: Source) -> bool:
    return boxes.mostly(source.boxes, _LABEL)


def read(source: Source) -> list[Item]:
    found = boxes.labelled(source.boxes, _LABEL, source.notes)
    by_id: dict[str, Item] = {}
    for box, task in found.items():
        task.parent = by_id.get(task.id.rpartition(".")[0])
        task.optional = bool(re.match(r"\\?\*\s", box.text) or (task.parent and task.parent.optional))
        task.details += "\nMarked optional." if task.optional else ""
        task.aside = "" if box.line.mark in ("-", "~") else task.aside  # here they mean work in progress
        by_id[task.id] = task
    waves = _waves(source)
    # A task in no wave, such as a checkpoint, follows everything above it.
    steps: dict[tuple[int, int], list[Item]] = {}
    latest = -1
    for at, task in enumerate(leaves(list(found.values())), 1):
        latest = max(latest, waves.get(task.id, -1))
        steps.setdefault((waves[task.id], 0) if task.id in waves else (latest, at), []).append(task)
    in_steps(steps[step] for step in sorted(steps))
    return list(found.values())


def _waves(source: Source) -> dict[str, int]:
    code = "\n".join(line.text for line in source.lines if line.code)
    if not (start := re.search(r'"waves"\s*:\s*', code)):
        return {}
    try:
        waves, _ = json.JSONDecoder(parse_float=str).raw_decode(code, start.end())
        listed = [wave["tasks"] if isinstance(wave, dict) else wave for wave in waves]
        return {str(id): number for number, ids in enumerate(listed) for id in ids}
    except (ValueError, TypeError, KeyError, RecursionError):
        source.notes.append("The waves cannot be read, so the tasks go in file order.")
        return {}
