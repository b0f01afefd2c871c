"""What the user can do next, as values. A view turns one into a command line, and `decisions.apply` carries one out."""

from msgspec import Struct

WHAT_SHOULD_CHANGE = "what should change"  # Stands in an offer for the user's own words, and is refused as it is.


class Invoke(Struct, frozen=True):
    """Running a Nightloop command that is not a decision, such as `run -i 30`."""

    arguments: tuple[str, ...]


def invoke(*arguments: str) -> Invoke:
    return Invoke(arguments)


class EditFile(Struct, frozen=True):
    path: str  # Relative to the project.
    line: int = 0


class Retry(Struct, frozen=True):
    task_id: str
    note: str = ""

    @property
    def arguments(self) -> tuple[str, ...]:
        return "retry", self.task_id, *_option("--note", self.note)


class Answer(Struct, frozen=True):
    task_id: str
    text: str

    @property
    def arguments(self) -> tuple[str, ...]:
        return "answer", self.task_id, self.text


class Accept(Struct, frozen=True):
    task_id: str
    paths: tuple[str, ...] = ()  # To allow in place of those that were proposed.

    @property
    def arguments(self) -> tuple[str, ...]:
        return "accept", self.task_id, *_option("--files", *self.paths)


class Skip(Struct, frozen=True):
    task_id: str
    reason: str = ""

    @property
    def arguments(self) -> tuple[str, ...]:
        return "skip", self.task_id, *_option("--reason", self.reason)


class Undo(Struct, frozen=True):
    task_id: str
    note: str = ""
    skip: bool = False
    force: bool = False

    @property
    def arguments(self) -> tuple[str, ...]:
        switches = [name for name, given in (("--skip", self.skip), ("--force", self.force)) if given]
        return "undo", self.task_id, *_option("--note", self.note), *switches


class Revise(Struct, frozen=True):
    task_id: str
    text: str = WHAT_SHOULD_CHANGE

    @property
    def arguments(self) -> tuple[str, ...]:
        return "revise", self.task_id, *(["--"] if self.text.startswith("-") else []), self.text


class Restore(Struct, frozen=True):
    task_id: str
    attempt: int | None = None
    branch: str = ""

    @property
    def arguments(self) -> tuple[str, ...]:
        return "restore", self.task_id, *_option("--attempt", self.attempt), *_option("--branch", self.branch)


class Pause(Struct, frozen=True):
    arguments = ("pause",)


class Resume(Struct, frozen=True):
    arguments = ("resume",)


class Stop(Struct, frozen=True):
    arguments = ("stop",)


Decision = Retry | Answer | Accept | Skip | Undo | Revise | Restore | Pause | Resume | Stop
Action = Decision | Invoke | EditFile


def _option(name: str, *values: str | int | None) -> list[str]:
    return [word for value in values if value for word in (name, str(value))]
