"""Whether an agent may work now, and on what. It only reads, so it is instant and works in the TUI's sandbox."""

import time
from datetime import date
from typing import NamedTuple

from nightloop.agents.limits import clock
from nightloop.backlog import lint
from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.errors import UserError, command
from nightloop.modes.visible import sealed_state
from nightloop.queries import readiness
from nightloop.state import control, event_log
from nightloop.state.journal import Journal, Record
from nightloop.state.project import Project
from nightloop.system.text import one_line, some


class Answer(NamedTuple):
    reason: str  # ready, or why not: decision, limit, budget, paused, nothing_runnable, done
    detail: str
    task: Task | None = None

    def __str__(self) -> str:
        return f"yes: {self.detail}" if self.task else f"no ({self.reason}): {self.detail}"


def is_live(record: Record) -> bool:
    return record.owner != "claim" or bool(record.held) or record.extra["lease_until"] > time.time()


class Outlook:
    def __init__(self, project: Project, agent: str = "", *, swept: bool = False) -> None:
        """`swept` says that expired claims were just released: one that is left is being made or submitted."""
        self.project = project
        self.backlog = project.backlog()
        self.open = [record for record in Journal(project).records() if swept or is_live(record)]
        self.claims = [record for record in self.open if record.owner == "claim"]
        self.mine = [it for it in self.claims if agent and it.extra["agent"] == agent and not it.held]
        self.slots = project.settings().daily_slots
        self.spent = sum(
            event.get("outcome") == "PASS" and date.fromtimestamp(event_log.seconds(event)) == date.today()
            for event in event_log.read(project, containing='"owner": "claim"')
        )
        self._terms = sealed_state.read(project)
        self._ready = readiness.ready(self.backlog, [it.task.id for it in self.open if it.held], longest_first=False)

    def answer(self, wanted: str = "") -> Answer:
        """For the task `wanted`, or else for the best one."""
        if stop := self._stop():
            return stop
        for record in self.mine:
            if wanted in ("", record.task.id):
                return Answer("ready", f"{_name(record.task)} is claimed by you, and not submitted.", record.task)
        tasks = [self.backlog.task(wanted)] if wanted else self._ready
        refusals = []
        for task in tasks:
            if not (refusal := self._refusal(task)):
                return self._within_budget(task)
            refusals.append(refusal)
        return refusals[0] if refusals else self._nothing_ready()

    def unsettled_edit(self) -> str:
        changes = (self._terms.changed_setup(self.project), *map(self._terms.changed_rules, self._ready))
        return next(filter(None, changes), "")

    def _stop(self) -> Answer | None:
        wishes = control.read(self.project)
        if wishes.paused:
            return Answer("paused", f"The user paused the project. `{command('resume')}` sets it going.")
        for cli, until in wishes.limits.items():
            if until > time.time():
                return Answer("limit", f"{cli} is at its usage limit until {clock(until)}.")
        if problems := lint(self.backlog):
            return Answer("decision", f"The user has to fix backlog.md, {problems[0]}")
        changed = self._terms.changed_setup(self.project)
        return Answer("decision", changed) if changed else None

    def _refusal(self, task: Task) -> Answer | None:
        if task.state == "blocked":
            return Answer("decision", f"Task {task.id} waits for the user: {one_line(task.blocked_reason)}")
        for record in self.open:
            if record.task.id == task.id or (not record.held and overlap(task.files, record.task.files)):
                shares = "" if record.task.id == task.id else f"shares Files with task {record.task.id}, which "
                return Answer("nothing_runnable", f"Task {task.id} {shares}is {_holder(record)}.")
        if task not in self._ready:
            lacking = [other for other in task.depends if other not in self.backlog.done_ids]
            why = f"waits on task {some(lacking)}" if lacking else "is done"
            return Answer("nothing_runnable", f"Task {task.id} {why}.")
        changed = self._terms.changed_rules(task)
        return Answer("decision", changed) if changed else None

    def _within_budget(self, task: Task) -> Answer:
        left = self.slots - self.spent
        if left <= 0:
            return Answer("budget", f"Today's {self.slots} work slots are spent (LOOP_DAILY_SLOTS).")
        if left <= len(self.claims):
            return Answer("budget", "Open claims may spend the rest of today's work slots (LOOP_DAILY_SLOTS).")
        return Answer("ready", f"{_name(task)} is ready, and {left} of today's {self.slots} slots are left.", task)

    def _nothing_ready(self) -> Answer:
        for record in self.open:
            if record.held:
                return Answer("decision", f"Task {record.task.id}: {record.held}")
        for task in self.backlog.tasks.values():
            if task.state == "blocked" and not task.skipped and (refusal := self._refusal(task)):
                return refusal
        if stranded := [task.id for task in self.backlog.tasks.values() if task.state == "pending"]:
            return Answer("decision", f"Task {some(stranded)} waits on a task that the user skipped.")
        return Answer("done", "Nothing is runnable: no task is left.")


def the_claim(project: Project, task_id: str, agent: str) -> Record | None:
    """The claim that a command means: the named one, or the agent's own, or the only one."""
    claims = [record for record in Journal(project).records() if record.owner == "claim"]
    if task_id:
        return next((record for record in claims if record.task.id == task_id), None)
    own = [record for record in claims if record.extra["agent"] == agent or not agent]
    found = [record for record in own if is_live(record) and not record.held] or own
    if len(found) > 1:
        raise UserError(f"Tasks {some([record.task.id for record in found])} are claimed. Name the one you mean.")
    return found[0] if found else None


def _holder(record: Record) -> str:
    if record.owner != "claim":
        return "open in a headless run"
    by = f" by agent {one_line(record.extra['agent'], 60)}" if record.extra["agent"] else ""
    return f"claimed{by} until {clock(record.extra['lease_until'])}"


def _name(task: Task) -> str:
    return f"Task {task.id} ({one_line(task.title, 80)})"
