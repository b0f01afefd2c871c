"""The user's decisions. Each reads, decides and writes under the state lock, so it is safe during a run.

Each returns what to tell the user. Those that need git are in `decisions_git`.
"""

import re
from collections.abc import Sequence

from nightloop.backlog import Backlog, NewTask, Task, lint
from nightloop.errors import UserError, command
from nightloop.state import control, run_lock, task_history
from nightloop.state.event_log import Events
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.text import one_line, plain, some

MAX_NOTE = 10_000


def retry(project: Project, task_id: str, note: str = "") -> str:
    note = checked_note(note)
    with project.lock():
        task = _open_task(project, task_id)
        if task.state == "pending" and not (note or task.fail_count):
            return f"Task {task.id} is pending already."
        past = task_history.of(project, task)
        past.tokens, past.proposal = 0, {}
        if note:  # the planner should have it too
            past.notes, past.plan = [*past.notes, note], ""
        _reopen(project, task, past, "retry", note=note)
        late = (
            " Its open attempt may end without the note; the next has it." if note and _is_open(project, task) else ""
        )
        return f"Task {task.id} is pending again, with no failures counted.{late}"


def answer(project: Project, task_id: str, text: str) -> str:
    if not (text := checked_note(text)):
        raise UserError("The answer is empty. Put it in quotes after the id.")
    with project.lock():
        task = _open_task(project, task_id)
        if task.state != "blocked":
            raise UserError(f"Task {task.id} asked nothing. To guide it: `{command(f'retry {task.id} --note TEXT')}`.")
        past = task_history.of(project, task)
        # Without the question: notes reach the critics, who must not read an agent's words. The findings hold it.
        past.notes.append(text)
        _reopen(project, task, past, "answer", question=task.blocked_reason, note=text)
        return f"Task {task.id} is pending again, and its next prompt has your answer."


def accept(project: Project, task_id: str, paths: Sequence[str] = ()) -> str:
    with project.lock():
        task = _open_task(project, task_id)
        proposal = task_history.of(project, task).proposal
        verdict = task.verdict if task.state == "blocked" else ""
        if verdict == "SCOPE_EXPAND":
            return _expand(project, task, paths or proposal.get("files", ()))
        if paths:
            raise UserError(f"Task {task.id} did not ask for more files. Edit its Files in backlog.md.")
        if verdict == "SPLIT_TASK":
            return _split(project, task, [_part(part) for part in proposal.get("tasks", ())])
        if verdict != "NO_CHANGE":
            raise UserError(f"Task {task.id} has no proposal to accept. `{command('status')}` says what it needs.")
        project.edit_backlog(lambda backlog: backlog.complete(task.id), compact=True)
        task_history.save(project, task.id, task_history.History())
        Events(project).emit("accept", task_id=task.id, what="done")
        return f"Task {task.id} is done, on your word."


def skip(project: Project, task_id: str, reason: str = "") -> str:
    reason = one_line(checked_note(reason)) or "You set it aside."
    with files.locked(project.state / "landing.lock"), project.lock():  # so that it is not landing this instant
        task = _open_task(project, task_id)
        backlog = project.edit_backlog(lambda backlog: backlog.block(task.id, reason, "SKIPPED"))
        Events(project).emit("skip", task_id=task.id, reason=reason)
        said = f"Task {task.id} is set aside. `{command(f'retry {task.id}')}` brings it back."
        waiting = [
            other.id for other in backlog.tasks.values() if task.id in other.depends and other.state == "pending"
        ]
        said += " Its open attempt will not land." if _is_open(project, task) else ""
        return said + (f" Task {some(waiting)} cannot start without it." if waiting else "")


def pause(project: Project) -> str:
    with control.edit(project) as wishes:
        wishes.paused = True
        Events(project).emit("pause")
    return "Paused. Tasks in flight finish, and no other starts, in this run or a later one."


def resume(project: Project) -> str:
    with control.edit(project) as wishes:
        waited = list(wishes.limits)
        if not (wishes.paused or waited):
            return "Nothing is paused or waiting."
        wishes.paused, wishes.limits = False, {}
        Events(project).emit("resume")
    if not run_lock.holder(project.state):
        return "Resumed, but no run is going."
    return f"Resumed. The run tries {some(waited)} again now." if waited else "Resumed."


def stop(project: Project) -> str:
    with control.edit(project) as wishes:
        if not run_lock.holder(project.state):
            return "No run is going."
        wishes.stop = True
        Events(project).emit("stop")
    return "The run ends after the tasks in flight."


def checked_note(text: str) -> str:
    if len(text) > MAX_NOTE:
        raise UserError(f"That is over {MAX_NOTE:,} characters. Commit it as a file, and name the file instead.")
    return plain(text).strip()


def backlog_of(project: Project, task_id: str) -> Backlog:
    if re.fullmatch(r"E\d+", task_id):
        raise UserError(
            f"{task_id} is an experiment's route, not a task. Steer with `{command('reward --help')}`. "
            "To take a kept route back, `git revert` its commit."
        )
    return project.backlog()


def _open_task(project: Project, task_id: str) -> Task:
    backlog = backlog_of(project, task_id)
    if task_id in backlog.done_ids:
        raise UserError(f"Task {task_id} is done. `{command(f'undo {task_id}')}` reverts and reopens it.")
    return backlog.task(task_id)


def _is_open(project: Project, task: Task) -> bool:
    return any(record.task.id == task.id for record in Journal(project).records())


def _reopen(project: Project, task: Task, past: task_history.History, event: str, **fields: str) -> None:
    task_history.save(project, task.id, past)  # first, so that a crash cannot reopen the task without the user's words
    project.edit_backlog(lambda backlog: backlog.reopen(task.id))
    Events(project).emit(event, task_id=task.id, **fields)


def _expand(project: Project, task: Task, paths: Sequence[str]) -> str:
    if not paths:
        raise UserError(f"The proposal names no files. Name them: `{command(f'accept {task.id} --files PATH')}`.")
    _apply(project, project.backlog().expand(task.id, paths).reopen(task.id))
    Events(project).emit("accept", task_id=task.id, what="scope", paths=list(paths))
    return f"Task {task.id} is pending again, and may also change: {', '.join(paths)}"


def _split(project: Project, task: Task, parts: Sequence[NewTask]) -> str:
    if not parts:
        raise UserError(f"The proposal names no parts. Split task {task.id} in backlog.md, or retry it with a note.")
    before, notes = project.backlog(), task_history.of(project, task).notes
    after = _apply(project, before.split(task.id, parts))
    children = [child for child in after.tasks.values() if child.id not in before.tasks]
    for child in children:
        task_history.save(project, child.id, task_history.History(child.title, child.text, notes=notes))
    Events(project).emit("accept", task_id=task.id, what="split", tasks=[child.id for child in children])
    listed = (
        f"\n  {it.id} {it.title}\n    Files: {', '.join(it.files)}\n    Verify: {'; '.join(it.verify)}"
        for it in children
    )
    return f"Task {task.id} is now:{''.join(listed)}"


def _part(part: dict[str, str]) -> NewTask:
    verify = tuple(filter(None, [part.get("verify", "").strip()]))
    return NewTask(part.get("title", ""), tuple(part.get("files", ())), verify, description=part.get("description", ""))


def _apply(project: Project, after: Backlog) -> Backlog:
    """An agent chose these paths and commands, so they face lint like any others."""
    known = {problem.message for problem in lint(project.backlog())}
    if new := [problem.message for problem in lint(after) if problem.message not in known]:
        raise UserError(f"The proposal was not applied. {' '.join(new[:5])} Edit the task in backlog.md, and retry it.")
    return project.edit_backlog(lambda _: after)
