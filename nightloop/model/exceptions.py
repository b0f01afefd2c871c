"""The ways out of an attempt, other than landing."""

from nightloop.errors import EXIT_NEEDS_USER, UserError
from nightloop.model.events import RunStatus
from nightloop.model.outcome import Ending


class AttemptEnded(Exception):
    """A step has decided that the attempt is over."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.reason)
        self.ending = ending


class NoAnswer(UserError):
    """The agent gave no usable answer. The attempt stays open and uncharged, and other tasks go on."""


class StopRun(UserError):
    """The whole run ends. Open attempts stay in the journal, uncharged."""

    def __init__(
        self,
        reason: str,
        code: int = EXIT_NEEDS_USER,
        status: RunStatus = RunStatus.NEEDS_USER,
        *,
        about_tasks: bool = False,
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.status = status
        self.about_tasks = about_tasks  # The run itself was fine, and `status` lists what each task needs.
