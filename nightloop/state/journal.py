"""`current_transaction.json`: the open attempts, saved after each step so that any run can go on with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from nightloop.backlog.task import Task
from nightloop.state import json_files
from nightloop.state.project import Project

RETRIED = ("FAIL", "CLASH", "VOID")  # any other rejection waits for the user


@dataclass
class Ending:
    """How an attempt ended. It is journalled before it is applied, so that applying it can be repeated."""

    outcome: str  # PASS FAIL CLASH VOID BLOCKED NO_CHANGE BUDGET SCOPE_EXPAND SPLIT_TASK
    reason: str = ""
    stage: str = ""
    output: str = ""  # of the command that failed
    repair: str = ""  # the commit that the next attempt starts from; empty to start clean
    proposal: dict[str, Any] = field(default_factory=dict)  # "files" or "tasks"
    strays: list[str] = field(default_factory=list)
    fail_count: int = 0


@dataclass(eq=False)
class Record:
    loop: int  # counts the project's attempts
    key: str  # names this attempt in its commit
    task: Task  # as it was claimed
    number: int  # counts the task's attempts
    owner: str  # "run", "claim" (visible mode) or "experiment"
    branch: str
    base: str = ""
    since: str = ""  # the base of the task's first attempt: it answers to the tasks that landed after that
    listed: bool = True  # the task is in the backlog
    finished: list[str] = field(default_factory=list)  # steps
    workspace: str = ""  # while it holds edits that the snapshot lacks
    plan: str = ""
    # What verify did without the change: the commands that "passed", their "tests" counts, the paths that it "wrote".
    baseline: dict[str, Any] = field(default_factory=dict)
    snapshot: str = ""  # the change so far, as a commit on `base`
    carried: str = ""  # the snapshot that it started with
    last_words: str = ""  # the implementer's, for the user: no critic sees them
    message: str = ""
    flags: list[str] = field(default_factory=list)
    size: dict[str, int] = field(default_factory=dict)
    tokens: int = 0
    anchored: bool = False  # it was measured against `base`, so it lands on no other tree
    commit: str = ""  # built by landing, on `parent`
    parent: str = ""
    held: str = ""  # why a commit that passed everything is not delivered yet
    ending: Ending | None = None
    extra: dict[str, Any] = field(default_factory=dict)  # the owner's own

    @property
    def labels(self) -> dict[str, Any]:
        return {"loop": self.loop, "task_id": self.task.id}


@dataclass
class Pages:
    next_loop: int = 1
    records: dict[int, Record] = field(default_factory=dict)
    moving: dict[str, str] = field(default_factory=dict)  # branch, old, new: while the user's files are being updated
    check_awaits_green: bool = False


class Journal:
    def __init__(self, project: Project) -> None:
        self._project = project

    def read(self) -> Pages:
        data = json_files.load(self._project.journal_file)
        records = {int(loop): record_from(fields) for loop, fields in data.pop("records", {}).items()}
        return Pages(records=records, **data)

    def records(self) -> list[Record]:
        return list(self.read().records.values())

    @contextmanager
    def edit(self) -> Iterator[Pages]:
        with self._project.lock():
            pages = self.read()
            yield pages
            self._project.write(self._project.journal_file, json_files.dump(vars(pages)))

    def save(self, *records: Record) -> None:
        with self.edit() as pages:
            pages.records |= {record.loop: record for record in records}

    def close(self, record: Record) -> None:
        with self.edit() as pages:
            pages.records.pop(record.loop, None)
            if pages.moving.get("new") == record.commit:  # the last of its move
                pages.moving = {}


def record_from(fields: dict[str, Any]) -> Record:
    task: dict[str, Any] = {key: tuple(it) if isinstance(it, list) else it for key, it in fields["task"].items()}
    fields |= {"task": Task(**task), "ending": fields["ending"] and Ending(**fields["ending"])}
    return Record(**fields)
