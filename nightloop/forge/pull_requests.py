"""Opens a branch's pull request, or updates the part of its description that Nightloop wrote."""

import hashlib
import re
from collections.abc import Callable
from typing import NamedTuple

from nightloop.errors import UserError
from nightloop.forge import LONGEST_BODY, push
from nightloop.forge.target import PullRequest, Target

_END = "<!-- nightloop: end -->"
_OWN_PART = re.compile(rf"<!-- nightloop: (\w+) -->(.*?){_END}", re.DOTALL)
_LEAST_ROOM = 1000


class MergeBase(NamedTuple):
    branch: str
    commit: str


def base_for(target: Target, commit: str, chosen: str = "") -> MergeBase:
    """What `commit` is to merge into. Raises UserError if it must not be proposed."""
    push.refuse_default_branch(target)
    name = target.base_branch(chosen)
    if not name:
        raise UserError(f"{target.base.name} is empty, so there is nothing to merge into. Push your main branch first.")
    if target.head == target.base:
        push.refuse_default_branch(target, name)
    base, repo = MergeBase(name, target.base_commit(name)), target.repo
    for earlier in () if target.open_pull_request else target.pull_requests:
        if repo.is_ancestor(earlier.head.sha, commit) and not repo.is_ancestor(earlier.head.sha, base.commit):
            if earlier.merged_at:
                ending, advice = "merged", f"Fetch {name} and rebase on it, or start a new branch from it."
            else:
                ending, advice = "closed", "Reopen it, or propose them afresh from a new branch: git switch -c NAME"
            raise UserError(f"{earlier.url} was {ending}, and {target.branch} still has its commits. {advice}")
    return base


def open_draft(target: Target, base: str, title: str, body: Callable[[int], str]) -> str:
    """Returns its address. `body` writes the description in at most so many characters."""
    fields = {"title": title, "body": _marked(body, LONGEST_BODY), "base": base, "draft": True}
    fields["head"] = f"{target.head.owner}:{target.branch}"
    if target.head != target.base:  # An organisation may own both the repository and its fork.
        fields["head_repo"] = target.head.name
    return str(target.base.rest("pulls", "POST", fields)["html_url"])


def update(target: Target, pull_request: PullRequest, body: Callable[[int], str]) -> bool:
    """Keeps every word that a person wrote. Returns False if that leaves no place for the new description."""
    path = f"pulls/{pull_request.number}"
    old = target.base.rest(path)["body"] or ""  # Read again, since the hook may have taken minutes.
    own = _OWN_PART.search(old)
    if own and own[1] != _digest(own[2]):
        return False
    before, after = (old[: own.start()], old[own.end() :]) if own else (old and f"{old}\n\n", "")
    room = LONGEST_BODY - len(before) - len(after)
    if room < _LEAST_ROOM:
        return False
    if (new := before + _marked(body, room) + after) != old:
        target.base.rest(path, "PATCH", {"body": new})
    return True


def _marked(body: Callable[[int], str], room: int) -> str:
    def marked(text: str) -> str:
        return f"<!-- nightloop: {_digest(text)} -->\n{text}\n{_END}"

    # The marks could be spelled inside a code span, where the text is not escaped.
    return marked(body(room - len(marked(""))).replace("<!-- nightloop:", "<!-- Nightloop:"))


def _digest(text: str) -> str:
    """GitHub's editor changes the ends of lines, which is no edit."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:12]
