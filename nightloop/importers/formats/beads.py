"""The issues.jsonl of beads: an issue a line, with typed links."""

from nightloop.importers.model import Item
from nightloop.importers.records import Record, any_has, item, records
from nightloop.importers.source import Source

NAME = "beads"
RANK = 80
PLACES = (".beads/issues.jsonl", ".beads/beads.jsonl")


def recognises(source: Source) -> bool:
    return any_has(source.data, "id") and any_has(source.data, "status", "issuetype")


def read(source: Source) -> list[Item]:
    found: dict[Item, list[tuple[str, str]]] = {}
    for number, record in enumerate(records(source.data, source), 1):
        if "id" not in record:
            source.notes.append(f"Entry {number} has no id, so it is no issue, and is left out.")
            continue
        links = [
            (link.text("type", "dependencytype") or "blocks", link.text("dependsonid", "id", "title"))
            for link in map(Record, record.list("dependencies"))
        ]
        from_beads = "issuetype" in record  # its ids name the project, but those of a look-alike file do not
        task = item(record)
        task.key = f"beads {task.id}" if from_beads else ""
        task.depends += dict.fromkeys(id for kind, id in links if kind == "blocks")
        task.aside = "" if task.aside == "blocked" and task.depends else task.aside
        task.details += "".join(f"\n{kind}: {id}" for kind, id in links if kind not in ("blocks", "parent-child"))
        found[task] = links
    by_id = {task.id: task for task in found}
    for task, links in found.items():
        linked = [(kind, by_id[id]) for kind, id in links if id in by_id]
        task.parent = next((other for kind, other in linked if kind == "parent-child"), None)
        task.after = [other for kind, other in linked if kind in ("waits-for", "conditional-blocks")]
    return list(found)
