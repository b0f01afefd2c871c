"""Works out which of the files that a check left are sure to be the same on another tree.

No build tool is trusted with that, since a Makefile may not know of a header, CMake remembers an option's old default,
and nox keeps a package that is no longer asked for. The evidence is what was read and when, and three things are kept:

- an object file, while the inputs that its compiler recorded are unchanged;
- a package of someone else's, in a virtual environment;
- what was written beside those before any of the sources was read, such as the output of a configure step.

A source is a file that was read only to be compiled or packaged. Any other file that was read before the last object
or package was made may have decided how they were made, so a change to it leaves nothing.
"""

import os
import stat
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from nightloop.system import letter_case
from nightloop.system.workspace.build_records import LOGS, BuildRecords
from nightloop.system.workspace.patterns import within
from nightloop.system.workspace.reads import Reads

Statuses = Mapping[str, os.stat_result]
_PROSE = (".md", ".rst")  # Packaging reads these for the description.


@dataclass(frozen=True)
class Reusable:
    parts: dict[str, frozenset[str]]  # Each path that is kept, with the sources that it was made from.
    tops: frozenset[str]  # The untracked files and folders that they are in.
    deciding: frozenset[str]
    has_objects: bool
    # What a later check must leave too. If it does not, it took the kept files for a finished build.
    results: frozenset[str]
    requires: list[list[str]]  # Of the project's own packages. These can be worked out from a source.

    def parts_for(self, changed: Mapping[str, str]) -> dict[str, frozenset[str]]:
        """Those that hold after these changes, which come with git's letter for each."""
        # A search for a file that is not there cannot be watched, and a new header may hide an old one.
        is_reshaped = self.has_objects and any(how != "M" for how in changed.values())
        is_in_the_way = any(within(path, top) or within(top, path) for path in changed for top in self.tops)
        if is_reshaped or is_in_the_way or not self.deciding.isdisjoint(changed):
            return {}
        return {path: sources for path, sources in self.parts.items() if sources.isdisjoint(changed)}


class Leftovers:
    def __init__(self, made: Mapping[str, Statuses], records: BuildRecords, reads: Reads) -> None:
        """`made` has what the check wrote in each untracked file or folder."""
        self._top = {path: top for top, paths in made.items() for path in paths}
        self._made = {path: status for paths in made.values() for path, status in paths.items()}
        self._reads, self._objects, self._packages = reads, records.objects(), list(records.packages())

    @property
    def has_objects(self) -> bool:
        return bool(self._objects)

    @property
    def has_packages(self) -> bool:
        return bool(self._packages)

    @cached_property
    def requires(self) -> list[list[str]]:
        return sorted(it.requires for it in self._packages if it.is_own)

    def of_a_whole_build(self, tracked: Statuses) -> Reusable | None:
        """For a check that started from nothing."""
        venvs = self._early_venvs(tracked)
        installed = [path for it in self._packages if it.venv in venvs and not it.is_own for path in it.files]
        compiled = [path for it in self._objects for path in it.files]
        last = max((self._time(path) for path in (*installed, *compiled) if not path.endswith(".pyc")), default=0)
        sources, deciding = self._sort_reads(tracked, last)
        if not last or deciding is None:
            return None
        tops, until = {self._top[path] for path in compiled}, min(self._first_read(sources), last)
        # An empty folder of the project's own package could still be imported.
        own = letter_case.with_folders([path for it in self._packages if it.is_own for path in it.files])
        early = {
            path
            for path in self._made
            if self._time(path) < until and path not in own
            if self._top[path] in tops or any(within(path, venv) for venv in venvs)
        }
        kept = {*early, *(path for path in installed if self._time(path) <= last and path not in own)}
        parts = dict.fromkeys([*kept, *self._logs(kept)], frozenset[str]()) | self._compiled(tracked, early)
        results = {path for path, status in self._made.items() if self._top[path] in tops and _is_program(status)}
        results |= {it.files[0] for it in self._objects}
        return Reusable(
            parts, frozenset(map(self._top.__getitem__, parts)), deciding, bool(tops), frozenset(results), self.requires
        )

    def added_to(self, earlier: Reusable, given: dict[str, frozenset[str]], tracked: Statuses) -> Reusable | None:
        """For a check that was `given` some parts of an earlier build, and compiled more."""
        _, deciding = self._sort_reads(tracked, max(self._time(it.files[0]) for it in self._objects))
        if deciding is None or not earlier.has_objects:
            return None
        parts = {path: sources for path, sources in given.items() if not (sources and path in self._made)}
        compiled = self._compiled(tracked, ())
        tops = earlier.tops | {self._top[path] for path in compiled}
        results = earlier.results | {it.files[0] for it in self._objects}
        return Reusable(parts | compiled, tops, earlier.deciding | deciding, True, results, earlier.requires)

    def before_the_start_of(self, program: str, reusable: Reusable) -> Reusable | None:
        """The same, if it is certain that the check compiled all its objects before it started this program."""
        opened, name = self._reads.opened, "/" + program.lstrip("./")
        started = self._reads.program_started
        if "/" in program:  # It is one of the project's scripts, or the check has built it.
            times = [opened[path][0] for path in opened if f"/{path}".endswith(name)]
            started = min([*times, *(self._time(path) for path in self._made if f"/{path}".endswith(name))], default=0)
        if self._packages or any(self._time(it.files[0]) >= started for it in self._objects):
            return None
        return replace(reusable, results=frozenset(it for it in reusable.results if self._time(it) <= started))

    def is_renewed(self, path: str, sources: Collection[str]) -> bool:
        """Whether a part is to be taken as it is now, and not as it was given."""
        return path in self._made and (bool(sources) or os.path.basename(path) in LOGS)

    def _sort_reads(self, tracked: Statuses, last: int) -> tuple[set[str], frozenset[str] | None]:
        """The sources, and the other files that were read up to `last`. Those are None if they cannot be known."""
        began, opened = self._reads.began, self._reads.opened
        opens = Counter({path: sum(time <= last for time in times) for path, times in opened.items()})
        opens.update(self._reads.linked(tracked))
        if self._objects:
            # gcc opens a source again for some warnings. That looks just like a Makefile reading a flag from it.
            named = Counter(path for it in self._objects for path in it.inputs * (2 if it.tracks_flags else 1))
            packaged = set()
        else:
            named, packaged = Counter(path for it in self._packages for path in it.archived), self._packaged(tracked)
        read = {path for path in tracked if opens[path]}
        sources = {path for path in read if opens[path] <= named[path] or path in packaged}
        is_edited = any(status.st_mtime_ns > began for status in tracked.values())
        asks_git = self.has_objects and any(count and path.startswith(".git/") for path, count in opens.items())
        return sources, None if is_edited or asks_git else frozenset(read - sources)

    def _packaged(self, tracked: Statuses) -> set[str]:
        """The files in the project's own packages, less any that was read before their environment was made."""
        own = [it for it in self._packages if it.is_own]
        if not own:
            return set()
        modules = {name for it in own for name in it.modules}
        since = min(self._time(f"{it.venv}/pyvenv.cfg") for it in own)
        return {
            path
            for path in tracked
            if path.endswith(_PROSE)
            or any(path.split("/", depth)[-1] in modules for depth in range(path.count("/") + 1))
            if self._reads.opened.get(path, [since])[0] >= since
        }

    def _early_venvs(self, tracked: Statuses) -> set[str]:
        """The environments that this check made before it first packaged the project."""
        packaged_at = self._first_read(self._packaged(tracked))
        return {it.venv for it in self._packages if 0 < self._time(f"{it.venv}/pyvenv.cfg") <= packaged_at}

    def _first_read(self, paths: Collection[str]) -> int:
        return min((self._reads.opened[path][0] for path in paths if path in self._reads.opened), default=sys.maxsize)

    def _compiled(self, tracked: Statuses, early: Collection[str]) -> dict[str, frozenset[str]]:
        """An object is left out if one of its inputs is a file that will be generated again."""
        return {
            path: sources
            for it in self._objects
            if all(name in early or name not in self._made for name in it.inputs)
            if (sources := frozenset(name for name in it.inputs if name in tracked))
            for path in it.files
        }

    def _logs(self, kept: Collection[str]) -> list[str]:
        folders = set(map(os.path.dirname, kept))
        return [path for path in self._made if os.path.basename(path) in LOGS and os.path.dirname(path) in folders]

    def _time(self, path: str) -> int:
        return self._made[path].st_ctime_ns if path in self._made else 0


def _is_program(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and bool(status.st_mode & stat.S_IXUSR)
