"""A task as it was read from the backlog, and a task that is to be written there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

State = Literal["pending", "done", "blocked"]
SKIPPED = "SKIPPED"  # The "Last verdict" of a blocked task that the user has set aside.
REVISION_OF = "revision of task "  # With an id, the Source of a task that `revise` made.


@dataclass(frozen=True)
class Task:
    id: str  # "1.2"
    title: str
    state: State = "pending"
    files: tuple[str, ...] = ()  # paths, folders and globs, relative to the project
    verify: tuple[str, ...] = ()
    depends: tuple[str, ...] = ()
    text: str = ""  # the task as its author stated it, for prompts: without its mark or what the loop wrote
    fail_count: int = 0
    failure_summary: str = ""
    blocked_reason: str = ""
    verdict: str = ""  # "Last verdict"
    evidence: str = ""
    source: str = ""  # where an imported task came from

    @property
    def skipped(self) -> bool:
        return self.state == "blocked" and self.verdict == SKIPPED

    @property
    def revises(self) -> str:
        """The id of the done task that this one follows up, if any. Its verify then passes before any work."""
        return self.source.removeprefix(REVISION_OF) if self.source.startswith(REVISION_OF) else ""


class NewTask(NamedTuple):
    """A task to be written. Whatever its texts hold, only `files`, `verify` and `depends` have any effect."""

    title: str
    files: tuple[str, ...] = ()
    verify: tuple[str, ...] = ()
    depends: tuple[str, ...] = ()
    description: str = ""
    criteria: tuple[str, ...] = ()
    id: str = ""  # empty for the next free one
    state: State = "pending"
    source: str = ""
    skipped: str = ""  # the reason, for a task that starts out set aside

    @classmethod
    def from_json(cls, spec: Mapping[str, object]) -> NewTask:
        """From a proposal's JSON, in which one text may stand for a list of one."""

        def texts(*keys: str) -> tuple[str, ...]:
            value = next((spec[key] for key in keys if spec.get(key)), [])
            return tuple(map(str, value if isinstance(value, list) else [value]))

        return cls(
            title=" ".join(texts("title", "name")),
            files=tuple(path for entry in texts("files") for path in entry.split(", ")),
            verify=texts("verify"),
            description="\n".join(texts("description")),
            criteria=texts("criteria", "completion_criteria"),
        )
