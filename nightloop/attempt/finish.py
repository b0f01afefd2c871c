"""Writes an attempt's ending into the backlog, the task's history, the progress and the events.

Each write can be repeated, so after a crash recovery simply settles the attempt again.
"""

from nightloop.backlog import Backlog
from nightloop.run.runtime import Night
from nightloop.state import progress, rewards, task_history
from nightloop.state.evidence import FINDINGS, Evidence
from nightloop.state.journal import RETRIED, Ending, Record
from nightloop.system.text import excerpt, one_line

_PLAN_FAILURES = 2  # that an approved plan outlives
_FINDINGS_KEPT = 10


def settle(night: Night, record: Record, ending: Ending) -> None:
    project = night.project
    with project.lock():
        if not record.ending:
            _decide(night, record, ending)
        evidence = Evidence(project, record.loop)
        if ending.outcome != "PASS":
            evidence.write(FINDINGS, f"{ending.outcome} at {ending.stage}: {ending.reason}\n\n{ending.output}")
        elif night.settings.evidence_prune_pass:
            evidence.drop_transcripts()
        if record.listed:
            _remember(night, record, ending)
            project.edit_backlog(
                lambda backlog: _mark(night, backlog, record, ending), compact=ending.outcome == "PASS"
            )
        _note_progress(night, record, ending)
        night.events.emit(
            "decision",
            **record.labels,
            task_name=record.task.title,
            attempt=record.number,
            key=record.key,
            outcome=ending.outcome,
            stage=ending.stage,
            reason=one_line(ending.reason, 1000),
            fail_count=ending.fail_count,
            flags=record.flags,
            commit_hash=record.commit if ending.outcome == "PASS" else "",
            branch=record.branch,
            uncommitted=None if night.settings.commit_on_pass else True,
            evidence_rel=evidence.name,
            owner=record.owner,
            details=record.extra or None,
            **record.size,
        )
        night.repo.pin(f"bases/{record.loop}", "")
        night.journal.close(record)
        night.agents.halt = night.common_cause.note(record, ending) or night.agents.halt


def _decide(night: Night, record: Record, ending: Ending) -> None:
    record.ending = ending
    if ending.outcome == "PASS":
        return  # git is the record of that
    if record.listed:
        task = night.project.backlog().tasks.get(record.task.id, record.task)
        ending.fail_count = task.fail_count + (ending.outcome == "FAIL")
        night.repo.pin(f"repair/{record.task.id}", ending.repair)
    night.journal.save(record)


def _mark(night: Night, backlog: Backlog, record: Record, ending: Ending) -> Backlog:
    task = backlog.tasks.get(record.task.id)
    evidence, reason = Evidence(night.project, record.loop).name, one_line(ending.reason)
    if task and ending.outcome == "PASS":
        return backlog.complete(task.id)
    if not task or task.state != "pending":  # the user has decided otherwise meanwhile
        return backlog
    if ending.outcome == "FAIL":
        backlog = backlog.fail(task.id, ending.fail_count, reason, evidence)
    if ending.outcome not in RETRIED or (ending.outcome == "FAIL" and ending.fail_count >= night.settings.max_attempts):
        backlog = backlog.block(task.id, reason, ending.outcome, evidence)
    return backlog


def _remember(night: Night, record: Record, ending: Ending) -> None:
    if task_history.load(night.project, record.task.id).key == record.key:
        return
    past = task_history.of(night.project, record.task)
    past.key, past.attempts, past.tokens = record.key, record.number, past.tokens + record.tokens
    if ending.outcome == "PASS":
        past.commit, past.verify = record.commit, list(record.task.verify)
        if past.repair:
            night.repo.pin(f"repair/{record.task.id}", "")
    else:
        approved = "review_plan" in record.finished and ending.fail_count < _PLAN_FAILURES
        past.plan = record.plan if approved else ""
        past.since, past.baseline = record.since, record.baseline
        past.strays = sorted({*past.strays, *ending.strays})
        finding = {"outcome": ending.outcome, "stage": ending.stage, "reason": excerpt(ending.reason, 4000)}
        past.findings = [*past.findings, finding | {"output": ending.output}][-_FINDINGS_KEPT:]
    past.repair, past.proposal = ending.repair, ending.proposal
    task_history.save(night.project, record.task.id, past)


def _note_progress(night: Night, record: Record, ending: Ending) -> None:
    path = night.project.progress_file
    heading = f"{ending.outcome} Task {record.task.id}: {one_line(record.task.title, 100)}"
    progress.append(path, record.loop, heading, one_line(ending.reason))
    progress.trim(path, night.settings.progress_size, night.settings.progress_keep)
    rewards.write_window(night.project)
