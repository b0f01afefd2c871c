"""`report.md`, and text that stays text in Markdown."""

import re
from collections.abc import Iterable

from nightloop.model.actions import Action
from nightloop.system import files
from nightloop.system.text import one_line
from nightloop.views import command_lines, formatting, sentences
from nightloop.views.redaction import without_home, without_secrets
from nightloop.views.summary import Landed, Summary

# A code span has no effect, so it stays. The rest is markup, or would notify someone or close an issue.
_ACTIVE = re.compile(
    r"(?P<code>(?<!`)`[^`]+`(?!`))|(?P<link>[@#](?=\w)|://|(?<=[Gg][Hh])-(?=\d))|[\\`*\[\]<>&~$]|(?<!\w)_|_(?!\w)"
)


def escape(text: str) -> str:
    def inert(match: re.Match[str]) -> str:
        return match["code"] or (f"{match[0][0]}&#8203;{match[0][1:]}" if match["link"] else f"\\{match[0]}")

    return _ACTIVE.sub(inert, one_line(without_home(without_secrets(text)), 2000))


def section(title: str, items: Iterable[str]) -> str:
    listed = "".join(f"- {item}\n" for item in items)
    return f"\n## {title}\n\n{listed}" if listed else ""


def effort(it: Landed) -> str:
    spent = f"{formatting.duration(it.cost.seconds)}, {formatting.amount(it.cost.tokens)} tokens"
    return f"{formatting.size(it.attempt.end)}, {formatting.count(it.attempt.number, 'attempt')}, {spent}"


def _landed_item(it: Landed) -> str:
    attempt = it.attempt
    flags = "".join(f"\n  - Flag: {escape(flag)}" for flag in attempt.flags)
    notes = "".join(f"\n  - Note: {escape(note)}" for note in attempt.notes)
    remarks = "".join(f"\n  - {escape(remark)}" for remark in formatting.remarks(attempt.remarks))
    name = f"Task {attempt.task_id}: {escape(attempt.title)}"
    return f"{name} ({it.commit[:7] or 'uncommitted'}; {effort(it)}){flags}{notes}{remarks}"


def report(summary: Summary) -> str:
    def typed(action: Action) -> str:
        return f"`{command_lines.from_anywhere(action, summary.project)}`"

    needs = (
        (f"Task {need.task_id}: {escape(need.title)}. " if need.task_id else "")
        + escape(need.reason)
        + "".join(f"\n  - {escape(detail)}" for detail in need.details)
        + f"\n  - {typed(need.action)}"
        for need in summary.needs
    )
    open_notes = (f"Task {id}: {note}" for id, row in summary.rows.items() for note in row.open_notes)
    return "".join(
        [
            f"# {escape(summary.project.root.name)}\n\n{escape(sentences.last_run(summary))}\n",
            f"{escape(sentences.tally(summary))}\n",
            section("Red in a fresh clone", map(escape, sentences.red_checks(summary))),
            section("Needs you", needs),
            section("The night", map(escape, filter(None, [sentences.nights_summary(summary)]))),
            section("Last look", map(escape, sentences.of_last_look(summary))),
            section("Landed", map(_landed_item, summary.landed)),
            section("Notes on open tasks", map(escape, open_notes)),
            section("Decided for you", map(escape, sentences.decided(summary))),
            section("Experiment", map(escape, summary.experiment.report_lines() if summary.experiment else ())),
            section("Running", (f"Task {escape(line)}" for line in sentences.running(summary) if summary.working)),
            section("Waiting", map(escape, sentences.waiting(summary))),
            section("Ready", (f"Task {row.task.id}: {escape(row.task.title)}" for row in summary.ready[:20])),
            section("Withheld", map(escape, sentences.withheld_variables(summary))),
            section("Local services that the checks used", map(escape, summary.services)),
            section("Why checks take turns", map(escape, summary.reason_for_turns)),
            section("Your judgments", map(escape, sentences.judgments(summary))),
            f"\nNext: {typed(summary.next_action)}\n",
        ]
    )


def save(summary: Summary) -> str:
    text = report(summary)
    with summary.project.lock():  # Recovery deletes half-written files while it holds this lock.
        files.write_atomic(summary.project.state / "report.md", text, sync=False)
    return text
