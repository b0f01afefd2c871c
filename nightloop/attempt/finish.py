"""Writes an attempt's ending into the backlog, the task's history, the progress log and the events.

Each write can be repeated, so after a crash recovery simply finishes the attempt again.
"""

from collections.abc import Callable

from nightloop.attempt import fingerprints
from nightloop.backlog import Backlog
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.events import EventName
from nightloop.model.outcome import Ending, Outcome, Rejection
from nightloop.state import event_log, progress, rewards, task_history
from nightloop.state.event_log import EventLog
from nightloop.state.evidence import FINDINGS, Evidence
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.text import excerpt, one_line

_FAILURES_THAT_END_A_PLAN = 2
_REJECTIONS_KEPT = 10


def needs_the_user(outcome: Outcome, fail_count: int, max_attempts: int) -> bool:
    """Whether a task is blocked after an attempt that ended so."""
    if outcome is Outcome.FAIL:
        return fail_count >= max_attempts
    return outcome is not Outcome.PASS and not outcome.is_retried


class Finisher:
    def __init__(self, project: Project, settings: Settings, repo: Repo, events: EventLog) -> None:
        self.listeners: list[Callable[[Attempt, Ending], None]] = []  # They are called with the project locked.
        self._project, self._settings, self._repo, self._events = project, settings, repo, events
        self._journal = Journal(project)

    def finish(self, attempt: Attempt, ending: Ending) -> None:
        with self._project.lock():
            if not attempt.ending:
                self._journal_the_ending(attempt, ending)
            self._update_evidence(attempt, ending)
            if attempt.in_backlog:
                self._update_history(attempt, ending)
                self._project.edit_backlog(
                    lambda backlog: self._marked(backlog, attempt, ending), compact=ending.outcome is Outcome.PASS
                )
            self._update_progress(attempt, ending)
            self._emit(attempt, ending)
            self._repo.unpin(f"bases/{attempt.id}")
            if attempt.held:
                self._repo.unpin(f"passed/{attempt.id}")
            self._journal.close(attempt)
            for listener in self.listeners:
                listener(attempt, ending)

    def finish_after_crash(self, attempt: Attempt, ending: Ending) -> None:
        """For an attempt that a dead process may have finished in part. Its event must not be written twice."""
        if any(event["event"] == EventName.ATTEMPT_END for event in event_log.read(self._project, attempt.key)):
            self._journal.close(attempt)
        else:
            self.finish(attempt, ending)

    def _journal_the_ending(self, attempt: Attempt, ending: Ending) -> None:
        attempt.ending = ending
        if ending.outcome is Outcome.PASS:
            return  # Its commit on the branch is the record, and recovery looks for that.
        if attempt.in_backlog:
            ending.fail_count = self._project.backlog().tasks.get(attempt.task.id, attempt.task).fail_count
            if ending.outcome is Outcome.FAIL:
                ending.fail_count += 1
            if ending.repair:
                self._repo.pin(f"repair/{attempt.task.id}", ending.repair)
            else:
                self._repo.unpin(f"repair/{attempt.task.id}")
        self._journal.save(attempt)

    def _update_evidence(self, attempt: Attempt, ending: Ending) -> None:
        evidence = Evidence(self._project, attempt.id)
        if ending.outcome is not Outcome.PASS:
            shown = f"$ {ending.probe}\n{ending.output}" if ending.probe else ending.output
            evidence.write(FINDINGS, f"{ending.outcome} at {ending.stage}: {ending.reason}\n\n{shown}")
        elif self._settings.evidence_prune_pass:
            evidence.drop_transcripts()

    def _update_history(self, attempt: Attempt, ending: Ending) -> None:
        if task_history.load(self._project, attempt.task.id).last_key == attempt.key:
            return  # This was done before a crash.
        history = task_history.of(self._project, attempt.task)
        history.last_key, history.attempts = attempt.key, attempt.number
        if ending.outcome is Outcome.PASS:
            history.commit, history.verify = attempt.commit, list(attempt.task.verify)
            if history.repair:
                self._repo.unpin(f"repair/{attempt.task.id}")
        else:
            keeps_plan = attempt.has_finished(steps.REVIEW_PLAN) and ending.fail_count < _FAILURES_THAT_END_A_PLAN
            history.plan = attempt.plan if keeps_plan else ""
            history.first_base = attempt.first_base
            history.strays = sorted({*history.strays, *ending.strays})
            history.agent_notes = attempt.agent_notes if ending.repair or history.plan else []
            judged = fingerprints.judged(self._repo, attempt, ending, history.notes, self._events.run)
            rejection = Rejection(ending.outcome, ending.stage, excerpt(ending.reason, 4000), ending.output, judged)
            rejection.probe = ending.probe
            history.rejections = [*history.rejections, rejection][-_REJECTIONS_KEPT:]
        history.repair, history.proposal = ending.repair, ending.proposal
        task_history.save(self._project, attempt.task.id, history)

    def _marked(self, backlog: Backlog, attempt: Attempt, ending: Ending) -> Backlog:
        task = backlog.tasks.get(attempt.task.id)
        if task and ending.outcome is Outcome.PASS:
            return backlog.complete(task.id)
        if not task or task.state != "pending":  # The user has decided about it in the meantime.
            return backlog
        evidence, reason = Evidence(self._project, attempt.id).name, one_line(ending.reason)
        if ending.outcome is Outcome.FAIL:
            backlog = backlog.fail(task.id, ending.fail_count, reason, evidence)
        if needs_the_user(ending.outcome, ending.fail_count, self._settings.max_attempts):
            backlog = backlog.block(task.id, reason, ending.outcome, evidence)
        return backlog

    def _update_progress(self, attempt: Attempt, ending: Ending) -> None:
        path = self._project.progress_file
        heading = f"{ending.outcome} Task {attempt.task.id}: {one_line(attempt.task.title, 100)}"
        progress.append(path, attempt.id, heading, one_line(ending.reason))
        progress.trim(path, self._settings.progress_size, self._settings.progress_keep)
        rewards.write_window(self._project)

    def _emit(self, attempt: Attempt, ending: Ending) -> None:
        self._events.emit(
            EventName.ATTEMPT_END,
            **attempt.full_labels,
            key=attempt.key,
            outcome=ending.outcome,
            stage=ending.stage,
            reason=one_line(ending.reason, 1000),
            fail_count=ending.fail_count,
            flags=attempt.flags,
            proof=attempt.proof,
            notes=attempt.agent_notes,
            review=attempt.review,
            summary=attempt.summary,
            unchecked=attempt.unchecked,
            applied=ending.is_applied or None,
            commit_hash=attempt.commit if ending.outcome is Outcome.PASS else "",
            branch=attempt.branch,
            uncommitted=None if self._settings.commit_on_pass else True,
            evidence_rel=Evidence(self._project, attempt.id).name,
            details=attempt.details,
            **attempt.size,
        )
