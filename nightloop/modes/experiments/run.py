"""`experiment run`: a baseline, then one route after another until it is time to hand back."""

import time
from collections.abc import Callable
from typing import NoReturn

from nightloop.attempt.context import Work, claim
from nightloop.attempt.pipeline import attempt
from nightloop.checks.runner import failure
from nightloop.errors import EXIT_NEEDS_USER, UserError, command
from nightloop.landing.queue import MergeQueue
from nightloop.model.exceptions import Halt, Parked
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import fingerprints, prompt_values, record_files, stats
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import BASELINE, shown
from nightloop.modes.experiments.measurement import Failed, Measurement
from nightloop.modes.experiments.routes import OWNER, Route
from nightloop.modes.experiments.status import OPT_IN, ExperimentStatus
from nightloop.modes.experiments.steps import NotYet, Steps
from nightloop.queries import held_work
from nightloop.run import preflight, session
from nightloop.run.runtime import Night
from nightloop.run.scheduler import sit_out
from nightloop.state import control
from nightloop.state.event_log import Event
from nightloop.state.journal import Record
from nightloop.system import process
from nightloop.system.text import excerpt

_STALE_RETRIES = 3  # in one run, on top of its iterations


class Driver:
    def __init__(self, night: Night, *, allow_write: bool = False) -> None:
        self._night, self._allow_write = night, allow_write
        self._lane = MergeQueue(night)
        self._waits = 0

    def run(self, iterations: float, *, deadline: float = float("inf"), allow_red: bool = False) -> int:
        return self._session(lambda: self._work(iterations, allow_red), deadline)

    def baseline(self) -> int:
        """Measures the branch as it is. No agent runs, and nothing changes."""

        def observe() -> Halt:
            self._night.sandbox.probe()
            self._take_baseline(*self._look())
            return Halt(f"The baseline is recorded. See `{command('experiment status')}`.", 0, "done")

        return self._session(observe, float("inf"))

    def _session(self, body: Callable[[], Halt], deadline: float) -> int:
        night = self._night
        boards.load(night.project)
        ends: list[Event] = []
        night.events.subscribers.append(lambda event: ends.append(event) if "exit_code" in event else None)
        code = session.session(night, body, deadline=deadline, kind="experiment")
        record_files.write_run(self._standing(), ends[-1])
        return code

    def _work(self, iterations: float, allow_red: bool) -> NoReturn:
        self._prepare(allow_red)
        retries = _STALE_RETRIES
        while True:
            self._heed_the_user()
            standing, board = self._look()
            record_files.write_trials(standing)
            record = next((it for it in standing.ledger.records if not it.held), None)
            if record:
                labels = {"task_name": record.task.title, "attempt": record.number, "owner": OWNER}
                self._night.events.emit("task_resumed", **record.labels, **labels)
            elif (stale := _stale(standing)) and retries:
                retries -= 1
                record = self._claim(standing, board, stale)
            else:
                self._stop_if_due(standing, iterations)
                iterations -= 1
                record = self._claim(standing, board, stale)
            self._try(record, Steps(standing, board))

    def _prepare(self, allow_red: bool) -> None:
        """All that can stop the night, before anything is spent."""
        night = self._night
        standing, board = self._look()
        if standing.allow_write:
            preflight.rehearse(night, list(dict.fromkeys(["planner", *night.stages])), allow_red=allow_red)
            self._require_sound(board)
            if any(record.held for record in night.journal.records()):
                with night.pool.take() as workspace:
                    self._lane.land([], workspace)
                standing, board = self._look()
        else:
            night.sandbox.probe()
        if not standing.baseline and not standing.ledger.records:
            self._take_baseline(standing, board)
        if not standing.allow_write:
            raise Halt(OPT_IN, EXIT_NEEDS_USER, "handed_back")

    def _require_sound(self, board: Board) -> None:
        night = self._night
        fingerprints.require_listed_files(night.repo, board, held_work.tip(night))
        if not (board.verify or night.settings.check):
            night.notice("Only the critic checks that the code still works. Add `verify:` to the board, or LOOP_CHECK.")
        with night.pool.take() as workspace:
            if red := failure(night.verifier.run(workspace, held_work.tip(night), [board.verify])):
                raise UserError(f"The board's verify fails before any change: {red.reason} Fix that, and run again.")

    def _take_baseline(self, standing: ExperimentStatus, board: Board) -> None:
        night, tip = self._night, held_work.tip(self._night)
        tree, fingerprint = night.repo.tree(tip), fingerprints.fingerprint(night.repo, board, tip)
        name = f"B{len(standing.ledger.baselines) + 1}-{tree[:8]}-{fingerprint}"
        with night.pool.take() as workspace, night.events.stage("measure"):
            measurement = Measurement(night, workspace, board, name, fingerprint, {BASELINE: tip}, {})
            try:
                complete = measurement.take()
            except Failed as failed:
                raise UserError(
                    f"{failed}\n{excerpt(failed.output, 2000).rstrip()}\n"
                    f"It runs on the committed files only. Fix that or {boards.NAME}, and run again."
                ) from failed
        if not complete:
            self._await("The baseline")
        values, metric = measurement.samples()[BASELINE], board.metric
        text = f"{metric.name} is {shown(stats.centre(values[metric.name]), metric.unit)}"
        night.events.emit("baseline", owner=OWNER, tree=tree, fingerprint=fingerprint, values=values, text=text)

    def _claim(self, standing: ExperimentStatus, board: Board, stale: Route | None) -> Record:
        self._night.agents.check_may_go_on()
        task = prompt_values.task(board, standing.ledger.next_id, stale.route if stale else prompt_values.UNNAMED)
        notes = {"claimed": time.time(), "rules": fingerprints.rules(board), **({"again": stale.id} if stale else {})}
        record = claim(self._night, task, OWNER, listed=False, **notes)
        assert record  # the run lock is ours, and the id is new
        return record

    def _try(self, record: Record, steps: Steps) -> None:
        if record.extra["rules"] != fingerprints.rules(steps.board) and "measure" in record.finished:
            record.finished.remove("measure")  # which finds it stale
        try:
            with self._night.pool.take() as workspace:
                attempt(Work(self._night, record, workspace), self._lane, steps.all())
        except NotYet:
            self._await(record.task.id, **record.labels)
        except Parked as parked:
            if not sit_out(self._night, self._waits):
                raise Halt(f"{parked} The route stays open. Check the CLI, and run again.") from parked
            self._waits += 1
        else:
            self._waits = 0

    def _await(self, what: str, **labels: object) -> NoReturn:
        self._night.events.emit("await_eval", owner=OWNER, **labels)
        advice = f"Run again to collect it, or hand it in with `{command('experiment record')}`."
        raise Halt(f"{what} has no result yet. {advice}", 0, "await_eval")

    def _stop_if_due(self, standing: ExperimentStatus, iterations: float) -> None:
        ours = [trial for trial in standing.trials if trial.run == self._night.events.run]
        tally = standing.tally(ours)
        kind, why = standing.hand_back
        if ours and ours[-1].result == "question":
            raise Halt(f"{tally} The planner hands back: {ours[-1].why}", EXIT_NEEDS_USER, "handed_back")
        if standing.active and (kind or iterations < 1):
            raise Halt(f"{tally} {standing.active.id} needs you. {standing.active.why}", EXIT_NEEDS_USER, "handed_back")
        if kind:
            raise Halt(f"{tally} {why}", EXIT_NEEDS_USER if kind == "dead_ends" else 0, "handed_back")
        if iterations < 1:
            raise Halt(f"{tally} Run again to go on.", 0, "iterations")

    def _heed_the_user(self) -> None:
        while (wishes := control.read(self._night.project)).paused and not wishes.stop:
            process.sleep(1)
        if wishes.stop:
            raise Halt("Stopped, as you asked.", 0, "stopped")

    def _standing(self) -> ExperimentStatus:
        night = self._night
        return ExperimentStatus(night.project, night.repo, tip=held_work.tip(night), allow_write=self._allow_write)

    def _look(self) -> tuple[ExperimentStatus, Board]:
        """Read again before each route, so that edits and rewards count during a run."""
        standing = self._standing()
        return standing, standing.valid_board()


def _stale(standing: ExperimentStatus) -> Route | None:
    """A route that went stale, and has not been taken up again."""
    taken_up = {trial.details.get("again") for trial in standing.trials}
    stale = (trial for trial in standing.trials if trial.result == "stale" and trial.id not in taken_up)
    return next((trial for trial in stale if trial.loop and "candidate" in trial.details), None)
