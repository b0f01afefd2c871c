"""What only the user can settle, each with the command that does it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nightloop.backlog import Task
from nightloop.errors import command
from nightloop.state.project import Project
from nightloop.system.text import one_line, some
from nightloop.views.task_rows import Row


class Need(NamedTuple):
    kind: str
    reason: str
    command: str
    task_id: str = ""
    title: str = ""
    otherwise: str = ""  # the command for a user who disagrees
    details: tuple[str, ...] = ()  # what `command` would agree to


def of_tasks(project: Project, rows: Mapping[str, Row], undoing: set[str], run_again: str) -> Iterator[Need]:
    held: dict[str, list[str]] = {}
    for row in rows.values():
        task_id, title = row.task.id, row.task.title
        if row.state == "blocked" and not row.task.skipped:
            yield _blocked(project, row)._replace(task_id=task_id, title=title)
        elif task_id in undoing and row.state == "done":
            reason = "Undoing it did not finish: it is marked done, and its change may be gone."
            yield Need("undoing", reason, command(f"undo {task_id}"), task_id, title)
        elif row.held:
            held.setdefault(row.held, []).append(task_id)
        elif row.state == "pending":
            for other in [other for other in row.waits_on if other in rows and rows[other].task.skipped][:1]:
                reason = f"It waits on task {other}, which you skipped."
                yield Need("stranded", reason, command(f"retry {other}"), task_id, title, command(f"skip {task_id}"))
    for reason, ids in held.items():
        title = rows[ids[0]].task.title + (f" (and {some(ids[1:])})" if ids[1:] else "")
        yield Need("held", f"{reason} Clear the way, and a run delivers it.", run_again, ids[0], title)


def _blocked(project: Project, row: Row) -> Need:
    task, reason = row.task, row.reason
    accept, retry, skip = (command(f"{verb} {task.id}") for verb in ("accept", "retry", "skip"))
    if task.verdict == "NO_CHANGE":
        return Need("no_change", reason, accept, otherwise=f'{retry} --note "what is missing"')
    if task.verdict == "SCOPE_EXPAND":
        paths = _proposal(project, task).get("files", [])
        asked = (f"Add to Files: {one_line(', '.join(paths), 2000)}",) if paths else ()
        agree = accept if paths else f"{accept} --files PATH"
        return Need("scope", reason, agree, otherwise=f'{retry} --note "Stay inside Files"', details=asked)
    if task.verdict == "SPLIT_TASK":
        parts = _proposal(project, task).get("tasks", [])
        whole = f'{retry} --note "Do it as one task"'
        if not parts:
            return Need("split", f"{reason} It names no parts: split it in backlog.md, or overrule it.", whole)
        return Need("split", reason, accept, otherwise=whole, details=tuple(map(_part, parts)))
    if task.verdict == "BLOCKED" and not (row.attempts and row.attempts[-1].decision.get("stage") == "impl_critic"):
        return Need("question", reason, command(f'answer {task.id} "your answer"'), otherwise=skip)
    if task.verdict == "FAIL":
        times = "once" if task.fail_count == 1 else f"{task.fail_count} times"
        return Need("failed", f"It failed {times}. {reason}", retry, otherwise=command(f"show {task.id}"))
    return Need("blocked", reason, retry, otherwise=skip)


def _proposal(project: Project, task: Task) -> dict[str, Any]:
    from nightloop.state import task_history

    return task_history.of(project, task).proposal


def _part(part: Mapping[str, str]) -> str:
    files = f"; Files: {', '.join(part['files'])}" if part.get("files") else ""
    verify = f"; Verify: {part['verify']}" if part.get("verify") else ""
    return one_line(f"Part: {part.get('title', '')}{files}{verify}", 5000)
