"""The one account of a project that every view draws on. It takes no lock, and changes no task."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from nightloop.backlog import lint
from nightloop.checks import conditions
from nightloop.errors import UserError
from nightloop.model.actions import Action, EditFile, Resume, Undo, invoke
from nightloop.model.attempt import Attempt
from nightloop.model.events import Event, EventName
from nightloop.model.last_look import LastLook, RedCheck
from nightloop.model.placeholders import Placeholder
from nightloop.model.steps import Mode
from nightloop.queries import cost, night_work
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.queries.cost import Cost
from nightloop.queries.readiness import TaskTracker
from nightloop.state import control, event_log, rewards, run_lock, seen_secrets
from nightloop.state.journal import Journal
from nightloop.state.project import FOLDER, Project
from nightloop.system.text import one_line
from nightloop.views import needs_you
from nightloop.views.formatting import count
from nightloop.views.needs_you import Need
from nightloop.views.task_rows import TaskRow, task_rows
lazy from nightloop.system.secrets import matches
lazy from nightloop.views import redaction
lazy from nightloop.views.experiment_summary import ExperimentSummary

_RUN_EXPERIMENT = invoke("experiment", "run", "-i", "10")


class Landed(Struct):
    attempt: LoggedAttempt
    commit: str  # As it is now. Empty for work that is uncommitted.
    cost: Cost  # Of the task's failed attempts too.


class Summary:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.now = time.time()
        if seen := seen_secrets.read(project):
            redaction.also_hide(seen)
        is_locked = run_lock.holder(project.state) is not None
        self.control = control.read(project)
        self.limits = {cli: until for cli, until in self.control.limits.items() if until > self.now}
        self.rewards = rewards.read(project)
        self._journal = Journal(project).read()
        tracker = TaskTracker(project, stage_starts=bool(self._journal.attempts))
        self.readiness = tracker.readiness()
        self.log = tracker.log
        self.run = self.log.last_run
        self.live = is_locked and not (self.run and self.run.end)
        self.working = list(filter(self._is_worked_on, self.readiness.open_attempts))
        self.rows = task_rows(project, self.log, self.readiness, {attempt.task.id for attempt in self.working})
        self.night, self._loose_stages = self.log.night()

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter("skipped" if row.skipped else row.state for row in self.rows.values())

    @cached_property
    def landed(self) -> list[Landed]:
        """During the night, oldest first."""
        return self.still_landed(self.night)

    def still_landed(self, attempts: Iterable[LoggedAttempt]) -> list[Landed]:
        """Those of the attempts that landed, and whose change git still holds."""
        found = []
        for attempt in attempts:
            location = self.readiness.location(attempt)
            if attempt.passed and not (attempt.undone or location.is_lost):
                tries = self.log.current_attempts(attempt.task_id)
                spent = cost.of_attempts(tries if attempt in tries else [attempt])
                found.append(Landed(attempt, location.commit or attempt.commit, spent))
        return found

    @cached_property
    def stages(self) -> list[Event]:
        """All of the night's, the setup agent's included."""
        return [*self._loose_stages, *(stage for attempt in self.night for stage in attempt.stages)]

    @cached_property
    def tokens(self) -> int:
        return cost.of_stages(self.stages).tokens

    @cached_property
    def services(self) -> list[str]:
        """The user's local services that the night's checks connected to."""
        runs = {stage.get("run") for stage in self.stages}
        events = event_log.read(self.project, f'"event": "{EventName.SERVICE}"')
        return list(dict.fromkeys(event["service"] for event in events if event.get("run") in runs))

    @cached_property
    def reason_for_turns(self) -> list[str]:
        return list(filter(None, [conditions.reason_for_turns(self.project)]))

    @cached_property
    def undecided_variables(self) -> list[str]:
        """Withheld although the project mentions them. The user may have decided since the run."""
        if not self._journal.undecided_variables:
            return []
        try:
            settings = self.project.settings()
        except UserError:
            return self._journal.undecided_variables
        decided = [*settings.passed, *settings.withheld]
        return [name for name in self._journal.undecided_variables if not matches(name, decided)]

    @cached_property
    def ready(self) -> list[TaskRow]:
        rows = (self.rows[task.id] for task in self.readiness.ready())
        return [row for row in rows if row.state == "pending"]

    @cached_property
    def experiment(self) -> ExperimentSummary | None:
        if not self.project.board_file.exists():
            return None
        return ExperimentSummary(self.project)

    @cached_property
    def needs(self) -> list[Need]:
        of_tasks = needs_you.of_tasks(self.project, self.rows, self.log.unfinished_undos, self.run_again)
        mending = {red.repair for red in self.broken_checks}
        needs = [*self._project_needs(), *of_tasks]
        return sorted(needs, key=lambda need: need.kind != "fresh_clone" and need.task_id not in mending - {""})

    @cached_property
    def last_look(self) -> LastLook | None:
        """The night's."""
        ids = {attempt.id for attempt in self.night}
        return next((it for it in reversed(self.log.last_looks.values()) if not ids.isdisjoint(it.attempts)), None)

    @cached_property
    def broken_checks(self) -> list[RedCheck]:
        """Those that went red in a fresh clone. A defect stays here after its night, until a fresh clone passes."""
        of_the_night = self.last_look.broken if self.last_look else []
        earlier = [red for red in night_work.broken_checks(self.readiness) if red.is_defect]
        return [*of_the_night, *(red for red in earlier if red not in of_the_night)]

    @property
    def look_is_cut_off(self) -> bool:
        return bool(self.last_look and not (self.last_look.is_over or self.live))

    @property
    def health(self) -> str:
        """Of the last run: none, running, crashed, failed, or the status that it ended with."""
        if self.live:
            return "running"
        if not self.run:
            return "none"
        return "failed" if self.run.failed else str(self.run.end.get("status", "crashed"))

    @property
    def waits_on(self) -> str:
        """user, agent, limit, evidence or nobody."""
        if self.needs:
            return "user"
        if self.limits:
            return "limit"
        if self.experiment and self.experiment.awaits_result and not (self.live or self.ready):
            return "evidence"
        has_work = self.live or self.working or self.ready or self.experiment or self.look_is_cut_off
        return "agent" if has_work else "nobody"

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
    def run_again(self) -> Action:
        if not self.readiness.backlog.tasks and self.experiment:
            return _RUN_EXPERIMENT
        return invoke("run", "-i", str(max(30, 2 * self.counts["pending"])))

    @property
    def next_action(self) -> Action:
        """The one that is recommended."""
        if self.needs:
            return self.needs[0].action
        if self.live or self.working:
            return invoke("status", "--watch")
        if self.ready or self.look_is_cut_off:
            return self.run_again
        if self.experiment:
            return self.experiment.next_action
        if any(it.commit and self.readiness.location(it.attempt).is_here for it in self.landed):
            return invoke("report", "--pr")
        return invoke("add", Placeholder.NEXT) if self.readiness.backlog.text else invoke("init")

    def _is_worked_on(self, attempt: Attempt) -> bool:
        if attempt.held or attempt.ending:
            return False
        if not attempt.ends_with_its_process:
            return attempt.is_live
        # A run takes up the open attempts of an earlier one only as it has room for them.
        logged = self.log.attempts.get(attempt.id)
        if not (self.live and self.run and logged):
            return False
        return bool(logged.last.get("run") == self.run.id and logged.last["event"] != EventName.NO_ANSWER)

    def _project_needs(self) -> Iterator[Need]:
        for red in () if self.live else night_work.unmended(self.readiness):
            undo = Undo(red.task_id) if red.task_id else None
            yield Need("fresh_clone", f"{red} Commit a fix, and a run checks again.", self.run_again, otherwise=undo)
        if self.control.paused:
            yield Need("paused", "The project is paused, so no task starts.", Resume())
        was_experiment = self.run and self.run.start.get("kind") == Mode.EXPERIMENT
        again = _RUN_EXPERIMENT if was_experiment else self.run_again
        has_work = self.ready or self.look_is_cut_off or (was_experiment and self.experiment)
        if self.health == "crashed" and has_work and not self.working:
            left = f" with {count(self.counts['pending'], 'task')} left" if self.ready else ""
            yield Need("killed", f"The last run was killed{left}. Nothing moves until you run again.", again)
        if self.run and self.health == "failed":
            first, *rest = self.run.end.get("reason", "").splitlines() or [""]
            reason = one_line(" ".join([first, *rest[-1:]]), 600)  # The lines in between are a command's output.
            yield Need("halted", f"The last run stopped. {reason}", again, otherwise=invoke("doctor"))
        if self.experiment and not self.live:
            yield from self.experiment.needs()
        if self.readiness.backlog.text:
            for problem in lint(self.readiness.backlog)[:3]:
                yield Need("backlog", f"backlog.md, {problem}", EditFile(f"{FOLDER}/backlog.md", problem.line))
