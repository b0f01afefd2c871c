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
from nightloop.setup.agent_calls import AgentCalls
from nightloop.setup.draft import Draft
from nightloop.system.text import excerpt, one_line

ROUNDS = 3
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
        self._calls = AgentCalls(runtime, [steps.SETUP_AGENT, steps.SETUP_CRITIC])
        self._values = {
            "guide": resources.GUIDE.read_text("utf-8"),
            "check": "\n".join(runtime.settings.checks),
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
        outcome = self._calls.ask(step, values)
        if outcome.kind != "answer":
            advice = "Give it less to read" if outcome.kind == "too_large" else "Raise the limit"
            raise UserError(f"The {step.stage} gave no answer: {one_line(outcome.text)} {advice}, and try again.")
        return outcome


def _bounded(findings: list[str]) -> list[str]:
    more = len(findings) - _FINDINGS_SHOWN
    return [*findings[:_FINDINGS_SHOWN], f"… and {more:,} more."] if more > 0 else findings
