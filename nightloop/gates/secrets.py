"""Refuses a change that adds a secret. A finding names the file and the kind of secret, and never quotes it."""

import re
from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change
from nightloop.system.secrets.patterns import FORMS

_SECRET_PATH = re.compile(r"(^|/)(\.env(\.[^/]*)?|id_(rsa|dsa|ecdsa|ed25519))$|\.pem$|private_key", re.IGNORECASE)
_TEMPLATE_OR_CODE = re.compile(
    r"\.(example|sample|template|dist|py|pyi|[cm]?[jt]sx?|go|rs|java|kt|rb|php|c|h|cc|cpp|cs|swift|md)$", re.IGNORECASE
)
_PATTERNS = {kind: re.compile(pattern, re.MULTILINE) for kind, pattern in FORMS.items()}


def check(task: Task, change: Change) -> Iterator[Finding]:
    for entry in change.entries:
        # A task may edit a tracked file that it names, such as .env.development.
        asked_for = entry.status == "M" and entry.path in task.files
        if entry.status != "D" and not asked_for and _is_secret_file(entry.path):
            yield Finding(
                Effect.DISCARD, f"{entry.path} is a secret file. Commit a template such as .env.example instead."
            )
        removed, added = entry.contents or ("\n".join(entry.removed), "\n".join(entry.added))
        kinds = [kind for kind, it in _PATTERNS.items() if set(it.findall(added)) - set(it.findall(removed))]
        if change.secrets and not kinds:
            sources = change.secrets.sources_in(f"{added}\n{entry.path}")
            kinds = [f"a value from {source}" for source in sources]
        for kind in kinds:
            path = change.secrets.hide(entry.path) if change.secrets else entry.path
            yield Finding(Effect.DISCARD, f"{path} gains a secret: {kind}. Read it from the environment instead.")


def _is_secret_file(path: str) -> bool:
    return bool(_SECRET_PATH.search(path)) and not _TEMPLATE_OR_CODE.search(path)
