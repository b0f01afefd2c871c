"""How an attempt ends when its change does not go together with what landed in the meantime."""

from nightloop.attempt.context import StepContext
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.exceptions import AttemptEnded
from nightloop.model.outcome import Ending, Outcome
from nightloop.state import task_history
from nightloop.state.project import Project
from nightloop.system import merging
from nightloop.system.change import in_project
from nightloop.system.git import Repo
from nightloop.system.text import some


def ending(
    project: Project, attempt: Attempt, tip: str, reason: str, output: str = "", stage: str = steps.LANDING.stage
) -> Ending:
    """The first time, the task is not charged. The next attempt goes on from its change."""
    is_first_clash = attempt.base != tip and not task_history.of(project, attempt.task).ended(Outcome.CLASH)
    return Ending(Outcome.CLASH if is_first_clash else Outcome.FAIL, reason, stage, output, attempt.snapshot)


def for_conflicts(project: Project, repo: Repo, attempt: Attempt, tip: str, conflicts: list[str]) -> Ending:
    paths = [in_project(repo, path) for path in conflicts]
    reason = (
        f"It conflicts with newer commits in {some(paths)}. "
        "The next attempt has both sides in the files, between conflict markers."
    )
    ended = ending(project, attempt, tip, reason)
    ended.conflicts = paths
    return ended


def require_no_conflict(context: StepContext) -> None:
    """The landing would find it too, but only after checks and a critic had been spent on the change."""
    attempt, tip = context.attempt, context.tools.tip()
    if attempt.lands_on_newer_tip and (conflicts := merging.merge(context.repo, attempt.snapshot, tip).conflicts):
        raise AttemptEnded(for_conflicts(context.tools.project, context.repo, attempt, tip, conflicts))
