"""The setup stage: agent, lint, critic, and again with the findings, for at most three rounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nightloop import resources
from nightloop.agents.client import verdict_in
from nightloop.backlog import Backlog
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.events import EventName
from nightloop.model.steps import Step
from nightloop.providers import CallOutcome
from nightloop.run.runtime import Runtime
from nightloop.setup.draft import Draft
from nightloop.state import run_lock
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.git import Repo
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import excerpt, one_line

ROUNDS = 3
_PATHS_SHOWN = 300
_FINDINGS_SHOWN = 40


@dataclass(frozen=True)
class DraftRequest:
    draft: Draft
    values: Mapping[str, object]  # for agents/setup_job.md
    shape: Callable[[str], str]  # makes the draft's text from an answer
    rules: Callable[[Backlog], list[str]] = lambda tasks: []  # what this request asks beyond lint


class DraftRounds:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        require_confinement(runtime.sandbox)
        runtime.agents.preflight([steps.SETUP_AGENT, steps.SETUP_CRITIC])
        if not runtime.sandbox.confined and not run_lock.holder(runtime.project.state):  # A run has its own guard.
            runtime.sandbox.around = runtime.project.guard.watch
        self._tip = runtime.delivery.destination.tip()
        self._values = {
            "guide": resources.GUIDE.read_text("utf-8"),
            "check": runtime.settings.check,
            "paths": _listing(runtime.repo, self._tip),
            "unshown": [],
            "greenfield": False,
        }

    def work_on(self, request: DraftRequest) -> None:
        """Leaves the draft approved, or with the findings of the last round. A person's edit is only judged."""
        draft = request.draft
        for _ in range(1 if draft.edited else ROUNDS):
            earlier = (draft.findings or []) if draft.text else []
            if earlier or not draft.text:
                draft.write(request.shape(self._write(request, earlier)))
            if draft.findings is None:
                problems = request.rules(Backlog(draft.text)) + draft.problems()
                draft.judge(problems or self._criticise(request, earlier))  # The critic is paid only for a sound draft.
            if not draft.findings:
                return
            self._runtime.events.show(EventName.DRAFT_REFUSED, reason="\n".join(_bounded(draft.findings)))

    def _write(self, request: DraftRequest, findings: list[str]) -> str:
        text = self._ask(steps.SETUP_AGENT, request, findings).text
        _, blocked, reason = text.partition("BLOCKED:")
        if blocked and not Backlog(text).tasks and "```" not in text:
            raise UserError(f"The setup agent wrote no task: {one_line(reason, 2000)}\nSettle that, and try again.")
        return text

    def _criticise(self, request: DraftRequest, earlier: list[str]) -> list[str]:
        verdict = verdict_in(self._ask(steps.SETUP_CRITIC, request, earlier))
        return [] if verdict.passed else [excerpt(verdict.reason, 20_000)]

    def _ask(self, step: Step, request: DraftRequest, findings: list[str]) -> CallOutcome:
        values = {**self._values, **request.values, "draft": request.draft.text, "findings": _bounded(findings)}
        with self._runtime.pool.take() as workspace:
            workspace.restore(self._tip)  # it only reads, so it needs no dependencies
            try:
                outcome = self._runtime.agents.ask(step, values, workspace=workspace)
            except StateChanged as changed:
                raise UserError(f"{changed} The {step.stage}'s answer was not used. Try again.") from changed
        if outcome.kind != "answer":
            advice = "Give it less to read" if outcome.kind == "too_large" else "Raise the limit"
            raise UserError(f"The {step.stage} gave no answer: {one_line(outcome.text)} {advice}, and try again.")
        return outcome


def _bounded(findings: list[str]) -> list[str]:
    more = len(findings) - _FINDINGS_SHOWN
    return [*findings[:_FINDINGS_SHOWN], f"… and {more:,} more."] if more > 0 else findings


def _listing(repo: Repo, commit: str) -> str:
    """The paths nearest the top say most about a project."""
    paths = repo.git.names("ls-tree", "-r", "-z", "--name-only", f"{commit}:{repo.prefix}")
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_PATHS_SHOWN])
    return "\n".join(shown) + (f"\n[{len(paths) - len(shown):,} more not shown]" if len(paths) > len(shown) else "")
