"""`submit`: checks a claim's change against the task as it was claimed, and lands it. It is safe to repeat."""

from dataclasses import replace

from nightloop.attempt.edits import Edits
from nightloop.errors import EXIT_NEEDS_USER, UserError, command
from nightloop.model import steps
from nightloop.model.attempt import ClaimedAttempt
from nightloop.model.outcome import Outcome
from nightloop.model.steps import Mode
from nightloop.modes.visible import claim, sealed_state
from nightloop.modes.visible.agent_texts import agent_command
from nightloop.modes.visible.should_run import lost_dependency
from nightloop.run import claim_leases
from nightloop.run.runtime import Runtime
from nightloop.state import task_history
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system.text import excerpt, plain


def submit(runtime: Runtime, task_id: str) -> tuple[int, str]:
    """Returns the exit code, and what to tell the agent."""
    project = runtime.project
    with runtime.delivery.exclusive():  # This completes a landing that was killed.
        claim_leases.release_expired(project, runtime.pool.config, runtime.finisher)
    in_journal = _live_claim(project, task_id)
    if not in_journal:
        return _report_without_claim(runtime, task_id)
    if changed := sealed_state.read(project).changed_setup(project):
        raise UserError(changed)
    with claim.locked_workspace(project, in_journal):
        attempt = sealed_state.unseal(project, in_journal)
        if not attempt.base:
            raise UserError(f"The claim did not finish. Run `{agent_command(f'claim {task_id}')}` again.")
        if in_journal.ending and in_journal.ending.outcome is not Outcome.PASS:
            runtime.finisher.finish_after_crash(attempt, in_journal.ending)
        elif not attempt.held and (missing := runtime.tracker.readiness().waits_on(attempt.task)):
            raise UserError(f"{lost_dependency(attempt.task, missing)} Your edits are kept.")
        else:
            _check_and_land(runtime, attempt)
        return _report(runtime, attempt)


def _check_and_land(runtime: Runtime, attempt: ClaimedAttempt) -> None:
    project = runtime.project
    sealed = sealed_state.read(project).claims[attempt.task.id]
    # Undo what the agent may have written in the state folder since the claim.
    with runtime.journal.edit() as journal:
        journal.check_awaits_green &= sealed.check_awaits_green
        if attempt.task.id in project.backlog().done_ids:
            project.edit_backlog(lambda backlog: backlog.unarchive(attempt.task.id, project.archive()))
    history = task_history.of(project, attempt.task)
    history.notes, history.overruled = sealed.notes, sealed.overruled
    claim.renew_lease(project, attempt, runtime.settings.lease_seconds)

    if not attempt.held and not _take_change(runtime, attempt, history):
        return
    # The other steps run in a private workspace, which the agent cannot have prepared.
    with runtime.pool.take() as workspace:
        for step in steps.of(Mode.VISIBLE, first=steps.SNAPSHOT):
            if not runtime.pipeline.advance(attempt, workspace, last=step, history=history):
                return
            sealed_state.seal(project, attempt)  # A later submit trusts only the steps that are sealed.
    if attempt.held:
        runtime.queue.retry_held_work()
    else:
        runtime.queue.land(attempt)
    if attempt.held:
        sealed_state.seal(project, attempt)


def _take_change(runtime: Runtime, attempt: ClaimedAttempt, history: task_history.TaskHistory) -> bool:
    """Takes a new snapshot of the agent's workspace, and gates it there. Returns False if that ended the attempt."""
    workspace = claim_leases.workspace_of(runtime.project, runtime.pool.config, attempt)
    edits, checked_before = Edits(attempt, workspace, runtime.journal), attempt.snapshot
    workspace.tree.rebuild_lost_index(attempt.snapshot or attempt.base)
    edits.mark_unsaved()
    attempt.repeat(steps.SNAPSHOT)
    if not runtime.pipeline.advance(attempt, workspace, last=steps.SNAPSHOT):
        return False
    if attempt.snapshot != checked_before:  # What an earlier submit checked stands only for the same files.
        attempt.repeat_checks()
    if not runtime.pipeline.advance(attempt, workspace, last=steps.GATE, history=history):
        return False
    edits.mark_unsaved()  # If this submit is cut short, the agent may go on editing.
    return True


def _report(runtime: Runtime, attempt: ClaimedAttempt) -> tuple[int, str]:
    project, task_id = runtime.project, attempt.task.id
    if held := _live_claim(project, task_id):
        again = f"Once the user has cleared the way, `{agent_command(f'submit {task_id}')}` delivers it."
        return EXIT_NEEDS_USER, f"HELD: task {task_id}. {held.held} {again}"
    history = task_history.load(project, task_id)
    if history.commit:
        return _report_landing(project, task_id, history.commit)
    last = history.rejections[-1]
    findings = plain(
        f"{last.outcome}: task {task_id}, at {last.stage}. {last.reason}\n{excerpt(last.output, 2000)}"
    ).rstrip()
    if last.probe:
        findings += plain(f"\nThat is the output of the critic's probe, which will be run again:\n{last.probe}")
    task = project.backlog().tasks.get(task_id)
    if not (last.outcome.is_retried and task and task.state == "pending"):
        sealed_state.forget(project, task_id)
        return EXIT_NEEDS_USER, f"{findings}\nThe claim is over. The task waits for the user: `{command('status')}`."
    with project.lock():
        if runtime.journal.attempt_at(task_id):
            return EXIT_NEEDS_USER, f"{findings}\nAnother worker has taken the task over, with your change."
        as_claimed = replace(attempt.task, fail_count=task.fail_count)
        following = claim.open_claim(runtime, as_claimed, attempt.claim.agent, attempt.claim.workspace_number)
    workspace = claim.prepare_workspace(runtime, following)
    state = "holds your change" if following.snapshot else "was reset"
    return (
        EXIT_NEEDS_USER,
        f"{findings}\nThe claim goes on, and {workspace.cwd} {state}. Fix this there, and submit again.",
    )


def _report_without_claim(runtime: Runtime, task_id: str) -> tuple[int, str]:
    project, readiness = runtime.project, runtime.tracker.readiness()
    if task_id in readiness.doubts:
        raise UserError(f"Task {task_id} waits for the user. {readiness.doubts[task_id].reason}")
    if landing := readiness.landing(task_id):
        return _report_landing(project, task_id, landing.end["commit_hash"])
    history = task_history.of(project, project.backlog().task(task_id))
    ended = f" The last attempt ended: {history.rejections[-1].reason}" if history.rejections else ""
    kept = " Its edits are kept." if history.repair else ""
    raise UserError(f"Task {task_id} is not claimed.{ended}{kept} Run `{agent_command(f'claim {task_id}')}` first.")


def _report_landing(project: Project, task_id: str, commit: str) -> tuple[int, str]:
    sealed_state.forget(project, task_id)
    return 0, f"PASS: task {task_id} landed as {commit[:10]}."


def _live_claim(project: Project, task_id: str) -> ClaimedAttempt | None:
    attempt = Journal(project).attempt_at(task_id)
    return attempt if isinstance(attempt, ClaimedAttempt) and attempt.is_live else None
