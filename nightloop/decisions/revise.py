"""`revise`: makes a follow-up to a done task, with that task's Files and verify. No model is called."""

from nightloop.backlog import Backlog, NewTask, Task, writing
from nightloop.backlog.task import REVISION_OF
from nightloop.decisions.arguments import checked_note, refuse_route
from nightloop.errors import UserError, command
from nightloop.model.actions import WHAT_SHOULD_CHANGE, Revise
from nightloop.model.events import EventName
from nightloop.queries.readiness import Readiness, TaskTracker
from nightloop.state import proposals, task_history
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.task_history import TaskHistory
from nightloop.system.text import one_line, some

_LONGEST_TITLE = 100


def revise(project: Project, decision: Revise) -> str:
    text = checked_note(decision.text)
    if text in ("", WHAT_SHOULD_CHANGE):
        raise UserError("Say in your own words what should change, in quotes after the id.")
    refuse_route(decision.task_id)
    with project.lock():
        readiness = TaskTracker(project).readiness()
        original = _done_task(project, readiness, decision.task_id)
        if same := _asked_for_already(readiness, original, text):
            return f"Task {same} asks for that already."
        revision = _add(project, original, text)
        EventLog(project).emit(EventName.REVISE, task_id=original.id, note=text, tasks=[revision.id])
    lines = [
        f"Task {revision.id} revises task {original.id}: {revision.title}",
        f"  Files: {', '.join(revision.files)}",
        f"  Verify: {'; '.join(revision.verify)}",
        "If the change needs other files, or would fail that verify, edit the task in backlog.md.",
    ]
    if branch := readiness.elsewhere.get(original.id):
        lines.append(f"Task {original.id} is only on {branch}, so this waits until you switch to that or merge it.")
    return "\n".join(lines)


def how_to_revise(task_id: str) -> str:
    words = f'revise {task_id} "{WHAT_SHOULD_CHANGE}"'
    return f"To keep its work and have it changed: `{command(words)}`."


def _done_task(project: Project, readiness: Readiness, task_id: str) -> Task:
    backlog, retry = project.backlog(), command(f"retry {task_id} --note TEXT")
    if task_id in readiness.log.unfinished_undos:
        raise UserError(f"Task {task_id} is partly undone. `{command(f'undo {task_id}')}` finishes that.")
    if doubt := readiness.doubts.get(task_id):
        raise UserError(f"Task {task_id} is not done. {doubt.reason} To have it done again your way: `{retry}`.")
    if task_id not in readiness.done:
        if task_id in backlog.tasks:
            why = "was taken back" if task_id in readiness.log.reopened else "has not landed"
            raise UserError(f"Task {task_id} {why}, so there is nothing to revise. To guide it: `{retry}`.")
        if parts := sorted(it for it in {*backlog.tasks, *backlog.indexed} if it.startswith(f"{task_id}.")):
            raise UserError(f"This backlog has no task {task_id}. If it was split, revise a part: {some(parts)}.")
        raise UserError(f"This backlog has no task {task_id}. `{command('status')}` lists what landed.")
    landing = readiness.landing(task_id)
    if landing and landing.waived and not readiness.location(landing).is_here:  # Nothing would make a revision wait.
        raise UserError(f"You chose to go on without task {task_id} here. Switch to a branch that has it, and revise.")
    task = readiness.task(task_id)
    if not (task and task.files and task.verify):
        raise UserError(f"Task {task_id} has no Files or no verify on record. Use `{command('add')}` for a new task.")
    return task


def _asked_for_already(readiness: Readiness, original: Task, text: str) -> str:
    """The id of a pending revision with these words, as after a button was pressed twice."""
    for event in readiness.log.other_events:
        if (event["event"], event.get("task_id"), event.get("note")) == (EventName.REVISE, original.id, text):
            task = readiness.backlog.tasks.get(event["tasks"][0])
            if task and task.state == "pending" and task.revises == original.id and task.title == _title(text):
                return task.id
    return ""


def _add(project: Project, original: Task, text: str) -> Task:
    history = task_history.load(project, original.id)
    new = NewTask(
        title=_title(text),
        files=original.files,
        verify=tuple(map(writing.on_one_line, original.verify)),
        depends=(original.id,),
        description=text,
        criteria=(
            "The change in the description is made. The verify passed before it, so passing alone does not show that.",
            f"What task {original.id} did still works, except where the description asks otherwise.",
        ),
        source=f"{REVISION_OF}{original.id}",
    )
    # The old notes are quoted with the old task, since the new words may overrule them.
    earlier = "\n".join([original.text, *(f"The owner's note on it: {note}" for note in history.notes)])
    added: list[Task] = []

    def with_revision(backlog: Backlog) -> Backlog:
        task_id = backlog.next_id()
        backlog = backlog.add([new._replace(id=task_id)]).note(task_id, earlier, "Done before")
        added.append(backlog.tasks[task_id])
        # The history comes first, so that no crash leaves the runner's entries looking like the owner's own.
        task_history.save(project, task_id, TaskHistory(added[-1].text, widened=history.widened))
        return backlog

    try:
        proposals.edit_backlog(project, with_revision)
    except proposals.FailsLint as error:
        raise UserError(f"No task was added, since the backlog would fail lint. {error.problems}") from error
    return added[-1]


def _title(text: str) -> str:
    return one_line(text.partition("\n")[0], _LONGEST_TITLE)
