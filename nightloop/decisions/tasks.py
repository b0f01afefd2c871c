"""`retry`, `answer`, `accept` and `skip`: what to do with a task that waits for the user."""

from collections.abc import Sequence

from nightloop.backlog import Backlog, Task
from nightloop.backlog.scope import covers
from nightloop.decisions.arguments import checked_note, refuse_route
from nightloop.decisions.revise import how_to_revise
from nightloop.errors import UserError, command
from nightloop.model.actions import Accept, Answer, Retry, Skip
from nightloop.model.events import EventName
from nightloop.model.last_look import PROPOSED
from nightloop.model.outcome import EndedAt, Outcome, Proposal, RefusedSecrets
from nightloop.model.placeholders import refuse_placeholder
from nightloop.queries.readiness import Readiness, TaskTracker
from nightloop.state import proposals, task_history
from nightloop.state.event_log import EventLog
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.task_history import TaskHistory
from nightloop.system import files
from nightloop.system.text import one_line, some


def retry(project: Project, decision: Retry) -> str:
    note = checked_note(decision.note)
    with project.lock():
        task, readiness = _undecided_task(project, decision.task_id)
        if task.state == "pending" and not (note or task.fail_count or readiness.landing(task.id)):
            return f"Task {task.id} is pending already."
        history = task_history.of(project, task)
        history.proposal = Proposal()
        if note:
            history.notes.append(note)
            history.plan = history.accepted = ""  # So that the planner and the implementer read the note.
        _reopen(project, task, history)
        EventLog(project).emit(EventName.RETRY, task_id=task.id, note=note, loop=_lost_attempt(readiness, task.id))
        said = f"Task {task.id} is pending again, with no failures counted."
        if note and Journal(project).attempt_at(task.id):
            said += " Its open attempt may end without the note; the next has it."
        return said


def answer(project: Project, decision: Answer) -> str:
    text = checked_note(decision.text)
    if not text:
        raise UserError("The answer is empty. Put it in quotes after the id.")
    with project.lock():
        task, readiness = _undecided_task(project, decision.task_id)
        if task.state != "blocked" or readiness.landing(task.id):
            raise UserError(f"Task {task.id} asked nothing. To guide it: `{command(f'retry {task.id} --note TEXT')}`.")
        history = task_history.of(project, task)
        # The question is left out, since notes reach the critics, who must not read an agent's words.
        history.notes.append(text)
        history.proposal = Proposal()
        _reopen(project, task, history)
        EventLog(project).emit(EventName.ANSWER, task_id=task.id, question=task.blocked_reason, note=text)
        return f"Task {task.id} is pending again, and its next prompt has your answer."


def accept(project: Project, decision: Accept) -> str:
    for path in decision.paths:
        refuse_placeholder(path)
    with project.lock():
        task, readiness = _undecided_task(project, decision.task_id)
        landing = readiness.landing(task.id)
        verdict = task.verdict if task.state == "blocked" and not landing else ""
        history = task_history.of(project, task)
        if verdict == Outcome.SCOPE_EXPAND:
            return _allow_paths(project, task, history, decision.paths or history.proposal.files)
        if decision.paths:
            raise UserError(f"Task {task.id} did not ask for more files. Edit its Files in backlog.md.")
        if verdict == Outcome.SPLIT_TASK:
            return _split(project, task, history)
        if verdict == PROPOSED:
            return _take_on(project, task)
        if verdict == Outcome.BLOCKED and history.proposal.breaks:
            return _waive_earlier_verify(project, task, history)
        if history.proposal.refused and not landing and task.id not in readiness.doubts:
            return _overrule_secret_gate(project, task, history, history.proposal.refused)
        if verdict != Outcome.NO_CHANGE and not landing and task.id not in readiness.doubts:
            raise UserError(f"Task {task.id} has no proposal to accept. `{command('status')}` says what it needs.")
        project.edit_backlog(lambda backlog: backlog.complete(task.id), compact=True)
        if landing and readiness.location(landing).is_here:
            EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="landed")
            return f"Task {task.id} is done, as it landed."
        if task.id in readiness.elsewhere:
            EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="elsewhere")
            return f"Task {task.id} is done on {readiness.elsewhere[task.id]}, and tasks here go on without its change."
        task_history.save(project, task.id, TaskHistory())
        EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="done", loop=_lost_attempt(readiness, task.id))
        return f"Task {task.id} is done, on your word."


def skip(project: Project, decision: Skip) -> str:
    reason = one_line(checked_note(decision.reason)) or "You set it aside."
    with files.locked(project.landing_lock_file), project.lock():  # So that the task is not landing at this moment.
        task, readiness = _undecided_task(project, decision.task_id)
        backlog = project.edit_backlog(lambda backlog: _listed(project, backlog, task.id).skip(task.id, reason))
        EventLog(project).emit(EventName.SKIP, task_id=task.id, reason=reason, loop=_lost_attempt(readiness, task.id))
        said = f"Task {task.id} is set aside. `{command(f'retry {task.id}')}` brings it back."
        if Journal(project).attempt_at(task.id):
            said += " Its open attempt will not land."
        if waiting := [it.id for it in backlog.tasks.values() if task.id in it.depends and it.state == "pending"]:
            said += f" Task {some(waiting)} cannot start without it."
        return said


def require_undecided(project: Project, task_id: str) -> None:
    """Raises the error that any of these decisions would raise for the id."""
    _undecided_task(project, task_id)


def _undecided_task(project: Project, task_id: str) -> tuple[Task, Readiness]:
    """A task that is not done, or whose change is only on another branch."""
    refuse_route(task_id)
    backlog, readiness = project.backlog(), TaskTracker(project).readiness()
    if task_id in readiness.done and task_id not in readiness.elsewhere:
        undo = f"`{command(f'undo {task_id}')}` reverts and reopens it."
        raise UserError(f"Task {task_id} is done. {undo} {how_to_revise(task_id)}")
    if task_id in backlog.indexed:
        return readiness.task(task_id) or Task(task_id, "", "done"), readiness
    return backlog.task(task_id), readiness


def _lost_attempt(readiness: Readiness, task_id: str) -> int | None:
    """The id of the attempt that landed the task, if git no longer holds its change."""
    doubt = readiness.doubts.get(task_id)
    return doubt.landing.id if doubt and doubt.location.is_lost else None


def _listed(project: Project, backlog: Backlog, task_id: str) -> Backlog:
    """Brings a task that has landed back from the archive."""
    return backlog.unarchive(task_id, project.archive()) if task_id in backlog.done_ids else backlog


def _reopen(project: Project, task: Task, history: TaskHistory) -> None:
    # The history comes first, so that a crash cannot reopen the task without the user's words.
    task_history.save(project, task.id, history)
    project.edit_backlog(lambda backlog: _listed(project, backlog, task.id).reopen(task.id))


def _allow_paths(project: Project, task: Task, history: TaskHistory, paths: Sequence[str]) -> str:
    if not paths:
        raise UserError(f"The proposal names no files. Name them: `{command(f'accept {task.id} --files PATH')}`.")
    proposals.edit_backlog(project, lambda backlog: backlog.expand(task.id, paths).reopen(task.id))
    history.plan = history.proposal.plan or history.plan
    history.widened = [entry for entry in history.widened if entry not in paths]  # They are the user's own now.
    if history.last_ended_at(EndedAt.SCOPE) and all(covers(paths, it) for it in history.proposal.files):
        history.accepted = history.repair  # It is finished, and only these paths were in its way.
        history.rejections = [it for it in history.rejections if it.stage != EndedAt.SCOPE]
    task_history.save(project, task.id, history)
    EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="scope", paths=list(paths))
    return f"Task {task.id} is pending again, and may also change: {', '.join(paths)}"


def _take_on(project: Project, task: Task) -> str:
    project.edit_backlog(lambda backlog: backlog.reopen(task.id))
    EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="repair")
    return f"Task {task.id} is pending, and the next run works on it."


def _waive_earlier_verify(project: Project, task: Task, history: TaskHistory) -> str:
    broken = history.proposal.breaks
    history.waived = list(dict.fromkeys([*history.waived, *(earlier.verify for earlier in broken)]))
    history.accepted = history.repair
    # A later implementer that read these findings would take back what the user has just called meant.
    history.rejections = [it for it in history.rejections if it.stage != EndedAt.EARLIER_VERIFY]
    _reopen(project, task, history)
    task_ids = [earlier.task_id for earlier in broken]
    EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="meant", tasks=task_ids)
    return (
        f"Task {task.id} is pending again. It keeps its change, and need not pass the verify of task {some(task_ids)}."
    )


def _overrule_secret_gate(project: Project, task: Task, history: TaskHistory, refused: RefusedSecrets) -> str:
    if Journal(project).attempt_at(task.id):
        raise UserError(f"Another attempt at task {task.id} is open. If it is refused too, accept that one.")
    history.overruled = list(dict.fromkeys([*history.overruled, *refused.fingerprints]))
    history.repair = history.accepted = refused.commit
    history.proposal = Proposal()
    # A later implementer that read these findings would take out what the user has just let through.
    history.rejections = [it for it in history.rejections if it.stage != EndedAt.GATES]
    _reopen(project, task, history)
    EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="secret")
    return f"Task {task.id} is pending again. It keeps the refused change, which still faces the other checks."


def _split(project: Project, task: Task, history: TaskHistory) -> str:
    if not history.proposal.tasks:
        raise UserError(f"The proposal names no parts. Split task {task.id} in backlog.md, or retry it with a note.")
    children = proposals.split(project, task, history.proposal.tasks, history.notes)
    lines = [f"Task {task.id} is now:"]
    for child in children:
        lines += [
            f"  {child.id} {child.title}",
            f"    Files: {', '.join(child.files)}",
            f"    Verify: {'; '.join(child.verify)}",
        ]
    EventLog(project).emit(EventName.ACCEPT, task_id=task.id, what="split", tasks=[child.id for child in children])
    return "\n".join(lines)
