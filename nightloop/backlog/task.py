from dataclasses import dataclass
from typing import Literal

State = Literal["pending", "done", "blocked"]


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
        return self.state == "blocked" and self.verdict == "SKIPPED"
