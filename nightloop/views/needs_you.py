"""What only the user can settle about their tasks, each with the action that settles it."""

from collections.abc import Iterator, Mapping

from msgspec import Struct, structs

from nightloop.model import steps
from nightloop.model.actions import Accept, Action, Answer, Retry, Skip, Undo, invoke
from nightloop.model.last_look import PROPOSED
from nightloop.model.outcome import Outcome, TaskPart
from nightloop.model.placeholders import Placeholder
from nightloop.state import task_history
from nightloop.state.project import Project
from nightloop.system.text import one_line, some
from nightloop.views.task_rows import TaskRow


class Need(Struct):
    kind: str
    reason: str
    action: Action
    task_id: str = ""
    title: str = ""
    otherwise: Action | None = None  # For a user who disagrees.
    details: tuple[str, ...] = ()  # What `action` would agree to.


def of_tasks(project: Project, rows: Mapping[str, TaskRow], unfinished_undos: set[str], run: Action) -> Iterator[Need]:
    """`run` is the action that starts the next run."""
    held: dict[str, list[str]] = {}  # By reason, since one file of the user's can hold up many tasks.
    for row in rows.values():
        task_id, title = row.task.id, row.task.title
        if row.state == "blocked" and not row.skipped:
            yield structs.replace(_blocked(project, row), task_id=task_id, title=title)
        elif task_id in unfinished_undos and row.state == "done":
            reason = "Undoing it did not finish: it is marked done, and its change may be gone."
            yield Need("undoing", reason, Undo(task_id), task_id, title)
        elif row.held:
            held.setdefault(row.held, []).append(task_id)
        elif row.state == "pending":
            skipped = next((other for other in row.waits_on if other in rows and rows[other].skipped), "")
            if skipped:
                reason = f"It waits on task {skipped}, which you skipped."
                yield Need("stranded", reason, Retry(skipped), task_id, title, Skip(task_id))
    for reason, (first, *others) in held.items():
        title = rows[first].task.title + (f" (and {some(others)})" if others else "")
        yield Need("held", f"{reason} Clear the way, and a run delivers it.", run, first, title)
    for row in _waited_for_elsewhere(rows):
        reason = (
            f"It is done on {row.other_branch}, and tasks here wait for its change. Merge that branch or switch to it, "
            "and run again. Or accept it, to go on without the change."
        )
        yield Need("elsewhere", reason, run, row.task.id, row.task.title, Accept(row.task.id))


def _waited_for_elsewhere(rows: Mapping[str, TaskRow]) -> list[TaskRow]:
    """The tasks on other branches that a pending task needs, directly or through tasks that are done."""
    wanted = {other for row in rows.values() for other in row.waits_on}
    queue = list(wanted)
    while queue:
        row = rows.get(queue.pop())
        if row and row.state == "done" and not row.other_branch:
            new = set(row.task.depends) - wanted
            wanted |= new
            queue += new
    return [row for row in rows.values() if row.other_branch and row.task.id in wanted]


def _blocked(project: Project, row: TaskRow) -> Need:
    task, reason = row.task, row.reason
    if row.doubt and row.doubt.location.is_lost:
        choices = (
            "Retry it to have it done again, skip it to leave it out, or accept it if the work is there after all."
        )
        return Need("lost", f"{reason} {choices}", Retry(task.id), otherwise=Skip(task.id))
    if row.doubt:
        choices = "Accept it if that work is enough, or retry it to have it done as it now reads."
        return Need("reworded", f"{reason} {choices}", Accept(task.id), otherwise=Retry(task.id))
    if task.verdict == PROPOSED:
        fields = (f"Files: {', '.join(task.files)}", *(f"Verify: {command}" for command in task.verify))
        return Need("repair", reason, Accept(task.id), otherwise=Skip(task.id), details=fields)
    if task.verdict == Outcome.NO_CHANGE:
        return Need("no_change", reason, Accept(task.id), otherwise=Retry(task.id, Placeholder.MISSING))
    if task.verdict == Outcome.SCOPE_EXPAND:
        decline = Retry(task.id, "Stay inside Files")
        if not (paths := task_history.of(project, task).proposal.files):
            return Need("scope", reason, Accept(task.id, (Placeholder.PATH,)), otherwise=decline)
        asked = f"Add to Files: {one_line(', '.join(paths), 2000)}"
        return Need("scope", reason, Accept(task.id), otherwise=decline, details=(asked,))
    if task.verdict == Outcome.SPLIT_TASK:
        decline = Retry(task.id, "Do it as one task")
        if not (parts := task_history.of(project, task).proposal.tasks):
            return Need("split", f"{reason} It names no parts: split it in backlog.md, or overrule it.", decline)
        return Need("split", reason, Accept(task.id), otherwise=decline, details=tuple(map(_describe_part, parts)))
    if task.verdict == Outcome.BLOCKED and (broken := task_history.of(project, task).proposal.breaks):
        waived = tuple(one_line(f"Land without task {it.task_id}'s verify: {it.command}", 2000) for it in broken)
        decline = Retry(task.id, "Keep the earlier verify passing")
        return Need("earlier_verify", reason, Accept(task.id), otherwise=decline, details=waived)
    if task.verdict in (Outcome.BLOCKED, Outcome.FAIL) and (refused := task_history.of(project, task).proposal.refused):
        # Committing a secret is never the advice that comes first.
        look = f"If it is harmless, `accept` commits it. Look first: git show {refused.commit[:12]}"
        return Need("secret", reason, Retry(task.id, Placeholder.WITHOUT), otherwise=Accept(task.id), details=(look,))
    # A critic asks no questions. An attempt is blocked at that stage only when its diff is too large.
    too_large = bool(row.attempts) and row.attempts[-1].ended_at == steps.REVIEW.stage
    if task.verdict == Outcome.BLOCKED and not too_large:
        return Need("question", reason, Answer(task.id, Placeholder.ANSWER), otherwise=Skip(task.id))
    if task.verdict == Outcome.FAIL:
        times = "once" if task.fail_count == 1 else f"{task.fail_count} times"
        return Need("failed", f"It failed {times}. {reason}", Retry(task.id), otherwise=invoke("show", task.id))
    return Need("blocked", reason, Retry(task.id), otherwise=Skip(task.id))


def _describe_part(part: TaskPart) -> str:
    files = f"; Files: {', '.join(part.files)}" if part.files else ""
    verify = f"; Verify: {part.verify}" if part.verify else ""
    return one_line(f"Part: {part.title}{files}{verify}", 5000)
