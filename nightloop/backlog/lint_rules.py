"""Lint: what would make a run go wrong, with the line and the fix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from nightloop.backlog import field_values, syntax
from nightloop.backlog.blocks import MAX_TASKS, NAMES_A_TASK, Block, over_limit
from nightloop.backlog.compaction import ENTRY
from nightloop.backlog.document import Backlog
from nightloop.backlog.fields import Field, fields_of
from nightloop.backlog.hazards import command_hazard, path_hazard
from nightloop.backlog.syntax import CHECKBOX, TASK
from nightloop.backlog.task import Task
from nightloop.system.text import one_line, some

_FORM = 'Write it as "- [ ] Task 1.2: name", with [ ], [x] or [!]'
_NUMBERED = re.compile(r"[\s*_`]*+(?:task\b|t?[0-9][0-9.]*+[*_`]*+[:\s])", re.I)
_WAITS = ("dependencies", "dependency", "deps", "after", "blocked by", "requires", "needs", "prerequisites")

Found = Iterator[tuple[int, str]]  # the line within a block, from 0, and the message


class Problem(NamedTuple):
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


def lint(backlog: Backlog) -> list[Problem]:
    if too_large := over_limit(backlog.text):
        return [Problem(1, too_large)]
    problems: list[Problem] = []
    starts: dict[str, int] = {}
    line = 1
    for at, (block, among_tasks) in enumerate(zip(backlog.blocks, _among_tasks(backlog), strict=True)):
        if task := block.task:
            found = [*_own(block.text, task), *_relations(block.text, task, backlog, starts)]
            starts.setdefault(task.id, line)
        elif block.kind == "heading":
            found = list(_heading(block, backlog.blocks[at + 1 : at + 2]))
        else:
            found = list(_between(block, among_tasks))
        problems += [Problem(line + offset, one_line(message, 500)) for offset, message in found]
        line += block.text.count("\n") or block.text.count("\r")
    for cycle in cycles({id: task.depends for id, task in backlog.tasks.items() if task.state != "done"}):
        message = f"Tasks {some(cycle)} wait for each other in a cycle. Remove one of those dependencies."
        problems.append(Problem(starts[cycle[0]], message))
    if not problems and not backlog.tasks and not backlog.indexed:
        problems.append(Problem(1, f"there is no task. {_FORM}."))
    return sorted(problems)


def cycles(depends: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """At least one cycle if there is any, and none that overlap. Without recursion, since chains can be long."""
    seen: set[str] = set()
    for root in depends:
        path = {} if root in seen else {root: iter(depends[root])}
        stack = list(path)
        seen.add(root)
        while stack:
            id = next(path[stack[-1]], None)
            if id is None:
                del path[stack.pop()]
            elif id in path and id != stack[-1]:
                yield stack[stack.index(id) :]
                break
            elif id in depends and id not in seen:
                seen.add(id)
                path[id] = iter(depends[id])
                stack.append(id)


def _among_tasks(backlog: Backlog) -> list[bool]:
    """For each block: would a checkbox there be meant as a task? Not under a heading such as Deferred."""
    edges = [0, *(at for at, block in enumerate(backlog.blocks) if block.kind == "heading"), len(backlog.blocks)]
    flags: list[bool] = []
    for start, stop in pairwise(edges):
        section = backlog.blocks[start:stop]
        flags += [not backlog.tasks or any(block.task for block in section)] * len(section)
    return flags


def _heading(block: Block, following: list[Block]) -> Found:
    lines = (line for below in following if below.kind == "prose" for line in syntax.lines_of(below.text))
    if NAMES_A_TASK.match(block.text) and any(_is_field(line, "files", "verify") for line in lines):
        yield 0, _near_miss(block.text)


def _near_miss(line: str) -> str:
    return f'"{one_line(line, 60)}" looks like a task but cannot be read as one. {_FORM}.'


def _between(block: Block, among_tasks: bool) -> Found:
    if block.kind == "unclosed":
        yield 0, "this code fence or comment is never closed, so it hides all that follows. Close it."
    if block.kind not in ("prose", "index") or block.text.isspace():
        return
    lines = [(number, line) for number, line in enumerate(syntax.lines_of(block.text)) if line.strip()]
    explained = False
    for (number, line), (_, following) in pairwise([*lines, (0, "")]):
        if _meant_as_a_task(line, following, any_open_box=among_tasks and not explained):
            yield number, _near_miss(line)
            explained = True
        elif not explained and _is_field(line, "depends", "fail count", "completion criteria"):
            yield number, f"this field belongs to no task, so it would be ignored. Check the task line above. {_FORM}."
            explained = True
        elif block.kind == "index" and not ENTRY.match(line) and re.match(r"\W*+task\s*+[0-9]", line, re.I):
            yield number, 'this entry of the completed index cannot be read. Write one a line, as "- Task 1.2".'


def _meant_as_a_task(line: str, following: str, *, any_open_box: bool) -> bool:
    box = CHECKBOX.match(line)
    numbered = box and _NUMBERED.match(line, box.end())
    if box and box["mark"].strip().lower() != "x" and (numbered or any_open_box):
        return True
    return syntax.is_field(following) and bool(numbered or NAMES_A_TASK.match(line))


def _is_field(line: str, *names: str) -> bool:
    field = syntax.FIELD.match(line)
    return field is not None and syntax.field_name(field) in names


@lru_cache(maxsize=MAX_TASKS)
def _own(text: str, task: Task) -> list[tuple[int, str]]:
    """The problems that need no other task to be seen."""
    lines = syntax.lines_of(text)
    fields = fields_of(lines)
    found = [
        (number, f"this task is indented under Task {task.id}. Move it to the margin.")
        for field in fields
        for number in field.lines
        if number and (head := TASK.match(lines[number])) and head["rest"].lstrip("*_` ").startswith(":")
        if lines[number].rstrip() not in field.code
    ]
    if task.state == "done":
        return found
    found += [(field.start, f"Task {task.id}: {message}.") for field in fields for message in _field(field)]
    if not task.title:
        found.append((0, f"Task {task.id} has no name. Add one after the colon."))
    if not task.files and not task.skipped:
        found.append((0, f'Task {task.id} has no Files. Add "- Files: path, folder/" for what it may change.'))
    if not task.verify and not task.skipped:
        found.append(
            (0, f'Task {task.id} has no verify command. Add "- Verify: `command`" that passes once it is done.')
        )
    return found


def _field(field: Field) -> Iterator[str]:
    said = one_line(" ".join(field.values), 60)
    for command in field_values.commands(field):
        if hazard := command_hazard(command):
            yield f"the verify command `{one_line(command, 60)}` {hazard}. Use one that only checks the project"
    if field.name == "files":
        yield from (
            f'"{path[:80]}" in Files {hazard}' for path in field_values.paths(field) if (hazard := path_hazard(path))
        )
    elif field.name == "depends" and field_values.references(field)[1]:
        yield f'cannot read the dependency "{said}". Write "Depends: Task 1.1, Task 1.2" or "Depends: none"'
    elif field.name == "fail count" and field_values.count(" ".join(field.values)) is None:
        yield f'the Fail count "{said}" is not a whole number. Write 0'
    elif field.name in _WAITS and field_values.references(field)[0] and ("task" in said.lower() or said[0].isdigit()):
        yield f'the field "{field.name}" would be ignored. Name it "Depends"'
    elif field.name and field.name not in syntax.FIELDS and (meant := _misspelt(field.name)):
        yield f'the field "{field.name}" would be ignored. Spell it "{meant.capitalize()}"'
    elif not field.name and any(re.match(r"[*_]*+depends\b.{0,9}task\s*+[0-9]", v, re.I) for v in field.values):
        yield f'cannot read "{said}". Put a colon after Depends'


@lru_cache(maxsize=1000)
def _misspelt(name: str) -> str:
    from difflib import get_close_matches

    return "".join(get_close_matches(name, ["depends", "verify", "files"], n=1, cutoff=0.82))


def _relations(text: str, task: Task, backlog: Backlog, starts: Mapping[str, int]) -> Found:
    if task.id in starts:
        yield 0, f"Task {task.id} is a duplicate of the id on line {starts[task.id]}. Give it an id of its own."
    if task.state == "done":
        return
    if task.id in backlog.indexed:
        yield 0, f"Task {task.id} is also under Completed Task IDs. Remove it there, or give this task a new id."
    wrong = [id for id in task.depends if id == task.id or (id not in backlog.tasks and id not in backlog.indexed)]
    if wrong:
        at = next(field.start for field in fields_of(syntax.lines_of(text)) if field.name == "depends")
        for id in wrong:
            what = "itself" if id == task.id else f"the unknown Task {id}"
            yield at, f"Task {task.id} depends on {what}. Correct Depends."
