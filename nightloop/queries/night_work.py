"""Which landings a last look is owed for, and which commits they are now."""

from typing import NamedTuple

from nightloop.model.events import RunStatus
from nightloop.model.last_look import LastLook, RedCheck
from nightloop.model.steps import Mode
from nightloop.queries.attempt_log import AttemptLog, LoggedAttempt, LoggedRun
from nightloop.queries.readiness import Readiness
lazy from nightloop.system.git import Repo


class LandedTask(NamedTuple):
    attempt: LoggedAttempt
    commit: str  # As it is now.


def latest_look(log: AttemptLog, branch: str) -> LastLook | None:
    return next((look for look in reversed(log.last_looks.values()) if look.branch == branch), None)


def not_looked_at(repo: Repo, readiness: Readiness) -> list[LandedTask]:
    """What this run landed, with the runs before it that were cut short. Repairs that ran unasked get no look."""
    log = readiness.log
    since = max((run.end["timestamp"] for run in log.runs.values() if _had_nothing_left(run)), default="")
    owed = {it.id for it in log.landings if it.mode is Mode.RUN and it.end["timestamp"] > since}
    if look := latest_look(log, readiness.branch):  # It may have been cut off.
        owed.update(look.attempts)
    repairs = {id for it in log.last_looks.values() for id in repairs_of(it, readiness) if id in it.unasked}
    seen = {id for look in log.last_looks.values() if look.is_over for id in look.attempts}
    return [it for it in landed(repo, readiness, owed - seen) if it.attempt.task_id not in repairs]


def broken_checks(readiness: Readiness) -> list[RedCheck]:
    """Those that the latest look found, and that no fresh clone has passed since."""
    look = latest_look(readiness.log, readiness.branch)
    return look.broken if look else []


def unmended(readiness: Readiness) -> list[RedCheck]:
    """The defects among them that no task in the backlog is going to mend, and that the user has not set aside."""
    listed = {task.id for task in readiness.backlog.tasks.values() if task.id not in readiness.done}
    return [red for red in broken_checks(readiness) if red.is_defect and red.repair not in listed]


def repairs_of(look: LastLook, readiness: Readiness) -> list[str]:
    """The ids of the tasks that it wrote, unless the user has given them to other tasks since."""
    return [task.id for task in map(readiness.task, look.tasks) if task and task.source.startswith(look.source)]


def landed(repo: Repo, readiness: Readiness, attempt_ids: set[int]) -> list[LandedTask]:
    """Those of the attempts whose change this branch holds, oldest first."""
    found = []
    for attempt in readiness.log.landings:
        location = readiness.location(attempt)
        is_here = location.is_here and not attempt.undone and (attempt.commit or attempt.branch == readiness.branch)
        if attempt.id in attempt_ids and is_here:
            found.append(LandedTask(attempt, repo.resolve(f"{location.commit or attempt.end['commit_hash']}^0")))
    return [it for it in found if it.commit]


def _had_nothing_left(run: LoggedRun) -> bool:
    ended_by_itself = run.end.get("status") in (RunStatus.DONE, RunStatus.NEEDS_USER) and not run.failed
    return ended_by_itself and run.start.get("kind") != Mode.EXPERIMENT
