"""`status --all`."""

from nightloop.errors import command
from nightloop.views import command_lines
from nightloop.views.all_projects import ProjectStatus
from nightloop.views.terminal.layout import fit, paint, wrap

_COLOURS = {"high": "red", "medium": "yellow", "low": "cyan", "none": "green"}


def render(statuses: list[ProjectStatus], width: int) -> str:
    blocks = []
    for status in statuses:
        heading = fit(f"{status.name}: {status.waits}, severity {status.severity}", width)
        if status.is_missing:
            advice = command_lines.in_project(status.next_action)
        else:
            advice = command_lines.from_here(status.next_action, status.project)
        lines = [paint(heading, fg=_COLOURS[status.severity], bold=True)]
        lines += [*wrap(status.overview, width, "  ", 2), *wrap(status.reason, width, "  ", 2)]
        blocks.append("\n".join([*lines, "  " + paint(advice, fg="cyan")]))
    return "\n\n".join(blocks) or f"No project yet. `{command('init')}` sets one up."
