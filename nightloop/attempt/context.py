"""One attempt in its workspace: claiming it, and keeping its edits."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nightloop.backlog.task import Task
from nightloop.model.exceptions import Ended
from nightloop.providers import CallOutcome
from nightloop.run.runtime import Night
from nightloop.state import evidence, task_history
from nightloop.state.evidence import Evidence
from nightloop.state.journal import Record
from nightloop.system import change
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed
from nightloop.system.workspace.pool import unsaved


def claim(night: Night, task: Task, owner: str = "run", *, listed: bool = True, **extra: Any) -> Record | None:
    """Opens an attempt at `task`, unless someone else has one open."""
    with night.journal.edit() as pages:
        if any(record.task.id == task.id for record in pages.records.values()):
            return None
        if Evidence(night.project, pages.next_loop).folder.exists():  # LoopDex's, or the journal was lost
            pages.next_loop = max(evidence.folders(night.project)) + 1
        loop = pages.next_loop
        pages.next_loop += 1
        past = task_history.of(night.project, task)
        number = max(past.attempts, task.fail_count) + 1
        record = Record(loop, f"{loop}-{os.urandom(4).hex()}", task, number, owner, night.branch, listed=listed)
        record.since, record.baseline, record.extra = past.since, past.baseline, extra
        if past.plan:
            record.plan, record.finished = past.plan, ["plan", "review_plan"]
        pages.records[loop] = record
    night.events.emit("task_selected", **record.labels, task_name=task.title, attempt=number, owner=owner)
    return record


@dataclass
class Work:
    night: Night
    record: Record
    workspace: Workspace
    _changes: dict[tuple[str, str], change.Change] = field(default_factory=dict)

    @cached_property
    def past(self) -> task_history.History:
        return task_history.of(self.night.project, self.record.task)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.night.project, self.record.loop)

    def change(self) -> change.Change:
        ends = self.record.base, self.record.snapshot or self.record.base
        if ends not in self._changes:
            self._changes = {ends: change.between(self.night.repo, *ends)}
        return self._changes[ends]

    def ask(self, stage: str, *, prompt: str = "", **values: object) -> CallOutcome:
        budget = self.night.settings.task_tokens
        if 0 < budget <= self.past.tokens + self.record.tokens:
            raise self.end("BUDGET", f"It has spent its budget of {budget:,} tokens (LOOP_TASK_TOKENS).", stage)
        values = {"task": self.record.task.text, "notes": self.past.notes, **values}
        return self.night.agents.ask(stage, values, workspace=self.workspace, record=self.record, prompt=prompt)

    def end(self, outcome: str, reason: str, stage: str, **more: Any) -> Ended:
        """To raise. Unless `repair` says otherwise, the next attempt goes on from this one's change."""
        return Ended(outcome, reason, stage, **{"repair": self.record.snapshot, **more})

    def show_change(self) -> None:
        """Puts the change so far in the workspace, even one that breaks set-up: that is for an agent to repair."""
        base, files = self.record.base, self.record.snapshot or self.record.base
        try:
            self.workspace.prepare(files, head=base)
        except SetupFailed:
            if files == base:
                raise
            self.workspace.prepare(base)
            self.workspace.restore(files, head=base)

    def hand_over(self) -> None:
        """Readies the workspace for an implementer, and marks it so that nothing resets it before `save_edits`."""
        self.show_change()
        self.record.workspace = str(self.workspace.folder)
        self.night.journal.save(self.record)
        unsaved(self.workspace.folder).write_text(self.record.key)

    def holds_edits(self) -> bool:
        mark = unsaved(self.workspace.folder)
        whole = mark.exists() and self.workspace.root.is_dir() and self.workspace.tree.index.exists()
        return whole and mark.read_text() == self.record.key

    def save_edits(self) -> None:
        self.keep(self.workspace.snapshot(self.record.task.files))
        self.record.workspace = ""
        self.night.journal.save(self.record)
        unsaved(self.workspace.folder).unlink(missing_ok=True)

    def without(self, paths: list[str]) -> str:
        """The snapshot's tree, with these paths of the project put back."""
        self.workspace.writes += 1
        in_repo = [change.in_repo(self.night.repo, path) for path in paths]
        return self.workspace.tree.without(self.record.snapshot, self.record.base, in_repo)

    def keep(self, tree: str) -> None:
        """Makes `tree` the attempt's snapshot."""
        repo, record = self.night.repo, self.record
        if tree == repo.tree(record.base):
            record.snapshot = ""
        elif not record.snapshot or tree != repo.tree(record.snapshot):
            record.snapshot = repo.commit(tree, record.base, f"Attempt {record.number} at task {record.task.id}")
            repo.pin(f"attempts/{record.loop}", record.snapshot)
