"""A task's attempts with their evidence, for `show` and the pages."""

import re
from collections.abc import Iterator

from nightloop.errors import UserError, command
from nightloop.queries.attempt_log import Attempt
from nightloop.state import event_log, evidence
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views import formatting
from nightloop.views.redaction import without_secrets
from nightloop.views.summary import Summary
from nightloop.views.terminal import status_screen
from nightloop.views.terminal.status_screen import paint

# The gates write the diff only after the secret gate has passed it, so no view reads the snapshot in git.
_PARTS = {"Plan": evidence.PLAN, "Diff": evidence.DIFF, "Verify": evidence.VERIFY, "Findings": evidence.FINDINGS}
_RUN = re.compile(
    r"""(?P<file>diff[ ]--git[ ].*\n)
    | (?P<head>[a-zA-Z].*\n (?:---[ ].*\n \+\+\+[ ].*\n)?)  # in a hunk, no line starts with a letter
    | (?P<hunk>@.*\n) | (?P<add>(?:\+.*\n)+) | (?P<del>(?:-.*\n)+) | (?P<same>(?:[ ].*\n)+|.*\n)""",
    re.VERBOSE,
)
_DIFF_COLOURS = {"add": "green", "del": "red", "hunk": "cyan"}


def attempts(summary: Summary, task_id: str) -> list[Attempt]:
    """Undone ones too, but not those of an earlier task that had the id."""
    found = [attempt for attempt in summary.past.attempts if attempt.task_id == task_id]
    title = summary.rows[task_id].task.title if task_id in summary.rows else found and found[-1].title
    return [attempt for attempt in found if attempt.title == title]


def parts(project: Project, attempt: Attempt) -> dict[str, str]:
    """Secrets are hidden here, in the whole text: one that was cut in two would no longer be known."""
    kept = evidence.Evidence(project, attempt.loop)
    found = {title: kept.read(name).rstrip() for title, name in _PARTS.items()}
    found["Findings"] = found["Findings"] or attempt.decision.get("reason", "")
    said, _, output = found["Findings"].partition("\n\n")
    found["Findings"] = said if output in found["Verify"] else found["Findings"]
    found["Flags"] = "\n".join(attempt.flags)
    if attempt.decision and not kept.folder.exists():
        found["Evidence"] = "Pruned (LOOP_EVIDENCE_KEEP_RUNS)."
    return {title: without_secrets(text) for title, text in found.items() if text}


def diff_runs(patch: str) -> Iterator[tuple[str, str]]:
    """Each run of whole lines of one kind, after that kind."""
    for match in _RUN.finditer(f"{patch}\n"):
        yield match.lastgroup or "", match[0]


def headline(attempt: Attempt) -> str:
    outcome = formatting.outcome(attempt.outcome)
    if attempt.outcome == "PASS":
        outcome += f" as {attempt.commit[:7]}" if attempt.commit else " uncommitted"
        outcome += f", {formatting.size(attempt.decision)}" + ", and undone" * attempt.undone
    elif attempt.outcome:
        outcome += f" ({attempt.decision.get('stage')})"
    spent = f"{formatting.duration(attempt.seconds)}, {formatting.amount(attempt.tokens)} tokens"
    return f"Attempt {attempt.number} {outcome}. Began {formatting.clock(event_log.seconds(attempt.first))}, {spent}."


def render(summary: Summary, task_id: str, number: int | None) -> str:
    row, found = summary.rows.get(task_id), attempts(summary, task_id)
    if not (row or found):
        raise UserError(f"There is no task {task_id}. `{command('status')}` lists them.")
    if number and not (found := [attempt for attempt in found if attempt.number == number]):
        raise UserError(f"Task {task_id} has no attempt {number}. Leave out --attempt to see them all.")
    state = f" ({formatting.state(row)})" if row else ""
    lines = [paint(one_line(f"Task {task_id}: {row.task.title if row else found[-1].title}") + state, bold=True)]
    lines += without_secrets(row.task.text).rstrip().split("\n")[1:] if row else []
    for attempt in found:
        lines += ["", paint(headline(attempt), bold=True, fg="green" if attempt.outcome == "PASS" else "yellow")]
        for title, text in parts(summary.project, attempt).items():
            lines += ["", paint(f"  {title}", bold=True), *_indented(text, is_diff=title == "Diff")]
    lines += [] if found else ["", "No attempt yet."]
    said = [it for it in summary.past.marks if it.get("task_id") == task_id and "note" in it]
    lines += [f"\nYou said ({it['event']}): {one_line(without_secrets(it['note']), 2000)}" for it in said]
    for need in (need for need in summary.needs if need.task_id == task_id):
        hidden = need._replace(reason=without_secrets(need.reason))
        lines += [
            "",
            paint("Needs you", bold=True, fg="red"),
            *status_screen.need(summary, hidden, status_screen.size()[0]),
        ]
    return "\n".join(lines)


def _indented(text: str, *, is_diff: bool) -> Iterator[str]:
    for kind, run in diff_runs(text) if is_diff else [("", f"{text}\n")]:
        colour = _DIFF_COLOURS.get(kind)
        yield from (f"    {paint(line, fg=colour) if colour else line}" for line in run.split("\n")[:-1])
