"""A pull request's title and description: what a reviewer needs, and nothing private."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nightloop.errors import UserError
from nightloop.forge import LONGEST_BODY
from nightloop.model import steps
from nightloop.model.landed_location import Place
from nightloop.queries import commits
from nightloop.system.git import Repo
from nightloop.system.text import one_line
from nightloop.views import formatting, last_look, redaction
from nightloop.views.markdown import report
from nightloop.views.summary import Landed, Summary

_UNFINISHED_LISTED = 20
_LONGEST_SUBJECT = 200
_CLOSES = re.compile(r"^Closes (?:[\w.-]+/[\w.-]+)?#\d+$", re.MULTILINE)
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)])|(?=[#+-]))")


class NothingLanded(UserError):
    pass


@dataclass
class _Part:
    frame: str  # The items go in place of its braces.
    items: list[str]
    left_out: int = 0
    form: str = "- {}\n"

    def __str__(self) -> str:
        items = [*self.items, f"and {self.left_out} more"] if self.left_out else self.items
        return self.frame.format("".join(map(self.form.format, items))) if items else ""

    def keep(self, count: int) -> None:
        self.left_out += len(self.items[count:])
        del self.items[count:]


class Description:
    """Of the landings that `tip` has and `base` lacks. With no base to compare with, of the last night's."""

    def __init__(self, summary: Summary, base: str = "", tip: str = "HEAD") -> None:
        self._summary, self._repo = summary, Repo(summary.project.root)
        added = _commits_since(self._repo, base, tip)
        if added is None:
            places = ((it, summary.readiness.location(it.attempt).place) for it in summary.landed)
            self._landed = [it for it, place in places if place is not Place.ELSEWHERE]
        else:
            self._landed = [it for it in summary.still_landed(summary.log.landings) if it.commit in added]
        if not self._landed:
            raise NothingLanded(
                "No task has landed on this branch since its base. Switch to the night's branch, or set --base."
            )
        landed = {it.commit for it in self._landed}
        self.other_commits = sum(not (id in landed or it.task_ids) for id, it in (added or {}).items())

    @property
    def title(self) -> str:
        """From the first commit's subject, which follows the repository's convention."""
        first, *rest = dict.fromkeys(it.commit for it in self._landed)
        subject = one_line(self._messages[first].partition("\n")[0], _LONGEST_SUBJECT)
        return f"{subject}, and {formatting.count(len(rest), 'more change')}" if rest else subject

    def body(self, limit: int = LONGEST_BODY) -> str:
        """Where it would have over `limit` characters, the lists that matter least are shortened first."""
        landed, safe = self._landed, self._safe
        ids = {it.attempt.id for it in landed}
        looks = [look for look in self._summary.log.last_looks.values() if not ids.isdisjoint(look.attempts)]
        doubts, passes = last_look.for_reviewers(looks[-1]) if looks else ([], [])
        summaries = [_STARTS_A_BLOCK.sub(r"\1\\", safe(text)) for text in map(last_look.summary, looks) if text]

        lead = _Part("{}", summaries, form="{}\n\n")
        changes = _Part("## Changes\n\n{}", list(map(self._change, landed)))
        look_at = _Part("\n## What to look at\n\n{}", list(map(safe, [*doubts, *self._remarks()])))
        not_done = _Part("\n## Not done\n\n{}", list(self._unfinished()))
        not_done.keep(_UNFINISHED_LISTED)
        passed = _Part("\n## Checks that passed\n\n{}", [*map(safe, passes), *filter(None, map(self._passed, landed))])
        cost = _Part("\n<details>\n<summary>Tokens and timings</summary>\n\n{}\n</details>\n", self._costs())

        def text() -> str:
            return "".join(map(str, (lead, changes, look_at, not_done, passed, cost)))

        for part in (cost, passed, not_done, changes, look_at, lead):
            while part.items and len(text()) > limit:
                part.keep(len(part.items) * 9 // 10)
        return text()

    @cached_property
    def _messages(self) -> dict[str, str]:
        """By commit."""
        ids = "".join(f"{it.commit}\n" for it in self._landed if it.commit)
        logged = self._repo.git.names(
            "log", "-z", "--format=%H %B", "--no-walk", "--ignore-missing", "--stdin", stdin=ids
        )
        return {id: message for id, _, message in (entry.partition(" ") for entry in logged)}

    def _safe(self, text: str) -> str:
        return report.escape(redaction.shareable(text, self._summary.project.root))

    def _change(self, it: Landed) -> str:
        attempt = it.attempt
        measured = attempt.end.get("details", {}).get("why")
        said = filter(None, [attempt.remarks.get("summary"), measured and f"Measured: {measured}"])
        name = f"**{self._safe(attempt.title)}** ({it.commit[:7] or 'uncommitted'}, task {attempt.task_id})"
        closes = _CLOSES.findall(self._messages.get(it.commit, ""))  # A squash merge may drop the commit's own line.
        return " ".join([f"{name}.", *map(self._safe, said), *closes])

    def _remarks(self) -> Iterator[str]:
        """The gravest kind comes first."""
        attempts = [it.attempt for it in self._landed]
        yield from (f"Task {it.task_id}, flag: {flag}" for it in attempts for flag in it.flags)
        for it in attempts:
            if not any(stage["stage"] == steps.REVIEW.stage for stage in it.stages):
                yield f"Task {it.task_id}: No critic reviewed it"
            if unchecked := it.remarks.get("unchecked"):
                yield f"Task {it.task_id}, not checked: {unchecked}"
        yield from self._decisions()
        yield from (f"Task {it.task_id}, note: {note}" for it in attempts for note in it.notes)

    def _decisions(self) -> list[str]:
        """The proposals that the runner carried out on the way to these landings."""
        log, task_ids = self._summary.log, {it.attempt.task_id for it in self._landed}
        events = (event for task_id in log.by_task for it in log.current_attempts(task_id) for event in it.applied)
        ours = (event for event in events if task_ids & {event["task_id"], *event.get("tasks", ())})
        return list(dict.fromkeys(map(formatting.applied, ours)))

    def _unfinished(self) -> Iterator[str]:
        """A reason can quote an agent or a command's output, so only the state is given."""
        for row in self._summary.rows.values():
            if row.state != "done":
                notes = "".join(f"\n  - Note: {self._safe(note)}" for note in row.open_notes)
                yield f"Task {row.task.id}: {self._safe(row.task.title)} ({row.label}){notes}"

    def _passed(self, it: Landed) -> str:
        attempt, row = it.attempt, self._summary.rows.get(it.attempt.task_id)
        verify = row.task.verify if row and row.landing is attempt else ()
        lines = [*(f"Verified with `{it}`" for it in verify), *formatting.remarks(attempt.remarks, "proof", "review")]
        return f"Task {attempt.task_id}" + "".join(f"\n  - {self._safe(line)}" for line in lines) if lines else ""

    def _costs(self) -> list[str]:
        tokens = formatting.amount(sum(it.cost.tokens for it in self._landed))
        total = f"Nightloop landed {formatting.count(len(self._landed), 'task')} with {tokens} tokens"
        return [total, *(f"Task {it.attempt.task_id}: {report.effort(it)}" for it in self._landed)]


def _commits_since(repo: Repo, base: str, tip: str) -> dict[str, commits.Commit] | None:
    """None if no base is given, and there is no usual one."""
    usual = (name for name in ("origin/HEAD", "main", "master") if name != repo.branch() and repo.resolve(name))
    base = base or next(usual, "")
    if not base:
        return None
    base_commit = repo.resolve(f"{' '.join(base.split())}^0")
    if not base_commit:
        raise UserError(f"There is no branch {base}. Give --base the branch that this one merges into.")
    return {commit.id: commit for commit in commits.between(repo, base_commit, tip)}
