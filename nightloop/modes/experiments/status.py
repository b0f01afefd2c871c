"""Where an experiment stands: its readiness and next action, computed from the evidence. It writes nothing."""

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from nightloop.errors import UserError, command
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import fingerprints, stats
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import shown, together
from nightloop.modes.experiments.routes import OPEN, UNCOUNTED, Baseline, Route, RouteHistory
from nightloop.queries.landed import still_on
from nightloop.state import run_lock
from nightloop.state.project import Project
from nightloop.system.git import Repo, uncommitted_pin

ACTIONS = {
    "await_eval": "wait",
    "inspect_result": "inspect",
    "design_next_experiment": "run",
    "needs_human_reward": "ask_user",
    "blocked_by_safety": "block",
}
RUN = "experiment run -i 10"
EDIT = f"${{EDITOR:-vi}} {boards.NAME}"
OPT_IN = f"Agents may not change code yet. Set `allow_write: true` in {boards.NAME}, or pass --allow-write."
_CLOCK_SLACK = 86_400


class Next(NamedTuple):
    classification: str
    reason: str
    command: str

    @property
    def action(self) -> str:
        return ACTIONS[self.classification]


class HandBack(NamedTuple):
    kind: str = ""  # the condition for handing back that is met, if any
    why: str = ""


class ExperimentStatus:
    def __init__(self, project: Project, repo: Repo | None = None, *, tip: str = "", allow_write: bool = False) -> None:
        self.project = project
        self.ledger = RouteHistory(project)
        self.trials = self.ledger.trials
        self.board: Board | None = None
        self.problem = self.fingerprint = ""
        self.tree = ""
        try:
            self.board = boards.load(project)
            repo = repo or Repo(project.root)
            if tip := tip or self._tip(repo):
                self.fingerprint, self.tree = fingerprints.fingerprint(repo, self.board, tip), repo.tree(tip)
                self._notice_reverts(repo, tip)
        except UserError as error:
            self.problem = str(error)
        self.allow_write = allow_write or bool(self.board and self.board.allow_write)

    def valid_board(self) -> Board:
        if self.problem or not self.board:
            raise UserError(self.problem)
        return self.board

    @cached_property
    def baselines(self) -> list[Baseline]:
        """Of the code as it is now, measured as the board now says, within the baseline window."""
        oldest = time.time() - (self.board.baseline_window if self.board else 0)
        now = (self.tree, self.fingerprint)
        return [it for it in self.ledger.baselines if (it.tree, it.fingerprint) == now and it.at >= oldest]

    @property
    def baseline(self) -> Baseline | None:
        return self.baselines[-1] if self.baselines else None

    @property
    def value(self) -> float | None:
        return stats.centre(self.baseline.values[self.board.metric.name]) if self.baseline and self.board else None

    def is_comparable(self, trial: Route) -> bool:
        return bool(trial.comparison) and trial.details["fingerprint"] == self.fingerprint

    @property
    def active(self) -> Route | None:
        return next((trial for trial in reversed(self.trials) if trial.result in OPEN), None)

    @property
    def kept(self) -> list[Route]:
        return [trial for trial in self.trials if trial.result == "kept"]

    @property
    def used(self) -> int:
        return sum(map(_counts, self.trials))

    @property
    def dead_ends(self) -> int:
        """In a row, since the last gain or the user's last word."""
        streak = takewhile(lambda it: it.result not in ("kept", "held"), self._unjudged())
        return sum(_counts(trial) and trial.result not in OPEN for trial in streak)

    def tally(self, trials: list[Route]) -> str:
        """Only gains that are comparable with the board as it is now are added up."""
        kept = [it for it in trials if it.result == "kept"]
        gains = [it.comparison for it in kept if it.comparison and self.is_comparable(it)]
        total = f", for {together(gains, self.board.metric.unit)}" if gains and self.board else ""
        return f"Kept {len(kept)} of {sum(map(_counts, trials))}{total}."

    @cached_property
    def hand_back(self) -> HandBack:
        if not self.board:
            return HandBack()
        metric, target, value = self.board.metric, self.board.target, self.value
        sign = -1 if metric.direction == "lower" else 1
        if target is not None and value is not None and sign * value >= sign * target:
            return HandBack("target", f"The target is met: {metric.name} is {shown(value, metric.unit)}.")
        if self.used >= self.board.quota:
            why = f"The quota of {self.board.quota} runs is used. Raise `quota` on the board to go on."
            return HandBack("quota", why)
        if self.dead_ends >= self.board.dead_ends:
            why = f"Dead ends in a row: {self.dead_ends}. Reward the last one to steer, and go on."
            return HandBack("dead_ends", why)
        return HandBack()

    @property
    def missing_gates(self) -> list[str]:
        gates = {
            "valid_board": not self.problem,
            "baseline": self.baseline,
            "comparable_result": any(map(self.is_comparable, self.trials)),
            "human_reward": self.ledger.rewards,
            "write_opt_in": self.allow_write,
        }
        return [name for name, met in gates.items() if not met]

    @cached_property
    def next(self) -> Next:
        last, run = self.trials[-1] if self.trials else None, command(RUN)
        if self.problem:
            return Next("blocked_by_safety", self.problem, EDIT)
        if active := self.active:
            if active.result == "running" and not run_lock.holder(self.project.state):
                return Next(
                    "design_next_experiment", f"{active.id} was interrupted. The next run goes on with it.", run
                )
            return Next(active.classification, f"{active.id}: {active.words}. {active.why}".strip(), run)
        if self.ledger.baseline_awaited and not self.baseline:
            return Next("await_eval", "The baseline awaits its result.", command("experiment baseline"))
        if last and last.classification in ("inspect_result", "blocked_by_safety") and not last.rewards:
            look = command(f"experiment status {last.id}")
            return Next(last.classification, f"{last.id}: {last.words}. {last.why}", look)
        if gain := next((it for it in self._unjudged() if it.result in ("kept", "gain")), None):
            reason = f"{self.hand_back.why} Was {gain.id} worth keeping? {gain.why}"
            return Next("needs_human_reward", reason.strip(), reward_command(gain))
        if kind := self.hand_back.kind:
            return Next(
                "needs_human_reward", self.hand_back.why, reward_command(last) if last and kind == "dead_ends" else EDIT
            )
        if last and last.classification == "needs_human_reward":
            return Next("needs_human_reward", f"The planner hands back: {last.why}", reward_command(last))
        if not self.baseline:
            reason = "The code as it is now has no baseline."
            return Next("design_next_experiment", reason, run if self.allow_write else command("experiment baseline"))
        if not self.allow_write:
            return Next("blocked_by_safety", OPT_IN, f"{run} --allow-write")
        return Next("design_next_experiment", "Ready for the next route.", run)

    def readiness(self) -> dict[str, Any]:
        missing = self.missing_gates
        observer = not {"valid_board", "baseline"} & set(missing)
        advisor = observer and not {"comparable_result", "human_reward"} & set(missing)
        writer = observer and self.allow_write
        may = [word for word, ready in (("observe", observer), ("advise", advisor), ("write", writer)) if ready]
        judgment = f"Ready to {', '.join(may)}." if may else "Not ready."
        return {
            "classification": self.next.classification,
            "read_only_observer_ready": observer,
            "decision_advisor_ready": advisor,
            "write_controller_ready": writer,
            "missing_gates": missing,
            "review_judgment": f"{judgment} {self.next.reason}",
            "next_handoff_condition": self._handoff(),
        }

    def _unjudged(self) -> Iterator[Route]:
        """The routes since the last one that has a reward, newest first."""
        return takewhile(lambda trial: not trial.rewards, reversed(self.trials))

    def _notice_reverts(self, repo: Repo, tip: str) -> None:
        """A gain that the user has reverted, or left on another branch, is no progress here."""
        if committed := [trial for trial in self.kept if trial.commit]:
            first = min(trial.details["claimed"] for trial in committed)
            present = still_on(repo, f"--since=@{first - _CLOCK_SLACK:.0f}", tip)
            for trial in committed:
                if trial.key not in present:
                    trial.result = "taken_back"

    def _tip(self, repo: Repo) -> str:
        """Passed work may wait on a private ref, where the next attempt builds on it."""
        commits = [repo.resolve("HEAD")]
        if not self.project.settings().commit_on_pass:
            commits.append(repo.pinned(uncommitted_pin(repo.branch())) or commits[0])
        for record in self.ledger.records:
            if record.held and record.parent == commits[-1]:
                commits.append(record.commit)
        return commits[-1]

    def _handoff(self) -> str:
        if not self.board:
            return "The board is valid."
        metric, target = self.board.metric, self.board.target
        conditions = [
            *([f"{metric.name} reaches {shown(target, metric.unit)}"] if target is not None else []),
            f"{self.board.quota} runs are used (now {self.used})",
            f"{self.board.dead_ends} routes in a row gain nothing (now {self.dead_ends})",
            *filter(None, [self.board.hand_back_when.rstrip(".")]),
        ]
        return self.hand_back.why or f"Hands back when {', or '.join(conditions)}."


def _counts(trial: Route) -> bool:
    return bool(trial.loop) and trial.result not in UNCOUNTED


def reward_command(trial: Route) -> str:
    likely = "positive" if trial.result in ("kept", "gain") else "neutral"
    return command(f'reward {trial.id} --decision continue --reward {likely} --reason-summary "why"')
