"""The decisions that touch git: getting a rejected attempt back, and reverting a landed one."""

from dataclasses import replace

from nightloop.backlog import Backlog
from nightloop.checks import project_check
from nightloop.decisions.tasks import backlog_of, checked_note
from nightloop.errors import UserError, command
from nightloop.landing import delivery
from nightloop.run.runtime import Night
from nightloop.state import event_log, run_lock, task_history
from nightloop.state.event_log import Event, Events
from nightloop.state.evidence import DIFF, Evidence
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.system.text import one_line, some


def restore(project: Project, task_id: str, number: int | None = None, branch: str = "") -> str:
    repo = Repo(project.root)
    ended = [it for it in _events_of(project, task_id) if it["event"] == "decision" and "key" in it]
    same_task = [it for it in ended if it.get("task_name") == ended[-1].get("task_name")]
    rejected = [it for it in same_task if it["outcome"] != "PASS" and number in (None, it["attempt"])]
    kept = next((it for it in reversed(rejected) if repo.pinned(f"attempts/{it['loop']}")), None)
    if not kept:
        why = "changed nothing, or its evidence was pruned" if rejected else "is not on record"
        raise UserError(f"A rejected attempt at task {task_id} {why}. See `{command(f'show {task_id}')}`.")
    commit = repo.pinned(f"attempts/{kept['loop']}")
    branch = branch or f"restored-task-{task_id}-loop-{kept['loop']}"
    if repo.resolve(f"refs/heads/{branch}") != commit:
        reply = repo.git.attempt("branch", "--no-track", "--", branch, commit)
        if reply.code:
            raise UserError(f"{one_line(reply.error.partition('hint:')[0])}. Choose another name with --branch.")
    Events(project).emit("restore", task_id=task_id, loop=kept["loop"], branch=branch)
    said = f"Attempt {kept['attempt']} at task {task_id} is on the branch {branch}. See it with `git show {branch}`."
    passed_gates = Evidence(project, kept["loop"]).read(DIFF)
    return said if passed_gates else f"{said}\nIt did not pass the secret gate, so look before you push it."


def undo(project: Project, task_id: str, *, note: str = "", set_aside: bool = False, force: bool = False) -> str:
    """Safe to repeat after a crash: a change that is already reverted is only reopened."""
    note = checked_note(note)
    title = _reopened(project, task_id).task(task_id).title
    landing = _landing(project, task_id, title)
    if not landing:
        _reopen(project, task_id, note, set_aside)
        return f"No commit of task {task_id} is on record, so no file changed. {_what_now(project, task_id, set_aside)}"
    night, commit = _find(project, task_id, landing)
    with delivery.exclusive(night):
        _reopened(project, task_id)  # again, now that nothing can land
        if not force:
            _refuse_if_built_on(project, task_id)
        tip, loop = night.destination.tip(), landing.get("loop")
        if revert := _revert(night, commit, tip, f"Revert task {task_id}: {one_line(title, 150)}", force=force):
            if not (obstacle := night.destination.obstacle(tip, revert)):
                # So that `status` asks for the rest, should we die with the task reverted and still marked done.
                Events(project).emit("undo_start", task_id=task_id, loop=loop)
                obstacle = delivery.move(night, tip, revert, [])
            if obstacle:
                raise UserError(f"Nothing was undone: {obstacle}. Commit or move them, and undo again.")
        _reopen(project, task_id, note, set_aside, loop=loop, revert=revert)
    where = f"on {night.branch} by {revert[:7]}" if night.settings.commit_on_pass else "in your files, uncommitted"
    said = f"Task {task_id} is reverted {where}." if revert else f"Task {task_id} was reverted already."
    return f"{said} {_what_now(project, task_id, set_aside)}"


def _events_of(project: Project, task_id: str) -> list[Event]:
    return [
        event
        for event in event_log.read(project, f'"{task_id}"')
        if event.get("task_id") in (task_id, f"Task {task_id}")
    ]


def _reopened(project: Project, task_id: str) -> Backlog:
    backlog = backlog_of(project, task_id)
    if task_id not in backlog.done_ids:
        state = f"Task {task_id} is not done" if task_id in backlog.tasks else f"This backlog has no task {task_id}"
        raise UserError(f"{state}, so there is nothing to undo. `{command('status')}` lists what landed.")
    return backlog.unarchive(task_id, project.archive())


def _landing(project: Project, task_id: str, title: str) -> Event:
    """The event of the commit that made this task done, and not an earlier task that had its id."""
    found = Event()
    for event in _events_of(project, task_id):
        if "commit_hash" in event and event.get("task_name", title) == title:
            found = event
        elif event["event"] in ("undo", "task_selected"):
            found = {}
    return found


def _find(project: Project, task_id: str, landing: Event) -> tuple[Night, str]:
    """The branch that work goes on from, and the task's commit there, even if it was rebased."""
    repo = Repo(project.root)
    settings = replace(project.settings(), commit_on_pass=not landing.get("uncommitted"))
    if not settings.commit_on_pass and repo.resolve(f"{landing['commit_hash']}^"):
        return Night(project, settings, branch=landing["branch"]), landing["commit_hash"]
    starts = list(event_log.read(project, '"run_start"')) if run_lock.holder(project.state) else []
    branches = [starts[-1].get("branch", "")] if starts else [repo.branch(), landing.get("branch", "")]
    for branch in (name for name in branches if name and repo.resolve(f"refs/heads/{name}")):
        ref, commit = f"refs/heads/{branch}", landing["commit_hash"]
        if repo.git.attempt("merge-base", "--is-ancestor", commit, ref).code:
            trailer = f"--grep=^Loop-Attempt: {landing.get('key')}$"
            commit = repo.git("log", "-1", "--no-merges", "--format=%H", trailer, ref)
            # A squash keeps the trailers of all its parts, and reverting it would take the others too.
            commit = commit if commit and repo.git("log", "-1", "--format=%B", commit).count("Loop-Task:") == 1 else ""
        if commit:
            return Night(project, settings, branch=branch), commit
    raise UserError(
        f"The commit of task {task_id}, {landing['commit_hash'][:7]}, is not on {branches[0] or 'this branch'}. "
        "Switch to a branch that has it. If it was squashed, revert it by hand and add the task again."
    )


def _refuse_if_built_on(project: Project, task_id: str) -> None:
    backlog = project.backlog()
    tasks = project.archive().tasks | backlog.tasks
    later = {task.id: task for task in tasks.values() if task_id in task.depends}
    if landed := [other for other in later if other in backlog.done_ids]:
        raise UserError(f"Task {some(landed)} landed on top of task {task_id}. Undo that first, or pass --force.")
    started = (record.task.id for record in Journal(project).records())
    if under_way := [other for other in started if other in later and later[other].state == "pending"]:
        raise UserError(
            f"Task {some(under_way)} is being built on task {task_id}, and would land without it. "
            f"Set it aside first with `{command(f'skip {under_way[0]}')}`, or pass --force."
        )


def _revert(night: Night, commit: str, tip: str, subject: str, *, force: bool) -> str:
    """A new commit on `tip`, or empty if there is nothing left to revert. No branch moves."""
    repo = night.repo
    tree, conflicts = repo.replay(repo.commit(repo.tree(f"{commit}^"), commit, "Inverse"), tip)
    if conflicts:
        raise UserError(
            f"Later commits changed the same lines of {some(conflicts)}, so nothing was undone. Undo those first, "
            f"or settle it with `git revert {commit[:12]}`, and undo again."
        )
    if tree == repo.tree(tip):
        return ""
    revert = repo.commit(tree, tip, f"{subject}\n\nThis reverts commit {commit}.\n", sign=night.settings.commit_on_pass)
    if night.settings.check and not force:
        with night.pool.take() as workspace:
            if (red := project_check.run(night, workspace, revert)) and not project_check.run(night, workspace, tip):
                raise UserError(f"Without the task, {red.reason} Nothing was undone. Pass --force to do it anyway.")
    return revert


def _reopen(project: Project, task_id: str, note: str, set_aside: bool, **fields: object) -> None:
    with project.lock():
        backlog = _reopened(project, task_id)
        task = backlog.task(task_id)
        notes = [*task_history.load(project, task_id).notes, *filter(None, [note])]
        task_history.save(project, task_id, task_history.History(task.title, task.text, notes=notes))
        project.edit_backlog(lambda _: backlog.block(task_id, "You undid it.", "SKIPPED") if set_aside else backlog)
        Events(project).emit("undo", task_id=task_id, note=note, **fields)


def _what_now(project: Project, task_id: str, set_aside: bool) -> str:
    if set_aside:
        return f"It is set aside until `{command(f'retry {task_id}')}`."
    who = "the run that is going may start it at once" if run_lock.holder(project.state) else "the next run redoes it"
    return f"It is pending again, so {who}. To prevent that: `{command(f'skip {task_id}')}`."
