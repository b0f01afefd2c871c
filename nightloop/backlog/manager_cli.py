"""Usage: backlog_manager.py COMMAND FILE [ARGUMENTS]

status | next | progress | lint | semantic-snapshot
compact ARCHIVE
files ID | verify ID | complete ID
expand ID PATH,PATH
fail ID [MAX_ATTEMPTS [SUMMARY [EVIDENCE]]]
block ID REASON [VERDICT [EVIDENCE]]
split ID SPECS.json | insert-dependency ID SPECS.json

ID is "Task 1.2" or 1.2. SPECS.json lists one or two tasks: name, files, verify, description, completion_criteria.
"""

import json
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from nightloop.backlog import ARCHIVE_TITLE, Backlog, NewTask, lint, load
from nightloop.errors import EXIT_NEEDS_USER, EXIT_USAGE, UserError
from nightloop.system import files
from nightloop.system.shared_file import SharedFile
from nightloop.system.text import plain

MAX_ATTEMPTS = 5


class _Usage(Exception):
    pass


def main(arguments: list[str]) -> int:
    try:
        match arguments:
            case ["-h" | "--help"]:
                print(__doc__)
            case ["lint", file]:
                return _lint(load(Path(file)))
            case ["status" | "next" | "progress" | "semantic-snapshot" | "files" | "verify" as name, file, *rest]:
                print(plain(_answer(load(Path(file)), [name, *rest])))
            case ["compact", file, archive]:
                _compact(Path(file), Path(archive))
            case [name, file, id, *rest]:
                _edit(Path(file), _id(id), [name, *rest])
            case _:
                raise _Usage
    except _Usage:
        print(__doc__, file=sys.stderr)
        return EXIT_USAGE
    except (UserError, OSError) as error:
        print(f"backlog_manager: {plain(str(error))}", file=sys.stderr)
        return EXIT_NEEDS_USER
    return 0


def state_lock(file: Path) -> AbstractContextManager[None]:
    """The lock that a run holds while it edits its state files, if this file is one."""
    folder = file.absolute().parent.resolve()
    return files.locked(folder / "state.lock") if folder.name == ".loop-agent" else nullcontext()


def _id(typed: str) -> str:
    return re.sub(r"(?i)^task\s*", "", typed.strip())


def _lint(backlog: Backlog) -> int:
    problems = lint(backlog)
    print("LINT FAILED" if problems else f"LINT OK: {len(backlog.tasks)} tasks checked", *problems, sep="\n")
    return EXIT_NEEDS_USER if problems else 0


def _answer(backlog: Backlog, words: list[str]) -> str:
    tasks, done = backlog.tasks.values(), len(backlog.done_ids)
    pending, blocked = (sum(task.state == state for task in tasks) for state in ("pending", "blocked"))
    total = done + pending + blocked
    first = next(({"id": f"Task {task.id}", "name": task.title} for task in backlog.runnable()), None)
    match words:
        case ["status"]:
            counts = {"total": total, "done": done, "blocked": blocked, "pending": pending}
            return json.dumps({**counts, "complete": 0 < done == total, "next_task": first})
        case ["next"]:
            reason = "deps_not_met" if pending else "all_blocked" if blocked else "all_done"
            return json.dumps(first or {"id": None, "reason": reason})
        case ["progress"]:
            return f"{done}/{total} done ({100 * done // max(total, 1)}%), {pending} pending, {blocked} blocked"
        case ["semantic-snapshot"]:  # what was asked for, without the marks and the loop's fields
            return json.dumps([{"id": f"Task {task.id}", "text": task.text} for task in tasks])
        case ["files" | "verify" as field, id]:
            return "\n".join(getattr(backlog.task(_id(id)), field))
    raise _Usage


def _compact(file: Path, archive: Path) -> None:
    def compact(before: Backlog) -> Backlog:
        after, archived = before.compact()
        if archived:
            files.append(archive, ("" if archive.exists() else ARCHIVE_TITLE) + archived)
        return after

    _update(file, compact)
    print("OK")


def _edit(file: Path, id: str, words: list[str]) -> None:
    def checked_edit(before: Backlog) -> Backlog:
        after = _edited(before, id, words)
        if new := set(_faults(after)) - set(_faults(before)):
            raise UserError(f"Nothing was changed, as the backlog would not pass lint. {min(new)}")
        return after

    after = _update(file, checked_edit)
    print("BLOCKED" if id in after.tasks and after.tasks[id].state == "blocked" else "OK")


def _update(file: Path, edit: Callable[[Backlog], Backlog]) -> Backlog:
    """If the user saves the file at the same moment, the edit is made again on what they saved."""
    with state_lock(file):
        while True:
            before = load(file)
            after = edit(before)
            if after.text == before.text or SharedFile(file).replace(before.text, after.text):
                return after


def _faults(backlog: Backlog) -> list[str]:
    return [re.sub(r"line [0-9]+", "another line", problem.message) for problem in lint(backlog)]


def _edited(backlog: Backlog, id: str, words: list[str]) -> Backlog:
    match words:
        case ["complete"]:
            return backlog.complete(id)
        case ["expand", paths]:
            return backlog.expand(id, filter(None, map(str.strip, paths.split(","))))
        case ["fail", *rest] if len(rest) <= 3 and (not rest or rest[0].isdecimal()):
            count = backlog.task(id).fail_count + 1
            failed = backlog.fail(id, count, *rest[1:])
            return failed.edit(id, {}, "blocked") if count >= int(rest[0] if rest else MAX_ATTEMPTS) else failed
        case ["block", reason, *rest] if len(rest) <= 2:
            return backlog.block(id, reason, *rest)
        # LoopDex also passes a reason, a verdict and evidence. Nothing stays blocked here, so they have no use.
        case ["split", specs, *_]:
            return backlog.split(id, _specs(Path(specs)))
        case ["insert-dependency", specs, *_]:
            return backlog.precede(id, _specs(Path(specs)))
    raise _Usage


def _specs(path: Path) -> list[NewTask]:
    try:
        specs = json.loads(files.read_text(path).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}. Correct it.") from error
    if not isinstance(specs, list) or not 1 <= len(specs) <= 2 or not all(isinstance(spec, dict) for spec in specs):
        raise UserError(f'{path} must list one or two tasks, as [{{"name": ..., "files": [...], "verify": [...]}}].')
    return [NewTask.from_json(spec) for spec in specs]
