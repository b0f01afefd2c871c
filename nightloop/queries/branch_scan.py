"""Goes through one branch's commits, oldest first, to learn which landed changes the branch holds.

Messages tell most of it: a trailer brings a change in, and "This reverts commit" takes it out. But a squash can drop
the trailers or keep too many, and a revert can be made by hand. So the user's own commits are also compared with each
change, by lines.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from nightloop.model.events import time_of
from nightloop.model.landed_location import Location, Place
from nightloop.queries import commits, line_matching
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.queries.commits import Commit
from nightloop.queries.line_matching import Delta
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
    return _Scan(repo, landings, _without_discarded_sides(repo, history), {}).run()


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
    is_known = all(landing.key in known or landing.key in keys_in_trailers for landing in landings)
    if not is_known or any(_discards_a_side(repo, commit) for commit in history):
        return scan(repo, tip, landings)
    return _Scan(repo, landings, history, known).run()


def _discards_a_side(repo: Repo, commit: Commit) -> bool:
    """Whether it is a merge that took nothing from the branch that it merged, as with `git merge -s ours`."""
    return len(commit.parents) > 1 and commit.tree == repo.tree(commit.parents[0])


def _without_discarded_sides(repo: Repo, history: list[Commit]) -> list[Commit]:
    reached = {commit.id for commit in history[-1:]}
    for commit in reversed(history):
        if commit.id in reached:
            reached.update(commit.parents[:1] if _discards_a_side(repo, commit) else commit.parents)
    return [commit for commit in history if commit.id in reached]


class _Scan:
    def __init__(
        self, repo: Repo, landings: Sequence[LoggedAttempt], history: list[Commit], known: Mapping[str, Location]
    ) -> None:
        self._repo, self._history = repo, history
        self._landings = {landing.key: landing for landing in landings}
        self._locations = {key: known.get(key, Location(Place.GONE)) for key in self._landings}
        self._runner_commits = {landing.commit for landing in landings}
        self._originals: dict[str, Commit] = {}  # By key, oldest first: a commit that holds just that landing's change.
        self._keys_by_path: dict[str, list[str]] = defaultdict(list)
        self._lines: dict[str, Delta] = {}  # By commit.
        self._lines_seen: dict[str, Delta] = defaultdict(Counter)  # By key, for a change that comes back in pieces.
        self._trees_before: dict[str, str] = {}  # By commit.
        self._copied: set[str] = set()  # The keys that some commit in the history is a plain copy of.

    def run(self) -> dict[str, Location]:
        if any(commit.id not in self._runner_commits for commit in self._history):
            self._load_originals()
        for commit in self._history:
            if self._is_copy(commit):
                self._put(self._locations.keys() & commit.attempt_keys, Location(Place.HERE, commit.id))
                continue
            if not commit.attempt_keys:  # A task may well take out what an earlier one added. That one stays done.
                self._notice_rollback(commit)
                self._notice_revert_by_hand(commit)
            # This comes second, since git's message for a revert of several commits names only one of them.
            for reverted, mainline in commit.reverts:
                self._notice_revert_by_message(commit, reverted, mainline)
            self._notice_squash(commit)
        holders = Counter(self._here().values())
        for key, location in self._locations.items():
            if location.place is Place.GONE and not self._original(key):
                self._locations[key] = Location(Place.UNKNOWN)
            elif location.place is Place.HERE and holders[location.commit] > 1:
                self._locations[key] = Location(Place.HERE, location.commit, shares_commit=True)
        return self._locations

    def _put(self, keys: Iterable[str], location: Location) -> None:
        for key in keys:
            self._locations[key] = location
            self._lines_seen.pop(key, None)

    def _is_copy(self, commit: Commit) -> bool:
        """Whether it is one task's commit as it landed, or a rebase of that. Those need no comparing."""
        if commit.id in self._runner_commits:
            return True
        original = self._originals.get(commit.attempt_keys[0]) if len(commit.attempt_keys) == 1 else None
        return bool(original and original.paths == commit.paths and not commit.reverts)

    # Reading from git.

    def _original(self, key: str) -> str:
        """The commit that landed. After git has collected that, the attempt's snapshot may still be pinned."""
        landing = self._landings[key]
        return self._repo.resolve(f"{landing.commit}^0") or self._repo.pinned(f"attempts/{landing.id}")

    def _load_originals(self) -> None:
        """Reads each landing's paths, and then, with one git process, the lines that are likely to be compared."""
        ids = {key: self._original(key) for key in self._landings}
        found = commits.named(self._repo, set(filter(None, ids.values())))
        self._originals = {key: found[commit] for key, commit in ids.items() if commit}
        for key, original in self._originals.items():
            for path in original.paths:
                self._keys_by_path[path].append(key)
        wanted = set()
        self._copied = {key for commit in self._history if self._is_copy(commit) for key in commit.attempt_keys}
        for commit in self._history:
            if not self._is_copy(commit) and (keys := [*self._may_revert(commit), *self._may_bring_in(commit)]):
                wanted |= {commit.id, *(self._originals[key].id for key in keys)}
        self._load_lines(wanted)

    def _load_lines(self, ids: Iterable[str]) -> None:
        self._lines |= commits.changed_lines(self._repo, {commit for commit in ids if commit not in self._lines})

    def _changes(self, commit: Commit, keys: Collection[str]) -> tuple[Delta, dict[str, Delta]]:
        """The commit's lines, and those of each of these landings."""
        self._load_lines([commit.id, *(self._originals[key].id for key in keys)])
        return self._lines[commit.id], {key: self._lines[self._originals[key].id] for key in keys}

    def _sharing_paths(self, commit: Commit) -> set[str]:
        return {key for path in commit.paths for key in self._keys_by_path.get(path, ())}

    def _holds(self, commit: Commit, key: str) -> bool | None:
        """For a change that only moves lines, which counting them cannot show. None if they have been edited since."""
        tree, conflicts = self._repo.replay(self._originals[key].id, commit.id)
        return None if conflicts else tree == commit.tree

    # Reverts.

    def _notice_revert_by_message(self, revert: Commit, name: str, mainline: str) -> None:
        reverted = {self._repo.resolve(f"{name}^0") or name}
        if mainline and self._repo.resolve(f"{name}^0"):
            reverted |= {commit.id for commit in commits.between(self._repo, mainline, name)}
        self._apply_revert(revert, reverted)

    def _apply_revert(self, revert: Commit, reverted: set[str]) -> None:
        for key, location in self._locations.items():
            # After a rebase, a revert's message still names the commit as it first landed.
            if location.place is Place.HERE and reverted & {location.commit, self._landings[key].commit}:
                self._put([key], Location(Place.REVERTED, revert.id))
            elif location.place is Place.REVERTED and location.commit in reverted:
                self._put([key], Location(Place.HERE, revert.id, shares_commit=True))

    def _may_revert(self, commit: Commit) -> set[str]:
        return self._sharing_paths(commit) if commit.paths <= self._keys_by_path.keys() else set()

    def _notice_rollback(self, commit: Commit) -> None:
        """Going back to the very files that the branch had before a task undoes it, and all that came after it."""
        here = self._here()
        for holder in {here[key] for key in self._sharing_paths(commit) & here.keys()} - {commit.id}:
            if self._tree_before(holder) == commit.tree:
                since = {it.id for it in commits.between(self._repo, f"{holder}^", commit.parents[0])}
                self._put([key for key in here if here[key] in since], Location(Place.REVERTED, commit.id))

    def _notice_revert_by_hand(self, commit: Commit) -> None:
        here = self._here()
        related = self._may_revert(commit) & here.keys()
        if not related:
            return
        lines, changes = self._changes(commit, related)
        if not line_matching.only_takes_back(lines, changes.values()):
            return
        in_order = [key for key in self._originals if key in here]
        undone = line_matching.undone_by(*self._changes(commit, in_order))
        if lines and not undone:
            return
        # A change that only moves lines has no counts to show in that. It goes if its lines are back, or gone.
        newer = in_order[min(map(in_order.index, undone)) :] if undone else []
        for key in related.difference(undone):
            if not changes[key]:
                holds = self._holds(commit, key)
                if holds is False or (holds is None and key in newer):
                    undone.append(key)
        self._put(undone, Location(Place.REVERTED, commit.id))

    def _here(self) -> dict[str, str]:
        """By key: the commit that holds it, for the changes that the branch has at this point."""
        return {key: location.commit for key, location in self._locations.items() if location.place is Place.HERE}

    def _tree_before(self, commit: str) -> str:
        if commit not in self._trees_before:
            self._trees_before[commit] = self._repo.resolve(f"{commit}^^{{tree}}")
        return self._trees_before[commit]

    # Squashes.

    def _may_bring_in(self, commit: Commit) -> list[str]:
        """Every change that is missing, oldest first, provided that the commit has to do with any of them."""

        def is_missing(key: str) -> bool:
            location = self._locations[key]
            if key in commit.attempt_keys:
                return location.place is not Place.HERE
            if self._originals[key].time > commit.time:
                return False
            if location.place is Place.REVERTED:
                return location.commit != commit.id
            return location.place is Place.GONE and key not in self._copied

        related = self._sharing_paths(commit) | (self._originals.keys() & commit.attempt_keys)
        return list(filter(is_missing, self._originals)) if any(map(is_missing, related)) else []

    def _notice_squash(self, commit: Commit) -> None:
        # With no original to compare it with, a trailer has to be believed.
        found = [key for key in commit.attempt_keys if key in self._landings and key not in self._originals]
        if keys := self._may_bring_in(commit):
            lines, changes = self._changes(commit, keys)
            countable = {key: change for key, change in changes.items() if change}
            found += line_matching.brought_in_by(lines, countable, commit.attempt_keys, self._lines_seen)
            # Moved lines that were edited afterwards are taken to have come in with the rest.
            enough = (True, None) if found else (True,)
            found += [key for key in keys if key not in countable and self._holds(commit, key) in enough]
        for key in found:
            self._put([key], Location(Place.HERE, commit.id, shares_commit=commit.attempt_keys != [key]))
