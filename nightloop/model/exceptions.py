"""The ways out of a step, other than going on to the next."""

from nightloop.errors import EXIT_NEEDS_USER, UserError
from nightloop.model.events import RunStatus
from nightloop.model.outcome import Ending
from nightloop.model.steps import Step


class AttemptEnded(Exception):
    """A step has decided that the attempt is over."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.reason)
        self.ending = ending


class GoBack(Exception):
    """A step sends the attempt back to an earlier one, or to itself."""

    def __init__(self, step: Step) -> None:
        super().__init__(step.id)
        self.step = step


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
