"""The setup stage: agent, lint, critic, and again with the findings, for at most three rounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nightloop import resources
from nightloop.agents.client import verdict_in
from nightloop.agents.replies import reason_for_giving_up
from nightloop.backlog import Backlog
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.events import EventName
from nightloop.model.steps import Step
from nightloop.providers import CallOutcome
from nightloop.run.runtime import Runtime
from nightloop.setup import agent_answer, questions
from nightloop.setup.agent_calls import AgentCalls
from nightloop.setup.draft import Draft
from nightloop.setup.questions import Answered, Question
from nightloop.system.text import excerpt, one_line

ROUNDS = 3
_FINDINGS_SHOWN = 40

AskOwner = Callable[[Question, str], str]  # Also takes the task's title. Returns nothing if the question stays open.


@dataclass(frozen=True)
class DraftRequest:
    draft: Draft
    values: Mapping[str, object]  # for agents/setup_job.md
    shape: Callable[[str], str]  # makes the draft's text from an answer
    rules: Callable[[Backlog], list[str]] = lambda tasks: []  # what this request asks beyond lint


class DraftRounds:
    def __init__(self, runtime: Runtime, ask_owner: AskOwner) -> None:
        self._runtime, self._ask_owner = runtime, ask_owner
        self._calls = AgentCalls(runtime, [steps.SETUP_AGENT, steps.SETUP_CRITIC])
        self._values = {
            "guide": resources.GUIDE.read_text("utf-8"),
            "check": "\n".join(runtime.settings.checks),
            "unshown": [],
            "greenfield": False,
        }

    def work_on(self, request: DraftRequest) -> None:
        """Leaves the draft approved, or with the findings of the last round. A person's edit is only judged.

        Then the owner is asked what is open, and their answers go back to the agent.
        """
        draft, asked = request.draft, set[Question]()
        while True:
            self._take_rounds(request)
            tasks = Backlog(draft.text).tasks
            new = [question for question in questions.in_draft(draft.text) if question not in asked]
            asked.update(new)
            answered = [it for it in new if self._put_to_owner(draft, it, tasks[it.task_id].title)]
            if not answered:
                return

    def _put_to_owner(self, draft: Draft, question: Question, title: str = "") -> bool:
        if answer := self._ask_owner(question, title):
            draft.answer(Answered(question, answer))
        return bool(answer)

    def _take_rounds(self, request: DraftRequest) -> None:
        draft = request.draft
        for _ in range(1 if draft.edited else ROUNDS):
            earlier = (draft.findings or []) if draft.text else []
            if earlier or not draft.text:
                reply = self._write(request, earlier)
                tasks = request.shape(reply)
                draft.write(agent_answer.with_notes(agent_answer.notes(reply, tasks), tasks))
            if draft.findings is None:
                problems = request.rules(Backlog(draft.text)) + draft.problems()
                draft.judge(problems or self._criticise(request, earlier))  # The critic is paid only for a sound draft.
            if not draft.findings:
                return
            self._runtime.events.show(EventName.DRAFT_REFUSED, reason="\n".join(_bounded(draft.findings)))

    def _write(self, request: DraftRequest, findings: list[str]) -> str:
        while True:
            text = self._ask(steps.SETUP_AGENT, request, request.draft.text, findings).text
            reason = one_line(reason_for_giving_up(text), 2000)
            if not reason or Backlog(agent_answer.open_tasks(text)).tasks:
                return text
            if not self._put_to_owner(request.draft, Question("", reason)):
                raise UserError(f"The setup agent wrote no task: {reason}\nSettle that, and try again.")

    def _criticise(self, request: DraftRequest, earlier: list[str]) -> list[str]:
        text = agent_answer.without_notes(request.draft.text)  # A critic reads none of an agent's remarks.
        verdict = verdict_in(self._ask(steps.SETUP_CRITIC, request, text, earlier))
        return [] if verdict.passed else [excerpt(verdict.reason, 20_000)]

    def _ask(self, step: Step, request: DraftRequest, text: str, findings: list[str]) -> CallOutcome:
        values = {**self._values, **request.values, "draft": text, "findings": _bounded(findings)}
        values["answers"] = list(map(str, request.draft.answers))
        outcome = self._calls.ask(step, values)
        if outcome.kind != "answer":
            advice = "Give it less to read" if outcome.kind == "too_large" else "Raise the limit"
            raise UserError(f"The {step.stage} gave no answer: {one_line(outcome.text)} {advice}, and try again.")
        return outcome


def _bounded(findings: list[str]) -> list[str]:
    more = len(findings) - _FINDINGS_SHOWN
    return [*findings[:_FINDINGS_SHOWN], f"… and {more:,} more."] if more > 0 else findings
