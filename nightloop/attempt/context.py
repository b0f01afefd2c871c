"""What a step's function is given: its attempt, a workspace, and ways to call its agent and to end the attempt."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import msgspec

from nightloop.agents import critics_copy
from nightloop.agents.client import AgentClient, verdict_in
from nightloop.agents.replies import notes_in, reason_for_giving_up
from nightloop.attempt.edits import Edits
from nightloop.checks.runner import CheckRunner
from nightloop.model.attempt import Attempt
from nightloop.model.events import Event
from nightloop.model.exceptions import AttemptEnded, NoAnswer
from nightloop.model.outcome import Ending, Outcome, Verdict
from nightloop.model.steps import Step
from nightloop.providers import Access, CallOutcome
from nightloop.queries import cost
from nightloop.queries.attempt_log import AttemptLog
from nightloop.state.event_log import EventLog
from nightloop.state.evidence import Evidence
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.state.task_history import TaskHistory
from nightloop.system.git import Repo
from nightloop.system.text import excerpt
from nightloop.system.workspace import Workspace

_MOST_NOTES = 10


@dataclass(frozen=True)
class StepTools:
    """What steps use that is the same for every attempt."""

    project: Project
    settings: Settings
    events: EventLog
    log: AttemptLog
    agents: AgentClient
    checks: CheckRunner
    tip: Callable[[], str]  # The commit that new work starts from.


@dataclass(frozen=True)
class StepContext:
    step: Step  # The row of the step that is running.
    attempt: Attempt
    history: TaskHistory
    workspace: Workspace
    edits: Edits
    tools: StepTools

    @property
    def repo(self) -> Repo:
        return self.workspace.repo

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.tools.project, self.attempt.id)

    @property
    def access(self) -> Access:
        return self.tools.agents.agent(self.step).access

    def timed(self, step: Step | None = None) -> AbstractContextManager[Event]:
        """Shows and times work as this step's stage, or as another's. `ask` does so by itself."""
        return self.tools.events.timed(step or self.step, self.attempt)

    def end(self, outcome: Outcome, reason: str, at: str = "", **more: Any) -> AttemptEnded:
        """Raise this to end the attempt. `more` are fields of Ending. By default the next attempt keeps the change."""
        more.setdefault("repair", self.attempt.snapshot)
        return AttemptEnded(Ending(outcome, reason, at or self.step.stage or self.step.id, **more))

    def ask(self, postscript: str = "", /, **values: object) -> CallOutcome:
        """Calls the step's agent. Its prompt's template gets `values`, `task`, and the user's `notes`.

        `postscript` is added after the template's text.
        """
        budget = self.tools.settings.task_tokens
        if budget and cost.since_retry(self.tools.log.refresh(), self.attempt.task.id).tokens >= budget:
            raise self.end(Outcome.BUDGET, f"It has spent its budget of {budget:,} tokens (LOOP_TASK_TOKENS).")
        self._ready_workspace()
        values = {"task": self.attempt.task.text, "notes": self.history.notes, **msgspec.to_builtins(values)}
        return self.tools.agents.ask(
            self.step, values, workspace=self.workspace, attempt=self.attempt, postscript=postscript
        )

    def text_of(self, answer: CallOutcome) -> str:
        """What a worker said. Ends the attempt if it gave no answer or gave up."""
        if answer.kind == "timeout":
            raise self.end(Outcome.FAIL, f"The {self.step.stage} timed out.", output=answer.text)
        self._require_fit(answer)
        self.attempt.agent_notes = list(dict.fromkeys([*self.attempt.agent_notes, *notes_in(answer.text)]))[
            -_MOST_NOTES:
        ]
        if reason := reason_for_giving_up(answer.text):
            raise self.end(Outcome.BLOCKED, excerpt(reason, 2000))
        return answer.text

    def verdict(self, **values: object) -> Verdict:
        """Asks the step's critic, as `ask` does. `verdicts.act_on` deals with any answer but PASS."""
        return self.verdict_from(self.ask(**values))

    def verdict_from(self, answer: CallOutcome) -> Verdict:
        """Takes a timeout for the service's fault. The step of a critic that runs commands must look into it first."""
        if answer.kind == "timeout":
            raise NoAnswer(f"The {self.step.stage} gave no answer: {answer.text}")
        self._require_fit(answer)
        return verdict_in(answer, self.access)

    def _ready_workspace(self) -> None:
        """After a resume, the workspace may hold anything. An agent with access must see the change so far."""
        access = self.access
        if access == "none":
            return
        self.edits.save()  # An earlier stage's edits, which checking out would discard.
        if access == "write":
            self.edits.hand_to_agent()
        elif access == "test":
            critics_copy.prepare(self.workspace, self.attempt.snapshot or self.attempt.base, self.attempt.base)
        else:
            self.edits.check_out()

    def _require_fit(self, answer: CallOutcome) -> None:
        if answer.kind == "too_large":
            raise self.end(Outcome.BLOCKED, f"It is too large for the {self.step.stage}, so split it: {answer.text}")
