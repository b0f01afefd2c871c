"""Task Master's tasks.json, with or without tags. Subtasks become the details of their task."""

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.records import Record, item, records
from nightloop.importers.source import Source
from nightloop.system.text import some

NAME = "taskmaster"
RANK = 60
PLACES = (".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.json")


def recognises(source: Source) -> bool:
    return "tasks" in Record(source.data) or bool(_tags(source))


def read(source: Source) -> list[Item]:
    data = source.data if "tasks" in Record(source.data) else source.data[_chosen(source)]
    items = [item(record) for record in records(Record(data).take("tasks") or [], source)]
    ids = {task.id for task in items}
    for task in items:  # a dependency on subtask 3.2 is one on task 3
        whole = (id if id in ids else id.partition(".")[0] for id in task.depends)
        task.depends = [id for id in dict.fromkeys(whole) if id != task.id]
    return items


def _tags(source: Source) -> list[str]:
    return (
        [tag for tag, part in source.data.items() if "tasks" in Record(part)] if isinstance(source.data, dict) else []
    )


def _chosen(source: Source) -> str:
    tags = _tags(source)
    filled = [tag for tag in tags if Record(source.data[tag]).take("tasks")] or tags
    tag = source.tag or ("master" if "master" in filled else filled[0])
    if tag not in tags:
        raise UserError(f"{source.path} has no tag {tag}. Give --tag one of: {some(tags, 30)}.")
    if not source.tag and len(filled) > 1:
        others = some([other for other in filled if other != tag], 30)
        source.notes.append(f"Only the tag {tag} was read. Use --tag for: {others}.")
    source.tag_used, source.part = True, "" if tag == "master" else tag  # an untagged file becomes `master`
    return tag
