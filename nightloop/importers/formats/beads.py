"""The issues.jsonl of beads, which has one issue on each line, and typed links between issues."""

from nightloop.importers.model import Item
from nightloop.importers.records import SourceRecord, any_has, records, to_item
from nightloop.importers.source import Source

NAME = "beads"
RANK = 80
PLACES = (".beads/issues.jsonl", ".beads/beads.jsonl")


def recognises(source: Source) -> bool:
    return any_has(source.data, "id") and any_has(source.data, "status", "issuetype")


def read(source: Source) -> list[Item]:
    links_by_task: dict[Item, list[tuple[str, str]]] = {}
    for number, record in enumerate(records(source.data, source), 1):
        if "id" not in record:
            source.notes.append(f"Entry {number} has no id, so it is no issue, and is left out.")
            continue
        links = [
            (link.text("type", "dependencytype") or "blocks", link.text("dependsonid", "id", "title"))
            for link in map(SourceRecord, record.list("dependencies"))
        ]
        # The ids of beads include the project's name, so they identify an issue in any file. The ids in a file that
        # only looks similar do not.
        from_beads = "issuetype" in record
        task = to_item(record)
        task.key = f"beads {task.id}" if from_beads else ""
        task.depends += dict.fromkeys(id for kind, id in links if kind == "blocks")
        if task.aside == "blocked" and task.depends:
            task.aside = ""  # It is only waiting for its dependencies.
        task.details += "".join(f"\n{kind}: {id}" for kind, id in links if kind not in ("blocks", "parent-child"))
        links_by_task[task] = links
    by_id = {task.id: task for task in links_by_task}
    for task, links in links_by_task.items():
        linked = [(kind, by_id[id]) for kind, id in links if id in by_id]
        task.parent = next((other for kind, other in linked if kind == "parent-child"), None)
        task.after = [other for kind, other in linked if kind in ("waits-for", "conditional-blocks")]
    return list(links_by_task)
