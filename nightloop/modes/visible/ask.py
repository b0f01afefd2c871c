"""A question for the user. It writes only in the state folder, so it needs no approval."""

from nightloop.errors import UserError
from nightloop.modes.visible.should_run import is_live, the_claim
from nightloop.state.event_log import Events
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system.text import one_line


def ask(project: Project, question: str, task_id: str, agent: str) -> str:
    """Blocks the task, uncharged, and returns its id. The lease ends, so the next claim or run keeps the edits."""
    question = one_line(question, 2000)
    with Journal(project).edit() as pages:
        claim = the_claim(project, task_id, agent)
        if not (claim or task_id):
            raise UserError("You have no claim. Say which task the question is about, with --task ID.")
        task = project.backlog().task(claim.task.id if claim else task_id)
        for record in pages.records.values():
            if record.task.id == task.id:
                others = record.owner != "claim" or (agent and record.extra["agent"] not in ("", agent))
                if record.held or (others and is_live(record)):
                    raise UserError(f"Task {task.id} is not yours to hold up now. Ask the user in the chat instead.")
                record.extra |= {"lease_until": 0, "question": question}
        if task.state != "pending":
            raise UserError(f"Task {task.id} is {task.state} already. Ask the user in the chat instead.")
        project.edit_backlog(lambda backlog: backlog.block(task.id, question, "BLOCKED"))
    Events(project).emit("question", task_id=task.id, reason=question)
    return task.id
