"""`ask`: the agent's question for the user. It writes only in the state folder, so it needs no approval."""

from nightloop.errors import UserError
from nightloop.model.attempt import Attempt, ClaimedAttempt
from nightloop.model.events import EventName
from nightloop.model.outcome import Outcome
from nightloop.modes.visible.should_run import find_claim
from nightloop.state.event_log import EventLog
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system.text import one_line


def ask(project: Project, question: str, task_id: str, agent: str) -> str:
    """Blocks the task, uncharged, and returns its id. The lease ends, so the next claim or run keeps the edits."""
    question, journal = one_line(question, 2000), Journal(project)
    with project.lock():
        claim = find_claim(project, task_id, agent)
        if not (claim or task_id):
            raise UserError("You have no claim. Say which task the question is about, with --task ID.")
        task = project.backlog().task(claim.task.id if claim else task_id)
        attempt = journal.attempt_at(task.id)
        if attempt and not _may_interrupt(attempt, agent):
            raise UserError(f"Task {task.id} is not yours to hold up now. Ask the user in the chat instead.")
        if task.state != "pending":
            raise UserError(f"Task {task.id} is {task.state} already. Ask the user in the chat instead.")
        project.edit_backlog(lambda backlog: backlog.block(task.id, question, Outcome.BLOCKED))
        if claim:
            claim.claim.lease_until, claim.claim.question = 0, question
            journal.save(claim)
        EventLog(project).emit(EventName.QUESTION, task_id=task.id, reason=question)
    return task.id


def _may_interrupt(attempt: Attempt, agent: str) -> bool:
    if attempt.held or not isinstance(attempt, ClaimedAttempt):
        return False
    return not agent or attempt.claim.agent in ("", agent) or not attempt.is_live
