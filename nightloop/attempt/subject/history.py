"""The recent commits that show how a project's people write their subjects."""

import re
from functools import cache
from typing import NamedTuple

from nightloop.attempt.subject import parts
from nightloop.attempt.subject.parts import SubjectParts
from nightloop.system.git import Repo
from nightloop.system.text import one_line

_READ = 300
_BOT = re.compile(r"\bbot\b", re.I)
# The subjects that git, a forge or Nightloop wrote. A squash can keep one of ours and drop its trailers.
_NOT_BY_HAND = re.compile(
    r"""(Revert|Reapply) ("|task )|Merge (pull|branch|remote)|(fixup|squash|amend)! |Initial commit$"""
    r"|(chore: )?[Tt]ask E?[\d.]+[:,] |.*(repare the project for Nightloop|gnore what the project generates)"
)


class PastCommit(NamedTuple):
    subject: SubjectParts
    paths: list[str]


@cache
def read(repo: Repo, branch: str) -> list[PastCommit]:
    """Newest first. It is read once for a run, whose own commits would add nothing to it."""
    start = repo.resolve(f"refs/heads/{branch}")
    if not start:
        return []
    which = ("--no-merges", f"-{_READ}", "--invert-grep", "--grep=^Loop-Attempt: ", start)
    shown = ("-z", "--name-only", "--no-renames", "--encoding=UTF-8", "--format=%x00%x00%an%n%s")
    commits = []
    for entry in filter(None, re.split("\0\0+", repo.bare("log", *shown, *which, "--"))):
        head, _, paths = entry.partition("\0")
        author, _, subject = head.partition("\n")
        if subject and not (_BOT.search(author) or _NOT_BY_HAND.match(subject)):
            subject = re.sub(r" \(#\d+\)$", "", one_line(subject))  # A forge adds the pull request's number.
            commits.append(PastCommit(parts.split(subject), list(filter(None, paths.removeprefix("\n").split("\0")))))
    return commits
