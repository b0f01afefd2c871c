"""Takes one of a run's attempts from its start to the merge queue, holding a slot only while it needs an agent."""

from concurrent.futures import Future
from functools import partial

from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.steps import Step
from nightloop.run.agent_slots import AgentSlots
from nightloop.run.runtime import Runtime


class Worker:
    def __init__(self, runtime: Runtime, slots: AgentSlots, rehearsal: Future[None], attempt: Attempt) -> None:
        """`rehearsal` ends when the project check has passed on the tip. Until then only planning goes on."""
        self._runtime, self._slots, self._rehearsal, self._attempt = runtime, slots, rehearsal, attempt

    def run(self) -> None:
        try:
            has_passed = self._take_steps()
        finally:
            self._slots.give_up(self._attempt.id)
        if has_passed:
            self._runtime.queue.land(self._attempt)

    def _take_steps(self) -> bool:
        runtime, attempt = self._runtime, self._attempt
        with runtime.pool.take() as workspace:
            advance = partial(runtime.pipeline.advance, attempt, workspace, before_step=self._before)
            if not advance(last=steps.REVIEW_PLAN):
                return False
            self._rehearsal.result()
            return advance()

    def _before(self, step: Step) -> None:
        if step.agent:
            self._slots.take(self._attempt.id)
        elif self._attempt.has_finished(steps.SNAPSHOT):
            self._slots.give_up(self._attempt.id)
