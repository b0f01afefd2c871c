"""`experiment run`: a baseline, then one route after another until it is time to hand back."""

import math
import time
from collections.abc import Callable
from typing import NoReturn

from nightloop.attempt.start import open_attempt
from nightloop.checks.result import failure
from nightloop.errors import EXIT_NEEDS_USER, UserError, command
from nightloop.model import steps
from nightloop.model.attempt import ExperimentAttempt
from nightloop.model.events import EventName, RunStatus
from nightloop.model.exceptions import NoAnswer, StopRun
from nightloop.model.route import RouteDetails, RouteResult
from nightloop.model.steps import Mode
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import fingerprints, prompt_values, record_files, stats
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import BASELINE, shown
from nightloop.modes.experiments.measurement import Measurement, MeasurementFailed
from nightloop.modes.experiments.routes import Route
from nightloop.modes.experiments.status import OPT_IN, ExperimentStatus
from nightloop.modes.experiments.steps import stop_to_await
from nightloop.run import preflight, session
from nightloop.run.runtime import Runtime
from nightloop.run.unanswered_calls import UnansweredCalls
from nightloop.state import control
from nightloop.system import process
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import excerpt

_STALE_RETRIES = 3  # In one run, on top of its iterations.


class ExperimentRun:
    def __init__(self, runtime: Runtime, *, allow_write: bool = False) -> None:
        self._runtime, self._allow_write = runtime, allow_write
        self._project, self._events, self._tip = runtime.project, runtime.events, runtime.delivery.held.tip
        self._unanswered = UnansweredCalls(runtime.project, runtime.settings, runtime.events)

    def run(self, iterations: float, *, deadline: float = math.inf, allow_red: bool = False) -> int:
        return self._session(lambda: self._try_routes(iterations, allow_red), deadline)

    def baseline(self) -> int:
        """Measures the branch as it is. No agent runs, and nothing changes."""

        def measure() -> StopRun:
            require_confinement(self._runtime.sandbox)
            self._take_baseline(self._status())
            return StopRun(f"The baseline is recorded. See `{command('experiment status')}`.", 0, RunStatus.DONE)

        return self._session(measure, math.inf)

    def _session(self, work: Callable[[], StopRun], deadline: float) -> int:
        boards.load(self._project)  # So that a mistake on the board is reported before a run is recorded.
        end = session.session(self._runtime, work, deadline=deadline, kind=Mode.EXPERIMENT)
        record_files.write_run(self._status(), self._events.run, end)
        return end.code

    def _try_routes(self, iterations: float, allow_red: bool) -> NoReturn:
        self._preflight(allow_red)
        retries = _STALE_RETRIES
        while True:
            self._obey_controls()
            status = self._status()  # Read again for each route, so that edits and rewards count during a run.
            board = status.valid_board()
            record_files.write_routes(status)
            attempt = next((it for it in status.history.open_attempts if not it.held), None)
            stale = _stale_route(status)
            if attempt:
                self._events.emit(EventName.TASK_RESUMED, **attempt.full_labels)
                if attempt.route.rules != fingerprints.rules(board):
                    attempt.repeat(steps.MEASURE)  # That step will find it stale.
            elif stale and retries:
                retries -= 1
                attempt = self._open_attempt(status, stale)
            else:
                self._stop_if_due(status, iterations)
                iterations -= 1
                attempt = self._open_attempt(status, stale)
            self._work_on(attempt)

    def _preflight(self, allow_red: bool) -> None:
        status = self._status()
        board = status.valid_board()
        if status.allow_write:
            preflight.check_the_machine(self._runtime, Mode.EXPERIMENT)
            preflight.rehearse(self._runtime, Mode.EXPERIMENT, allow_red=allow_red)
            self._require_sound(board)
            if self._runtime.deliver_held_work():
                status = self._status()
        else:
            require_confinement(self._runtime.sandbox)
        if not status.baseline and not status.history.open_attempts:
            self._take_baseline(status)
        if not status.allow_write:
            raise StopRun(OPT_IN, EXIT_NEEDS_USER, RunStatus.HANDED_BACK)

    def _require_sound(self, board: Board) -> None:
        runtime = self._runtime
        fingerprints.require_listed_files(runtime.repo, board, self._tip())
        if not (board.verify or runtime.settings.checks):
            self._events.notice(
                "Only the critic checks that the code still works. Add `verify:` to the board, or LOOP_CHECK."
            )
        with runtime.pool.take() as workspace:
            if red := failure(runtime.checks.run(workspace, self._tip(), [board.verify])):
                raise UserError(f"The board's verify fails before any change: {red.reason} Fix that, and run again.")

    def _take_baseline(self, status: ExperimentStatus) -> None:
        runtime, board, tip = self._runtime, status.valid_board(), self._tip()
        tree, fingerprint = runtime.repo.tree(tip), fingerprints.fingerprint(runtime.repo, board, tip)
        name = f"B{len(status.history.baselines) + 1}-{tree[:8]}-{fingerprint}"
        with runtime.pool.take() as workspace, self._events.timed(steps.MEASURE):
            measurement = Measurement(
                runtime.checks, self._events, workspace, board, name, fingerprint, {BASELINE: tip}, {}
            )
            try:
                is_complete = measurement.take()
            except MeasurementFailed as failed:
                raise UserError(
                    f"{failed}\n{excerpt(failed.output, 2000).rstrip()}\n"
                    f"It runs on the committed files only. Fix that or {boards.NAME}, and run again."
                ) from failed
        if not is_complete:
            raise stop_to_await(self._events, "The baseline")
        values, metric = measurement.samples()[BASELINE], board.metric
        text = f"{metric.name} is {shown(stats.centre(values[metric.name]), metric.unit)}"
        self._events.emit(
            EventName.BASELINE, owner=Mode.EXPERIMENT, tree=tree, fingerprint=fingerprint, values=values, text=text
        )

    def _open_attempt(self, status: ExperimentStatus, stale: Route | None) -> ExperimentAttempt:
        self._runtime.stop.check()
        board = status.valid_board()
        task = prompt_values.task(board, status.history.next_id, stale.name if stale else prompt_values.UNNAMED)
        route = RouteDetails(time.time(), fingerprints.rules(board), repeats_route=stale.id if stale else "")
        return open_attempt(self._project, self._events, ExperimentAttempt, task, self._runtime.branch, route=route)

    def _work_on(self, attempt: ExperimentAttempt) -> None:
        try:
            self._runtime.work_on(attempt)
        except NoAnswer as error:
            self._unanswered.note_no_answer(attempt.id, error)
            if not self._unanswered.wait_out():
                raise StopRun(f"{error} The route stays open. Check the CLI, and run again.") from error
        else:
            self._unanswered.note_attempt_finished()

    def _stop_if_due(self, status: ExperimentStatus, iterations: float) -> None:
        this_run = [route for route in status.routes if route.run == self._events.run]
        tally, hand_back, active = status.tally(this_run), status.hand_back, status.active
        if this_run and this_run[-1].result is RouteResult.QUESTION:
            raise StopRun(f"{tally} The planner hands back: {this_run[-1].why}", EXIT_NEEDS_USER, RunStatus.HANDED_BACK)
        if active and (hand_back or iterations < 1):
            raise StopRun(f"{tally} {active.id} needs you. {active.why}", EXIT_NEEDS_USER, RunStatus.HANDED_BACK)
        if hand_back:
            raise StopRun(
                f"{tally} {hand_back.why}", EXIT_NEEDS_USER if hand_back.is_stuck else 0, RunStatus.HANDED_BACK
            )
        if iterations < 1:
            raise StopRun(f"{tally} Run again to go on.", 0, RunStatus.ITERATIONS)

    def _obey_controls(self) -> None:
        while (controls := control.read(self._project)).paused and not controls.stop:
            process.sleep(1)
        if controls.stop:
            raise StopRun("Stopped, as you asked.", 0, RunStatus.STOPPED)

    def _status(self) -> ExperimentStatus:
        return ExperimentStatus(self._project, self._runtime.repo, tip=self._tip(), allow_write=self._allow_write)


def _stale_route(status: ExperimentStatus) -> Route | None:
    """One that went stale with a finished change, and has not been taken up again."""
    taken_up = {route.details.repeats_route for route in status.routes}
    stale = (route for route in status.routes if route.result is RouteResult.STALE and route.id not in taken_up)
    return next((route for route in stale if route.attempt_id and route.details.candidate), None)
