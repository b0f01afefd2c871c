"""Refuses a change that adds a secret. A finding names the file and the kind of secret, and never quotes it."""

import re
from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change

_SECRET_PATH = re.compile(r"(^|/)(\.env(\.[^/]*)?|id_(rsa|dsa|ecdsa|ed25519))$|\.pem$|private_key", re.IGNORECASE)
_TEMPLATE_OR_CODE = re.compile(
    r"\.(example|sample|template|dist|py|pyi|[cm]?[jt]sx?|go|rs|java|kt|rb|php|c|h|cc|cpp|cs|swift|md)$", re.IGNORECASE
)
# Each pattern starts with literal text, which keeps the search fast and linear.
FORMS = {
    "a private key": (
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[ \r]*$|(?:\\[rn]|[\s\"'+,]){0,40}[\w+/]{20})"
    ),
    "an AWS access key": r"A[KS]IA(?<!\w....)[A-Z0-9]{16}\b",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{50}",
    "a GitLab token": r"glpat-[\w-]{20}",
    "a Slack token": r"xox[abprs]-\d{6,}-[A-Za-z0-9-]{10}",
    "an OpenAI or Anthropic key": r"sk-(?<![\w-]...)(?:(?:ant|proj|svcacct)-[\w-]{30}|[A-Za-z0-9]{40})",
    "a Google API key": r"AIza[\w-]{35}",
    "a Stripe key": r"k_live_(?<=[sr]k_live_)[A-Za-z0-9]{20}",
    "an npm token": r"npm_[A-Za-z0-9]{36}\b",
    "a PyPI token": r"pypi-AgE[\w-]{50}",
    "a Hugging Face token": r"hf_[A-Za-z]{34}\b",
}
_PATTERNS = {kind: re.compile(pattern, re.MULTILINE) for kind, pattern in FORMS.items()}


def check(task: Task, change: Change) -> Iterator[Finding]:
    for entry in change.entries:
        # A task may edit a tracked file that it names, such as .env.development.
        asked_for = entry.status == "M" and entry.path in task.files
        if entry.status != "D" and not asked_for and _is_secret_file(entry.path):
            yield Finding(
                Effect.DISCARD, f"{entry.path} is a secret file. Commit a template such as .env.example instead."
            )
        added, removed = "\n".join(entry.added), "\n".join(entry.removed)
        for kind, pattern in _PATTERNS.items():
            if set(pattern.findall(added)) - set(pattern.findall(removed)):
                yield Finding(
                    Effect.DISCARD, f"{entry.path} gains a secret: {kind}. Read it from the environment instead."
                )


def _is_secret_file(path: str) -> bool:
    return bool(_SECRET_PATH.search(path)) and not _TEMPLATE_OR_CODE.search(path)
