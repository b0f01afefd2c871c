"""How one part of a run tells the others that no new model call may start."""

from collections.abc import Callable

from nightloop.model.events import RunStatus
from nightloop.model.exceptions import StopRun


class StopSignal:
    def __init__(self, token_budget: int = 0, tokens_spent: Callable[[], int] = lambda: 0) -> None:
        self.reason: StopRun | None = None
        self._token_budget, self._tokens_spent = token_budget, tokens_spent

    def set(self, reason: StopRun) -> None:
        """The first reason stays, since the later ones usually follow from it."""
        self.reason = self.reason or reason

    def check(self) -> None:
        """Raises StopRun if the run is to end."""
        if self.reason:
            raise self.reason
        if self._token_budget and self._tokens_spent() >= self._token_budget:
            raise StopRun(f"The run's budget of {self._token_budget:,} tokens is spent.", 0, RunStatus.BUDGET)
