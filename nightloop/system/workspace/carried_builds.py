"""Starts a check from what the same commands built on a tree that has landed, in whichever workspace.

These builds last for one run, since the compilers and the registries may have changed by the next.
"""

import os
import re
import shlex
import shutil
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nightloop.system import files
from nightloop.system.git import GitError
from nightloop.system.workspace import mirror, patterns, reads
from nightloop.system.workspace.build_records import BuildRecords
from nightloop.system.workspace.leftovers import Leftovers, Reusable
from nightloop.system.workspace.store import StoreEntry
from nightloop.system.workspace.tree import changes, later_times
from nightloop.system.workspace.user_checkout import fingerprint
lazy from nightloop.system.workspace import Workspace

_MOST_LANDED, _MOST_WAITING = 8, 16
_COMPOUND = re.compile(r"[(){};`#\n]|<<|\[\[")


@dataclass(frozen=True, eq=False)
class CarriedBuild:
    key: str
    tree: str
    entry: StoreEntry
    reusable: Reusable
    times: dict[str, int]  # Those of the project's files, as the build saw them.


class BuildsOfTheRun:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._landed: dict[str, CarriedBuild] = {}  # By key, with the one that was used last at the end.
        self._waiting: list[CarriedBuild] = []  # Their trees may never land, so nothing starts from these.
        self.unfit: set[str] = set()  # The keys of commands that have proved to need a start from nothing.

    def offer(self, build: CarriedBuild) -> None:
        with self._lock:
            self._waiting = [*self._waiting, build][-_MOST_WAITING:]

    def trust(self, tree: str) -> None:
        with self._lock:
            for build in [it for it in self._waiting if it.tree == tree]:
                self._waiting.remove(build)
                self._landed.pop(build.key, None)
                self._landed[build.key] = build
            self._landed = dict(list(self._landed.items())[-_MOST_LANDED:])

    def find(self, key: str) -> CarriedBuild | None:
        with self._lock:
            if build := self._landed.pop(key, None):
                self._landed[key] = build
            return build


class CarriedBuilds:
    """For one group of commands on one commit."""

    def __init__(self, workspace: Workspace, commit: str, commands: Sequence[str], how: object) -> None:
        self._workspace, self._root, self._builds = workspace, workspace.root, workspace.config.builds
        self._commit, self._commands = commit, commands
        common = workspace.place.as_seen, workspace.dependencies.identity, how
        self._key = fingerprint((common, list(commands)))
        # Tasks often build in the same way and then run different tests. They share what was built before that step.
        first_steps, self._last_program = _split_last_step(commands)
        self._shared_key = fingerprint((common, first_steps, "and one more step"))

    def run(self, run: Callable[[], bool]) -> None:
        """A result that the kept files may have caused never counts, be it a failure or a pass with a step left out."""
        if self._key in self._builds.unfit:
            run()
            return
        earlier = self._builds.find(self._key) or self._builds.find(self._shared_key)
        given = self._give(earlier) if earlier else {}
        if earlier and given:
            if self._run_on(earlier, given, run):
                return
            self._workspace.prepare(self._commit)
        passed, leftovers = self._watch(run)
        if passed and given:
            self._builds.unfit.add(self._key)
        elif leftovers and (leftovers.has_objects or leftovers.has_packages):
            self._offer(leftovers.of_a_whole_build(self._workspace.tree.statuses()), leftovers, None)

    def _give(self, earlier: CarriedBuild) -> dict[str, frozenset[str]]:
        workspace = self._workspace
        changed = changes(workspace.repo, earlier.tree, self._commit)
        if not (given := earlier.reusable.parts_for(changed)):
            return {}
        times = {path: time for path, time in earlier.times.items() if path not in changed}
        if workspace.has_build_folders:  # No file may become older, or the tools of those would miss a change.
            times = later_times(times, workspace.tree.times())
        workspace.writes += 1
        mirror.put(earlier.entry.folder, self._root, (f"/{path}" for path in given))
        workspace.tree.set_times(times)
        return given

    def _run_on(self, earlier: CarriedBuild, given: dict[str, frozenset[str]], run: Callable[[], bool]) -> bool:
        """Returns whether the result counts."""
        passed, leftovers = self._watch(run)
        if not (passed and leftovers) or leftovers.requires != earlier.reusable.requires:
            return False
        if not all(os.path.lexists(self._root / path) for path in earlier.reusable.results):
            return False
        if leftovers.has_objects:
            tracked = self._workspace.tree.statuses()
            self._offer(leftovers.added_to(earlier.reusable, given, tracked), leftovers, earlier)
        return True

    def _watch(self, run: Callable[[], bool]) -> tuple[bool, Leftovers | None]:
        workspace, timeouts = self._workspace, self._workspace.timeouts
        program = shutil.which(self._last_program, path=workspace.config.env.get("PATH", ""))
        is_on_path = program and "/" not in self._last_program
        with reads.watched(workspace.repo, self._root, self._commit, program if is_on_path else None) as seen:
            passed = run()
        if seen.is_known and workspace.timeouts == timeouts:
            with suppress(OSError, GitError):  # The check may have left files that cannot be read.
                made = {top: self._made_in(top, seen.began) for top in self._untracked()}
                everything = {path: status for paths in made.values() for path, status in paths.items()}
                return passed, Leftovers(made, BuildRecords(self._root, workspace.seen_root, everything), seen)
        return passed, None

    def _untracked(self) -> list[str]:
        given = self._workspace.dependencies
        paths = (*self._workspace.tree.strays(given.kept), *given.products)
        return [path for path in paths if patterns.usable(path) and patterns.reachable(self._root, path)]

    def _made_in(self, top: str, began: int) -> dict[str, os.stat_result]:
        return {top + name: status for name, status in mirror.walk(self._root / top) if status.st_ctime_ns > began}

    def _offer(self, reusable: Reusable | None, leftovers: Leftovers, earlier: CarriedBuild | None) -> None:
        workspace = self._workspace
        if not reusable or workspace.names_its_worker(self._commands, reusable.deciding):
            return
        key, may_share = self._key, self._last_program and (not earlier or earlier.key == self._shared_key)
        if may_share and (shared := leftovers.before_the_start_of(self._last_program, reusable)):
            key, reusable = self._shared_key, shared
        new = {path for path, sources in reusable.parts.items() if not earlier or leftovers.is_renewed(path, sources)}
        with suppress(OSError):  # A full disk or an unreadable file costs only the next check's head start.
            with workspace.store("carried-builds", spare=0).add(key) as entry:
                mirror.put(self._root, entry.folder, (f"/{path}" for path in new))
                if earlier:
                    old = (f"/{path}" for path in reusable.parts.keys() - new)
                    mirror.put(earlier.entry.folder, entry.folder, old, link=True)
            weakref.finalize(entry, files.remove, entry.folder)  # No later run has a use for it.
            tree = workspace.repo.tree(self._commit)
            self._builds.offer(CarriedBuild(key, tree, entry, reusable, workspace.tree.times()))


def _split_last_step(commands: Sequence[str]) -> tuple[list[str], str]:
    """What comes before the last command or `&&`, and the program after it. That is empty unless the split is sure."""
    before, _, last = commands[-1].rpartition("&&")
    first_steps = [*commands[:-1], before.strip()]
    with suppress(ValueError, IndexError):
        shlex.split(before)  # It fails if the `&&` is in quotes.
        if any(first_steps) and not _COMPOUND.search(commands[-1]):
            return first_steps, shlex.split(last)[0]
    return [], ""
