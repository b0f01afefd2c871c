"""A backlog and its edits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path

from nightloop.backlog import compaction, syntax, writing
from nightloop.backlog.blocks import INDEX_HEADING, Block, blocks_of, over_limit
from nightloop.backlog.task import SKIPPED, NewTask, State, Task
from nightloop.backlog.writing import spans, task_list
from nightloop.errors import UserError
from nightloop.system.files import read_text
from nightloop.system.text import one_line


def load(path: Path) -> Backlog:
    return within_limits(path, read_text(path))


def within_limits(path: Path, text: str) -> Backlog:
    if problem := over_limit(text):
        raise UserError(f"{path}: {problem}")
    return Backlog(text)


class Backlog:
    """Immutable. An edit returns a new Backlog that keeps every other byte. Odd content is for `lint` to report."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.text)

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """In file order. Of two with one id, as in an archive, the last wins."""
        return {task.id: task for _, _, task in self.blocks if task}

    @cached_property
    def indexed(self) -> frozenset[str]:
        return frozenset(compaction.indexed(self.blocks))

    @cached_property
    def done_ids(self) -> frozenset[str]:
        return self.indexed.union([id for id, task in self.tasks.items() if task.state == "done"])

    def runnable(self, available: frozenset[str] | None = None) -> list[Task]:
        """The pending tasks whose dependencies are all `available`. By default those are the ticked ones."""
        available = self.done_ids if available is None else available
        pending = [task for task in self.tasks.values() if task.state == "pending" and task.id not in self.done_ids]
        return [task for task in pending if available.issuperset(task.depends)]

    def task(self, id: str) -> Task:
        if id not in self.tasks:
            where = "is done and archived" if id in self.indexed else "is not in the backlog"
            raise UserError(f"Task {one_line(id)} {where}. Check the id.")
        return self.tasks[id]

    def next_id(self) -> str:
        return next(self.new_ids())

    def new_ids(self) -> Iterator[str]:
        """The ids after the highest in use: 8 after 7, 2.4 after 2.3 or 2.3.1."""
        last = max(([int(part) for part in id.split(".")[:2]] for id in (*self.tasks, *self.indexed)), default=[0])
        return (".".join(map(str, [*last[:-1], number])) for number in count(last[-1] + 1))

    def fail(self, id: str, count: int, summary: str = "", evidence: str = "") -> Backlog:
        """`count` is absolute, so that doing this again after a crash changes nothing."""
        said = {"Last failure summary": _line(summary, 300), "Evidence path": _line(evidence)}
        return self.edit(id, {"Fail count": str(count), **said})

    def block(self, id: str, reason: str, verdict: str = "", evidence: str = "") -> Backlog:
        said = {"Blocked reason": _line(reason), "Last verdict": _line(verdict)}
        return self.edit(id, said | ({"Evidence path": _line(evidence)} if evidence else {}), "blocked")

    def skip(self, id: str, reason: str) -> Backlog:
        return self.block(id, reason, SKIPPED)

    def reopen(self, id: str) -> Backlog:
        cleared: dict[str, str | None] = dict.fromkeys(syntax.LOOP_FIELDS[1:])
        return self.edit(id, cleared | ({"Fail count": "0"} if self.task(id).fail_count else {}), "pending")

    def complete(self, id: str) -> Backlog:
        return self if id in self.done_ids and id not in self.tasks else self.edit(id, {}, "done")

    def expand(self, id: str, files: Iterable[str]) -> Backlog:
        old = self.task(id).files
        return self.set_files(id, [*old, *new]) if (new := [path for path in files if path not in old]) else self

    def set_files(self, id: str, files: Iterable[str]) -> Backlog:
        return self.edit(id, {"Files": spans(dict.fromkeys(files))})

    def set_depends(self, id: str, ids: Iterable[str]) -> Backlog:
        return self.edit(id, {"Depends": task_list(ids)})

    def add_verify(self, id: str, commands: Iterable[str]) -> Backlog:
        new = [command for command in commands if command not in self.task(id).verify]
        return self._extend(id, "".join(self._style(id).field("Verify", spans([command])) for command in new))

    def note(self, id: str, text: str, name: str = "Note") -> Backlog:
        """Adds free text, such as the answer to a question, to what the task's agents will read."""
        return self._extend(id, self._style(id).passage(name, text))

    def edit(self, id: str, fields: Mapping[str, str | None], state: State | None = None) -> Backlog:
        """Values are written as they are: each must be one line. None removes the field."""
        text = self._text_of(id)
        text = writing.with_fields(text, fields, self._newline) if fields else text
        return self._replace({id: writing.with_state(text, state) if state else text})

    def add(self, new: Iterable[NewTask] | str, heading: str = "") -> Backlog:
        """Appends tasks, or Markdown that holds some. A NewTask without an id gets the next free one."""
        if isinstance(new, str):
            text = "".join(line.rstrip("\r\n") + self._newline for line in syntax.lines_of(new.lstrip(syntax.BOM)))
        else:
            style, ids = self._style(), self.new_ids()
            text = "".join(writing.render(task._replace(id=task.id or next(ids)), style) for task in new)
        return self._append(text, heading) if text else self

    def precede(self, id: str, new: Sequence[NewTask]) -> Backlog:
        """Puts tasks in front of this one, which then waits for them."""
        depends = self.task(id).depends
        new = [task._replace(id=free, depends=depends) for task, free in zip(new, self._free_ids(id), strict=False)]
        text = "".join(writing.render(task, self._style(id)) for task in new) + self._text_of(id)
        return self._replace({id: text}).set_depends(id, [*depends, *(task.id for task in new)])

    def _free_ids(self, parent: str) -> Iterable[str]:
        return (id for n in count(1) if (id := f"{parent}.{n}") not in self.tasks and id not in self.indexed)

    def split(self, id: str, parts: Sequence[NewTask]) -> Backlog:
        """Puts ID.1, ID.2, ... in the task's place, in a chain. The last must also pass the task's own verify."""
        parent, children = self.task(id), list[NewTask]()
        if not parts:
            raise UserError(f"There is nothing to split Task {id} into. Name at least one part.")
        for part, child in zip(parts, self._free_ids(id), strict=False):
            inherits = len(children) == len(parts) - 1 or not part.verify
            filled = part._replace(
                id=child,
                files=part.files or parent.files,
                verify=tuple(dict.fromkeys([*part.verify, *(parent.verify if inherits else ())])),
                depends=(children[-1].id,) if children else parent.depends,
                description=f"{part.description}\n\nThis is one part of:\n{parent.text}",
                state="pending",
                source=parent.source,
            )
            children.append(filled)
        texts = {id: "".join(writing.render(child, self._style(id)) for child in children)}
        for task in self.tasks.values():
            if id in task.depends and task.id != id:
                depends = [*(other for other in task.depends if other != id), *(child.id for child in children)]
                texts[task.id] = writing.with_fields(
                    self._text_of(task.id), {"Depends": task_list(depends)}, self._newline
                )
        return self._replace(texts)

    def compact(self) -> tuple[Backlog, str]:
        """The backlog with done tasks reduced to ids in its index, and their text, to append to the archive."""
        done = {at: task.id for at, (_, _, task) in enumerate(self.blocks) if task and task.state == "done"}
        if not done:
            return self, ""
        archived = "".join(syntax.ended(self.blocks[at].text.lstrip(), self._newline) for at in done)
        ids = [id for id in dict.fromkeys(done.values()) if id not in self.indexed]
        bullet = writing.style_of(archived, self._newline).bullet
        kept = compaction.without(self.blocks, list(done))
        return Backlog(compaction.with_entries(kept, ids, bullet, self._newline)), archived

    def unarchive(self, id: str, archive: Backlog) -> Backlog:
        """The task is pending again, whether or not it had been compacted yet."""
        backlog = Backlog(compaction.without_entry(self.blocks, id))
        if id not in self.tasks and id not in archive.tasks:
            raise UserError(f"Task {id} is not in the archive. Write it into the backlog again by hand.")
        return (backlog if id in self.tasks else backlog.add(archive._text_of(id))).reopen(id)

    @cached_property
    def _newline(self) -> str:
        return syntax.newline_of(self.text)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {task.id: at for at, (_, _, task) in enumerate(self.blocks) if task}

    def _text_of(self, id: str) -> str:
        return self.blocks[self._places[self.task(id).id]].text

    def _style(self, id: str = "") -> writing.Style:
        id = id or next(reversed(self.tasks), "")
        return writing.style_of(self._text_of(id) if id else "", self._newline)

    def _replace(self, changes: Mapping[str, str]) -> Backlog:
        texts = [block.text for block in self.blocks]
        for id, text in changes.items():
            texts[self._places[id]] = text
        return Backlog("".join(texts))

    def _extend(self, id: str, lines: str) -> Backlog:
        old = self._text_of(id)
        return self._replace({id: writing.like(old, syntax.ended(old, self._newline) + lines)})

    def _append(self, text: str, heading: str) -> Backlog:
        newline = self._newline
        if any(block.kind == "unclosed" for block in self.blocks):
            raise UserError("The backlog ends inside a code fence or comment, which would hide a new task. Close it.")
        last = next((block for block in reversed(self.blocks) if block.kind in ("task", "heading")), None)
        heading = heading or ("Tasks" if last and INDEX_HEADING.match(last.text) and text[0] != "#" else "")
        start = syntax.ended(self.text, newline) or f"# Backlog{newline}"
        gap = "" if start.endswith(newline * 2) or (self.blocks and self.blocks[-1].task and not heading) else newline
        return Backlog(start + gap + (f"## {one_line(heading)}{newline}" if heading else "") + text)


def _line(text: str, limit: int = 2000) -> str | None:
    return one_line(text, limit) or None
