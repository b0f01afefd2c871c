"""The ways out of an attempt, other than landing."""

from typing import Any

from nightloop.errors import EXIT_NEEDS_USER, UserError
from nightloop.state.journal import Ending


class Ended(Exception):
    """The attempt is over. The arguments are those of Ending."""

    def __init__(self, outcome: str, reason: str, stage: str, **more: Any) -> None:
        super().__init__(reason)
        self.ending = Ending(outcome, reason, stage, **more)


class Parked(UserError):
    """The agent gave no usable answer. The attempt stays open and uncharged, and other tasks go on."""


class Halt(UserError):
    """The whole run stops. Open attempts stay in the journal, uncharged."""

    def __init__(self, reason: str, code: int = EXIT_NEEDS_USER, status: str = "needs_user") -> None:
        super().__init__(reason)
        self.code = code
        self.status = status
