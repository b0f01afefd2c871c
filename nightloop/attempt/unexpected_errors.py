"""Errors that the runner has no rule for. They cost the task that met them, and never the night."""

import os
import tempfile
import traceback

from nightloop.attempt.edits import Edits
from nightloop.errors import UserError
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import Ending, Outcome
from nightloop.model.steps import Step
from nightloop.state import task_history
from nightloop.state.evidence import ERROR, Evidence
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.tamper_guard import StateChanged
from nightloop.system import files
from nightloop.system.git import GitError
from nightloop.system.text import excerpt, one_line
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed

_PROBE_BYTES = 1_000_000  # A full disk may still take a few bytes.


def is_one(error: BaseException) -> bool:
    """False for what stops a run on purpose. Whether any other error is the machine's, `start_afresh` finds out."""
    if not isinstance(error, Exception) or isinstance(error, SetupFailed | StateChanged):
        return False
    return isinstance(error, GitError) or not isinstance(error, UserError)


def save_or_set_aside(attempt: Attempt, workspace: Workspace, journal: Journal) -> str:
    """For edits that an earlier process left. If they can never be saved, they must not stop every later run.

    Returns a sentence that says where they went, if they were set aside.
    """
    try:
        Edits(attempt, workspace, journal).save()
    except Exception as error:
        if not is_one(error):
            raise
        return start_afresh(workspace, attempt.base, unsaved=attempt)
    return ""


def start_afresh(workspace: Workspace, base: str, unsaved: Attempt | None = None) -> str:
    """Replaces the workspace, which may hold the cause. An `unsaved` attempt's files are kept, and it says where.

    This also tests whether the trouble is the attempt's own. If a disk is full, or git cannot store a commit or check
    out the base, every other task would fail too, so that error is left to stop the run.
    """
    repo, said = workspace.repo, ""
    # These probes come first, so that a full disk leaves the unsaved edits where the next run looks for them.
    for folder in (workspace.folder.parent, repo.common_dir):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(_PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
    repo.commit(repo.tree(base), base, f"Probe {os.urandom(4).hex()}")
    if unsaved:
        aside = workspace.folder.with_name(aside_name(unsaved.id))
        files.remove(aside)
        workspace.root.rename(aside)
        said = f"git could not take its edits, so its files are in {aside}."
    workspace.replace()
    workspace.restore(base)
    return said


def aside_name(attempt_id: int) -> str:
    """Of the folder, beside its workspace, that keeps an attempt's files."""
    return f"unsaved-{attempt_id}"


def cause(error: BaseException) -> str:
    return one_line(f"{type(error).__name__}: {error}", 250)


def ending(project: Project, attempt: Attempt, step: Step, error: BaseException, remark: str = "") -> Ending:
    Evidence(project, attempt.id).write(ERROR, excerpt("".join(traceback.format_exception(error)), 20_000))
    # If a retry of the same change ends here again, the change is the likely cause, so the next one starts clean.
    is_repeat = task_history.of(project, attempt.task).ended(Outcome.ERROR)
    return Ending(
        Outcome.ERROR,
        f"An unexpected error stopped it at the step {step.id}. {cause(error)} {remark}".rstrip(),
        step.stage or step.id,
        # Unlike the message, this is the same for tasks that meet the same error.
        output=f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}",
        repair="" if is_repeat else attempt.snapshot,
    )
