"""The difference between two commits, as the gates and the critic see it."""

import codecs
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from nightloop.system.git import Git, GitError, Repo
from nightloop.system.secrets import Secrets

SYMLINK = "120000"
LONGEST_DIFF = 500_000  # Characters that a critic is given. That is about what the smallest context window holds.
_NO_FILTER = ("unspecified", "unset")


@dataclass(frozen=True)
class FileChange:
    path: str  # relative to the project; starts with ../ for a file of the repository that is outside the project
    old_path: str  # differs after a rename
    status: str  # A, M, D, R or T
    mode: str
    target: str  # of a symlink
    blobs: tuple[str, str]  # the old and the new; empty where there is no file
    sizes: tuple[int, int] = (0, 0)  # of those, in bytes
    patch: str = ""  # empty if it is too long to keep
    line_counts: tuple[int, int] = (0, 0)  # added and removed; the net counts, for a file that was too large to diff
    summarised_as: str = ""  # why the critic gets one line in the place of the patch, such as "vendored"
    # Reads a blob in pieces, where the patch does not tell enough. Only `with_contents` fills this in.
    read: Callable[[str], Iterator[str]] | None = None

    @cached_property
    def added(self) -> list[str]:
        return self._lines("+")

    @cached_property
    def removed(self) -> list[str]:
        return self._lines("-")

    @property
    def binary(self) -> bool:
        return "\nBinary files " in self.patch

    def texts(self) -> tuple[Iterable[str], Iterable[str]]:
        """The old and the new text in pieces: the whole files if they are to be read, or else the changed lines."""
        if self.read:
            return self.read(self.blobs[0]), self.read(self.blobs[1])
        return ["\n".join(self.removed)], ["\n".join(self.added)]

    def _lines(self, sign: str) -> list[str]:
        return [line[1:] for line in self.patch.partition("\n@@")[2].split("\n") if line.startswith(sign)]


@dataclass(frozen=True)
class Change:
    entries: tuple[FileChange, ...]
    repo: Repo
    base: str
    ignored: tuple[str, ...] = ()  # files that the agent wrote but git ignores, so they are not part of the change
    secrets: Secrets | None = None  # the user's own, which it must not add
    filters: tuple[str, ...] = ()  # the commands of the repository's clean and smudge filters
    overruled: tuple[str, ...] = ()  # the fingerprints of the refusals that the user has overruled
    checks: tuple[str, ...] = ()  # the commands of the project checks

    @property
    def paths(self) -> list[str]:
        """Every path that the change touches, including both paths of a rename."""
        return list(dict.fromkeys(path for entry in self.entries for path in (entry.old_path, entry.path)))

    @property
    def size(self) -> dict[str, int]:
        return {
            "files": len(self.entries),
            "added": sum(entry.line_counts[0] for entry in self.entries),
            "removed": sum(entry.line_counts[1] for entry in self.entries),
        }


def with_contents(change: Change, git: Git) -> Change:
    """Lets the secret gate read the files that are binary, very large, or stored through a filter such as LFS.

    `git` works on a tree that holds the change, and so knows its attributes.
    """
    repo = change.repo
    paths = {entry.path: in_repo(repo, entry.path) for entry in change.entries if entry.blobs[1]}
    filtered = set()
    if paths and any(name.startswith("filter.") for name in repo.config):
        fields = git.names("check-attr", "-z", "--stdin", "filter", stdin="\0".join(paths.values()))
        filtered = {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value not in _NO_FILTER}

    def filled(entry: FileChange) -> FileChange:
        path = paths.get(entry.path, "")
        # A key that replaces another has the same first line, so the changed lines alone do not look like a key.
        is_shown = entry.patch and not entry.binary and "PRIVATE KEY" not in entry.patch
        if not path or (is_shown and path not in filtered):
            return entry
        return replace(entry, read=partial(_read, git, path if path in filtered else ""))

    return replace(change, entries=tuple(map(filled, change.entries)))


def in_project(repo: Repo, path: str) -> str:
    """Converts a path relative to the repository's top into one relative to the project."""
    if path.startswith(repo.prefix):
        return path.removeprefix(repo.prefix)
    return "../" * repo.prefix.count("/") + path


def in_repo(repo: Repo, path: str) -> str:
    """Converts a path relative to the project into one relative to the repository's top."""
    return posixpath.normpath(repo.prefix + path)


def _read(git: Git, filtered_path: str, blob: str) -> Iterator[str]:
    if not blob:
        return
    if filtered_path:
        with suppress(GitError):  # What is stored is then all there is to read.
            yield from _decoded(git.chunks("cat-file", "--filters", f"--path={filtered_path}", blob))
            return
    yield from _decoded(git.chunks("cat-file", "blob", blob))


def _decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    """NULs are dropped, so that text in UTF-16 reads like any other."""
    return codecs.iterdecode((chunk.replace(b"\0", b"") for chunk in chunks), "utf-8", "surrogateescape")
