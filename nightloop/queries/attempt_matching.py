"""Which of the logged attempts belong to a task as the backlog now words it."""

from nightloop.backlog.task import Task
from nightloop.model.identity import TaskEdit, compare, same_title
from nightloop.queries.attempt_log import AttemptLog, LoggedAttempt
from nightloop.state import task_history
from nightloop.state.journal import Journal
from nightloop.state.project import Project


def edit_since(project: Project, attempt: LoggedAttempt, task: Task) -> TaskEdit:
    """How the task has changed since that attempt, which is the last one under its id."""
    if still_open := Journal(project).read().attempts.get(attempt.id):
        return compare(still_open.task.text, task.text)
    history = task_history.load(project, task.id)
    if history.last_key == attempt.key:
        return compare(history.text, task.text)
    return TaskEdit.REWRITE if same_title(attempt.title, task.title) else TaskEdit.OTHER_TASK  # Only its title is left.


def belongs_to(project: Project, attempt: LoggedAttempt, task: Task) -> bool:
    """Whether the last attempt under the task's id was made for this task, and not for an earlier one with that id."""
    return attempt.title == task.title or edit_since(project, attempt, task) is not TaskEdit.OTHER_TASK


def current(project: Project, log: AttemptLog, task: Task) -> list[LoggedAttempt]:
    """The attempts that the task's present state comes from."""
    attempts = log.current_attempts(task.id)
    return attempts if attempts and belongs_to(project, attempts[-1], task) else []


def ever(project: Project, log: AttemptLog, task_id: str) -> list[LoggedAttempt]:
    """Undone ones too. An id that the backlog does not have, such as a route's, gets all that is logged under it."""
    attempts = log.by_task.get(task_id, [])
    task = project.backlog_or_empty().tasks.get(task_id)
    return [] if attempts and task and not belongs_to(project, attempts[-1], task) else attempts
