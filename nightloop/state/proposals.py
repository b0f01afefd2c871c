"""Writes a critic's proposal into the backlog, on the user's word or the runner's. Lock the project first."""

from collections.abc import Callable, Sequence

from nightloop.backlog import Backlog, NewTask, Task, lint
from nightloop.errors import UserError
from nightloop.model.outcome import TaskPart
from nightloop.state import task_history
from nightloop.state.project import Project
from nightloop.state.task_history import TaskHistory


class FailsLint(UserError):
    def __init__(self, problems: str) -> None:
        super().__init__(f"The proposal was not applied. {problems} Edit the task in backlog.md, and retry it.")
        self.problems = problems


def split(
    project: Project,
    task: Task,
    parts: Sequence[TaskPart],
    notes: list[str],
    is_the_owners: Callable[[str], bool] = lambda entry: True,
) -> list[Task]:
    """Returns the new tasks. Each gets the user's `notes`. Entries that are not the owner's count as widened."""
    children: list[Task] = []

    def with_parts(before: Backlog) -> Backlog:
        after = before.split(task.id, list(map(_new_task, parts)))
        children[:] = [child for child in after.tasks.values() if child.id not in before.tasks]
        # The histories come first, so that no crash leaves a model's entries looking like the owner's own.
        for child in children:
            widened = [entry for entry in child.files if not is_the_owners(entry)]
            history = TaskHistory(child.text, notes=notes, widened=widened, widenings=int(bool(widened)), is_part=True)
            task_history.save(project, child.id, history)
        return after

    edit_backlog(project, with_parts)
    return children


def edit_backlog(project: Project, edit: Callable[[Backlog], Backlog]) -> Backlog:
    """An agent chose these paths and commands, so they must pass lint like any others. Raises UserError."""

    def checked_edit(before: Backlog) -> Backlog:
        after = edit(before)
        known = {problem.message for problem in lint(before)}
        if new := [problem.message for problem in lint(after) if problem.message not in known]:
            raise FailsLint(" ".join(new[:5]))
        return after

    return project.edit_backlog(checked_edit)


def _new_task(part: TaskPart) -> NewTask:
    verify = (part.verify.strip(),) if part.verify.strip() else ()
    return NewTask(part.title, tuple(part.files), verify, description=part.description)
