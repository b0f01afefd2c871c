"""Careful changes to the user's own files: only where they hold nothing of the user's."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import psutil

from nightloop.system.git import Git, Repo
from nightloop.system.reaper import GIT_MARK, scratch


class Move:
    """The paths that differ between two commits, and how far each has got in a checkout."""

    def __init__(self, repo: Repo, old: str, new: str) -> None:
        self._repo, self._new = repo, new
        fields = repo.bare.names("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new)
        heads = {path: head[1:].split() for head, path in zip(fields[::2], fields[1::2], strict=True)}
        # path -> old and new blob, each empty where there is no file
        self.blobs = {path: tuple(it if it.strip("0") else "" for it in head[2:4]) for path, head in heads.items()}
        self._modes = {path: head[:2] for path, head in heads.items()}

    def survey(self, *, torn: bool = False) -> tuple[list[str], list[str]]:
        """The paths already moved, and those that hold something else than the old or new file.

        With `torn`, a writer died, so a missing or cut-short file counts as moved.
        """
        found = self._on_disk()
        moved: list[str] = []
        foreign: list[str] = []
        for path, (old, new) in self.blobs.items():
            mode, blob = found.get(path, ("", ""))
            if self._obstructed(path) or (blob and blob == old and mode not in self._modes[path]):
                foreign.append(path)
            elif blob != old:
                (moved if blob == new or (torn and self._cut_short(path, blob, new)) else foreign).append(path)
        return moved, foreign

    def write(self) -> None:
        for path in (path for path, (_, new) in self.blobs.items() if not new and self._is_file(path)):
            (self._repo.top / path).unlink()
            with suppress(OSError):
                os.removedirs((self._repo.top / path).parent)
        with _scratch_index(self._repo) as git:
            git("read-tree", self._new)
            wanted = "\0".join(path for path, (_, new) in self.blobs.items() if new)
            git("checkout-index", "--force", "-z", "--stdin", stdin=wanted)

    def _on_disk(self) -> dict[str, list[str]]:
        """Each file's mode and blob."""
        present = list(filter(self._is_file, self.blobs))
        if not present:
            return {}
        with _scratch_index(self._repo) as git:
            # How git converts a file's line ends depends on those that the index has for it.
            tracked = (path for path in present if self.blobs[path][0])
            known = "".join(f"{self._modes[path][0]} {self.blobs[path][0]}\t{path}\0" for path in tracked)
            git("update-index", "-z", "--index-info", stdin=known)
            git("update-index", "--add", "--info-only", "-z", "--stdin", stdin="\0".join(present))
            entries = (entry.split("\t", 1) for entry in git.names("ls-files", "-z", "--stage"))
            return {path: about.split()[:2] for about, path in entries}

    def _is_file(self, path: str) -> bool:
        full = self._repo.top / path
        return (full.is_symlink() or full.is_file()) and full.parent.resolve() == full.parent

    def _obstructed(self, path: str) -> bool:
        """By the user's file where a folder must go, or their folder where a file must."""
        top = self._repo.top
        if not self.blobs[path][1]:
            return False
        if any(self._is_file(str(up)) and str(up) not in self.blobs for up in PurePosixPath(path).parents):
            return True
        inside = () if self._is_file(path) else (top / path).rglob("*")
        return any(not file.is_dir() and str(file.relative_to(top)) not in self.blobs for file in inside)

    def _cut_short(self, path: str, found: str, new: str) -> bool:
        if not found:
            return True
        whole = os.fsencode(self._repo.bare.attempt("cat-file", "blob", new).out) if new else b""
        return (
            bool(new)
            and not (self._repo.top / path).is_symlink()
            and whole.startswith((self._repo.top / path).read_bytes())
        )


def git_is_running(repo: Repo) -> bool:
    """Whether a git command that is not ours is at work in the checkout."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "git" and Path(process.cwd()) == repo.top and GIT_MARK not in process.environ():
                return True
    return False


def tree_with(repo: Repo, commit: str, paths: Collection[str]) -> str:
    """The tree of `commit`, with `paths` as they are in the user's checkout."""
    with _scratch_index(repo) as git:
        git("read-tree", commit)
        git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin="\0".join(paths))
        return git("write-tree")


@contextmanager
def _scratch_index(repo: Repo) -> Iterator[Git]:
    with scratch() as folder:
        yield Git(repo.top, {"GIT_INDEX_FILE": str(folder / "index")}, ("core.splitIndex=false",))
