"""`status` as text: what needs the user first, cut to fit the terminal."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from nightloop.errors import command
from nightloop.state import event_log
from nightloop.system.text import one_line, some
from nightloop.views import formatting
from nightloop.views.needs_you import Need
from nightloop.views.summary import Landed, Summary

UNBOUNDED = 100_000
Entry = list[str]  # lines that are shown whole or not at all


def paint(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else click.style(text, **style)


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    import unicodedata

    return sum(0 if unicodedata.combining(it) else 1 + (unicodedata.east_asian_width(it) in "WF") for it in text)


def fit(text: str, width: int) -> str:
    """One line of plain text, at most `width` cells wide."""
    width = max(width, 2)
    line = one_line(text, width)
    while (over := cells(line) - width) > 0:
        line = line[: -1 - max(over // 2, 1)] + "…"
    return line


def pad(text: str, width: int) -> str:
    line = fit(text, width)
    return line + " " * (width - cells(line))


def wrap(text: str, width: int, indent: str = "", most: int = UNBOUNDED) -> list[str]:
    text, room = one_line(text, 5000), max(width - len(indent), 10)
    lines = [text] if cells(text) <= room else textwrap.wrap(text, room * len(text) // cells(text))
    if len(lines) > most:
        lines[most - 1 :] = [" ".join(lines[most - 1 :])]
    return [indent + fit(line, room) for line in lines if line]


def size() -> tuple[int, int]:
    """A pipe gets everything. Not through shutil, whose import would take a tenth of the time that `status` has."""
    found = (0, 0)
    with suppress(OSError):
        found = os.get_terminal_size(1)
    given = (os.environ.get(name, "") for name in ("COLUMNS", "LINES"))
    width, height = ((it.isdecimal() and int(it)) or known or UNBOUNDED for it, known in zip(given, found, strict=True))
    return width, height - 1  # for the prompt


def render(summary: Summary, width: int, height: int) -> str:
    head = [
        *(
            paint(it, bold=True)
            for it in wrap(f"{summary.project.root.name}: {formatting.last_run(summary)}", width, "", 2)
        ),
        *wrap(formatting.tally(summary), width, most=2),
    ]
    brief = 2 if height < UNBOUNDED // 2 else UNBOUNDED
    sections = [
        ("Needs you", "red", [need(summary, it, width, brief) for it in summary.needs]),
        ("Landed", "green", _landed(summary.landed, width)),
        ("Running", "cyan", [wrap(line, width, "  ", 1) for line in running(summary)]),
        ("Waiting", "yellow", [wrap(line, width, "  ", 2) for line in waiting(summary)]),
        ("Your judgments", "magenta", [wrap(line, width, "  ", brief) for line in judgments(summary)]),
    ]
    sections = [section for section in sections if section[2]]
    advice = formatting.aimed(summary.next_command, summary.project)
    foot = ["", *wrap(up_next(summary), width, most=1), f"Next: {paint(advice, bold=True)}"]
    if summary.needs and not summary.live and summary.next_command != summary.run_again:
        foot.append(f"Then: {formatting.aimed(summary.run_again, summary.project)}")
    room = height - len(head) - len(foot) - 2 * len(sections)
    shown = {}
    # Each section is sure of a line. Landed is the long one, so it gets what the others leave.
    for at, (title, _, entries) in enumerate(sorted(sections, key=lambda section: section[0] == "Landed"), 1):
        shown[title] = _cut(entries, room - (len(sections) - at), width, at_least=title == "Needs you")
        room -= len(shown[title])
    body = [
        line
        for title, colour, entries in sections
        for line in ("", paint(f"{title} ({len(entries)})", fg=colour, bold=True), *shown[title])
    ]
    return "\n".join([*head, *body, *foot])


def running(summary: Summary) -> Iterator[str]:
    for record in summary.working:
        last = attempt.last if (attempt := summary.past.by_loop.get(record.loop)) else {}
        if last.get("event") == "stage_start":
            doing = (
                f"{formatting.stage(last['stage'])} for {formatting.duration(summary.now - event_log.seconds(last))}"
            )
        else:
            doing = "claimed" if record.owner == "claim" else "waiting"
        yield f"{record.task.id} {doing}, attempt {record.number}: {record.task.title}"


def waiting(summary: Summary) -> Iterator[str]:
    for cli, until in summary.limits.items():
        then = "The run goes on then." if summary.live else "Run again then."
        yield f"{cli} is at its usage limit until {formatting.clock(until)}. {then}"
    if later := [row.task.id for row in summary.rows.values() if row.state == "pending" and row.waits_on]:
        yield f"On other tasks: {some(later)}"


def judgments(summary: Summary) -> Iterator[str]:
    for reward in reversed(summary.rewards[-3:]):
        yield f"{formatting.clock(datetime.fromisoformat(reward.recorded_at).timestamp())} {reward}"


def up_next(summary: Summary) -> str:
    ready = [f"{row.task.id} {one_line(row.task.title, 40)}" for row in summary.ready[:3]]
    return f"Ready ({len(summary.ready)}): {some(ready + [''] * (len(summary.ready) - 3), 3)}" if ready else ""


def need(summary: Summary, need: Need, width: int, most: int = UNBOUNDED) -> Entry:
    lines = [paint(line, bold=True) for line in wrap(f"{need.task_id} {need.title}", width, "  ", 1)]
    indent = "    " if lines else "  "
    lines += wrap(need.reason, width, indent, most)
    lines += [line for detail in need.details for line in wrap(detail, width, indent)]
    # A command is never cut: it is there to be copied.
    advice = formatting.aimed(need.command, summary.project)
    other = f"   or: {formatting.aimed(need.otherwise, summary.project)}" if need.otherwise else ""
    fits = len(indent + advice + other) <= width
    return [*lines, indent + paint(advice, fg="cyan") + (paint(other, dim=True) if other and fits else "")]


def _landed(landed: Sequence[Landed], width: int) -> list[Entry]:
    """The flagged ones first, since the end of the list may be cut."""
    landed = sorted(landed, key=lambda it: not it.attempt.flags)
    names = [one_line(f"{it.attempt.task_id} {it.attempt.title}", 60) for it in landed]
    columns = [
        [it.attempt.commit[:7] or "uncommitted" for it in landed],
        [formatting.size(it.attempt.decision) for it in landed],
        [formatting.count(it.tries, "try", "tries") for it in landed],
        [formatting.duration(it.seconds) for it in landed],
        [f"{formatting.amount(it.tokens)} tok" for it in landed],
    ]
    widths = [max(map(len, column), default=0) for column in columns]
    longest = max(map(cells, names), default=0)
    while widths[1:] and width - 2 - sum(widths) - 2 * len(widths) < min(longest, 22):
        widths.pop()
    name_width = min(longest, width - 2 - sum(widths) - 2 * len(widths))
    entries = []
    for at, it in enumerate(landed):
        facts = "".join(f"  {column[at]:>{wide}}" for column, wide in zip(columns, widths, strict=False))
        flags = wrap(f"! {'; '.join(it.attempt.flags)}", width, "    ", 1) if it.attempt.flags else []
        line = f"  {pad(names[at], name_width)}{paint(facts, dim=True)}"
        entries.append([line, *(paint(flag, fg="yellow") for flag in flags)])
    return entries


def _cut(entries: list[Entry], room: int, width: int, *, at_least: int) -> list[str]:
    lines: list[str] = []
    if sum(map(len, entries)) <= room:
        return [line for entry in entries for line in entry]
    for at, entry in enumerate(entries):
        if at >= at_least and len(lines) + len(entry) >= room:
            return [
                *lines,
                paint("  " + fit(f"{len(entries) - at} more: {command('status --full')}", width - 2), dim=True),
            ]
        lines += entry
    return lines
