"""Has it landed? The events say what the runner committed, and git says where each of those changes is now."""

import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from nightloop.errors import UserError
from nightloop.model.attempt import Attempt
from nightloop.model.landed_location import Location, Place
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.state import json_files
from nightloop.state.project import Project
from nightloop.system import files
lazy from nightloop.queries import branch_scan
lazy from nightloop.system.git import Repo

_OTHER_BRANCHES_SEARCHED = 20  # The newest ones, beside those that have the very commit.


class Whereabouts(Struct):
    """Where each landed change is, seen from one branch."""

    branch: str = ""
    tip: str = ""
    locations: dict[str, Location] = {}  # By attempt key.
    root: str = ""  # Of the project. A copy of the project has its own branches, so it must ask git again.
    follows_checkout: bool = False  # No branch was named, so `branch` is the one that was checked out.
    stamps: dict[str, list[int]] = {}  # Inode and time of each place where git stores branches. See `_ref_storage`.


class LandedChanges:
    """Caches its answer until a branch moves, since starting git would double the time that `status` takes."""

    def __init__(self, project: Project, repo: Repo | None = None) -> None:
        """A run passes its `repo`, and keeps the cache in memory only: an agent could have edited the file."""
        self._project, self._repo = project, repo
        self._file = None if repo else project.state / "landed.json"
        self._last = Whereabouts()
        if self._file:
            with suppress(UserError, OSError):
                self._last = json_files.load(self._file, Whereabouts)

    def locate(self, landings: Sequence[LoggedAttempt], branch: str = "") -> Whereabouts:
        """As seen from `branch`, or else from the one that is checked out. `landings` are in the order of landing."""
        landings = [landing for landing in landings if landing.commit and not landing.undone]
        if not self._is_current(landings, branch):
            self._last = self._ask_git(landings, branch)
            if self._file:
                with suppress(OSError):  # It only saves time, and the folder may be read-only.
                    files.write_atomic(self._file, json_files.dump(self._last), sync=False)
        return self._last

    def note_landing(self, attempt: Attempt) -> None:
        """Adds to the cache a commit that this process has just put on the branch, so git need not be asked."""
        if (self._last.branch, self._last.tip) == (attempt.branch, attempt.parent):
            self._last.tip = attempt.commit
            self._last.locations[attempt.key] = Location(Place.HERE, attempt.commit)

    def _is_current(self, landings: Sequence[LoggedAttempt], branch: str) -> bool:
        last = self._last
        same_branch = last.branch == branch if branch else last.follows_checkout
        if (
            last.root != str(self._project.root)
            or not same_branch
            or any(landing.key not in last.locations for landing in landings)
        ):
            return False
        if self._repo and not self._file:
            if self._repo.resolve(f"refs/heads/{branch}") != last.tip:
                return False
            if all(location.is_here for location in last.locations.values()):  # Then no other branch matters.
                return True
        return bool(last.stamps) and all(_stamp(path) == stamp for path, stamp in last.stamps.items())

    def _ask_git(self, landings: Sequence[LoggedAttempt], branch: str) -> Whereabouts:
        repo = self._repo = self._repo or Repo(self._project.root)
        stamps = {path: _stamp(path) for path in _ref_storage(repo)}  # First, so that no move is missed.
        name = branch or repo.branch()
        tip = repo.resolve(f"refs/heads/{name}" if name else "HEAD")
        found = Whereabouts(name, tip, root=str(self._project.root), follows_checkout=not branch, stamps=stamps)
        if landings:
            found.locations = branch_scan.extend(repo, self._last.tip, found.tip, landings, self._last.locations)
        missing = [it for it in landings if found.locations[it.key].place in (Place.GONE, Place.UNKNOWN)]
        landed_on_this_branch = {landing.key for landing in missing if landing.branch == name}
        for other in _other_branches(repo, name, missing) if missing else ():
            for key, location in branch_scan.scan(repo, other.tip, missing).items():
                # A change that was pushed and then reset away is still on the remote's copy of the branch.
                was_reset = other.is_remote_copy and key in landed_on_this_branch
                if location.place is Place.HERE and not was_reset:
                    found.locations[key] = Location(Place.ELSEWHERE, location.commit, other.name)
            missing = [landing for landing in missing if found.locations[landing.key].place is not Place.ELSEWHERE]
            if not missing:
                break
        return found


class _OtherBranch(Struct):
    name: str
    tip: str
    is_remote_copy: bool  # Of the branch that we look from, as origin/main is of main.


def _other_branches(repo: Repo, branch: str, missing: Sequence[LoggedAttempt]) -> list[_OtherBranch]:
    """The branches that may hold these changes, the likeliest first."""

    def listed(*options: str) -> list[list[str]]:
        form = "--format=%(refname) %(objectname) %(symref)"
        lines = repo.git("for-each-ref", "--sort=-committerdate", form, *options, "refs/heads", "refs/remotes")
        return [fields for fields in map(str.split, lines.splitlines()) if len(fields) == 2]

    existing = [landing.commit for landing in missing if repo.resolve(f"{landing.commit}^0")]
    holders = listed(*(f"--contains={commit}" for commit in existing)) if existing else []
    holders.sort(key=lambda fields: fields[0].startswith("refs/remotes/"))
    distinct: dict[tuple[str, bool], _OtherBranch] = {}
    for ref, tip in [*holders, *listed(f"--count={_OTHER_BRANCHES_SEARCHED}")]:
        _, kind, name = ref.split("/", 2)
        is_remote_copy = kind == "remotes" and name.partition("/")[2] == branch
        if ref != f"refs/heads/{branch}":
            distinct.setdefault((tip, is_remote_copy), _OtherBranch(name, tip, is_remote_copy))
    return list(distinct.values())


def _ref_storage(repo: Repo) -> list[str]:
    """The files and folders of which at least one changes when any branch is made, moved or deleted."""
    paths = [repo.git_dir / "HEAD", repo.common_dir / "packed-refs", repo.common_dir / "refs"]
    paths += [folder / "reftable/tables.list" for folder in (repo.git_dir, repo.common_dir)]
    folders = [folder for kind in ("heads", "remotes") for folder, _, _ in os.walk(repo.common_dir / "refs" / kind)]
    # Two moves within one tick of the clock leave a folder's time as it was, but give the branch's file a new inode.
    branches = [
        os.path.join(folder, name) for folder, _, names in os.walk(repo.common_dir / "refs/heads") for name in names
    ]
    return [*map(str, paths), *folders, *branches]


def _stamp(path: str) -> list[int]:
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_mtime_ns]
