"""The one account of a project that every view draws on. It takes no lock and writes nothing."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from nightloop.backlog import lint
from nightloop.errors import command
from nightloop.queries.attempt_log import Attempt, Past
from nightloop.state import control, event_log, rewards, run_lock
from nightloop.state.journal import Journal, Record
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views import needs_you
from nightloop.views.needs_you import Need
from nightloop.views.task_rows import Row, rows

if TYPE_CHECKING:
    from nightloop.views.experiment_summary import Experiment

_EXPERIMENT = "experiment run -i 10"
_ABOUT_TASKS = ("Tasks that need you", "backlog.md")  # endings of a run that other needs explain better


class Landed(NamedTuple):
    attempt: Attempt
    tries: int
    seconds: float  # this and `tokens` count the tries that failed too
    tokens: int


class Summary:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.now = time.time()
        locked = run_lock.holder(project.state) is not None
        self.control = control.read(project)
        self.records = Journal(project).records()
        self.backlog = project.backlog_or_empty()
        self.past = Past(
            event_log.read(project) if self.records else event_log.read(project, without='"event": "stage_start"')
        )
        self.rewards = rewards.read(project)
        self.run = self.past.last_run
        self.live = locked and not (self.run and self.run.end)
        self.limits = {cli: until for cli, until in self.control.limits.items() if until > self.now}
        self.working = [record for record in self.records if self._is_worked_on(record)]
        self.rows = rows(self.backlog, project.archive(), self.past, self.records, self.working)
        self.night = self.past.night()

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter("skipped" if row.task.skipped else row.state for row in self.rows.values())

    @cached_property
    def landed(self) -> list[Landed]:
        """During the night, oldest first."""
        return self.landings(self.night)

    def landings(self, attempts: list[Attempt]) -> list[Landed]:
        found = []
        for attempt in attempts:
            if attempt.outcome == "PASS" and not attempt.undone:
                chain = self.past.chains.get(attempt.task_id, [])
                tries = chain if attempt in chain else [attempt]
                spent = sum(it.seconds for it in tries), sum(it.tokens for it in tries)
                found.append(Landed(attempt, attempt.number, *spent))
        return found

    @cached_property
    def tokens(self) -> int:
        return sum(attempt.tokens for attempt in self.night)

    @cached_property
    def ready(self) -> list[Row]:
        return [row for row in self.rows.values() if row.ready]

    @cached_property
    def experiment(self) -> "Experiment | None":
        if not self.project.board_file.exists():
            return None
        from nightloop.views.experiment_summary import Experiment

        return Experiment(self.project)

    @cached_property
    def needs(self) -> list[Need]:
        return [*self._project_needs(), *needs_you.of_tasks(self.project, self.rows, self.past.undoing, self.run_again)]

    @property
    def health(self) -> str:
        """Of the last run: none, running, crashed, failed, or the status that it ended with."""
        if self.live or not self.run:
            return "running" if self.live else "none"
        status = str(self.run.end.get("status", "crashed"))
        failed = status == "needs_user" and not self.run.end.get("reason", "").startswith(_ABOUT_TASKS)
        return "failed" if failed else status

    @property
    def waits_on(self) -> str:
        """user, agent, limit, evidence or nobody."""
        if self.needs:
            return "user"
        if self.limits:
            return "limit"
        if self.experiment and self.experiment.action == "wait" and not (self.live or self.ready):
            return "evidence"
        return "agent" if self.live or self.working or self.ready or self.experiment else "nobody"

    @property
    def severity(self) -> str:
        """high: nothing moves without the user. medium: some work waits for them. low: it moves, or will. none."""
        if self.health in ("crashed", "failed") or self.control.paused:
            return "high"
        if self.needs:
            moves = self.live or self.working or self.ready or (self.experiment and self.experiment.can_go_on)
            return "medium" if moves else "high"
        if self.waits_on == "agent" and not (self.live or self.working):
            return "medium"
        return "none" if self.waits_on == "nobody" else "low"

    @property
    def run_again(self) -> str:
        if not self.backlog.tasks and self.experiment:
            return command(_EXPERIMENT)
        return command(f"run -i {max(30, 2 * self.counts['pending'])}")

    @property
    def next_command(self) -> str:
        """The one recommended action."""
        if self.needs:
            return self.needs[0].command
        if self.live or self.working:
            return command("status --watch")
        if self.ready:
            return self.run_again
        if self.experiment:
            return self.experiment.next_command
        if any(it.attempt.commit for it in self.landed):
            return command("report --pr")
        return command('add "what to do next"' if self.backlog.text else "init")

    def _is_worked_on(self, record: Record) -> bool:
        if record.held or record.ending:
            return False
        if record.owner == "claim":
            return bool(record.extra["lease_until"] > self.now)
        attempt = self.past.by_loop.get(record.loop)  # a run takes up an earlier one's attempts only as it has room
        if not (self.live and self.run and attempt):
            return False
        return bool(attempt.last.get("run") == self.run.id and attempt.last["event"] != "parked")

    def _project_needs(self) -> Iterator[Need]:
        if self.control.paused:
            yield Need("paused", "The project is paused, so no task starts.", command("resume"))
        if self.run and self.health == "failed":
            first, *rest = self.run.end.get("reason", "").splitlines() or [""]
            reason = one_line(" ".join([first, *rest[-1:]]), 600)  # between them is a command's output
            again = command(_EXPERIMENT) if self.run.start.get("kind") == "experiment" else self.run_again
            yield Need("halted", f"The last run stopped. {reason}", again, otherwise=command("doctor"))
        if self.experiment and not self.live:
            yield from self.experiment.needs()
        for problem in lint(self.backlog)[:3] if self.backlog.text else ():
            edit = f"${{EDITOR:-vi}} +{problem.line} .loop-agent/backlog.md"
            yield Need("backlog", f"backlog.md, {problem}", edit)
