"""How an attempt ends, and what a critic can answer."""

from enum import StrEnum

from msgspec import Struct, field


class Outcome(StrEnum):
    PASS = "PASS"  # The change landed.
    FAIL = "FAIL"  # A gate, a command or a critic refused it. This counts towards LOOP_MAX_ATTEMPTS.
    CLASH = "CLASH"  # It passed alone, but not together with what landed in the meantime.
    VOID = "VOID"  # Something outside the attempt cancelled it, such as an edit to its task.
    BLOCKED = "BLOCKED"
    NO_CHANGE = "NO_CHANGE"
    BUDGET = "BUDGET"
    SCOPE_EXPAND = "SCOPE_EXPAND"
    SPLIT_TASK = "SPLIT_TASK"
    ERROR = "ERROR"  # The runner met an error that it has no rule for.

    @property
    def is_retried(self) -> bool:
        """Whether the task gets another attempt without the user being asked."""
        return self in (Outcome.FAIL, Outcome.CLASH, Outcome.VOID)


class EndedAt(StrEnum):
    """Where an attempt can end, other than in one of the stages of `model.steps`."""

    GATES = "gates"
    SCOPE = "scope"
    SETUP = "setup"
    WORKSPACE = "workspace"
    STATE_FILES = "state_files"
    RESUME = "resume"
    CLAIM = "claim"
    MEASURING_FILES = "measuring_files"
    HISTORY = "history"
    EARLIER_VERIFY = "earlier_verify"  # It broke the verify of an earlier task whose files it touches.


class TaskPart(Struct, omit_defaults=True):
    """One of the tasks that a critic would split a task into."""

    title: str = ""
    description: str = ""
    files: list[str] = []
    verify: str = ""


class BrokenVerify(Struct, frozen=True):
    """An earlier task's verify, which passes on the tip and fails with a change."""

    task_id: str
    verify: tuple[str, ...]
    command: str  # The one that failed.


class RefusedSecrets(Struct):
    """A change that the secret gate refused. No attempt starts from it unless the user accepts it."""

    commit: str
    fingerprints: list[str]


class Proposal(Struct, omit_defaults=True):
    """A change to a task that waits for the user's `accept`."""

    files: list[str] = []
    plan: str = ""  # The plan that needs them. It counts as approved once they are.
    tasks: list[TaskPart] = []
    breaks: list[BrokenVerify] = []  # To land without these.
    refused: RefusedSecrets | None = None  # To land in spite of the secret gate.


class Verdict(Struct, omit_defaults=True):
    """A critic's answer, after it has been checked against agents/verdict.json."""

    outcome: Outcome = field(name="verdict")
    reason: str
    files: list[str] = []
    tasks: list[TaskPart] = []
    probe: str = ""  # A shell script that fails while the defect is there.
    summary: str = ""  # What the change does, for its commit or the pull request.
    kind: str = ""  # Of the change, such as `fix`, for its commit's subject.
    unchecked: str = ""  # What the critic could not check.

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS


class Ending(Struct):
    """How an attempt ended. It is journalled before it is applied, so that a crash while applying it loses nothing."""

    outcome: Outcome
    reason: str = ""
    stage: str = ""  # A stage's name, or one of EndedAt.
    output: str = ""  # Of the command that failed.
    repair: str = ""  # The commit whose change the next attempt starts with. Empty for a clean start.
    proposal: Proposal = field(default_factory=Proposal)
    strays: list[str] = []  # The paths that it changed outside the task's Files.
    conflicts: list[str] = []  # The paths in which it conflicts with the tip.
    is_applied: bool = False  # The runner has carried out its proposal, so it does not wait for the user.
    is_repeat: bool = False  # The same change had been refused on the same tip, and was not judged again.
    fail_count: int = 0
    probe: str = ""  # The critic's script, which failed with `output`.


class JudgedChange(Struct):
    tip: str  # The tree that it was made on.
    digest: str  # Of that, the change, the task's wording and the user's notes.
    run: str
    is_repeat: bool = False


class Rejection(Struct):
    """What a task remembers of an attempt that did not land. Prompt templates get these as `findings`."""

    outcome: Outcome
    stage: str
    reason: str
    output: str = ""
    judged: JudgedChange | None = None
    probe: str = ""  # The critic's script, which failed with `output`.
