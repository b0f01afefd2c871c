"""Task Master's tasks.json, with or without tags. Subtasks become the details of their task."""

from typing import Any

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.records import Record, item, records
from nightloop.importers.source import Source
from nightloop.system.text import some

NAME = "taskmaster"
RANK = 60
PLACES = (".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.json")


def recognises(source: Source) -> bool:
    return bool(_tags(source.data))


def read(source: Source) -> list[Item]:
    items = [item(record) for record in records(_chosen(source) or [], source)]
    ids = {task.id for task in items}
    for task in items:  # a dependency on subtask 3.2 is one on task 3
        whole = (id if id in ids else id.partition(".")[0] for id in task.depends)
        task.depends = [id for id in dict.fromkeys(whole) if id != task.id]
    return items


def _tags(data: Any) -> dict[str, Any]:
    """Each tag's tasks. Those at the top are `master`, unless the file has both, as a half-converted one does."""
    if not isinstance(data, dict):
        return {}
    tags = {tag: Record(part).take("tasks") for tag, part in data.items() if "tasks" in Record(part)}
    if "tasks" in Record(data) and "tasks" not in tags:
        tags["untagged" if tags.get("master") else "master"] = Record(data).take("tasks")
    return tags or _tags(data.get("tags"))


def _chosen(source: Source) -> Any:
    tags = _tags(source.data)
    filled = [tag for tag, tasks in tags.items() if tasks] or list(tags)
    tag = source.tag or ("master" if "master" in filled else filled[0])
    if tag not in tags:
        raise UserError(f"{source.path} has no tag {tag}. Give --tag one of: {some(list(tags), 30)}.")
    if not source.tag and len(filled) > 1:
        others = some([other for other in filled if other != tag], 30)
        source.notes.append(f"Only the tag {tag} was read. Use --tag for: {others}.")
    source.tag_used, source.part = True, "" if tag == "master" else tag
    return tags[tag]
