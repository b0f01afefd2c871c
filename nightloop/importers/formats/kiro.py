"""Kiro's tasks.md: numbered checkboxes, where 2.1 is a part of 2. They go in order, or in the waves that it lists."""

import json
import re

from nightloop.importers import checkboxes
from nightloop.importers.model import Item, leaves, run_in_order
from nightloop.importers.source import Source

NAME = "kiro"
RANK = 30
PLACES = (".kiro/specs/*/tasks.md",)

_NUMBER = r"[0-9]++[a-z]?"
_LABEL = re.compile(rf"(?:\\?\*\s++)?[*_~]*+(?P<id>{_NUMBER}(?:(?>(?:\.{_NUMBER})+)|(?=[.)])))[.):]?[*_]*+\s++")


def recognises(source: Source) -> bool:
    return checkboxes.mostly_labelled(source.checkboxes, _LABEL)


def read(source: Source) -> list[Item]:
    item_by_box = checkboxes.labelled(source.checkboxes, _LABEL, source.notes)
    by_id: dict[str, Item] = {}
    for box, task in item_by_box.items():
        task.parent = by_id.get(task.id.rpartition(".")[0])
        starred = re.match(r"\\?\*\s", box.text)  # Kiro writes an optional task as "- [ ]* 2.1 ...".
        if starred or (task.parent and task.parent.optional):
            task.optional = True
            task.details += "\nMarked optional."
        if box.line.mark in ("-", "~"):  # In Kiro's files these marks mean work in progress.
            task.aside = ""
        by_id[task.id] = task
    items = list(item_by_box.values())
    run_in_order(_steps(leaves(items), _waves(source)))
    return items


def _steps(tasks: list[Item], waves: dict[str, int]) -> list[list[Item]]:
    """Each wave is one step. A task in no wave, such as a checkpoint, is a step after everything above it."""
    steps: dict[tuple[int, int], list[Item]] = {}
    latest_wave = -1
    for position, task in enumerate(tasks, 1):
        if task.id in waves:
            latest_wave = max(latest_wave, waves[task.id])
            sort_key = (waves[task.id], 0)
        else:
            sort_key = (latest_wave, position)
        steps.setdefault(sort_key, []).append(task)
    return [steps[sort_key] for sort_key in sorted(steps)]


def _waves(source: Source) -> dict[str, int]:
    """Maps each task's id to the number of its wave, from the JSON under "waves" in a code block."""
    code = "\n".join(line.text for line in source.lines if line.code)
    if not (start := re.search(r'"waves"\s*:\s*', code)):
        return {}
    try:
        waves, _ = json.JSONDecoder(parse_float=str).raw_decode(code, start.end())
        listed = [wave["tasks"] if isinstance(wave, dict) else wave for wave in waves]
        return {str(id): number for number, ids in enumerate(listed) for id in ids}
    except ValueError, TypeError, KeyError, RecursionError:
        source.notes.append("The waves cannot be read, so the tasks go in file order.")
        return {}
