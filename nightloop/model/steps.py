"""The one table of steps and stages. The pipeline, the settings, the preflight and the views all read it.

A step is one function of an attempt, and the journal records it when it has finished. A stage is the name under which
a piece of work is timed and shown. Most steps that take time are a stage, and a few stages belong to no attempt.
"""

from enum import Enum, StrEnum, auto
from typing import Literal

from msgspec import Struct


class Mode(StrEnum):
    """Who drives an attempt. The journal and the events store this as `owner`."""

    RUN = "run"
    VISIBLE = "claim"
    EXPERIMENT = "experiment"


class Role(Enum):
    WORKER = auto()  # Answers in free text, and works in the attempt's workspace.
    CRITIC = auto()  # Answers with a verdict, and never sees what another agent said or was told.


class Agent(Struct, frozen=True):
    """How the model of a stage is called."""

    role: Role
    # What its tools may do in the workspace. With "test" it has a shell, in a copy that `agents.critics_copy` readies.
    access: Literal["none", "read", "test", "write"]
    prompt: str  # The name of a Markdown file in the top-level agents/ folder, without `.md`.
    prompt_without_shell: str = ""  # For LOOP_REVIEW=diff, which turns "test" access into "none".
    is_optional: bool = False  # The run can do without its answer, and a user's own agent may not know the stage.


class Step(Struct, frozen=True, kw_only=True):
    id: str  # Stored in the journal, so it never changes.
    function: str = ""  # `module:function` below `nightloop`. A name, so that `status` need not import the function.
    modes: tuple[Mode, ...] = ()  # The modes whose attempts take this step.
    stage: str = ""  # Its name in events, in $LOOP_STAGE, and in settings such as LOOP_<STAGE>_MODEL.
    label: str = ""  # The stage's name for people.
    colour: Literal["plan", "implement", "verify", "review", "land"] = "verify"  # In the report's charts.
    agent: Agent | None = None
    skip: str = ""  # The word after `run --skip` that leaves it out.
    journalled: bool = True  # Whether the journal is saved after it. Not for a step that costs little to repeat.


_TABLE: dict[str, Step] = {}


def _add(step: Step) -> Step:
    if step.id in _TABLE:
        raise ValueError(f"Two steps have the id {step.id}. The journal could not tell them apart.")
    _TABLE[step.id] = step
    return step


_ALL_MODES = tuple(Mode)
_HEADLESS = (Mode.RUN, Mode.EXPERIMENT)
_EXPERIMENT = (Mode.EXPERIMENT,)

# An attempt takes its steps in the order of these rows.

# Making the change.
BEGIN = _add(Step(id="begin", function="attempt.change_steps:begin", modes=_ALL_MODES, journalled=False))
PLAN = _add(
    Step(
        id="plan",
        function="attempt.change_steps:plan",
        modes=(Mode.RUN,),
        stage="planner",
        label="planning",
        colour="plan",
        agent=Agent(Role.WORKER, "read", "planner"),
        skip="plan",
    )
)
PROPOSE = _add(
    Step(
        id="propose",
        function="modes.experiments.steps:propose",
        modes=_EXPERIMENT,
        stage="planner",
        label="planning",
        colour="plan",
        agent=Agent(Role.WORKER, "read", "experiment_planner"),
    )
)
REVIEW_PLAN = _add(
    Step(
        id="review_plan",
        function="attempt.change_steps:review_plan",
        modes=_HEADLESS,
        stage="plan_critic",
        label="plan review",
        colour="review",
        agent=Agent(Role.CRITIC, "none", "plan_critic"),
        skip="plan",
    )
)
IMPLEMENT = _add(
    Step(
        id="implement",
        function="attempt.change_steps:implement",
        modes=_HEADLESS,
        stage="implementer",
        label="implementing",
        colour="implement",
        agent=Agent(Role.WORKER, "write", "implementer"),
    )
)
SNAPSHOT = _add(Step(id="snapshot", function="attempt.change_steps:snapshot", modes=_ALL_MODES, journalled=False))

# Checking it. From here on a step needs only the snapshot, so any workspace will do.
PROTECT_MEASURING_FILES = _add(
    Step(
        id="spare_the_measuring",  # Journals on disk have this id, so it differs from the function's name.
        function="modes.experiments.steps:protect_measuring_files",
        modes=_EXPERIMENT,
        journalled=False,
    )
)
GATE = _add(Step(id="gate", function="attempt.check_steps:gate", modes=_ALL_MODES, journalled=False))
RECALL_VERDICT = _add(
    Step(id="recall_verdict", function="attempt.repeats:recall_verdict", modes=(Mode.RUN,), journalled=False)
)
REFUSE_REPEAT = _add(
    Step(id="refuse_repeat", function="modes.experiments.steps:refuse_repeat", modes=_EXPERIMENT, journalled=False)
)
COMMIT_HOOKS = _add(
    Step(
        id="commit_hooks",
        function="attempt.check_steps:commit_hooks",
        modes=_ALL_MODES,
        stage="hooks",
        label="commit hooks",
        journalled=False,
    )
)
VERIFY = _add(
    Step(id="verify", function="attempt.check_steps:verify", modes=_ALL_MODES, stage="verify", label="verifying")
)
REVIEW = _add(
    Step(
        id="review",
        function="attempt.review_step:review",
        modes=_ALL_MODES,
        stage="impl_critic",
        label="reviewing",
        colour="review",
        agent=Agent(Role.CRITIC, "test", "impl_critic", prompt_without_shell="diff_critic"),
        skip="review",
    )
)
SETTLE_SCOPE = _add(
    Step(id="settle_scope", function="attempt.strays:put_back_the_rest", modes=(Mode.RUN,), journalled=False)
)
MEASURE = _add(
    Step(
        id="measure", function="modes.experiments.steps:measure", modes=_EXPERIMENT, stage="measure", label="measuring"
    )
)

# Stages that the pipeline does not run.
OLD_CODE = _add(Step(id="old_code", stage="old_code", label="trying the old code"))
LANDING = _add(Step(id="landing", stage="landing", label="landing", colour="land"))
PROBE = _add(Step(id="probe", stage="probe", label="critic's probe"))
PROJECT_CHECK = _add(Step(id="check", stage="check", label="project check"))
FRESH_CHECKS = _add(Step(id="fresh_checks", stage="fresh_checks", label="fresh clone", skip="final"))
NIGHT_CRITIC = _add(
    Step(
        id="night_critic",
        stage="night_critic",
        label="last look",
        colour="review",
        agent=Agent(Role.CRITIC, "test", "night_critic", is_optional=True),
        skip="final",
    )
)
SETUP_AGENT = _add(
    Step(
        id="setup_agent",
        stage="setup_agent",
        label="writing tasks",
        colour="plan",
        agent=Agent(Role.WORKER, "read", "setup_agent"),
    )
)
FIND_CHECKS = _add(
    Step(
        id="find_checks",
        stage="setup_agent",
        label="finding the checks",
        colour="plan",
        agent=Agent(Role.WORKER, "read", "setup_checks"),
    )
)
SETUP_CRITIC = _add(
    Step(
        id="setup_critic",
        stage="setup_critic",
        label="task review",
        colour="review",
        agent=Agent(Role.CRITIC, "none", "setup_critic"),
    )
)

ALL = tuple(_TABLE.values())
BY_STAGE = {step.stage: step for step in reversed(ALL) if step.stage}  # Where steps share a stage, the first counts.
AGENT_STAGES = tuple(dict.fromkeys(step.stage for step in ALL if step.agent))
SKIPPABLE = tuple(dict.fromkeys(step.skip for step in ALL if step.skip))


def of(mode: Mode, *, first: Step = ALL[0], last: Step = ALL[-1]) -> list[Step]:
    """The steps that an attempt of this mode takes, in order."""
    return [step for step in ALL[ALL.index(first) : ALL.index(last) + 1] if mode in step.modes]
