"""`undo`: reverts a landed task with a new commit, and reopens it."""

from dataclasses import replace

from nightloop.backlog import Backlog
from nightloop.decisions.arguments import checked_note, refuse_route
from nightloop.decisions.revise import how_to_revise
from nightloop.errors import UserError, command
from nightloop.model.actions import Undo
from nightloop.model.events import EventName
from nightloop.model.landed_location import Place
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.queries.readiness import Readiness, TaskTracker
from nightloop.run.runtime import Runtime, open_runtime
from nightloop.state import run_lock, task_history
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.task_history import TaskHistory
from nightloop.system import merging
from nightloop.system.git import Repo
from nightloop.system.text import one_line, some


def undo(project: Project, decision: Undo) -> str:
    """It is safe to repeat after a crash: a task whose change is already reverted is only reopened."""
    task_id = decision.task_id
    checked_note(decision.note)
    refuse_route(task_id)
    tracker = TaskTracker(project)
    readiness = tracker.readiness()
    _require_landed_or_done(project, readiness, task_id)
    landing = readiness.landing(task_id)
    if task_id in tracker.log.unfinished_undos:
        landing = tracker.log.by_task[task_id][-1]
    if not landing:
        _reopen(project, decision)
        said = f"No commit of task {task_id} is on record, so no file changed."
    elif readiness.location(landing).is_lost:
        _reopen(project, decision, landing)
        said = f"Task {task_id} was reverted already."
    else:
        said = _revert_and_reopen(project, decision, landing, *_branch_and_commit(project, readiness, landing))
    if decision.skip:
        return f"{said} It is set aside until `{command(f'retry {task_id}')}`."
    who = "the run that is going may start it at once" if run_lock.holder(project.state) else "the next run redoes it"
    return f"{said} It is pending again, so {who}. To prevent that: `{command(f'skip {task_id}')}`."


def _require_landed_or_done(project: Project, readiness: Readiness, task_id: str) -> None:
    backlog = project.backlog()
    if task_id not in readiness.done and task_id not in readiness.doubts:
        state = f"Task {task_id} is not done" if task_id in backlog.tasks else f"This backlog has no task {task_id}"
        raise UserError(f"{state}, so there is nothing to undo. `{command('status')}` lists what landed.")
    backlog.unarchive(task_id, readiness.archive)  # This raises if the task could not be reopened afterwards.


def _branch_and_commit(project: Project, readiness: Readiness, landing: LoggedAttempt) -> tuple[str, str]:
    """Where to revert the task, and its commit as it is there, even if it was rebased."""
    repo, location = Repo(project.root), readiness.location(landing)
    landed_as = landing.end["commit_hash"]
    if not landing.commit and repo.resolve(f"{landed_as}^"):  # It went into the working tree.
        return landing.branch, landed_as
    if location.shares_commit:
        raise _refusal(
            landing.task_id,
            f"Task {landing.task_id} is now part of {location.commit[:7]}, which may hold other changes too. "
            f"Revert its part by hand, and add the task again.",
        )
    if location.place is Place.HERE and location.commit:
        return readiness.branch, location.commit
    # Any other branch that has it, such as a backup, is the user's own.
    is_where_it_landed = location.place is Place.ELSEWHERE and location.branch == landing.branch
    if is_where_it_landed and not run_lock.holder(project.state):
        return location.branch, location.commit
    raise UserError(
        f"The commit of task {landing.task_id}, {landed_as[:7]}, is not on {readiness.branch or 'this branch'}. "
        f"Switch to {location.branch or 'a branch that has it'}, and undo again. "
        f"To have it done anew here, use `{command(f'retry {landing.task_id}')}`."
    )


def _revert_and_reopen(project: Project, decision: Undo, landing: LoggedAttempt, branch: str, commit: str) -> str:
    task_id = decision.task_id
    runtime = open_runtime(project, replace(project.settings(), commit_on_pass=bool(landing.commit)), branch=branch)
    destination = runtime.delivery.destination
    with runtime.delivery.exclusive():
        readiness = runtime.tracker.readiness()  # Again, now that nothing can land.
        _require_landed_or_done(project, readiness, task_id)
        if not decision.force:
            _refuse_if_built_on(readiness, task_id)
        tip = destination.tip()
        revert = _make_revert(runtime, task_id, commit, tip)
        if revert:
            if not decision.force:
                _refuse_if_check_breaks(runtime, task_id, revert, tip)
            obstacle = destination.obstacle(tip, revert)
            if not obstacle:
                # If this process dies with the task reverted and still ticked, `status` will ask for the rest.
                EventLog(project).emit(EventName.UNDO_START, task_id=task_id, loop=landing.id)
                obstacle = runtime.delivery.move(tip, revert, [])
            if obstacle:
                raise UserError(f"Nothing was undone: {obstacle}. Commit or move them, and undo again.")
        _reopen(project, decision, landing, revert)
        runtime.repo.unpin("undo")
    if not revert:
        return f"Task {task_id} was reverted already."
    where = f"on {branch} by {revert[:7]}" if landing.commit else "in your files, uncommitted"
    return f"Task {task_id} is reverted {where}."


def _refuse_if_built_on(readiness: Readiness, task_id: str) -> None:
    tasks = readiness.archive.tasks | readiness.backlog.tasks
    dependants = {task.id: task for task in tasks.values() if task_id in task.depends}
    if done := [other for other in dependants if other in readiness.done]:
        raise _refusal(task_id, f"Task {some(done)} landed on top of task {task_id}. Undo that first, or pass --force.")
    started = [attempt.task.id for attempt in readiness.open_attempts]
    if under_way := [other for other in started if other in dependants and dependants[other].state == "pending"]:
        raise _refusal(
            task_id,
            f"Task {some(under_way)} is being built on task {task_id}, and would land without it. "
            f"Set it aside first with `{command(f'skip {under_way[0]}')}`, or pass --force.",
        )


def _make_revert(runtime: Runtime, task_id: str, commit: str, tip: str) -> str:
    """A new commit on `tip`, or empty if there is nothing left to revert. No branch moves."""
    repo = runtime.repo
    tree, conflicts = merging.revert(repo, commit, tip)
    if conflicts:
        raise _refusal(
            task_id,
            f"Later commits changed the same lines of {some(conflicts)}, so nothing was undone. Undo those first, "
            f"or settle it with `git revert {commit[:12]}`, and undo again.",
        )
    if tree == repo.tree(tip):
        return ""
    reverted = repo.bare("log", "-1", "--encoding=UTF-8", "--format=%s", commit)
    subject = f'Revert "{one_line(reverted)}"'
    revert = runtime.delivery.destination.make_commit(tree, tip, f"{subject}\n\nThis reverts commit {commit}.\n")
    repo.pin("undo", revert)  # No branch has it yet, so a `git gc` during the project check would delete it.
    return revert


def _refuse_if_check_breaks(runtime: Runtime, task_id: str, revert: str, tip: str) -> None:
    check = runtime.project_check
    if runtime.settings.checks:
        with runtime.pool.take() as workspace:
            if red := check.broken_by(workspace, revert, tip):
                raise _refusal(
                    task_id, f"Without the task, {red.reason} Nothing was undone. Pass --force to do it anyway."
                )


def _refusal(task_id: str, why: str) -> UserError:
    return UserError(f"{why}\n{how_to_revise(task_id)}")


def _reopen(project: Project, decision: Undo, landing: LoggedAttempt | None = None, revert: str = "") -> None:
    task_id, note = decision.task_id, checked_note(decision.note)

    def reopen(backlog: Backlog) -> Backlog:
        backlog = backlog.unarchive(task_id, project.archive())
        return backlog.skip(task_id, "You undid it.") if decision.skip else backlog

    with project.lock():
        old, text = task_history.load(project, task_id), reopen(project.backlog()).task(task_id).text
        notes = old.notes + ([note] if note else [])
        task_history.save(project, task_id, TaskHistory(text, notes=notes, widened=old.widened))
        project.edit_backlog(reopen)
        EventLog(project).emit(EventName.UNDO, task_id=task_id, note=note, loop=landing and landing.id, revert=revert)
