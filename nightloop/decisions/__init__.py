"""The user's decisions. Each reads, decides and writes under the project's lock, so it is safe during a run."""

from nightloop.decisions import controls, revise, tasks
from nightloop.model.actions import Accept, Answer, Decision, Pause, Restore, Resume, Retry, Revise, Skip, Stop, Undo
from nightloop.state.project import Project
lazy from nightloop.decisions import restore, undo


def apply(project: Project, decision: Decision) -> str:
    """Carries a decision out, wherever it came from, and returns what to tell the user. Raises UserError."""
    match decision:
        case Retry():
            return tasks.retry(project, decision)
        case Answer():
            return tasks.answer(project, decision)
        case Accept():
            return tasks.accept(project, decision)
        case Skip():
            return tasks.skip(project, decision)
        case Revise():
            return revise.revise(project, decision)
        case Pause():
            return controls.pause(project)
        case Resume():
            return controls.resume(project)
        case Stop():
            return controls.stop(project)
        # These two need git and the runner, which are slow to import.
        case Restore():
            return restore.restore(project, decision)
        case Undo():
            return undo.undo(project, decision)
