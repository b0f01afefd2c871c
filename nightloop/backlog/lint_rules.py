"""Finds what in a backlog would make a run go wrong, and reports it with the line number and the fix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
lazy from difflib import get_close_matches

from nightloop.backlog import field_values, syntax
from nightloop.backlog.blocks import MAX_TASKS, NAMES_A_TASK, Block, over_limit
from nightloop.backlog.compaction import ENTRY
from nightloop.backlog.document import Backlog
from nightloop.backlog.fields import Field, fields_of
from nightloop.backlog.hazards import command_hazard, path_hazard
from nightloop.backlog.syntax import CHECKBOX, TASK
from nightloop.backlog.task import Task
from nightloop.system.text import one_line, some

_HINT = 'Write it as "- [ ] Task 1.2: name", with [ ], [x] or [!]'
_NUMBERED = re.compile(r"[\s*_`]*+(?:task\b|t?[0-9][0-9.]*+[*_`]*+[:\s])", re.I)
_SYNONYMS_OF_DEPENDS = (
    "dependencies",
    "dependency",
    "deps",
    "after",
    "blocked by",
    "requires",
    "needs",
    "prerequisites",
)

BlockProblems = Iterator[tuple[int, str]]  # each is a line number within the block, from 0, and a message


class Problem(NamedTuple):
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


def lint(backlog: Backlog) -> list[Problem]:
    if too_large := over_limit(backlog.text):
        return [Problem(1, too_large)]
    problems: list[Problem] = []
    first_lines: dict[str, int] = {}
    line = 1
    for position, (block, among_tasks) in enumerate(zip(backlog.blocks, _among_tasks(backlog), strict=True)):
        if task := block.task:
            found = [
                *_task_problems(block.text, task),
                *_id_and_dependency_problems(block.text, task, backlog, first_lines),
            ]
            first_lines.setdefault(task.id, line)
        elif block.kind == "heading":
            found = list(_heading_problems(block, backlog.blocks[position + 1 : position + 2]))
        else:
            found = list(_non_task_problems(block, among_tasks))
        problems += [Problem(line + offset, one_line(message, 500)) for offset, message in found]
        line += block.text.count("\n") or block.text.count("\r")
    for cycle in cycles({id: task.depends for id, task in backlog.tasks.items() if task.state != "done"}):
        message = f"Tasks {some(cycle)} wait for each other in a cycle. Remove one of those dependencies."
        problems.append(Problem(first_lines[cycle[0]], message))
    if not problems and not backlog.tasks and not backlog.indexed:
        problems.append(Problem(1, f"there is no task. {_HINT}."))
    return sorted(problems)


def cycles(depends: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Yields at least one dependency cycle if there is any. No two of the cycles share a task.

    This is a depth-first search. It keeps its own stack, because a chain can be too long for recursion.
    """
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
    """Says for each block whether a checkbox in it was probably meant as a task.

    That is so in a section that has tasks, and everywhere in a backlog that has none. It is not so in a section without
    tasks, such as a list of ideas under "Deferred".
    """
    edges = [0, *(at for at, block in enumerate(backlog.blocks) if block.kind == "heading"), len(backlog.blocks)]
    flags: list[bool] = []
    for start, stop in pairwise(edges):
        section = backlog.blocks[start:stop]
        among_tasks = not backlog.tasks or any(block.task for block in section)
        flags += [among_tasks] * len(section)
    return flags


def _heading_problems(block: Block, following: list[Block]) -> BlockProblems:
    """Reports a task that is written as a heading, such as "### Task 3: name" with fields under it."""
    lines = (
        line for next_block in following if next_block.kind == "prose" for line in syntax.lines_of(next_block.text)
    )
    if NAMES_A_TASK.match(block.text) and any(_is_field(line, "files", "verify") for line in lines):
        yield 0, _unreadable_task_message(block.text)


def _unreadable_task_message(line: str) -> str:
    return f'"{one_line(line, 60)}" looks like a task but cannot be read as one. {_HINT}.'


def _non_task_problems(block: Block, among_tasks: bool) -> BlockProblems:
    """Reports an unclosed fence, and lines outside any task that look like a task, a field or an index entry."""
    if block.kind == "unclosed":
        yield 0, "this code fence or comment is never closed, so it hides all that follows. Close it."
    if block.kind not in ("prose", "index") or block.text.isspace():
        return
    lines = [(number, line) for number, line in enumerate(syntax.lines_of(block.text)) if line.strip()]
    explained = False  # Once a broken task has been reported, its fields and criteria are not reported as well.
    for (number, line), (_, following) in pairwise([*lines, (0, "")]):
        if _meant_as_a_task(line, following, any_open_box=among_tasks and not explained):
            yield number, _unreadable_task_message(line)
            explained = True
        elif not explained and _is_field(line, "depends", "fail count", "completion criteria"):
            yield number, f"this field belongs to no task, so it would be ignored. Check the task line above. {_HINT}."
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
def _task_problems(text: str, task: Task) -> list[tuple[int, str]]:
    """Returns the problems that can be found in a task without looking at any other."""
    lines = syntax.lines_of(text)
    fields = fields_of(lines)
    found = []
    for field in fields:
        for number in field.lines:
            nested = TASK.match(lines[number]) if number else None
            if nested and nested["rest"].lstrip("*_` ").startswith(":") and lines[number].rstrip() not in field.code:
                found.append((number, f"this task is indented under Task {task.id}. Move it to the margin."))
    if task.state == "done":
        return found
    for field in fields:
        messages = _cached_field_problems(field.name, tuple(field.values), tuple(field.code))
        found += [(field.start, f"Task {task.id}: {message}.") for message in messages]
    if not task.title:
        found.append((0, f"Task {task.id} has no name. Add one after the colon."))
    if not task.files and not task.skipped:
        found.append((0, f'Task {task.id} has no Files. Add "- Files: path, folder/" for what it may change.'))
    if not task.verify and not task.skipped:
        found.append(
            (0, f'Task {task.id} has no verify command. Add "- Verify: `command`" that passes once it is done.')
        )
    return found


@lru_cache(maxsize=1000)
def _cached_field_problems(name: str, values: tuple[str, ...], code: tuple[str, ...]) -> list[str]:
    """Most tasks share fields such as "Depends: none", so each is checked only once."""
    return list(_field_problems(Field(name, 0, [], list(values), list(code))))


def _field_problems(field: Field) -> Iterator[str]:
    text = one_line(" ".join(field.values), 60)
    for command in field_values.commands(field):
        if hazard := command_hazard(command):
            yield f"the verify command `{one_line(command, 60)}` {hazard}. Use one that only checks the project"
    if field.name == "files":
        yield from (
            f'"{path[:80]}" in Files {hazard}' for path in field_values.paths(field) if (hazard := path_hazard(path))
        )
    elif field.name == "depends" and field_values.references(field)[1]:
        yield f'cannot read the dependency "{text}". Write "Depends: Task 1.1, Task 1.2" or "Depends: none"'
    elif field.name == "fail count" and field_values.count(" ".join(field.values)) is None:
        yield f'the Fail count "{text}" is not a whole number. Write 0'
    elif (
        field.name in _SYNONYMS_OF_DEPENDS
        and field_values.references(field)[0]
        and ("task" in text.lower() or text[0].isdigit())
    ):
        yield f'the field "{field.name}" would be ignored. Name it "Depends"'
    elif field.name and field.name not in syntax.FIELDS and (meant := _intended_field(field.name)):
        yield f'the field "{field.name}" would be ignored. Spell it "{meant.capitalize()}"'
    elif not field.name and any(re.match(r"[*_]*+depends\b.{0,9}task\s*+[0-9]", v, re.I) for v in field.values):
        yield f'cannot read "{text}". Put a colon after Depends'


@lru_cache(maxsize=1000)
def _intended_field(name: str) -> str:
    """Returns the field that `name` is probably a misspelling of, or an empty string."""
    return "".join(get_close_matches(name, ["depends", "verify", "files"], n=1, cutoff=0.82))


def _id_and_dependency_problems(
    text: str, task: Task, backlog: Backlog, first_lines: Mapping[str, int]
) -> BlockProblems:
    if task.id in first_lines:
        yield 0, f"Task {task.id} is a duplicate of the id on line {first_lines[task.id]}. Give it an id of its own."
    if task.state == "done":
        return
    if task.id in backlog.indexed:
        yield 0, f"Task {task.id} is also under Completed Task IDs. Remove it there, or give this task a new id."
    wrong = [id for id in task.depends if id == task.id or (id not in backlog.tasks and id not in backlog.indexed)]
    if wrong:
        depends_line = next(field.start for field in fields_of(syntax.lines_of(text)) if field.name == "depends")
        for id in wrong:
            target = "itself" if id == task.id else f"the unknown Task {id}"
            yield depends_line, f"Task {task.id} depends on {target}. Correct Depends."
