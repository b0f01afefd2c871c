"""The setup stage: agent, lint, critic, and again with the findings, for at most three rounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nightloop import resources
from nightloop.backlog import Backlog
from nightloop.errors import UserError
from nightloop.providers import CallOutcome
from nightloop.run.runtime import Night
from nightloop.setup.draft import Draft
from nightloop.state import run_lock
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.text import excerpt, one_line

STAGES = ("setup_agent", "setup_critic")
ROUNDS = 3
_PATHS_SHOWN = 300
_FINDINGS_SHOWN = 40


@dataclass(frozen=True)
class Job:
    draft: Draft
    values: Mapping[str, object]  # for agents/setup_job.md
    shape: Callable[[str], str]  # makes the draft's text from an answer
    rules: Callable[[Backlog], list[str]] = lambda tasks: []  # what this job asks beyond lint


class Stage:
    def __init__(self, night: Night) -> None:
        self._night = night
        night.sandbox.probe()
        night.agents.preflight(STAGES)
        if not night.sandbox.confined and not run_lock.holder(night.project.state):  # a run keeps its own watch
            night.sandbox.around = night.project.guard.watch
        self._tip = night.destination.tip()
        self._values = {
            "guide": resources.GUIDE.read_text("utf-8"),
            "check": night.settings.check,
            "paths": _listing(night, self._tip),
            "unshown": [],
            "greenfield": False,
        }

    def work_on(self, job: Job) -> None:
        """Leaves the draft approved, or with the findings of the last round. A person's edit is only judged."""
        draft = job.draft
        for _ in range(1 if draft.edited else ROUNDS):
            earlier = (draft.text and draft.findings) or []
            if earlier or not draft.text:
                draft.write(job.shape(self._write(job, earlier)))
            if draft.findings is None:
                draft.judge(job.rules(Backlog(draft.text)) + draft.problems() or self._criticise(job, earlier))
            if not draft.findings:
                return
            self._night.events.show("draft_refused", reason="\n".join(_bounded(draft.findings)))

    def _write(self, job: Job, findings: list[str]) -> str:
        text = self._ask("setup_agent", job, findings).text
        _, blocked, reason = text.partition("BLOCKED:")
        if blocked and not Backlog(text).tasks and "```" not in text:
            raise UserError(f"The setup agent wrote no task: {one_line(reason, 2000)}\nSettle that, and try again.")
        return text

    def _criticise(self, job: Job, earlier: list[str]) -> list[str]:
        verdict = self._ask("setup_critic", job, earlier).data
        return [] if verdict["verdict"] == "PASS" else [excerpt(verdict["reason"], 20_000) or "The critic said no."]

    def _ask(self, stage: str, job: Job, findings: list[str]) -> CallOutcome:
        values = {**self._values, **job.values, "draft": job.draft.text, "findings": _bounded(findings)}
        with self._night.pool.take() as workspace:
            workspace.restore(self._tip)  # it only reads, so it needs no dependencies
            try:
                outcome = self._night.agents.ask(stage, values, workspace=workspace)
            except StateChanged as changed:
                raise UserError(f"{changed} The {stage}'s answer was not used. Try again.") from changed
        if outcome.kind != "answer":
            advice = "Give it less to read" if outcome.kind == "too_large" else "Raise the limit"
            raise UserError(f"The {stage} gave no answer: {one_line(outcome.text)} {advice}, and try again.")
        return outcome


def _bounded(findings: list[str]) -> list[str]:
    more = len(findings) - _FINDINGS_SHOWN
    return findings[:_FINDINGS_SHOWN] + [f"… and {more:,} more."] * (more > 0)


def _listing(night: Night, commit: str) -> str:
    """The paths nearest the top say most about a project."""
    paths = night.repo.git.names("ls-tree", "-r", "-z", "--name-only", f"{commit}:{night.repo.prefix}")
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_PATHS_SHOWN])
    return "\n".join(shown) + (f"\n[{len(paths) - len(shown):,} more not shown]" if len(paths) > len(shown) else "")
