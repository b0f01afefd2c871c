"""The merge queue: replay each change on the tip, test the combined tree, and deliver it.

The first task to enter the queue lands every waiting task as one batch.
"""

import threading

from nightloop.attempt import clashes, unexpected_errors
from nightloop.attempt.finish import Finisher
from nightloop.landing.batch_checks import BatchChecks, BatchFailure
from nightloop.landing.delivery import Delivery, landed
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import EndedAt, Ending, Outcome, Proposal
from nightloop.state import task_history
from nightloop.state.event_log import EventLog
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.tamper_guard import StateChanged
from nightloop.system import merging
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.pool import Pool


class MergeQueue:
    def __init__(
        self,
        project: Project,
        pool: Pool,
        delivery: Delivery,
        checks: BatchChecks,
        finisher: Finisher,
        events: EventLog,
    ) -> None:
        self._project, self._pool, self._delivery, self._checks = project, pool, delivery, checks
        self._finisher, self._events = finisher, events
        self._destination, self._repo = delivery.destination, delivery.destination.repo
        self._turn_ended = threading.Condition()
        self._waiting: list[Attempt] = []
        self._landing: list[Attempt] | None = None  # The batch that a thread is landing now.
        self._restacked: set[int] = set()  # The stale held attempts that this batch has taken in.

    def land(self, attempt: Attempt) -> None:
        """Returns once the attempt is finished or held."""
        self._take_a_turn(attempt)

    def retry_held_work(self) -> None:
        """Every batch carries the held work along, so an empty batch delivers just that."""
        self._take_a_turn(None)

    def _take_a_turn(self, attempt: Attempt | None) -> None:
        with self._events.timed(steps.LANDING, attempt):
            batch = self._wait_for_turn(attempt)
            if batch is None:
                return
            try:
                with self._pool.take() as workspace:
                    self._land(batch, workspace)
            finally:
                with self._turn_ended:
                    self._landing = None
                    self._turn_ended.notify_all()

    def _wait_for_turn(self, attempt: Attempt | None) -> list[Attempt] | None:
        """The batch for this thread to land, or None if another thread's batch has dealt with the attempt."""
        with self._turn_ended:
            if attempt:
                self._waiting.append(attempt)
            while True:
                if attempt and attempt not in (*self._waiting, *(self._landing or ())):
                    return None
                if self._landing is None:
                    self._landing, self._waiting, self._restacked = self._waiting, [], set()
                    return self._landing
                self._turn_ended.wait()

    def _land(self, batch: list[Attempt], workspace: Workspace) -> None:
        is_second_try = False
        while True:
            tip = self._delivery.held.tip()
            batch = [*self._take_stale_held_work(), *batch]
            try:
                batch = self._stack(batch, tip)
                failed = self._checks.run(batch, tip, workspace) if batch else None
            except StateChanged as changed:
                for attempt in batch:
                    self._finisher.finish(attempt, Ending(Outcome.VOID, str(changed), EndedAt.STATE_FILES))
                return
            except Exception as error:
                if not unexpected_errors.is_one(error):
                    raise
                unexpected_errors.start_afresh(workspace, tip)
                # If no commit can be made, as with a signing key that has locked, this raises and stops the run.
                self._destination.make_commit(self._repo.tree(tip), tip, "Probe")
                if not is_second_try:  # The cause may have been in the workspace, or temporary.
                    is_second_try = True
                    continue
                if len(batch) > 1:
                    self._land_in_halves(batch, workspace)
                else:
                    self._finisher.finish(
                        batch[0], unexpected_errors.ending(self._project, batch[0], steps.LANDING, error)
                    )
                return
            if failed and len(batch) > 1:
                self._land_in_halves(batch, workspace)
            elif failed and failed.broken:
                self._reject_or_ask(batch[0], tip, failed)
            elif failed:
                self._reject(batch[0], tip, f"With the branch's tip, {failed.reason}", failed.output)
            elif self._delivery.deliver(batch, tip):
                self._restacked -= {attempt.id for attempt in batch}
                workspace.builds_landed(self._destination.tip())
            else:
                continue  # The branch or the backlog changed during the checks, so the batch is stacked again.
            return

    def _land_in_halves(self, batch: list[Attempt], workspace: Workspace) -> None:
        middle = len(batch) // 2
        self._land(batch[:middle], workspace)
        self._land(batch[middle:], workspace)

    def _take_stale_held_work(self) -> list[Attempt]:
        """Held work that the branch has moved away from is stacked again, ahead of the work that was built on it."""
        stale = [attempt for attempt in self._delivery.held.stack().stale if attempt.id not in self._restacked]
        self._restacked |= {attempt.id for attempt in stale}
        return stale

    def _stack(self, batch: list[Attempt], tip: str) -> list[Attempt]:
        """Builds a commit for each attempt on top of the one before, and finishes those that cannot go there."""
        still_open = Journal(self._project).read().attempts
        stacked: list[Attempt] = []
        for attempt in batch:
            if attempt.id in still_open and self._put_on(attempt, tip, stacked):
                tip = attempt.commit
                self._repo.pin("landing", tip)  # No branch has it yet, so a `git gc` during the checks would delete it.
                stacked.append(attempt)
        return stacked

    def _put_on(self, attempt: Attempt, tip: str, ahead: list[Attempt]) -> bool:
        """Makes the attempt's commit on `tip`, or else finishes the attempt and returns False."""
        repo, stage = self._repo, steps.LANDING.stage
        if attempt.held and (merged_by_user := self._destination.find(attempt.key, attempt.parent)):
            attempt.commit = merged_by_user
            ending = landed()
        elif reason := self._delivery.why_it_cannot_land(attempt, ahead):
            ending = Ending(Outcome.VOID, reason, stage, repair=attempt.snapshot)
        elif not attempt.lands_on_newer_tip and repo.tree(tip) != repo.tree(attempt.base):
            ending = Ending(Outcome.VOID, "The branch has moved since it was measured.", stage)
        else:
            tree, conflicts = merging.merge(repo, attempt.snapshot, tip)
            if conflicts:
                self._finisher.finish(attempt, clashes.for_conflicts(self._project, repo, attempt, tip, conflicts))
                return False
            if tree != repo.tree(tip):
                attempt.parent, attempt.branch = tip, self._destination.name
                attempt.commit = self._destination.make_commit(tree, tip, attempt.message)
                return True
            ending = Ending(
                Outcome.NO_CHANGE, "The branch already has the same change. Was it finished by that?", stage
            )
        self._finisher.finish(attempt, ending)
        return False

    def _reject_or_ask(self, attempt: Attempt, tip: str, failed: BatchFailure) -> None:
        """A change that breaks an earlier verify even after a repair may be meant to. Only the user knows."""
        stage = EndedAt.EARLIER_VERIFY
        if any(earlier.stage == stage for earlier in task_history.of(self._project, attempt.task).rejections):
            reason = f"Is it meant to break the verify of an earlier task? {failed.reason}"
            proposal = Proposal(breaks=list(failed.broken))
            ending = Ending(Outcome.BLOCKED, reason, stage, failed.output, attempt.snapshot, proposal)
            self._finisher.finish(attempt, ending)
        else:
            reason = (
                f"It breaks the verify of an earlier task that changed the same files. {failed.reason}\n"
                "Make that pass too. If this task cannot be done without breaking it, leave the change as it is, "
                "and the owner will be asked."
            )
            self._reject(attempt, tip, reason, failed.output, stage)

    def _reject(self, attempt: Attempt, tip: str, reason: str, output: str, stage: str = steps.LANDING.stage) -> None:
        self._finisher.finish(attempt, clashes.ending(self._project, attempt, tip, reason, output, stage))
