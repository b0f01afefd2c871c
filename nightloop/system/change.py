"""The difference between two commits, as the gates and the critic see it."""

import itertools
import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property

from nightloop.system.git import Git, Repo
from nightloop.system.secrets import Secrets

SYMLINK = "120000"
_LARGEST_TEXT = 20_000_000
_NO_FILTER = ("unspecified", "unset")


@dataclass(frozen=True)
class FileChange:
    path: str  # relative to the project; starts with ../ for a file of the repository that is outside the project
    old_path: str  # differs after a rename
    status: str  # A, M, D, R or T
    mode: str
    patch: str
    target: str = ""  # of a symlink
    blobs: tuple[str, str] = ("", "")  # the old and the new; empty where there is no file
    # The old and the new content, where the patch does not show them. Only `with_contents` fills this in.
    contents: tuple[str, str] | None = None

    @cached_property
    def added(self) -> list[str]:
        return self._lines("+")

    @cached_property
    def removed(self) -> list[str]:
        return self._lines("-")

    @property
    def binary(self) -> bool:
        return "\nBinary files " in self.patch

    def _lines(self, sign: str) -> list[str]:
        return [line[1:] for line in self.patch.partition("\n@@")[2].split("\n") if line.startswith(sign)]


@dataclass(frozen=True)
class Change:
    entries: tuple[FileChange, ...]
    ignored: tuple[str, ...] = ()  # files that the agent wrote but git ignores, so they are not part of the change
    secrets: Secrets | None = None  # the user's own, which it must not add
    filters: tuple[str, ...] = ()  # the commands of the repository's clean and smudge filters

    @property
    def paths(self) -> list[str]:
        """Every path that the change touches, including both paths of a rename."""
        return list(dict.fromkeys(path for entry in self.entries for path in (entry.old_path, entry.path)))

    @property
    def patch(self) -> str:
        return "".join(entry.patch for entry in self.entries)

    @property
    def size(self) -> dict[str, int]:
        return {
            "files": len(self.entries),
            "added": sum(len(entry.added) for entry in self.entries),
            "removed": sum(len(entry.removed) for entry in self.entries),
        }


def between(repo: Repo, old: str, new: str) -> Change:
    output = repo.bare("diff-tree", "-r", "-z", "-M", "--raw", "-U8", "--ignore-submodules=none", old, new)
    raw, _, patch = output.partition("\0\0")
    sections = re.split(r"(?<=\n)(?=diff --git )", patch + "\n")
    # A file whose type changes, such as to a symlink, has two sections with the same heading. They are joined.
    patches = ["".join(same) for _, same in itertools.groupby(sections, lambda text: text.partition("\n")[0])]
    fields = iter(raw.split("\0") if raw else [])
    entries = []
    for header, text in zip(fields, patches, strict=False):
        old_mode, mode, old_blob, blob, status = header.split()
        old_path = next(fields)
        path = next(fields) if status[0] == "R" else old_path
        if "\nBinary files " in text and status != "D" and _is_text(repo, blob):
            text = repo.bare("--literal-pathspecs", "diff-tree", "-p", "--text", old, new, "--", path) + "\n"
        target = repo.bare("cat-file", "blob", blob) if mode == SYMLINK else ""
        blobs = (old_blob if old_mode.startswith(":100") else "", blob if mode.startswith("100") else "")
        paths = in_project(repo, path), in_project(repo, old_path)
        entries.append(FileChange(*paths, status[0], mode, text, target, blobs))
    return Change(tuple(entries))


def with_contents(change: Change, repo: Repo, git: Git) -> Change:
    """Reads the files that are binary, very large, or stored through a filter such as LFS.

    `git` works on a tree that holds the change, and so knows its attributes.
    """
    paths = {entry.path: in_repo(repo, entry.path) for entry in change.entries if entry.blobs[1]}
    filtered = set()
    if paths and any(name.startswith("filter.") for name in repo.config):
        fields = git.names("check-attr", "-z", "--stdin", "filter", stdin="\0".join(paths.values()))
        filtered = {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value not in _NO_FILTER}

    def read(blob: str, path: str) -> str:
        smudged = git.attempt("cat-file", "--filters", f"--path={path}", blob) if blob and path in filtered else None
        reply = smudged if smudged and not smudged.code else git.attempt("cat-file", "blob", blob)
        return reply.out.replace("\0", "")  # Text in UTF-16 then reads like any other.

    def filled(entry: FileChange) -> FileChange:
        path = paths.get(entry.path, "")
        if not (path and (entry.binary or path in filtered)):
            return entry
        return replace(entry, contents=(read(entry.blobs[0], path), read(entry.blobs[1], path)))

    return replace(change, entries=tuple(map(filled, change.entries)))


def in_project(repo: Repo, path: str) -> str:
    """Converts a path relative to the repository's top into one relative to the project."""
    if path.startswith(repo.prefix):
        return path.removeprefix(repo.prefix)
    return "../" * repo.prefix.count("/") + path


def in_repo(repo: Repo, path: str) -> str:
    """Converts a path relative to the project into one relative to the repository's top."""
    return posixpath.normpath(repo.prefix + path)


def _is_text(repo: Repo, blob: str) -> bool:
    """Whether a blob that git calls binary is really text: at most about 5% of it is NULs or invalid UTF-8.

    A single NUL in a comment makes git treat source code as binary, which would hide it from the gates.
    """
    if int(repo.bare("cat-file", "-s", blob)) > _LARGEST_TEXT:
        return False
    content = repo.bare("cat-file", "blob", blob)
    return len(re.findall("[\0\udc80-\udcff]", content)) <= 1 + len(content) // 20
