"""`report.md`, and text that stays text in Markdown."""

import re
from collections.abc import Callable, Iterable

from nightloop.system import files
from nightloop.system.text import one_line
from nightloop.views import formatting
from nightloop.views.redaction import without_secrets
from nightloop.views.summary import Landed, Summary
from nightloop.views.terminal import status_screen

# A code span is inert, so it stays. The rest is markup, or would notify someone or close an issue.
_ACTIVE = re.compile(r"(?P<code>(?<!`)`[^`]+`(?!`))|(?P<link>[@#](?=\w)|://)|[\\`*\[\]<>&~$]|(?<!\w)_|_(?!\w)")


def escape(text: str) -> str:
    def inert(match: re.Match[str]) -> str:
        return match["code"] or (f"{match[0][0]}&#8203;{match[0][1:]}" if match["link"] else f"\\{match[0]}")

    return _ACTIVE.sub(inert, one_line(without_secrets(text), 2000))


def section(title: str, items: Iterable[str]) -> str:
    listed = "".join(f"- {item}\n" for item in items)
    return f"\n## {title}\n\n{listed}" if listed else ""


def landed(it: Landed, text: Callable[[str], str] = escape) -> str:
    attempt, tries = it.attempt, formatting.count(it.tries, "attempt")
    spent = f"{formatting.duration(it.seconds)}, {formatting.amount(it.tokens)} tokens"
    facts = f"{formatting.size(attempt.decision)}, {tries}, {spent}"
    flags = "".join(f"\n  - Flag: {text(flag)}" for flag in attempt.flags)
    return f"Task {attempt.task_id}: {text(attempt.title)} ({attempt.commit[:7] or 'uncommitted'}; {facts}){flags}"


def report(summary: Summary) -> str:
    def typed(advice: str) -> str:
        return f"`{formatting.aimed(advice, summary.project, anywhere=True)}`"

    needs = (
        (f"Task {need.task_id}: {escape(need.title)}. " if need.task_id else "")
        + escape(need.reason)
        + "".join(f"\n  - {escape(detail)}" for detail in need.details)
        + f"\n  - {typed(need.command)}"
        for need in summary.needs
    )
    return "".join(
        [
            f"# {escape(summary.project.root.name)}\n\n{escape(formatting.last_run(summary))}\n",
            f"{escape(formatting.tally(summary))}\n",
            section("Needs you", needs),
            section("Landed", map(landed, summary.landed)),
            section("Experiment", map(escape, summary.experiment.lines() if summary.experiment else ())),
            section("Running", (f"Task {escape(line)}" for line in status_screen.running(summary))),
            section("Waiting", map(escape, status_screen.waiting(summary))),
            section("Ready", (f"Task {row.task.id}: {escape(row.task.title)}" for row in summary.ready[:20])),
            section("Your judgments", map(escape, status_screen.judgments(summary))),
            f"\nNext: {typed(summary.next_command)}\n",
        ]
    )


def save(summary: Summary) -> str:
    text = report(summary)
    with summary.project.lock():  # recovery sweeps up half-written files under it
        files.write_atomic(summary.project.state / "report.md", text, sync=False)
    return text
