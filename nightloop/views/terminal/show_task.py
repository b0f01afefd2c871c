"""`show`: a task's attempts, each with its evidence."""

from collections.abc import Iterator

from msgspec import structs

from nightloop.errors import UserError, command
from nightloop.model.actions import Action, Revise, Undo, invoke
from nightloop.queries import attempt_matching
from nightloop.system.text import one_line
from nightloop.views import attempt_details, command_lines
from nightloop.views.redaction import without_secrets
from nightloop.views.summary import Summary
from nightloop.views.terminal import layout, status_screen
from nightloop.views.terminal.layout import paint

_DIFF_COLOURS = {"add": "green", "del": "red", "hunk": "cyan"}


def render(summary: Summary, task_id: str, number: int | None) -> str:
    row, attempts = summary.rows.get(task_id), attempt_matching.ever(summary.project, summary.log, task_id)
    if not (row or attempts):
        raise UserError(f"There is no task {task_id}. `{command('status')}` lists them.")
    if number:
        attempts = [attempt for attempt in attempts if attempt.number == number]
        if not attempts:
            raise UserError(f"Task {task_id} has no attempt {number}. Leave out --attempt to see them all.")
    if row:
        lines = [paint(f"{one_line(without_secrets(f'Task {task_id}: {row.task.title}'))} ({row.label})", bold=True)]
        lines += without_secrets(row.task.text).rstrip().split("\n")[1:]
    else:
        lines = [paint(one_line(without_secrets(f"Task {task_id}: {attempts[-1].title}")), bold=True)]
    for attempt in attempts:
        lines += ["", paint(attempt_details.headline(attempt), bold=True, fg="green" if attempt.passed else "yellow")]
        for title, text in attempt_details.parts(summary.project, attempt).items():
            lines += ["", paint(f"  {title}", bold=True), *_indented(text, is_diff=title == "Diff")]
    if not attempts:
        lines += ["", "No attempt yet."]
    for event in summary.log.other_events:
        if event.get("task_id") == task_id and "note" in event:
            made = "".join(f", as task {one_line(revision)}" for revision in event.get("tasks", ()))
            lines += ["", f"You said ({event['event']}{made}): {one_line(without_secrets(event['note']), 2000)}"]
    for need in summary.needs:
        if need.task_id == task_id:
            hidden = structs.replace(need, reason=without_secrets(need.reason))
            lines += ["", paint("Needs you", bold=True, fg="red")]
            lines += status_screen.need_lines(summary, hidden, layout.screen_size()[0])
    offers: dict[str, Action] = {"What its agents did": invoke("logs", task_id)} if attempts else {}
    if row and row.state == "done":
        offers |= {"To have it changed": Revise(task_id), "To take it back": Undo(task_id)}
    lines += [""] if offers else []
    for purpose, action in offers.items():
        lines.append(f"{purpose}: {paint(command_lines.from_here(action, summary.project), fg='cyan')}")
    return "\n".join(lines)


def _indented(text: str, *, is_diff: bool) -> Iterator[str]:
    sections = attempt_details.diff_sections(text) if is_diff else [("", f"{text}\n")]
    for kind, section in sections:
        colour = _DIFF_COLOURS.get(kind)
        for line in section.split("\n")[:-1]:
            yield f"    {paint(line, fg=colour) if colour else line}"
