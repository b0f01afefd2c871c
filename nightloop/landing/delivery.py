"""Moves the user's branch to checked commits, or holds them back. A crash at any point is completed afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager

from nightloop.attempt.finish import Finisher
from nightloop.landing import destinations
from nightloop.landing.destinations import Branch
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.events import EventName
from nightloop.model.outcome import Ending, Outcome
from nightloop.queries.held_work import HeldWork
from nightloop.queries.readiness import TaskTracker
from nightloop.state.event_log import EventLog
from nightloop.state.journal import Journal, PendingMove
from nightloop.state.project import Project
from nightloop.system import files, reaper


def landed() -> Ending:
    return Ending(Outcome.PASS, stage=steps.LANDING.stage)


class Delivery:
    def __init__(
        self, project: Project, destination: Branch, tracker: TaskTracker, finisher: Finisher, events: EventLog
    ) -> None:
        self.destination = destination
        self.held = HeldWork(project, destination.name, destination.tip)
        self._project, self._tracker, self._finisher, self._events = project, tracker, finisher, events
        self._repo, self._journal = destination.repo, Journal(project)

    def deliver(self, batch: list[Attempt], tip: str) -> bool:
        """Moves the destination to the batch's last commit, along with any held work, or else holds the batch too.

        Returns False if the batch has to be stacked again, because `tip` or the backlog has changed.
        """
        with self.exclusive():
            held = self.held.stack()
            still_open = self._journal.read().attempts
            if tip != held.tip or any(attempt.id not in still_open for attempt in batch):
                return False
            if any(self.why_it_cannot_land(attempt, batch[:position]) for position, attempt in enumerate(batch)):
                return False
            attempts = [*held.attempts, *batch]
            if not attempts:
                return True
            obstacle = self.move(held.root, attempts[-1].commit, batch)
            if obstacle and self.destination.tip() != held.root:  # The user committed at this very moment.
                return False
            if obstacle:
                self._hold(attempts, obstacle)
                return True
            for attempt in attempts:
                with self._project.lock():
                    self._finisher.finish(attempt, landed())
                    self._tracker.landed.note_landing(attempt)
            if any(attempt.held for attempt in attempts):
                self._repo.unpin("held")
            return True

    def why_it_cannot_land(self, attempt: Attempt, ahead: list[Attempt]) -> str:
        """Why it must not land now, behind the attempts `ahead` of it in its batch. Empty if it may."""
        if reason := attempt.why_unwanted(self._project.backlog):
            return reason
        if not attempt.task.depends:
            return ""
        with self._project.lock():
            held = self.held.stack()
            missing = self._tracker.readiness().waits_on(attempt.task)
        # Stale held work is not part of the tip, and counts only once it has been stacked again.
        missing += [stale.task.id for stale in held.stale if stale.task.id in attempt.task.depends]
        missing = [task_id for task_id in missing if all(other.task.id != task_id for other in ahead)]
        return f"Task {missing[0]} is no longer done." if missing else ""

    def move(self, old: str, new: str, attempts: list[Attempt]) -> str:
        """Journals the move, and then makes it. Returns what is in the way, if anything. Call it inside `exclusive`."""
        if obstacle := self.destination.obstacle(old, new):
            return obstacle
        with self._journal.edit() as state:
            state.put(*attempts)
            state.moving = PendingMove(self.destination.kind, self.destination.name, old, new, reaper.TOKEN)
        return self.destination.move(old, new)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps every other thread and process from landing. If the last holder died in a move, completes that."""
        with files.locked(self._project.landing_lock_file):
            if interrupted := self._journal.read().moving:
                self._complete(interrupted)
                self._end_move()
            yield
            self._end_move()

    def _end_move(self) -> None:
        if self._journal.read().moving:
            with self._journal.edit() as state:
                state.moving = None

    def _complete(self, move: PendingMove) -> None:
        if move.token != reaper.TOKEN:
            reaper.clear_after(move.token)
        destination = destinations.of_kind(move.kind, self._repo, move.branch)
        if self._repo.resolve(destination.ref):
            destination.complete_move(move.old, move.new)
        # Closing the move's last attempt also closes the move, so that attempt is finished last.
        for attempt in sorted(self._journal.attempts(), key=lambda attempt: attempt.commit == move.new):
            if attempt.commit and (commit := destination.find(attempt.key, move.old)):
                attempt.commit = commit
                self._finisher.finish_after_crash(attempt, landed())

    def _hold(self, attempts: list[Attempt], obstacle: str) -> None:
        self._repo.pin("held", attempts[-1].commit)
        reason = f"It passed, and waits on {self._repo.refs}held: {obstacle}."
        newly_held = [attempt for attempt in attempts if attempt.held != reason]
        for attempt in attempts:
            attempt.held = reason
            self._repo.pin(f"passed/{attempt.id}", attempt.commit)  # Work held on another branch moves the pin above.
        self._journal.save(*attempts)
        for attempt in newly_held:
            self._events.emit(EventName.HELD, **attempt.labels, reason=reason)
