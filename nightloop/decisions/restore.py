"""`restore`: makes a branch of a rejected attempt."""

from nightloop.errors import UserError, command
from nightloop.model.actions import Restore
from nightloop.model.events import EventName
from nightloop.queries import attempt_matching
from nightloop.queries.attempt_log import AttemptLog
from nightloop.state.event_log import EventLog
from nightloop.state.evidence import DIFF, Evidence
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.system.text import one_line


def restore(project: Project, decision: Restore) -> str:
    repo, task_id = Repo(project.root), decision.task_id
    attempts = attempt_matching.ever(project, AttemptLog(project).refresh(), task_id)
    rejected = [it for it in attempts if it.end and not it.passed and decision.attempt in (None, it.number)]
    attempt = next((it for it in reversed(rejected) if repo.pinned(f"attempts/{it.id}")), None)
    if not attempt:
        why = "changed nothing, or its evidence was pruned" if rejected else "is not on record"
        raise UserError(f"A rejected attempt at task {task_id} {why}. See `{command(f'show {task_id}')}`.")
    commit = repo.pinned(f"attempts/{attempt.id}")
    branch = decision.branch or f"restored-task-{task_id}-loop-{attempt.id}"
    if repo.resolve(f"refs/heads/{branch}") != commit:
        reply = repo.git.attempt("branch", "--no-track", "--", branch, commit)
        if reply.code:
            raise UserError(f"{one_line(reply.error.partition('hint:')[0])}. Choose another name with --branch.")
    EventLog(project).emit(EventName.RESTORE, task_id=task_id, loop=attempt.id, branch=branch)
    said = f"Attempt {attempt.number} at task {task_id} is on the branch {branch}. See it with `git show {branch}`."
    if not Evidence(project, attempt.id).read(DIFF):  # The diff is saved only once the secret gate has passed it.
        said += "\nIt did not pass the secret gate, so look before you push it."
    return said
