"""The files from which an agent CLI takes instructions or settings. A critic gets them as they were before a change."""

import posixpath
import re
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from nightloop import providers
from nightloop.state.project import FOLDER
from nightloop.system import reaper
from nightloop.system.change import SYMLINK
from nightloop.system.git import Git, Repo

_IMPORT = re.compile(r"(?<!\S)@(\S*[\w/])")  # Claude Code and Gemini CLI put the file that this names in its place.
_FILE = "100644"
_MOST_LINKS = 8


class _Entry(NamedTuple):
    mode: str
    blob: str


Listing = dict[str, _Entry]


def is_one(path: str) -> bool:
    """At any depth, and in any case, since some disks ignore that."""
    return not _names().isdisjoint(path.casefold().split("/"))


def as_in_base(repo: Repo, base: str, commit: str) -> tuple[str, str]:
    """The trees of both commits, each with the base's instruction files, and without the runner's own folder."""
    old, new = _listing(repo, base), _listing(repo, commit)
    reader = _Base(repo, old, new)
    wanted: Listing = {}
    for path in filter(is_one, old):
        wanted |= reader.entries_for(path, path)
    return _tree_with(repo, base, old, wanted), _tree_with(repo, commit, new, wanted)


@cache
def _names() -> frozenset[str]:
    return frozenset(name.casefold() for cli in providers.load_all() for name in cli.instruction_names())


class _Base:
    """Reads the base's instruction files, and cuts each link and import that leads from them into the change."""

    def __init__(self, repo: Repo, old: Listing, new: Listing) -> None:
        self._repo, self._old, self._new = repo, old, new

    def entries_for(self, path: str, source: str, links: int = 0) -> Listing:
        """What to put at `path`, so that it reads as `source` did. A link becomes a copy of what it led to."""
        entry = self._old[source]
        if entry.mode != SYMLINK:
            return {path: self._without_changed_imports(path, entry)}
        target = self._target(source)
        if target in self._old and is_one(target) and path == source:  # It leads to a file that is the base's too.
            return {path: entry}
        entries: Listing = {}
        for inner in self._old if links < _MOST_LINKS else ():
            if inner == target or inner.startswith(f"{target}/"):
                entries |= self.entries_for(path + inner.removeprefix(target), inner, links + 1)
        return entries

    def _without_changed_imports(self, path: str, entry: _Entry) -> _Entry:
        if entry.mode != _FILE or not path.casefold().endswith(".md"):
            return entry
        text = self._text(entry)
        cut = _IMPORT.sub(lambda it: it[1] if self._leads_to_change(_beside(path, it[1]), set()) else it[0], text)
        return entry if cut == text else _Entry(_FILE, self._repo.bare("hash-object", "-w", "--stdin", stdin=cut))

    def _leads_to_change(self, path: str, seen: set[str]) -> bool:
        if path in seen or is_one(path):
            return False
        seen.add(path)
        entry = self._old.get(path)
        through_a_link = any(str(it) in self._new or str(it) in self._old for it in PurePosixPath(path).parents)
        if through_a_link or entry != self._new.get(path):
            return True
        if entry and entry.mode == SYMLINK:
            return self._leads_to_change(self._target(path), seen)
        names = _IMPORT.findall(self._text(entry)) if entry and entry.mode == _FILE else []
        return any(self._leads_to_change(_beside(path, name), seen) for name in names)

    def _target(self, link: str) -> str:
        return _beside(link, self._text(self._old[link]))

    def _text(self, entry: _Entry) -> str:
        return self._repo.bare.attempt("cat-file", "blob", entry.blob).out


def _beside(path: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def _listing(repo: Repo, commit: str) -> Listing:
    lines = (line.split("\t", 1) for line in repo.bare.names("ls-tree", "-r", "-z", "--full-tree", commit))
    return {path: _Entry(*facts.split()[::2]) for facts, path in lines}


def _tree_with(repo: Repo, commit: str, listed: Listing, wanted: Listing) -> str:
    dropped = {path for path in listed if is_one(path) or FOLDER in path.split("/")}
    others = listed.keys() - dropped
    # Where the change has made a file of a folder, the file stays.
    added = {path: it for path, it in wanted.items() if others.isdisjoint(map(str, PurePosixPath(path).parents))}
    if added == {path: listed[path] for path in dropped}:
        return repo.tree(commit)
    with reaper.scratch() as folder:
        git = Git(repo.top, {"GIT_INDEX_FILE": str(folder / "index")}, ("core.sparseCheckout=false",))
        git("read-tree", commit)
        lines = [f"0 {listed[path].blob}\t{path}\0" for path in dropped]
        lines += [f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in added.items()]
        git("update-index", "-z", "--index-info", stdin="".join(lines))
        return git("write-tree")
