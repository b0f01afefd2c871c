"""An experiment's attempt: a task's steps, with a hypothesis before them and a measurement after."""

import time
from dataclasses import dataclass

from nightloop.attempt import agent_steps, check_steps
from nightloop.attempt.context import Work
from nightloop.attempt.pipeline import OPENING, Step
from nightloop.backlog.scope import covers
from nightloop.model.exceptions import Ended, Halt
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import evaluation, fingerprints, prompt_values
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import BASELINE, CANDIDATE
from nightloop.modes.experiments.measurement import Failed, Measurement
from nightloop.modes.experiments.routes import DEAD_ENDS, RouteHistory
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.queries import held_work
from nightloop.state.evidence import DIFF, PLAN
from nightloop.system.text import excerpt, some
from nightloop.system.workspace import hooks


class NotYet(Exception):
    """The evaluation has no answer so far. The attempt stays open."""


@dataclass
class Steps:
    standing: ExperimentStatus
    board: Board

    def all(self) -> list[Step]:
        return [
            *OPENING,
            self.propose,
            agent_steps.review_plan,
            agent_steps.implement,
            agent_steps.snapshot,
            self.spare_the_measuring,
            check_steps.gate,
            self.refuse_repeat,
            check_steps.commit_hooks,
            check_steps.verify,
            check_steps.review,
            self.measure,
        ]

    def propose(self, work: Work) -> None:
        record = work.record
        record.baseline["passed"] = []  # here verify is meant to pass before the change, so that earns no flag
        if "again" in record.extra:
            self._carry_over(work)
        else:
            work.workspace.prepare(record.base)
            answer = work.ask("planner", prompt=prompt_values.PROMPT, **prompt_values.context(self.standing))
            record.plan = excerpt(agent_steps.said(work, "planner", answer), 40_000)
            record.task = prompt_values.task(self.board, record.task.id, prompt_values.route(record.plan))
            work.night.events.emit("route", **record.labels, text=record.task.title)
        if "plan" in work.night.skip:
            record.finished.append("review_plan")
        work.evidence.write(PLAN, record.plan)

    def spare_the_measuring(self, work: Work) -> None:
        if touched := [path for path in work.change().paths if covers(self.board.measuring_files, path)]:
            raise work.end("FAIL", f"It changes what does the measuring: {some(touched)}.", "measuring_files")

    def refuse_repeat(self, work: Work) -> None:
        """Measured often enough, a change that does nothing would pass by luck."""
        repo, record = work.night.repo, work.record
        same = (repo.tree(record.base), repo.tree(record.snapshot), fingerprints.rules(self.board))
        for trial in self.standing.trials:
            if trial.result in DEAD_ENDS and tuple(map(trial.details.get, ("base_tree", "tree", "rules"))) == same:
                record.extra["result"] = "repeat"
                raise work.end("FAIL", f"It is the very change that {trial.id} made. {trial.why}", "history")

    def measure(self, work: Work) -> None:
        night, record, notes = work.night, work.record, work.record.extra
        self.spare_the_measuring(work)  # again, since commit hooks can edit
        notes |= {"base_tree": night.repo.tree(record.base), "tree": night.repo.tree(record.snapshot)}
        notes |= {
            "candidate": record.snapshot,
            "fingerprint": fingerprints.fingerprint(night.repo, self.board, record.base),
        }
        recorded = RouteHistory(night.project).recorded.get(record.key)
        if recorded and "samples" not in recorded:
            raise _ended(work, "invalid", "You reported that its evaluation failed.")
        require_current(work)
        if recorded:
            notes |= {"samples": recorded["samples"], "outside": True}
        else:
            notes["samples"] = self._sample(work)
            require_current(work)
        notes |= evaluation.judge(self.board, notes["samples"])
        if notes["result"] != "gain":
            raise _ended(work, notes["result"], notes["why"])
        _tidy(work)
        record.anchored = True
        if not hooks.installed(work.workspace, "commit-msg"):  # which has passed the message as it is
            record.message = record.message.replace("\n\n", f"\n\n{notes['why']}\n\n", 1)

    def _sample(self, work: Work) -> evaluation.Samples:
        night, record, notes = work.night, work.record, work.record.extra
        if time.time() - notes.setdefault("began", time.time()) > self.board.decision_window:
            if notes.get("awaiting"):
                raise _ended(work, "expired", "No result came within the decision window.")
            notes |= {"began": time.time(), "taken": {}}
        commits = {BASELINE: record.base, CANDIDATE: record.snapshot}
        taken = notes.setdefault("taken", {})
        measurement = Measurement(
            night, work.workspace, self.board, record.key, notes["fingerprint"], commits, taken, record.loop
        )
        try:
            with night.events.stage("measure", record):
                complete = measurement.take(lambda: night.journal.save(record))
        except Failed as failed:
            if failed.side == BASELINE:
                raise Halt(f"{failed} That is no fault of {record.task.id}. Fix it, and run again.") from failed
            raise _ended(work, "invalid", str(failed), failed.output) from failed
        if not complete:
            notes["awaiting"] = True
            night.journal.save(record)
            raise NotYet
        return measurement.samples()

    def _carry_over(self, work: Work) -> None:
        """Takes up a route that went stale, with its change if that still applies."""
        record, repo = work.record, work.night.repo
        earlier = next(trial for trial in self.standing.trials if trial.id == record.extra["again"])
        evidence = self.standing.ledger.evidence(earlier)
        record.plan = evidence.read(PLAN) or earlier.route
        record.finished.append("review_plan")
        if evidence.read(DIFF) and repo.resolve(f"{earlier.details['candidate']}^"):
            tree, conflicts = repo.replay(earlier.details["candidate"], record.base)
            if not conflicts:
                work.keep(tree)
                record.finished.append("implement")


def require_current(work: Work) -> None:
    """A result counts only for the code and the board that it was measured with."""
    night, record = work.night, work.record
    if night.repo.tree(held_work.tip(night)) != night.repo.tree(record.base):
        why = "The branch has moved, so it has to be measured against the new tip."
    elif fingerprints.rules(boards.load(night.project)) != record.extra["rules"]:
        why = "The board has changed, so it has to be judged again."
    else:
        return
    raise _ended(work, "stale", why)


def _ended(work: Work, result: str, why: str, output: str = "") -> Ended:
    _tidy(work)
    work.record.extra["result"] = result
    return work.end("VOID" if result == "stale" else "FAIL", why, "measure", output=output)


def _tidy(work: Work) -> None:
    for name in ("taken", "awaiting"):
        work.record.extra.pop(name, None)
