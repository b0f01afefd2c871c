"""The last look at a night's work. Each `last_look` event holds all of it so far, so any run can go on with it."""

from msgspec import Struct

from nightloop.model.outcome import TaskPart

PROPOSED = "PROPOSED"  # The "Last verdict" of a task that a last look wrote, while it waits for `accept`.


class RedCheck(Struct, omit_defaults=True):
    """A check that fails in a fresh clone of the tip."""

    commands: list[str]  # Empty if set-up itself fails.
    reason: str
    output: str = ""
    verify_of: str = ""  # The id of the task whose verify this is. Empty for a project check.
    commit: str = ""  # The first on which it fails. Empty if the night's changes are not the cause.
    task_id: str = ""  # The task that landed as that commit.
    repair: str = ""  # The id of the task that is to mend it.

    @property
    def is_defect(self) -> bool:
        """A later task may mean to replace what an earlier one's verify tests, which only a reader can tell."""
        return bool(self.commit) and self.verify_of in ("", self.task_id)

    @property
    def headline(self) -> str:
        """Without the command's output."""
        what = f"Task {self.verify_of}'s verify" if self.verify_of else "A check" if self.commands else "Set-up"
        if not self.commit:
            why = "for a cause outside the night's changes" if self.verify_of else "as it did before the night"
            return f"{what} fails in a fresh clone, {why}"
        task = f" (Task {self.task_id})" if self.task_id else ""
        return f"{what} fails in a fresh clone since {self.commit[:7]}{task}"

    def __str__(self) -> str:
        return f"{self.headline}: {self.reason}"


class NightReview(Struct, omit_defaults=True):
    """What the night critic said."""

    no_answer: str = ""  # Why there is nothing more here.
    passed: bool = False
    summary: str = ""
    findings: str = ""
    unchecked: str = ""
    ideas: list[str] = []
    defects: list[TaskPart] = []


class LastLook(Struct, omit_defaults=True):
    branch: str
    base: str
    tip: str
    attempts: list[int]  # The ids of those whose landings it covers.

    checked: str = ""  # The commit that `red` and `flaky` are about. It moves on when repairs have landed.
    check_count: int = 0
    red: list[RedCheck] = []
    flaky: list[str] = []  # The commands that failed in one fresh clone, and passed in the next.
    review: NightReview | None = None
    tasks: list[str] = []  # The ids of the repairs that it wrote.
    unasked: list[str] = []  # Those of them that did not wait for `accept`.
    unwritten: list[str] = []  # The defects that could not become tasks, each with the reason.
    is_over: bool = False

    @property
    def source(self) -> str:
        """Starts the Source field of each task that it wrote."""
        return f"Last look at {self.tip[:12]}"

    @property
    def broken(self) -> list[RedCheck]:
        """The checks that went red during the night."""
        return [red for red in self.red if red.commit]
