"""What claims are judged by. It is kept outside the project, where the TUI's sandbox does not let the agent write."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nightloop.backlog.task import Task
from nightloop.errors import UserError
from nightloop.modes.visible.agent_texts import spelt
from nightloop.state import json_files
from nightloop.state.project import Project
from nightloop.system import files

# Lines of config.env that cannot change a verdict, or what runs outside the sandbox.
_HARMLESS = re.compile(r"#.*|(export )?LOOP_(DAILY_SLOTS|LEASE_SECONDS|JOBS|WAIT)=\w*|")


@dataclass
class Terms:
    setup: dict[str, str] | None = None  # digests of config.env and the prompt overrides, from the first claim
    rules: dict[str, list[list[str]]] = field(default_factory=dict)  # Files and Verify of each task that was begun
    claims: dict[str, dict[str, Any]] = field(default_factory=dict)  # by task: its record, and what else submit uses

    def changed_setup(self, project: Project) -> str:
        """What to tell the user, if the settings or prompts are no longer those that they accepted."""
        now = setup_of(project)
        before = now if self.setup is None else self.setup
        names = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
        return _unaccepted(f".loop-agent/{names[0]}") if names else ""

    def changed_rules(self, task: Task) -> str:
        same = self.rules.get(task.id, rules_of(task)) == rules_of(task)
        return "" if same else _unaccepted(f"The Files or Verify of task {task.id}")


def read(project: Project) -> Terms:
    return Terms(**json_files.load(_path(project)))


@contextmanager
def edit(project: Project) -> Iterator[Terms]:
    with project.lock():
        terms = read(project)
        yield terms
        files.write_atomic(_path(project), json_files.dump(vars(terms)))


def require_reach(project: Project, step: str) -> None:
    """Refuses, before anything has changed, to go on inside the TUI's sandbox."""
    try:
        project.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        _path(project).with_suffix(".probe").touch()
    except OSError as error:
        raise UserError(
            f"`{step}` writes outside the project and in .git, which is not allowed here ({error.strerror}). "
            "Run the same command with escalated permissions, for the user to approve."
        ) from error


def accept_edits(project: Project) -> None:
    """Open claims stay as they were claimed."""
    require_reach(project, "snapshot --accept-edits")
    with edit(project) as terms:
        terms.setup, terms.rules = setup_of(project), {}


def setup_of(project: Project) -> dict[str, str]:
    lines = files.read_text(project.config_file).split("\n") if project.config_file.exists() else []
    texts = {"config.env": "\n".join(line.strip() for line in lines if not _HARMLESS.fullmatch(line.strip()))}
    texts |= {f"agents/{path.name}": files.read_text(path) for path in project.state.glob("agents/*.md")}
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def rules_of(task: Task) -> list[list[str]]:
    return [list(task.files), list(task.verify)]


def _unaccepted(what: str) -> str:
    accept = spelt("snapshot --accept-edits")
    return f"{what} changed after work began. Put it back, or the user confirms the edit with `{accept}`."


def _path(project: Project) -> Path:
    return project.private / "terms.json"
