"""The workspaces and leases of visible mode's claims. A run needs these too, to take over a claim that has expired."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from nightloop.attempt import unexpected_errors
from nightloop.attempt.edits import Edits
from nightloop.attempt.finish import Finisher
from nightloop.errors import UserError
from nightloop.model.attempt import ClaimedAttempt
from nightloop.model.outcome import EndedAt, Ending, Outcome
from nightloop.state import task_history
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.config import WorkspaceConfig

_FIRST_WORKER = 100  # Tests may choose a port by LOOP_WORKER, so claims keep clear of the numbers of a run's workers.


def lock(project: Project, workspace_number: int) -> AbstractContextManager[None]:
    """Held while a claim is being made or submitted. Raises BlockingIOError if someone else holds it."""
    return files.locked(_folder(project, workspace_number).with_suffix(".lock"), wait=False)


def workspace_of(project: Project, config: WorkspaceConfig, attempt: ClaimedAttempt) -> Workspace:
    """Call it with the claim's `lock` held."""
    number = attempt.claim.workspace_number
    return Workspace(config, _folder(project, number), _FIRST_WORKER + number, is_shared=True)


def release_expired(project: Project, config: WorkspaceConfig, finisher: Finisher) -> None:
    """Ends the claims whose lease has run out, and keeps their edits for the next attempt."""
    with project.lock():
        state = Journal(project).read()
        for attempt in state.attempts.values():
            is_landing = attempt.commit and state.moving
            if isinstance(attempt, ClaimedAttempt) and not attempt.is_live and not is_landing:
                with suppress(BlockingIOError), lock(project, attempt.claim.workspace_number):
                    _release(project, config, finisher, attempt)


def _release(project: Project, config: WorkspaceConfig, finisher: Finisher, attempt: ClaimedAttempt) -> None:
    if attempt.ending:
        finisher.finish_after_crash(attempt, attempt.ending)
        return
    workspace = workspace_of(project, config, attempt)
    if attempt.workspace and workspace.tree.rebuild_lost_index(attempt.snapshot or attempt.base):
        Edits(attempt, workspace, Journal(project)).mark_unsaved()
    kept = unexpected_errors.save_or_set_aside(attempt, workspace, Journal(project))
    question = attempt.claim.question
    reason = f"The agent asked: {question}" if question else "The claim expired."
    # A claim that was killed before it got a base has not taken over the earlier attempt's change yet.
    repair = attempt.snapshot if attempt.base else task_history.of(project, attempt.task).repair
    finisher.finish(attempt, Ending(Outcome.VOID, f"{reason} {kept}".rstrip(), EndedAt.CLAIM, repair=repair))


def _folder(project: Project, workspace_number: int) -> Path:
    """It is inside the project, since that is where the TUI's sandbox lets the agent write."""
    folder = project.state.resolve() / "work" / str(workspace_number)
    if any(path.is_symlink() for path in (folder.parent, folder.with_suffix(".lock"), folder, *folder.glob("*"))):
        raise UserError(f"{folder} is or holds a link, which could lead a reset to other files. Remove the link.")
    folder.parent.mkdir(exist_ok=True)
    return folder
