"""Goes through one branch's commits, oldest first, to learn which landed changes the branch holds.

Messages tell most of it: a trailer brings a change in, and "This reverts commit" takes it out. But a squash can drop
the trailers, and a revert can be made by hand. So the user's own commits are also compared with each change, by lines.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nightloop.model.events import time_of
from nightloop.model.landed_location import Location, Place
from nightloop.queries import commits
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.queries.commits import ChangedLines, Commit, Line
from nightloop.system.git import Repo

_CLOCK_SLACK_SECONDS = 86_400


def scan(repo: Repo, tip: str, landings: Sequence[LoggedAttempt]) -> dict[str, Location]:
    """By attempt key. `landings` are in the order in which they landed."""
    oldest = landings[0]
    if not tip:
        history = []
    elif parent := repo.resolve(f"{oldest.commit}^"):
        history = commits.with_paths(repo, tip, f"^{parent}")
    else:
        history = commits.with_paths(repo, tip, f"--since=@{time_of(oldest.first) - _CLOCK_SLACK_SECONDS:.0f}")
    return _Scan(repo, landings, history, {}).run()


def extend(
    repo: Repo, old_tip: str, tip: str, landings: Sequence[LoggedAttempt], known: Mapping[str, Location]
) -> dict[str, Location]:
    """As `scan`, given what was `known` at `old_tip`. It reads only the new commits where that is enough."""
    # A change can come back in pieces, over several commits, so a scan for a missing one starts from the beginning.
    missing = any(known[it.key].place in (Place.GONE, Place.ELSEWHERE) for it in landings if it.key in known)
    if missing or not (old_tip and tip and repo.is_ancestor(old_tip, tip)):
        return scan(repo, tip, landings)
    history = commits.with_paths(repo, tip, f"^{old_tip}")
    keys_in_trailers = {key for commit in history for key in commit.attempt_keys}
    if not all(landing.key in known or landing.key in keys_in_trailers for landing in landings):
        return scan(repo, tip, landings)
    return _Scan(repo, landings, history, known).run()


class _Scan:
    def __init__(
        self, repo: Repo, landings: Sequence[LoggedAttempt], history: list[Commit], known: Mapping[str, Location]
    ) -> None:
        self._repo, self._history = repo, history
        self._landings = {landing.key: landing for landing in landings}
        self._locations = {key: known.get(key, Location(Place.GONE)) for key in self._landings}
        self._keys_in_trailers = {key for commit in history for key in commit.attempt_keys}
        self._runner_commits = {landing.commit for landing in landings}
        self._changes: dict[str, Commit] = {}  # By key: a commit that holds just that landing's change.
        self._keys_by_path: dict[str, list[str]] = defaultdict(list)
        self._lines: dict[str, ChangedLines] = {}
        # By key: the lines of a missing change that the commits so far have made. It can come back in pieces.
        self._lines_found: dict[str, ChangedLines] = defaultdict(lambda: ChangedLines(set(), set()))

    def run(self) -> dict[str, Location]:
        # A commit that is still as the runner made it holds one task, so only the others are compared by lines.
        others = [commit for commit in self._history if commit.id not in self._runner_commits]
        if others:
            self._load_changes(others)
        for commit in self._history:
            for key in self._locations.keys() & commit.attempt_keys:
                self._locations[key] = Location(Place.HERE, commit.id, shares_commit=len(commit.attempt_keys) > 1)
            for reverted, mainline in commit.reverts:
                self._apply_revert(commit, reverted, mainline)
            if commit.id not in self._runner_commits:
                self._notice_revert_by_hand(commit)
                self._notice_squash(commit)
        for key, location in self._locations.items():
            if location.place is Place.GONE and not self._original(key):
                self._locations[key] = Location(Place.UNKNOWN)
        return self._locations

    def _original(self, key: str) -> str:
        """The commit that landed. After git has collected that, the attempt's snapshot may still be pinned."""
        landing = self._landings[key]
        return self._repo.resolve(f"{landing.commit}^0") or self._repo.pinned(f"attempts/{landing.id}")

    def _load_changes(self, others: list[Commit]) -> None:
        """Reads each landing's paths, and then, with one git process, the lines that are likely to be compared."""
        originals = {key: self._original(key) for key in self._landings}
        found = commits.named(self._repo, set(filter(None, originals.values())))
        self._changes = {key: found[commit] for key, commit in originals.items() if commit}
        for key, change in self._changes.items():
            for path in change.paths:
                self._keys_by_path[path].append(key)
        wanted = set()
        for commit in others:
            if keys := self._may_revert(commit) + self._may_bring_in(commit):
                wanted |= {commit.id, *(self._changes[key].id for key in keys)}
        self._lines = commits.changed_lines(self._repo, wanted)

    def _lines_of(self, commit: Commit) -> ChangedLines:
        if commit.id not in self._lines:
            self._lines |= commits.changed_lines(self._repo, [commit.id])
        return self._lines[commit.id]

    def _sharing_paths(self, commit: Commit) -> list[str]:
        """The landings that changed any of the commit's paths, newest first."""
        keys = {key for path in commit.paths for key in self._keys_by_path.get(path, ())}
        return sorted(keys, key=lambda key: self._landings[key].end["timestamp"], reverse=True)

    def _apply_revert(self, revert: Commit, name: str, mainline: str) -> None:
        reverted = {self._repo.resolve(f"{name}^0") or name}
        if mainline and self._repo.resolve(f"{name}^0"):
            reverted |= {commit.id for commit in commits.between(self._repo, mainline, name)}
        for key, location in self._locations.items():
            # After a rebase, a revert's message still names the commit as it first landed.
            if location.place is Place.HERE and reverted & {location.commit, self._landings[key].commit}:
                self._locations[key] = Location(Place.REVERTED, revert.id)
            elif location.place is Place.REVERTED and location.commit in reverted:
                self._locations[key] = Location(Place.HERE, revert.id, shares_commit=True)

    def _may_revert(self, commit: Commit) -> list[str]:
        if commit.attempt_keys:  # A task may well take out what an earlier one added. That one stays done.
            return []
        keys = [key for key in self._sharing_paths(commit) if self._changes[key].paths <= commit.paths]
        covered = {path for key in keys for path in self._changes[key].paths}
        return keys if covered == commit.paths else []

    def _notice_revert_by_hand(self, commit: Commit) -> None:
        """Only a commit that does nothing but undo whole changes counts. Any other is the project moving on."""
        keys = [key for key in self._may_revert(commit) if self._locations[key].place is Place.HERE]
        if not keys:
            return
        # Newest first, each change that the commit undoes is taken out of its lines. A pure revert leaves none.
        added, removed = self._lines_of(commit)
        undone = []
        for key in keys:
            change = self._lines_of(self._changes[key])
            if _undoes(ChangedLines(added, removed), change):
                # What this change removed and the commit did not restore must be an older change's, undone with it.
                not_restored = change.removed - added
                added = added - change.removed
                removed = (removed - change.added) | not_restored
                undone.append(key)
        if added == removed:  # Both are empty, unless git's diff shows a line as moved.
            for key in undone:
                self._locations[key] = Location(Place.REVERTED, commit.id)

    def _may_bring_in(self, commit: Commit) -> list[str]:
        def is_missing(key: str) -> bool:
            location = self._locations[key]
            if location.place is Place.REVERTED:
                return location.commit != commit.id
            return location.place is Place.GONE and key not in self._keys_in_trailers

        return [
            key for key in self._sharing_paths(commit) if is_missing(key) and self._changes[key].time <= commit.time
        ]

    def _notice_squash(self, commit: Commit) -> None:
        """A change is back once the branch has made most of it, since people touch a change up as they squash it."""
        keys = self._may_bring_in(commit)
        if not keys:
            return
        added, removed = (set(side) for side in self._lines_of(commit))
        # The trailers name some of the changes. An older task's line that one of those replaced counts as present.
        for key in self._changes.keys() & commit.attempt_keys:
            added |= self._lines_of(self._changes[key]).removed
        for key in keys:
            change = self._lines_of(self._changes[key])
            seen = self._lines_found[key] if self._locations[key].place is Place.GONE else ChangedLines(set(), set())
            seen.added.update(change.added & added)
            seen.removed.update(change.removed & removed)
            if _is_most_of(seen, change):
                self._locations[key] = Location(Place.HERE, commit.id, shares_commit=True)
                # A line that an older task added and this one replaced is not in the squash, but it was not lost.
                added |= change.removed
                removed |= change.added


def _undoes(commit: ChangedLines, change: ChangedLines) -> bool:
    """Whether the commit removes all that the change added. For a change that only deletes: restores all of it."""
    if change.added:
        return change.added <= commit.removed
    return change.removed <= commit.added


def _is_most_of(found: ChangedLines, change: ChangedLines) -> bool:
    """Whether it is over half of what the change added. For a change that only deletes: of what it deleted."""
    if change.added:
        return _weight(found.added) > _weight(change.added) / 2
    return _weight(found.removed) > _weight(change.removed) / 2


def _weight(lines: Iterable[Line]) -> int:
    """By length, so that blank lines and closing braces decide nothing."""
    return sum(len(text.strip()) + 1 for _, text in lines)
