"""A copy of what claims are judged by, kept outside the project, where the TUI's sandbox lets no agent write."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from nightloop.backlog.task import Task
from nightloop.errors import UserError
from nightloop.model.attempt import ClaimedAttempt
from nightloop.modes.visible.agent_texts import agent_command
from nightloop.state import json_files
from nightloop.state.project import Project
from nightloop.system import files

# These lines of config.env cannot change a verdict, or what runs outside the sandbox.
_HARMLESS = re.compile(r"#.*|(export )?LOOP_(DAILY_SLOTS|LEASE_SECONDS|JOBS|WAIT)=\w*|")


class SealedClaim(Struct):
    attempt: ClaimedAttempt = field(name="record")
    notes: list[str]
    check_awaits_green: bool
    overruled: list[str] = []


class SealedState(Struct):
    setup: dict[str, str] | None = None  # Digests of config.env and the prompt overrides, from the first claim on.
    rules: dict[str, list[list[str]]] = {}  # By task id: the Files and Verify of each task that was begun.
    claims: dict[str, SealedClaim] = {}  # By task id.

    def changed_setup(self, project: Project) -> str:
        """What to tell the user, if the settings or prompts are no longer those that they accepted."""
        now = setup_of(project)
        before = now if self.setup is None else self.setup
        names = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
        return _unaccepted(f".loop-agent/{names[0]}") if names else ""

    def changed_rules(self, task: Task) -> str:
        is_same = self.rules.get(task.id, rules_of(task)) == rules_of(task)
        return "" if is_same else _unaccepted(f"The Files or Verify of task {task.id}")


def read(project: Project) -> SealedState:
    return json_files.load(_path(project), SealedState)


@contextmanager
def edit(project: Project) -> Iterator[SealedState]:
    with project.lock():
        sealed = read(project)
        yield sealed
        files.write_atomic(_path(project), json_files.dump(sealed))


def seal(project: Project, attempt: ClaimedAttempt) -> None:
    with edit(project) as sealed:
        sealed.claims[attempt.task.id].attempt = attempt


def unseal(project: Project, from_journal: ClaimedAttempt) -> ClaimedAttempt:
    """The attempt as Nightloop last wrote it, whatever the journal says now."""
    task_id = from_journal.task.id
    claim = read(project).claims.get(task_id)
    if not claim or claim.attempt.id != from_journal.id:
        raise UserError(f"The journal's claim on task {task_id} is not one that `claim` made. Let it expire.")
    return claim.attempt


def forget(project: Project, task_id: str) -> None:
    """For a task that has landed or gone to the user, who may now change its Files and Verify."""
    with edit(project) as sealed:
        sealed.rules.pop(task_id, None)
        sealed.claims.pop(task_id, None)


def require_write_access(project: Project, command_name: str) -> None:
    """Refuses to go on inside the TUI's sandbox, before anything has changed."""
    try:
        project.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        _path(project).with_suffix(".probe").touch()
    except OSError as error:
        raise UserError(
            f"`{command_name}` writes outside the project and in .git, which is not allowed here ({error.strerror}). "
            "Run the same command with escalated permissions, for the user to approve."
        ) from error


def accept_edits(project: Project) -> None:
    """Open claims stay as they were claimed."""
    require_write_access(project, "snapshot --accept-edits")
    with edit(project) as sealed:
        sealed.setup, sealed.rules = setup_of(project), {}


def setup_of(project: Project) -> dict[str, str]:
    lines = files.read_text(project.config_file).split("\n") if project.config_file.exists() else []
    texts = {"config.env": "\n".join(line.strip() for line in lines if not _HARMLESS.fullmatch(line.strip()))}
    texts |= {f"agents/{path.name}": files.read_text(path) for path in project.state.glob("agents/*.md")}
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def rules_of(task: Task) -> list[list[str]]:
    return [list(task.files), list(task.verify)]


def _unaccepted(what: str) -> str:
    accept = agent_command("snapshot --accept-edits")
    return f"{what} changed after work began. Put it back, or the user confirms the edit with `{accept}`."


def _path(project: Project) -> Path:
    return project.private / "terms.json"
