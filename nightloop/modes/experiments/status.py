"""Where an experiment stands: its readiness and its next action, worked out from the routes. It writes nothing."""

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from nightloop.errors import UserError
from nightloop.model.actions import Action, EditFile, invoke
from nightloop.model.placeholders import Placeholder
from nightloop.model.route import RouteResult
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import fingerprints, stats
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import shown, together
from nightloop.modes.experiments.routes import BUILT_ON, OPEN, Baseline, Classification, Route, RouteHistory
from nightloop.queries.held_work import HeldWork
from nightloop.queries.readiness import TaskTracker
from nightloop.state import run_lock
from nightloop.state.project import Project
from nightloop.system.git import Repo, uncommitted_pin

OPT_IN = f"Agents may not change code yet. Set `allow_write: true` in {boards.NAME}, or pass --allow-write."
_RUN = invoke("experiment", "run", "-i", "10")
_TAKE_BASELINE = invoke("experiment", "baseline")
_EDIT_BOARD = EditFile(boards.NAME)
_GAINS = (RouteResult.KEPT, RouteResult.GAIN)


class NextStep(NamedTuple):
    classification: Classification
    reason: str
    action: Action


class HandBack(NamedTuple):
    """A condition on the board is met, so the experiment goes back to the user."""

    why: str
    is_stuck: bool = False  # It met dead ends, as opposed to its target or its quota.


class ExperimentStatus:
    def __init__(self, project: Project, repo: Repo | None = None, *, tip: str = "", allow_write: bool = False) -> None:
        self.project = project
        self.history = RouteHistory(project)
        self.routes = self.history.routes
        self.board: Board | None = None
        self.problem = ""  # Why the board cannot be used.
        self.fingerprint = self.tree = ""  # Of the code that the next route would start from.
        try:
            self.board = boards.load(project)
            repo = repo or Repo(project.root)
            if tip := tip or self._tip(repo):
                self.fingerprint, self.tree = fingerprints.fingerprint(repo, self.board, tip), repo.tree(tip)
                self._mark_taken_back()
        except UserError as error:
            self.problem = str(error)
        self.allow_write = allow_write or bool(self.board and self.board.allow_write)

    def valid_board(self) -> Board:
        if self.problem or not self.board:
            raise UserError(self.problem)
        return self.board

    @cached_property
    def baselines(self) -> list[Baseline]:
        """Those of the code as it is now, measured as the board now says, within the baseline window."""
        oldest = time.time() - (self.board.baseline_window if self.board else 0)
        now = (self.tree, self.fingerprint)
        return [it for it in self.history.baselines if (it.tree, it.fingerprint) == now and it.at >= oldest]

    @property
    def baseline(self) -> Baseline | None:
        return self.baselines[-1] if self.baselines else None

    @property
    def value(self) -> float | None:
        return stats.centre(self.baseline.values[self.board.metric.name]) if self.baseline and self.board else None

    def is_comparable(self, route: Route) -> bool:
        return bool(route.comparison) and route.details.fingerprint == self.fingerprint

    @property
    def active(self) -> Route | None:
        return next((route for route in reversed(self.routes) if route.result in OPEN), None)

    @property
    def kept(self) -> list[Route]:
        return [route for route in self.routes if route.result is RouteResult.KEPT]

    @property
    def used(self) -> int:
        return sum(route.uses_quota for route in self.routes)

    @property
    def dead_ends(self) -> int:
        """In a row, since the last gain or the user's last reward."""
        streak = takewhile(lambda route: route.result not in BUILT_ON, self._since_last_reward())
        return sum(route.uses_quota and route.result not in OPEN for route in streak)

    def tally(self, routes: list[Route]) -> str:
        """Only the gains that are comparable under the board as it is now are added up."""
        kept = [route for route in routes if route.result is RouteResult.KEPT]
        gains = [route.comparison for route in kept if route.comparison and self.is_comparable(route)]
        total = f", for {together(gains, self.board.metric.unit)}" if gains and self.board else ""
        return f"Kept {len(kept)} of {sum(route.uses_quota for route in routes)}{total}."

    @cached_property
    def hand_back(self) -> HandBack | None:
        if not self.board:
            return None
        metric, target, value = self.board.metric, self.board.target, self.value
        if target is not None and value is not None:
            is_met = value <= target if metric.direction == "lower" else value >= target
            if is_met:
                return HandBack(f"The target is met: {metric.name} is {shown(value, metric.unit)}.")
        if self.used >= self.board.quota:
            return HandBack(f"The quota of {self.board.quota} runs is used. Raise `quota` on the board to go on.")
        if self.dead_ends >= self.board.dead_ends:
            why = f"Dead ends in a row: {self.dead_ends}. Reward the last one to steer, and go on."
            return HandBack(why, is_stuck=True)
        return None

    @property
    def missing_gates(self) -> list[str]:
        gates = {
            "valid_board": not self.problem,
            "baseline": self.baseline,
            "comparable_result": any(map(self.is_comparable, self.routes)),
            "human_reward": self.history.rewards,
            "write_opt_in": self.allow_write,
        }
        return [name for name, is_met in gates.items() if not is_met]

    @cached_property
    def next(self) -> NextStep:
        go_on, ask = Classification.DESIGN_NEXT_EXPERIMENT, Classification.NEEDS_HUMAN_REWARD
        blocked = Classification.BLOCKED_BY_SAFETY
        last, hand_back = self.routes[-1] if self.routes else None, self.hand_back
        if self.problem:
            return NextStep(blocked, self.problem, _EDIT_BOARD)
        if active := self.active:
            if active.result is RouteResult.RUNNING and not run_lock.holder(self.project.state):
                return NextStep(go_on, f"{active.id} was interrupted. The next run goes on with it.", _RUN)
            return NextStep(active.classification, f"{active.id}: {active.label}. {active.why}".strip(), _RUN)
        if self.history.baseline_awaited and not self.baseline:
            return NextStep(Classification.AWAIT_EVAL, "The baseline awaits its result.", _TAKE_BASELINE)
        if last and last.classification in (Classification.INSPECT_RESULT, blocked) and not last.rewards:
            look = invoke("experiment", "status", last.id)
            return NextStep(last.classification, f"{last.id}: {last.label}. {last.why}", look)
        if gain := next((route for route in self._since_last_reward() if route.result in _GAINS), None):
            question = f"Was {gain.id} worth keeping? {gain.why}"
            return NextStep(ask, f"{hand_back.why} {question}" if hand_back else question, reward_action(gain))
        if hand_back:
            return NextStep(ask, hand_back.why, reward_action(last) if last and hand_back.is_stuck else _EDIT_BOARD)
        if last and last.classification is ask:
            return NextStep(ask, f"The planner hands back: {last.why}", reward_action(last))
        if not self.baseline:
            return NextStep(
                go_on, "The code as it is now has no baseline.", _RUN if self.allow_write else _TAKE_BASELINE
            )
        if not self.allow_write:
            return NextStep(blocked, OPT_IN, invoke(*_RUN.arguments, "--allow-write"))
        return NextStep(go_on, "Ready for the next route.", _RUN)

    def readiness(self) -> dict[str, Any]:
        missing = self.missing_gates
        can_observe = not {"valid_board", "baseline"} & set(missing)
        can_advise = can_observe and not {"comparable_result", "human_reward"} & set(missing)
        can_write = can_observe and self.allow_write
        abilities = {"observe": can_observe, "advise": can_advise, "write": can_write}
        able_to = ", ".join(verb for verb, is_able in abilities.items() if is_able)
        judgment = f"Ready to {able_to}." if able_to else "Not ready."
        return {
            "classification": self.next.classification.value,
            "read_only_observer_ready": can_observe,
            "decision_advisor_ready": can_advise,
            "write_controller_ready": can_write,
            "missing_gates": missing,
            "review_judgment": f"{judgment} {self.next.reason}",
            "next_handoff_condition": self._when_it_hands_back(),
        }

    def _since_last_reward(self) -> Iterator[Route]:
        """Newest first."""
        return takewhile(lambda route: not route.rewards, reversed(self.routes))

    def _mark_taken_back(self) -> None:
        """A gain that the user has reverted, or left on another branch, is no progress here."""
        if committed := [route for route in self.kept if route.commit]:
            tracker = TaskTracker(self.project)
            readiness = tracker.readiness()
            for route in committed:
                if not readiness.location(tracker.log.attempts[route.attempt_id]).is_here:
                    route.result = RouteResult.TAKEN_BACK

    def _tip(self, repo: Repo) -> str:
        """Passed work may be uncommitted or held, and the next route builds on that too."""
        branch, tip = repo.branch(), repo.resolve("HEAD")
        if not self.project.settings().commit_on_pass:
            tip = repo.pinned(uncommitted_pin(branch)) or tip
        return HeldWork(self.project, branch, lambda: tip).tip()

    def _when_it_hands_back(self) -> str:
        if not self.board:
            return "The board is valid."
        if self.hand_back:
            return self.hand_back.why
        metric, target = self.board.metric, self.board.target
        conditions = [] if target is None else [f"{metric.name} reaches {shown(target, metric.unit)}"]
        conditions.append(f"{self.board.quota} runs are used (now {self.used})")
        conditions.append(f"{self.board.dead_ends} routes in a row gain nothing (now {self.dead_ends})")
        if in_words := self.board.hand_back_when.rstrip("."):
            conditions.append(in_words)
        return f"Hands back when {', or '.join(conditions)}."


def reward_action(route: Route) -> Action:
    likely = "positive" if route.result in _GAINS else "neutral"
    reason = ("--reason-summary", Placeholder.REASON)
    return invoke("reward", route.id, "--decision", "continue", "--reward", likely, *reason)
