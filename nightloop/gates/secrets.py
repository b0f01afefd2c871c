"""Refuses a change that adds a secret. A message names the file and the kind of secret, and never quotes it."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change, FileChange, in_repo
from nightloop.system.secrets import Secrets, patterns, scanning

_SECRET_NAME = re.compile(r"(^|/)(\.env(\.[^/]*)?|id_(rsa|dsa|ecdsa|ed25519))$", re.IGNORECASE)
_TEMPLATE_OR_CODE = re.compile(
    r"\.(example|sample|template|dist|py|pyi|[cm]?[jt]sx?|go|rs|java|kt|rb|php|c|h|cc|cpp|cs|swift|md)$", re.IGNORECASE
)
_FOR_TESTS = re.compile(r"(?i:(?<![a-z])(test(s|data|ing)?|specs?|fixtures?|e2e)(?![a-z]))|(Test|Spec)s?(?![a-z])")
# In a file of its own, or in a string of the tests' code.
_KEY_HEADER = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----([[:space:]]*$|\\[rn])"


def check(task: Task, change: Change) -> Iterator[Finding]:
    removed = cache(partial(_removed, change))
    for entry in change.entries:
        path = change.secrets.hide(entry.path) if change.secrets else entry.path
        if _is_refused_by_name(task, entry):
            values = patterns.without_credentials("\n".join(entry.added))[1]
            fact, advice = f"{path} is a secret file", "Commit a template such as .env.example instead"
            yield _refusal(change, fact, advice, _fingerprint(entry.path, entry.blobs[1]), values)
        if entry.status == "D":
            continue
        found, sources = _gained(entry, change.secrets)
        advice = "Read it from the environment instead"
        for value, kind in found.items():
            if value and value in removed():
                yield Finding(Effect.FLAG, f"{path} gains {kind}, moved from a tracked file", secrets=(value,))
            elif kind == patterns.PRIVATE_KEY and _is_test_key(task, change, entry):
                yield Finding(Effect.FLAG, f"{path} gains a test key, beside tracked ones", secrets=(value,))
            else:
                yield _refusal(change, f"{path} gains a secret: {kind}", advice, _fingerprint(path, value), [value])
        for source in sources:
            yield _refusal(change, f"{path} gains a secret: a value from {source}", advice, _fingerprint(path, source))


def is_secret_file(path: str) -> bool:
    return bool(_SECRET_NAME.search(path)) and not _TEMPLATE_OR_CODE.search(path)


def hidden_in(task: Task, change: Change) -> Change:
    """The change as it may be shown. One that passes can hold a test key, or what the user has let through."""

    def hidden(entry: FileChange) -> FileChange:
        if _is_refused_by_name(task, entry):
            return replace(entry, summarised_as="a secret file")
        patch = scanning.hide(entry.patch)
        return replace(entry, patch=change.secrets.hide(patch) if change.secrets else patch)

    return replace(change, entries=tuple(map(hidden, change.entries)))


def _is_refused_by_name(task: Task, entry: FileChange) -> bool:
    # A task may edit a tracked file that it names, such as .env.development.
    asked_for = entry.status == "M" and entry.path in task.files
    return entry.status != "D" and not asked_for and is_secret_file(entry.path)


def _gained(entry: FileChange, known: Secrets | None) -> tuple[dict[str, str], list[str]]:
    """The kinds of the secrets that the file did not hold before, by value, and the sources of the known values."""
    old, new = entry.texts()
    found: dict[str, str] = {}
    sources = known.sources_in(entry.path) if known else []
    for text, starts in scanning.windows(new):
        found |= scanning.found_in(text, starts)
        sources += known.sources_in(text) if known else []
    for text, starts in scanning.windows(old if found else ()):
        for value in scanning.found_in(text, starts):
            found.pop(value, None)
    return found, list(dict.fromkeys(sources))


def _removed(change: Change) -> dict[str, str]:
    """The secrets in the lines that the change removes. Those are as git stores them, so none was encrypted."""
    text = "\n".join(line for entry in change.entries for line in entry.removed)
    return scanning.found_in(text, range(len(text)))


def _is_test_key(task: Task, change: Change, entry: FileChange) -> bool:
    """Whether the task names the file, it is among tests, and the base has a private key in the same folder."""
    if entry.path not in task.files or not _FOR_TESTS.search(entry.path):
        return False
    folder = posixpath.dirname(in_repo(change.repo, entry.path))
    search = ("grep", "-q", "--max-depth=0", "-E", "-e", _KEY_HEADER, f"{change.base}:{folder}")
    return change.repo.bare.attempt(*search).code == 0


def _refusal(change: Change, fact: str, advice: str, fingerprint: str, values: Iterable[str] = ()) -> Finding:
    if fingerprint in change.overruled:
        return Finding(Effect.FLAG, f"{fact}. The owner accepted it", secrets=tuple(values))
    return Finding(Effect.DISCARD, f"{fact}. {advice}.", fingerprint=fingerprint)


def _fingerprint(path: str, secret: str) -> str:
    return hashlib.sha256(os.fsencode(f"{path}\0{secret}")).hexdigest()[:32]
