"""Reads commits from git: which attempts they carry, what they revert, and which lines they change."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from nightloop.queries.line_matching import Delta
from nightloop.system.git import Repo

# Indented too, since `git merge --squash` indents the messages that it gathers.
_TRAILER = re.compile(r"^\s*Loop-(Task|Attempt): (\S+)", re.MULTILINE)
_REVERT = re.compile(
    r"^\s*This reverts commit ([0-9a-f]{7,})\b(?:.*, reversing\s+changes made to ([0-9a-f]{7,}))?", re.M
)


class Commit(NamedTuple):
    id: str
    time: int
    tree: str
    parents: list[str]
    task_ids: list[str]
    attempt_keys: list[str]
    reverts: list[tuple[str, str]]  # Each commit that its message reverts. For a merge, also the parent that stays.
    paths: frozenset[str]


def trailers(task_id: str, attempt_key: str) -> str:
    """The end of every commit message. It survives a rebase, and is how an attempt is found again."""
    return f"Loop-Task: {task_id}\nLoop-Attempt: {attempt_key}\n"


def between(repo: Repo, old: str, new: str) -> list[Commit]:
    """What `new` has and `old` lacks, oldest first, without their paths."""
    return _log(repo, f"{old}..{new}")


def with_paths(repo: Repo, *revisions: str) -> list[Commit]:
    """Oldest first. `revisions` are as for `git log`."""
    return _log(repo, "--name-only", *revisions)


def named(repo: Repo, ids: Collection[str]) -> dict[str, Commit]:
    found = _log(repo, "--name-only", "--no-walk", "--stdin", stdin="\n".join(ids)) if ids else []
    return {commit.id: commit for commit in found}


def find_attempt(repo: Repo, attempt_key: str, base: str, tip: str) -> str:
    """The commit after `base` that an attempt landed as, even if it was rebased since. Empty if there is none."""
    return next((commit.id for commit in reversed(between(repo, base, tip)) if attempt_key in commit.attempt_keys), "")


def changed_lines(repo: Repo, ids: Iterable[str]) -> dict[str, Delta]:
    """By commit. A file's existence, its mode and a binary file's content each count as one line."""
    found: dict[str, Delta] = {commit: Counter() for commit in ids}
    if not found:
        return found
    options = ("--stdin", "--root", "-p", "-U0", "--no-renames", "--full-index", "--ignore-submodules=none")
    lines: Delta = Counter()
    file, blobs, in_hunk = "", ["", ""], False
    for text in repo.bare("diff-tree", *options, stdin="".join(f"{commit}\n" for commit in found)).split("\n"):
        if in_hunk and text.startswith(("+", "-")):
            lines[file, text[1:]] += 1 if text[0] == "+" else -1
        elif text in found:
            lines = found[text]
        elif text.startswith("diff --git "):
            file, in_hunk = text, False
        elif text.startswith("@@"):
            in_hunk = True
        elif text.startswith("index "):
            blobs = text.split()[1].split("..")
        elif text.startswith(("new file ", "deleted file ")):
            lines[file, "\0"] += 1 if text.startswith("new") else -1
        elif text.startswith(("new mode ", "old mode ")):
            lines[file, f"\0{text.split()[2]}"] += 1 if text.startswith("new") else -1
        elif text.startswith("Binary files "):
            for count, blob in zip((-1, 1), blobs, strict=True):
                if blob.strip("0"):
                    lines[file, f"\0{blob}"] += count
    return {commit: Counter({line: count for line, count in lines.items() if count}) for commit, lines in found.items()}


def _log(repo: Repo, *arguments: str, stdin: str = "") -> list[Commit]:
    options = ("-z", "--topo-order", "--reverse", "--no-renames", "--ignore-submodules=none", "--encoding=UTF-8")
    output = repo.bare("log", *options, "--format=%x00%x00%H %ct %T %P%n%B", *arguments, "--", stdin=stdin)
    commits = []
    for entry in filter(None, re.split("\0\0+", output)):
        head, _, paths = entry.partition("\0")
        first_line, _, message = head.partition("\n")
        commit, time, tree, *parents = first_line.split()
        found = _TRAILER.findall(message)
        commits.append(
            Commit(
                commit,
                int(time),
                tree,
                parents,
                task_ids=[value for name, value in found if name == "Task"],
                attempt_keys=[value for name, value in found if name == "Attempt"],
                reverts=_REVERT.findall(message),
                paths=frozenset(filter(None, paths.removeprefix("\n").split("\0"))),
            )
        )
    return commits
