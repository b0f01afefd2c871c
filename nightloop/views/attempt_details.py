"""One attempt's headline and evidence, for `show` and the pages."""

import re
from collections.abc import Iterator

from nightloop.model.events import time_of
from nightloop.queries import cost
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.state import evidence
from nightloop.state.project import Project
from nightloop.views import formatting
from nightloop.views.redaction import diff_without_secrets, without_secrets

# The diff is saved only after the secret gate has passed it, which is why no view reads the snapshot from git.
_PARTS = {"Plan": evidence.PLAN, "Diff": evidence.DIFF, "Verify": evidence.VERIFY, "Findings": evidence.FINDINGS}
_DIFF_SECTION = re.compile(
    r"""(?P<file>diff[ ]--git[ ].*\n)
    | (?P<head>[a-zA-Z].*\n (?:---[ ].*\n \+\+\+[ ].*\n)?)  # In a hunk, no line starts with a letter.
    | (?P<hunk>@.*\n) | (?P<add>(?:\+.*\n)+) | (?P<del>(?:-.*\n)+) | (?P<same>(?:[ ].*\n)+|.*\n)""",
    re.VERBOSE,
)


def parts(project: Project, attempt: LoggedAttempt) -> dict[str, str]:
    """By title. Secrets are hidden here, in the whole text, since one that was cut in two would not be recognised."""
    stored = evidence.Evidence(project, attempt.id)
    found = {title: stored.read(name).rstrip() for title, name in _PARTS.items()}
    for name in stored.markdown_files():  # Any step may leave one, and it is shown under its own name.
        if name not in _PARTS.values():
            found[name.removesuffix(".md").replace("_", " ").capitalize()] = stored.read(name).rstrip()
    findings = found["Findings"] or attempt.end.get("reason", "")
    reason, _, output = findings.partition("\n\n")
    found["Findings"] = reason if output in found["Verify"] else findings  # The output is shown only once.
    found["Flags"] = "\n".join(attempt.flags)
    found["Notes"] = "\n".join(attempt.notes)
    found |= {formatting.REMARK_TITLES[name]: text for name, text in attempt.remarks.items()}
    found["Decided for you"] = "\n".join(map(formatting.applied, attempt.applied))
    if attempt.end and not stored.folder.exists():
        found["Evidence"] = "Pruned (LOOP_EVIDENCE_KEEP_RUNS)."
    hide = {"Diff": diff_without_secrets}
    return {title: hide.get(title, without_secrets)(text) for title, text in found.items() if text}


def diff_sections(patch: str) -> Iterator[tuple[str, str]]:
    """Cuts a diff into stretches of whole lines of one kind, and yields each kind with its text."""
    for match in _DIFF_SECTION.finditer(f"{patch}\n"):
        yield match.lastgroup or "", match[0]


def headline(attempt: LoggedAttempt) -> str:
    outcome = formatting.outcome(attempt.outcome)
    if attempt.passed:
        outcome += f" as {attempt.commit[:7]}" if attempt.commit else " uncommitted"
        outcome += f", {formatting.size(attempt.end)}"
        if attempt.undone:
            outcome += ", and undone"
    elif attempt.outcome:
        outcome += f" ({attempt.ended_at})"
    spent = cost.of_attempts([attempt])
    began, took = formatting.clock(time_of(attempt.first)), formatting.duration(spent.seconds)
    return f"Attempt {attempt.number} {outcome}. Began {began}, {took}, {formatting.amount(spent.tokens)} tokens."
