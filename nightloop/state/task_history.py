"""`tasks/ID.json`: what each attempt at a task hands on to the next one."""

from pathlib import Path

from msgspec import Struct, field

from nightloop.backlog.task import Task
from nightloop.model.identity import TaskEdit, compare
from nightloop.model.outcome import Outcome, Proposal, Rejection
from nightloop.state import json_files
from nightloop.state.project import Project


class TaskHistory(Struct):
    text: str = ""  # The task's wording when this was saved.
    last_key: str = field(name="key", default="")  # Of the last attempt that is counted here.
    attempts: int = 0
    notes: list[str] = []  # From the user.

    # For the next attempt.
    first_base: str = field(name="since", default="")
    plan: str = ""  # Only a plan that the plan critic approved.
    repair: str = ""  # A commit on an old tip, which holds the change to go on from.
    rejections: list[Rejection] = field(name="findings", default_factory=list)
    strays: list[str] = []  # The paths outside Files that earlier attempts changed.
    agent_notes: list[str] = []  # The agents' notes on the plan and the repair.
    proposal: Proposal = field(default_factory=Proposal)
    waived: list[tuple[str, ...]] = []  # The verify of each earlier task that the user lets this one break.
    accepted: str = ""  # The repair that the user called meant. No implementer works on that one again.
    overruled: list[str] = []  # The fingerprints of the secret gate's refusals that the user has overruled.

    # What the runner decided with LOOP_PROPOSALS=apply.
    widened: list[str] = []  # The entries of Files that it added.
    widenings: int = 0  # How many times.
    is_part: bool = False  # It comes from a split, and is not split again.

    # Once it has landed.
    commit: str = ""
    verify: list[str] = []  # Later tasks may have to pass these commands too.

    def ended(self, outcome: Outcome, stage: str = "") -> bool:
        """Whether an earlier attempt ended that way, at that stage if one is given."""
        return any(earlier.outcome is outcome and stage in ("", earlier.stage) for earlier in self.rejections)

    def last_ended_at(self, stage: str) -> bool:
        return bool(self.rejections) and self.rejections[-1].stage == stage


def load(project: Project, task_id: str) -> TaskHistory:
    """Whatever is stored under the id, which may be about an earlier task that had it."""
    return json_files.load(_path(project, task_id), TaskHistory)


def of(project: Project, task: Task) -> TaskHistory:
    """What the next attempt at this task can use."""
    history = load(project, task.id)
    edit = compare(history.text, task.text)
    if history.commit:  # It landed, so work under this id starts from nothing. What the runner added is still its own.
        return TaskHistory(task.text, widened=[] if edit is TaskEdit.OTHER_TASK else history.widened)
    if edit is TaskEdit.OTHER_TASK:
        return TaskHistory(task.text, notes=history.notes)
    if edit is TaskEdit.REWRITE:
        history.plan, history.first_base = "", ""
        history.waived, history.accepted, history.proposal.plan = [], "", ""
    history.text = task.text
    return history


def save(project: Project, task_id: str, history: TaskHistory) -> None:
    project.write(_path(project, task_id), json_files.dump(history))


def _path(project: Project, task_id: str) -> Path:
    return project.state / "tasks" / f"{task_id}.json"
