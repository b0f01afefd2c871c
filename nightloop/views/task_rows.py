"""Each task with what is known of it: the backlog's word, its attempts, and the journal's."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from nightloop.backlog import Backlog, Task
from nightloop.queries.attempt_log import Attempt, Past
from nightloop.state.journal import Record
from nightloop.system.text import some


class Row(NamedTuple):
    task: Task
    state: str  # pending, running, done or blocked
    attempts: list[Attempt]
    waits_on: list[str]  # the dependencies that are not done
    held: str

    @property
    def landing(self) -> Attempt | None:
        last = self.attempts[-1] if self.attempts else None
        return last if last and last.outcome == "PASS" else None

    @property
    def ready(self) -> bool:
        return self.state == "pending" and not self.waits_on and not self.held

    @property
    def reason(self) -> str:
        if self.state == "blocked":
            return self.task.blocked_reason or self.task.failure_summary or "It is marked as blocked."
        if self.state == "done":
            return ""
        return self.held or (f"It waits on task {some(self.waits_on)}." if self.waits_on else self.task.failure_summary)

    @property
    def tokens(self) -> int:
        return sum(attempt.tokens for attempt in self.attempts)

    @property
    def seconds(self) -> float:
        return sum(attempt.seconds for attempt in self.attempts)


def rows(
    backlog: Backlog, archive: Backlog, past: Past, records: Collection[Record], working: Collection[Record]
) -> dict[str, Row]:
    held = {record.task.id: record.held for record in records}
    running = {record.task.id for record in working}
    found = {}
    for task in (*_finished(backlog, archive, past), *backlog.tasks.values()):
        chain = past.chains.get(task.id, [])
        if chain and chain[-1].outcome == "PASS" and (task.state != "done" or chain[-1].undone):
            chain = []
        if chain and (chain[-1].title != task.title or chain[-1].owner == "experiment"):
            chain = []
        state = "running" if task.state == "pending" and task.id in running else task.state
        waits_on = [other for other in task.depends if other not in backlog.done_ids and task.state != "done"]
        found[task.id] = Row(task, state, chain, waits_on, held.get(task.id, "") if state == "pending" else "")
    return found


def _finished(backlog: Backlog, archive: Backlog, past: Past) -> Iterator[Task]:
    undone = {attempt.task_id for attempt in past.attempts if attempt.undone}
    for task in archive.tasks.values():
        if task.id not in backlog.tasks and (task.id in backlog.indexed or task.id not in undone):
            yield task
    for task_id in sorted(backlog.indexed - archive.tasks.keys() - backlog.tasks.keys()):
        yield Task(task_id, past.chains[task_id][-1].title if task_id in past.chains else "", "done")
