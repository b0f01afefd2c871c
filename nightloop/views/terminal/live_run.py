"""A run on a terminal: a row for each task in flight, below the lines that are worth keeping."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from nightloop.errors import UserError
from nightloop.queries.attempt_log import tokens
from nightloop.state import control
from nightloop.state.event_log import Event
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views import formatting
from nightloop.views.terminal import event_lines

_COLOURS = {"PASS": "green", "FAIL": "yellow", "CLASH": "yellow", "VOID": "yellow"}
_IN_ROWS = ("task_selected", "task_resumed", "stage_start", "stage_end", "activity")


@dataclass
class _Flight:
    name: str
    since: float
    stage: str = "starting"
    doing: str = ""


class LiveDisplay:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._console = Console(highlight=False)
        self._flights: dict[int, _Flight] = {}  # by attempt; 0 for a stage of no task
        self._began = time.time()
        self._tokens = self._done = self._total = 0

    @contextmanager
    def shown(self) -> Iterator[None]:
        live = Live(
            console=self._console,
            get_renderable=self._draw,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start()
        try:
            yield
        finally:
            with suppress(OSError):  # the terminal has closed
                live.stop()

    def __call__(self, event: Event) -> None:
        name = event["event"]
        self._follow(name, event)
        if name in ("run_start", "decision"):
            self._count()
        if name not in _IN_ROWS and (line := event_lines.describe(event)):
            colour = _COLOURS.get(event["outcome"], "red") if name == "decision" else ""
            stamped = Text.assemble(
                (time.strftime("%H:%M:%S "), "dim"), (line, "bold" if "exit_code" in event else colour)
            )
            self._console.print(stamped, soft_wrap=True)

    def _follow(self, name: str, event: Event) -> None:
        loop = event.get("loop", 0)
        if name in ("task_selected", "task_resumed"):
            again = f" (attempt {event['attempt']})" if event.get("attempt", 1) > 1 else ""
            self._flights[loop] = _Flight(
                one_line(f"{event['task_id']}{again} {event.get('task_name', '')}"), time.time()
            )
        elif name == "route" and loop in self._flights:
            self._flights[loop].name = one_line(f"{event['task_id']} {event['text']}")
        elif name == "stage_start" and not loop:
            self._flights[0] = _Flight("", time.time())
        self._tokens += tokens(event) if name == "stage_end" else 0
        if name in ("decision", "held", "parked") or (name == "stage_end" and not loop):
            self._flights.pop(loop, None)
        elif (flight := self._flights.get(loop)) and name == "activity":
            flight.doing = one_line(event.get("text", ""))
        elif flight and name in ("stage_start", "stage_end"):
            flight.stage, flight.doing = formatting.stage(event["stage"]) if name == "stage_start" else "waiting", ""

    def _count(self) -> None:
        with suppress(UserError):  # an experiment has no backlog
            backlog = self._project.backlog()
            wanted = backlog.done_ids.union(task.id for task in backlog.tasks.values() if not task.skipped)
            self._done, self._total = len(backlog.done_ids), len(wanted)

    def _draw(self) -> RenderableType:
        width, now = self._console.width, time.time()
        rows = _grid(Column(max_width=max(width // 3, 12)), Column(width=13), Column(width=6), Column(ratio=1))
        for flight in list(self._flights.values()):
            stage, elapsed = Text(flight.stage, "cyan"), Text(formatting.duration(now - flight.since))
            rows.add_row(Text(flight.name), stage, elapsed, Text(flight.doing, "dim"))
        done = f"{self._done}/{self._total} done, " if self._total else ""
        facts = Text(f"{done}{formatting.duration(now - self._began)}, {formatting.amount(self._tokens)} tokens")
        overall = _grid(Column(width=max(width // 4, 8)), Column(ratio=1))
        overall.add_row(ProgressBar(self._total or None, self._done, complete_style="green"), facts)
        return Group(Text(), rows, overall, *(Text(hold, "yellow") for hold in self._holds()))

    def _holds(self) -> Iterator[str]:
        with suppress(UserError, OSError):
            wishes = control.read(self._project)
            for cli, until in wishes.limits.items():
                left = formatting.duration(until - time.time())
                yield f"{cli} is at its limit until {formatting.clock(until)}, in {left}."
            if wishes.stop or wishes.paused:
                yield "Stopping after the tasks in flight." if wishes.stop else "Paused."


def _grid(*columns: Column) -> Table:
    for column in columns:
        column.no_wrap = True
    return Table.grid(*columns, padding=(0, 2), expand=True)
