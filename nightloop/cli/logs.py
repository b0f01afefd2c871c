import select
import signal
import sys
import time
from contextlib import suppress

import click

from nightloop.cli.shared import task_commands
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.queries.log_feed import Happening, LogFeed
from nightloop.state.project import Project
from nightloop.views.terminal.log_lines import LogLines

_ENTRIES_OF_ALL_TASKS = 50
_POLL_SECONDS = 0.25
_START_SECONDS = 3  # For a run that was started in the background a moment ago.


@click.command()
@task_commands.optional_task_id
@click.option("-f", "--follow", is_flag=True, help="Go on until the task has landed or is blocked, or the run ends.")
@click.option("-n", "--last", type=click.IntRange(0), metavar="N", help="Only the last N entries.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt at the task.")
@click.option("--stage", type=click.Choice(steps.AGENT_STAGES), help="Only this stage.")
@task_commands.with_state
def main(
    project: Project, task_id: str, follow: bool, last: int | None, attempt: int | None, stage: str | None
) -> None:
    """See what agents are doing and have done: their commands, the output, and their messages.

    Without an ID or a stage, it starts with the last 50 entries of all tasks.
    """
    if attempt and not task_id:
        raise click.UsageError("--attempt needs the id of a task.")
    feed, lines = LogFeed(project, task_id, attempt, stage), LogLines(names_tasks=not task_id)
    if task_id:
        feed.require_task()
    if last is None and not (task_id or stage):
        last = _ENTRIES_OF_ALL_TASKS
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # After `| head`, it ends as quietly as `cat` does.
    so_far = feed.read_on()
    left_out = 0 if last is None else max(len(so_far) - last, 0)
    if left_out and last:
        click.echo(f"{left_out:,} earlier entries are left out. Name a task, or raise -n.", err=True)
    _print(lines, so_far[left_out:])
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(feed, lines)
    elif not so_far:
        why = " Old logs are pruned, and the TUI's own agent has none." if feed.attempts() else ""
        click.echo(f"No agent's work is on record for that.{why}", err=True)


def _follow(feed: LogFeed, lines: LogLines) -> None:
    waits_until = time.monotonic() + _START_SECONDS
    closed_pipe = select.poll()  # While no agent says anything, no write would fail.
    closed_pipe.register(sys.stdout, 0)
    while not any(flags & (select.POLLERR | select.POLLHUP) for _, flags in closed_pipe.poll(0)):
        # Both questions come before the reading, so that all that was written before the end is printed.
        is_live = feed.is_live()
        with suppress(UserError):  # An editor is just replacing the backlog.
            is_settled = feed.is_settled()
            _print(lines, feed.read_on())
            if is_settled:
                return
        if is_live:
            waits_until = 0
        elif time.monotonic() > waits_until:
            click.echo("No run is going.", err=True)
            return
        time.sleep(_POLL_SECONDS)


def _print(lines: LogLines, happenings: list[Happening]) -> None:
    for happening in happenings:
        click.echo("\n".join(lines.of(happening)))
