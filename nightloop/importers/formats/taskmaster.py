"""Task Master's tasks.json, with or without tags. Subtasks become the details of their task."""

from typing import Any

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.records import SourceRecord, records, to_item
from nightloop.importers.source import Source
from nightloop.system.text import some

NAME = "taskmaster"
RANK = 60
PLACES = (".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.json")


def recognises(source: Source) -> bool:
    return bool(_tags(source.data))


def read(source: Source) -> list[Item]:
    items = [to_item(record) for record in records(_tasks_of_chosen_tag(source) or [], source)]
    ids = {task.id for task in items}
    for task in items:  # A dependency on subtask 3.2 becomes a dependency on task 3.
        top_level_ids = (id if id in ids else id.partition(".")[0] for id in task.depends)
        task.depends = [id for id in dict.fromkeys(top_level_ids) if id != task.id]
    return items


def _tags(data: Any) -> dict[str, Any]:
    """Maps each tag to its tasks.

    Tasks at the top level count as the tag `master`. If the file also has a real `master`, as a half-converted file
    does, they count as `untagged`.
    """
    if not isinstance(data, dict):
        return {}
    tags = {tag: SourceRecord(part).take("tasks") for tag, part in data.items() if "tasks" in SourceRecord(part)}
    if "tasks" in SourceRecord(data) and "tasks" not in tags:
        tags["untagged" if tags.get("master") else "master"] = SourceRecord(data).take("tasks")
    return tags or _tags(data.get("tags"))


def _tasks_of_chosen_tag(source: Source) -> Any:
    tags = _tags(source.data)
    nonempty = [tag for tag, tasks in tags.items() if tasks] or list(tags)
    tag = source.tag or ("master" if "master" in nonempty else nonempty[0])
    if tag not in tags:
        raise UserError(f"{source.path} has no tag {tag}. Give --tag one of: {some(list(tags), 30)}.")
    if not source.tag and len(nonempty) > 1:
        others = some([other for other in nonempty if other != tag], 30)
        source.notes.append(f"Only the tag {tag} was read. Use --tag for: {others}.")
    source.tag_used = True
    source.part = "" if tag == "master" else tag
    return tags[tag]
