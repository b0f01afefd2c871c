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
from nightloop.model.events import Event, EventName
from nightloop.model.outcome import Outcome
from nightloop.queries.cost import tokens
from nightloop.state import control
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views import formatting
from nightloop.views.terminal import event_lines

_COLOURS = {outcome: "yellow" for outcome in Outcome if outcome.is_retried} | {Outcome.PASS: "green"}
_SHOWN_IN_ROWS = (
    EventName.TASK_SELECTED,
    EventName.TASK_RESUMED,
    EventName.STAGE_START,
    EventName.STAGE_END,
    EventName.ACTIVITY,
)


@dataclass
class _Row:
    name: str
    since: float
    stage: str = "starting"
    doing: str = ""


class LiveDisplay:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._console = Console(highlight=False)
        self._rows: dict[int, _Row] = {}  # By attempt id. A stage that belongs to no attempt has 0.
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
        self._update_rows(name, event)
        if name in (EventName.RUN_START, EventName.ATTEMPT_END):
            self._count()
        if name not in _SHOWN_IN_ROWS and (line := event_lines.describe(event)):
            colour = _COLOURS.get(event["outcome"], "red") if name == EventName.ATTEMPT_END else ""
            stamped = Text.assemble(
                (time.strftime("%H:%M:%S "), "dim"), (line, "bold" if "exit_code" in event else colour)
            )
            self._console.print(stamped, soft_wrap=True)

    def _update_rows(self, name: str, event: Event) -> None:
        attempt_id = event.get("loop", 0)
        if name in (EventName.TASK_SELECTED, EventName.TASK_RESUMED):
            again = f" (attempt {event['attempt']})" if event.get("attempt", 1) > 1 else ""
            self._rows[attempt_id] = _Row(
                one_line(f"{event['task_id']}{again} {event.get('task_name', '')}"), time.time()
            )
        elif name == EventName.ROUTE and attempt_id in self._rows:
            self._rows[attempt_id].name = one_line(f"{event['task_id']} {event['text']}")
        elif name == EventName.STAGE_START and not attempt_id:
            self._rows[0] = _Row("", time.time())
        self._tokens += tokens(event) if name == EventName.STAGE_END else 0
        if name in (EventName.ATTEMPT_END, EventName.HELD, EventName.NO_ANSWER) or (
            name == EventName.STAGE_END and not attempt_id
        ):
            self._rows.pop(attempt_id, None)
        elif (row := self._rows.get(attempt_id)) and name == EventName.ACTIVITY:
            row.doing = one_line(event.get("text", ""))
        elif row and name in (EventName.STAGE_START, EventName.STAGE_END):
            row.stage, row.doing = formatting.stage(event["stage"]) if name == EventName.STAGE_START else "waiting", ""

    def _count(self) -> None:
        with suppress(UserError):  # an experiment has no backlog
            backlog = self._project.backlog()
            wanted = backlog.done_ids.union(task.id for task in backlog.tasks.values() if not task.skipped)
            self._done, self._total = len(backlog.done_ids), len(wanted)

    def _draw(self) -> RenderableType:
        width, now = self._console.width, time.time()
        table = _grid(Column(max_width=max(width // 3, 12)), Column(width=13), Column(width=6), Column(ratio=1))
        for row in list(self._rows.values()):
            stage, elapsed = Text(row.stage, "cyan"), Text(formatting.duration(now - row.since))
            table.add_row(Text(row.name), stage, elapsed, Text(row.doing, "dim"))
        done = f"{self._done}/{self._total} done, " if self._total else ""
        facts = Text(f"{done}{formatting.duration(now - self._began)}, {formatting.amount(self._tokens)} tokens")
        overall = _grid(Column(width=max(width // 4, 8)), Column(ratio=1))
        overall.add_row(ProgressBar(self._total or None, self._done, complete_style="green"), facts)
        return Group(Text(), table, overall, *(Text(wait, "yellow") for wait in self._waits()))

    def _waits(self) -> Iterator[str]:
        with suppress(UserError, OSError):
            controls = control.read(self._project)
            for cli, until in controls.limits.items():
                left = formatting.duration(until - time.time())
                yield f"{cli} is at its limit until {formatting.clock(until)}, in {left}."
            if controls.stop or controls.paused:
                yield "Stopping after the tasks in row." if controls.stop else "Paused."


def _grid(*columns: Column) -> Table:
    for column in columns:
        column.no_wrap = True
    return Table.grid(*columns, padding=(0, 2), expand=True)
