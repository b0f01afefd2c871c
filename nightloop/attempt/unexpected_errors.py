"""Errors that the runner has no rule for. They cost the task that met them, and never the night."""

import errno
import os
import traceback

from nightloop.attempt.edits import Edits
from nightloop.errors import UserError
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import Ending, Outcome
from nightloop.model.steps import Step
from nightloop.state import task_history
from nightloop.state.evidence import ERROR, Evidence
from nightloop.state.project import Project
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.git import GitError
from nightloop.system.text import excerpt, one_line
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed

_DISK_TROUBLE = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)]


def is_one(error: BaseException) -> bool:
    """False for what stops a run on purpose, and for a full disk, where the unsaved edits must be left in place."""
    if not isinstance(error, Exception) or isinstance(error, SetupFailed | StateChanged):
        return False
    if isinstance(error, UserError) and not isinstance(error, GitError):
        return False
    return not any(words in str(error) for words in _DISK_TROUBLE)


def save_if_possible(edits: Edits) -> None:
    """For edits that an earlier process left. If they can never be saved, they must not stop every later run."""
    try:
        edits.save()
    except Exception as error:
        if not is_one(error):
            raise


def start_afresh(workspace: Workspace, base: str) -> None:
    """Replaces the workspace, which may hold the cause.

    This also tests whether the trouble is the attempt's own. If git cannot store a commit or check out the base, every
    other task would fail too, so that error is left to stop the run.
    """
    repo = workspace.repo
    repo.commit(repo.tree(base), base, f"Probe {os.urandom(4).hex()}")
    workspace.replace()
    workspace.restore(base)


def ending(project: Project, attempt: Attempt, step: Step, error: BaseException) -> Ending:
    Evidence(project, attempt.id).write(ERROR, excerpt("".join(traceback.format_exception(error)), 20_000))
    cause = one_line(f"{type(error).__name__}: {error}", 250)
    # If a retry of the same change ends here again, the change is the likely cause, so the next one starts clean.
    is_repeat = task_history.of(project, attempt.task).ended(Outcome.ERROR)
    reason = f"An unexpected error stopped it at the step {step.id}. {cause}"
    return Ending(Outcome.ERROR, reason, step.stage or step.id, repair="" if is_repeat else attempt.snapshot)
