"""Judges a claim's change as it was claimed, and lands it. Killed anywhere, it can be run again."""

from dataclasses import replace

from nightloop.attempt import agent_steps, check_steps, pipeline
from nightloop.attempt.context import Work
from nightloop.errors import EXIT_NEEDS_USER, UserError, command
from nightloop.landing import delivery
from nightloop.landing.queue import MergeQueue
from nightloop.modes.visible import claim, sealed_state
from nightloop.modes.visible.agent_texts import spelt
from nightloop.modes.visible.should_run import is_live
from nightloop.run import claim_leases
from nightloop.run.runtime import Night
from nightloop.state import task_history
from nightloop.state.journal import RETRIED, Record
from nightloop.system.text import excerpt, plain
from nightloop.system.workspace.pool import unsaved

# These read the agent's workspace. The rest run in a private one, which the agent cannot have prepared.
_AT_THE_DESK = (agent_steps.snapshot, check_steps.gate)


def submit(night: Night, task_id: str) -> tuple[int, str]:
    """The exit code, and what to tell the agent."""
    with delivery.exclusive(night):  # finishes a landing that was killed
        claim_leases.release_expired(night)
    listed = _open(night, task_id)
    if not listed:
        return _without_claim(night, task_id)
    if changed := sealed_state.read(night.project).changed_setup(night.project):
        raise UserError(changed)
    with claim.occupied(night, listed):
        record = claim.unseal(night, listed)
        if not record.base:
            raise UserError(f"The claim did not finish. Run `{spelt(f'claim {task_id}')}` again.")
        if listed.ending and listed.ending.outcome != "PASS":
            delivery.settle_again(night, record, listed.ending)
        else:
            _judge(night, record)
        return _report(night, record)


def _judge(night: Night, record: Record) -> None:
    notes = _restore_terms(night, record)
    if not record.held and not _take_change(night, record):
        return
    with night.pool.take() as workspace:
        work = Work(night, record, workspace)
        work.past.notes = notes
        for step in pipeline.JUDGING:
            if not pipeline.advance(work, [step]):
                return
            claim.seal(night, record)
        MergeQueue(night).land([] if record.held else [record], workspace)
    if record.held:
        claim.seal(night, record)


def _restore_terms(night: Night, record: Record) -> list[str]:
    """Undoes what the agent may have written in the state folder since the claim. Returns the user's notes."""
    sealed, task_id = sealed_state.read(night.project).claims[record.task.id], record.task.id
    with night.journal.edit() as pages:
        pages.check_awaits_green &= sealed["check_awaits_green"]
        if task_id in night.project.backlog().done_ids:
            night.project.edit_backlog(lambda backlog: backlog.unarchive(task_id, night.project.archive()))
    claim.renew(night, record)
    return list(sealed["notes"])


def _take_change(night: Night, record: Record) -> bool:
    """Steps that an earlier submit finished stand only if the files are still the same."""
    desk, judged = claim_leases.at_desk(night, record), record.snapshot
    mark = unsaved(desk.workspace.folder)
    mark.write_text(record.key)
    record.finished = [name for name in record.finished if name != agent_steps.snapshot.__name__]
    if not pipeline.advance(desk, _AT_THE_DESK[:1]):
        return False
    if record.snapshot != judged:
        stale = {step.__name__ for step in pipeline.JUDGING[1:]}
        record.finished = [name for name in record.finished if name not in stale]
    if not pipeline.advance(desk, _AT_THE_DESK):
        return False
    mark.write_text(record.key)  # the agent may go on editing if this submit is cut short
    return True


def _report(night: Night, record: Record) -> tuple[int, str]:
    task_id = record.task.id
    if waiting := _open(night, task_id):
        again = f"Once the user has cleared the way, `{spelt(f'submit {task_id}')}` delivers it."
        return EXIT_NEEDS_USER, f"HELD: task {task_id}. {waiting.held} {again}"
    past = task_history.load(night.project, task_id)
    task = night.project.backlog().tasks.get(task_id)
    if past.commit:
        _forget(night, task_id)
        return _landed(task_id, past)
    last = past.findings[-1]
    findings = f"{last['outcome']}: task {task_id}, at {last['stage']}. {last['reason']}"
    findings = plain(f"{findings}\n{excerpt(last['output'], 2000)}").rstrip()
    if last["outcome"] not in RETRIED or not task or task.state != "pending":
        _forget(night, task_id)
        return EXIT_NEEDS_USER, f"{findings}\nThe claim is over. The task waits for the user: `{command('status')}`."
    with night.project.lock():
        if _open(night, task_id):
            return EXIT_NEEDS_USER, f"{findings}\nAnother worker has taken the task over, with your change."
        again_as = replace(record.task, fail_count=task.fail_count)
        following = claim.begin(night, again_as, record.extra["agent"], record.extra["desk"])
    desk = claim.furnish(night, following)
    state = "holds your change" if following.snapshot else "was reset"
    advice = f"The claim goes on, and {desk.workspace.cwd} {state}. Fix this there, and submit again."
    return EXIT_NEEDS_USER, f"{findings}\n{advice}"


def _without_claim(night: Night, task_id: str) -> tuple[int, str]:
    past = task_history.load(night.project, task_id)
    if past.commit and task_id in night.project.backlog().done_ids:
        _forget(night, task_id)
        return _landed(task_id, past)
    night.project.backlog().task(task_id)
    ended = f" The last attempt ended: {past.findings[-1]['reason']}" if past.findings else ""
    kept = " Its edits are kept." if past.repair else ""
    raise UserError(f"Task {task_id} is not claimed.{ended}{kept} Run `{spelt(f'claim {task_id}')}` first.")


def _landed(task_id: str, past: task_history.History) -> tuple[int, str]:
    return 0, f"PASS: task {task_id} landed as {past.commit[:10]}."


def _forget(night: Night, task_id: str) -> None:
    """The task has landed or gone to the user, who may change its Files and Verify."""
    with sealed_state.edit(night.project) as sealed:
        sealed.rules.pop(task_id, None)
        sealed.claims.pop(task_id, None)


def _open(night: Night, task_id: str) -> Record | None:
    claims = (record for record in night.journal.records() if record.owner == "claim" and is_live(record))
    return next((record for record in claims if record.task.id == task_id), None)
