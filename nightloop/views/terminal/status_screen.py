"""`status` as text: what needs the user first, cut to fit the terminal."""

from collections.abc import Sequence

from nightloop.errors import command
from nightloop.system.text import one_line
from nightloop.views import command_lines, formatting, sentences
from nightloop.views.needs_you import Need
from nightloop.views.summary import Landed, Summary
from nightloop.views.terminal.layout import UNBOUNDED, cells, fit, pad, paint, wrap

Item = list[str]  # Lines that are shown together or not at all.

_RED, _NEEDS_YOU, _LANDED = "Red in a fresh clone", "Needs you", "Landed"
_THE_NIGHT, _LAST_LOOK = "The night", "Last look"  # These are prose, so their lines are not counted.
_SHORTEST_NAME = 22  # Columns of figures are dropped until a task's name has this much room.


def render(summary: Summary, width: int, height: int) -> str:
    title = f"{summary.project.root.name}: {sentences.last_run(summary)}"
    head = [paint(line, bold=True) for line in wrap(title, width, most_lines=2)]
    head += wrap(sentences.tally(summary), width, most_lines=2)

    advice = command_lines.from_here(summary.next_action, summary.project)
    foot = ["", *wrap(sentences.up_next(summary), width, most_lines=1), f"Next: {paint(advice, bold=True)}"]
    if summary.needs and not summary.live and summary.next_action != summary.run_again:
        foot.append(f"Then: {command_lines.from_here(summary.run_again, summary.project)}")

    most_lines = 2 if height < UNBOUNDED // 2 else UNBOUNDED
    nights_summary = wrap(sentences.nights_summary(summary), width, "  ", most_lines + 1)
    sections = [
        (_RED, "red", [wrap(line, width, "  ", most_lines + 1) for line in sentences.red_checks(summary)]),
        (_NEEDS_YOU, "red", [need_lines(summary, need, width, most_lines) for need in summary.needs]),
        (_THE_NIGHT, "green", [nights_summary] if nights_summary else []),
        (_LANDED, "green", _landed(summary.landed, width, most_lines, with_remarks=True)),
        (_LAST_LOOK, "blue", [wrap(line, width, "  ", most_lines) for line in sentences.of_last_look(summary)]),
        ("Decided for you", "blue", [wrap(line, width, "  ", most_lines) for line in sentences.decided(summary)]),
        ("Notes", "blue", [wrap(line, width, "  ", most_lines) for line in sentences.notes(summary)]),
        ("Running", "cyan", [wrap(line, width, "  ", 1) for line in sentences.running(summary)]),
        ("Waiting", "yellow", [wrap(line, width, "  ", 2) for line in sentences.waiting(summary)]),
        ("Withheld", "yellow", [wrap(line, width, "  ") for line in sentences.withheld_variables(summary)]),
        ("Your judgments", "magenta", [wrap(line, width, "  ", most_lines) for line in sentences.judgments(summary)]),
    ]
    sections = [(name, colour, items) for name, colour, items in sections if items]
    room = height - len(head) - len(foot) - 2 * len(sections)
    wanted = {name: items for name, _, items in sections}
    if _LANDED in wanted and sum(len(item) for items in wanted.values() for item in items) > room:
        wanted[_LANDED] = _landed(summary.landed, width, most_lines, with_remarks=False)
    shown = _share_out(wanted, room, width)
    body = []
    for name, colour, items in sections:
        heading = name if name in (_THE_NIGHT, _LAST_LOOK) else f"{name} ({len(items)})"
        body += ["", paint(heading, fg=colour, bold=True), *shown[name]]
    return "\n".join([*head, *body, *foot])


def need_lines(summary: Summary, need: Need, width: int, most_lines: int = UNBOUNDED) -> Item:
    lines = [paint(line, bold=True) for line in wrap(f"{need.task_id} {need.title}", width, "  ", 1)]
    indent = "    " if lines else "  "
    lines += wrap(need.reason, width, indent, most_lines)
    lines += [line for detail in need.details for line in wrap(detail, width, indent)]
    # The command is never cut, since it is there to be copied.
    advice = command_lines.from_here(need.action, summary.project)
    last_line = indent + paint(advice, fg="cyan")
    if need.otherwise:
        alternative = f"   or: {command_lines.from_here(need.otherwise, summary.project)}"
        if len(indent + advice + alternative) <= width:
            last_line += paint(alternative, dim=True)
    return [*lines, last_line]


def _landed(landed: Sequence[Landed], width: int, most_lines: int, *, with_remarks: bool) -> list[Item]:
    """The flagged ones come first, since the end of the list may be cut."""
    landed = sorted(landed, key=lambda it: not it.attempt.flags)
    names = [one_line(f"{it.attempt.task_id} {it.attempt.title}", 60) for it in landed]
    columns = [
        [it.commit[:7] or "uncommitted" for it in landed],
        [formatting.size(it.attempt.end) for it in landed],
        [formatting.count(it.attempt.number, "try", "tries") for it in landed],
        [formatting.duration(it.cost.seconds) for it in landed],
        [f"{formatting.amount(it.cost.tokens)} tok" for it in landed],
    ]
    widths = [max(map(len, column), default=0) for column in columns]
    longest_name = max(map(cells, names), default=0)

    def room_for_names() -> int:
        return width - 2 - sum(column_width + 2 for column_width in widths)

    while len(widths) > 1 and room_for_names() < min(longest_name, _SHORTEST_NAME):
        widths.pop()
    name_width = min(longest_name, room_for_names())
    items = []
    for row, it in enumerate(landed):
        figures = "".join(f"  {column[row]:>{wide}}" for column, wide in zip(columns, widths, strict=False))
        flags = wrap(f"! {'; '.join(it.attempt.flags)}", width, "    ", 1) if it.attempt.flags else []
        remarks = formatting.remarks(it.attempt.remarks, "summary", "review", "proof") if with_remarks else []
        items.append(
            [
                f"  {pad(names[row], name_width)}{paint(figures, dim=True)}",
                *(paint(flag, fg="yellow") for flag in flags),
                *(paint(line, dim=True) for remark in remarks for line in wrap(remark, width, "    ", most_lines)),
            ]
        )
    return items


def _share_out(sections: dict[str, list[Item]], room: int, width: int) -> dict[str, list[str]]:
    """Every section is sure of one line. The landings are the long one, so they get what the others leave."""
    shown: dict[str, list[str]] = {}
    for name in sorted(sections, key=lambda name: (name == _LANDED, name == _LAST_LOOK)):
        still_to_come = len(sections) - len(shown) - 1
        shown[name] = _cut(sections[name], room - still_to_come, width, at_least=int(name in (_RED, _NEEDS_YOU)))
        room -= len(shown[name])
    return shown


def _cut(items: list[Item], room: int, width: int, *, at_least: int) -> list[str]:
    if sum(map(len, items)) <= room:
        return [line for item in items for line in item]
    lines: list[str] = []
    for position, item in enumerate(items):
        if position >= at_least and len(lines) + len(item) >= room:
            more = fit(f"{len(items) - position} more: {command('status --full')}", width - 2)
            return [*lines, paint(f"  {more}", dim=True)]
        lines += item
    return lines
