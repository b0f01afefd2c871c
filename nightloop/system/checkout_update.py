"""Updates the user's checkout from one commit to another, and finds the user's edits that are in the way."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath

import psutil

from nightloop.system import letter_case
from nightloop.system.git import Git, Repo
from nightloop.system.reaper import GIT_MARK, scratch


class Move:
    """The paths that differ between two commits, and which version of each the user's checkout holds."""

    def __init__(self, repo: Repo, old: str, new: str) -> None:
        self._repo, self._new = repo, new
        fields = repo.bare.names("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new)
        self.blobs: dict[str, tuple[str, str]] = {}  # each path's old and new blob; empty where there is no file
        self._modes: dict[str, tuple[str, str]] = {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = header.removeprefix(":").split()
            self.blobs[path] = (_blob_or_empty(old_blob), _blob_or_empty(new_blob))
            self._modes[path] = (old_mode, new_mode)
        self._key = letter_case.folded if folds_case(repo) else str  # the same for all names of one file
        self._keys = set(map(self._key, self.blobs))

    def survey(self, *, torn: bool = False) -> tuple[list[str], list[str]]:
        """Returns the paths that already hold the new version, and those that hold neither the old nor the new one.

        `torn` says that an update was interrupted. A file that is missing or partly written then counts as moved.
        """
        on_disk = self._on_disk()
        # After a case-only rename both paths open one file, which only one of them may count as its own.
        renames = self._case_only_renames()
        with_old_name = letter_case.respelled(self._repo.top, [new_path for _, new_path in renames])
        for old_path, new_path in renames:
            if old_path in on_disk and new_path in on_disk:
                is_old = on_disk[old_path][1] == self.blobs[old_path][0]
                is_new = torn or new_path not in with_old_name or on_disk[new_path][1] == self.blobs[new_path][1]
                del on_disk[old_path if is_new and not is_old else new_path]
        moved: list[str] = []
        foreign: list[str] = []
        for path, (old, new) in self.blobs.items():
            mode, blob = on_disk.get(path, ("", ""))
            user_changed_mode = bool(blob) and blob == old and mode not in self._modes[path]
            if self._obstructed(path) or user_changed_mode:
                foreign.append(path)
            elif blob == old:
                continue
            elif blob == new or (torn and self._is_partly_written(path, blob, new)):
                moved.append(path)
            else:
                foreign.append(path)
        return moved, foreign

    def write(self) -> None:
        """Gives every path its new version, whatever it holds now. Use `survey` first to check for the user's edits."""
        for path in (path for path, (_, new) in self.blobs.items() if not new and self._is_file(path)):
            (self._repo.top / path).unlink()
            with suppress(OSError):
                os.removedirs((self._repo.top / path).parent)
        with _scratch_index(self._repo) as git:
            git("read-tree", self._new)
            wanted = "\0".join(path for path, (_, new) in self.blobs.items() if new)
            git("checkout-index", "--force", "-z", "--stdin", stdin=wanted)
        self.respell()

    def respell(self) -> None:
        """Completes case-only renames. A folder that other files keep from being removed still has its old spelling."""
        top = self._repo.top
        added = [path for path, (old, _) in self.blobs.items() if not old]
        removed = letter_case.with_folders(path for path, (_, new) in self.blobs.items() if not new)
        if folds_case(self._repo) and removed.intersection(letter_case.respelled(top, added).values()):
            tracked = letter_case.with_folders(self._repo.bare.names("ls-tree", "-r", "-z", "--name-only", self._new))
            spellings = letter_case.respelled(top, added, tracked)
            letter_case.rename_back(top, {path: old for path, old in spellings.items() if old in removed})

    def _case_only_renames(self) -> list[tuple[str, str]]:
        """Each old and new path that this disk takes for one."""
        removed = {self._key(path): path for path, (_, new) in self.blobs.items() if not new}
        added = (path for path, (old, _) in self.blobs.items() if not old)
        return [(removed[self._key(path)], path) for path in added if self._key(path) in removed]

    def _on_disk(self) -> dict[str, list[str]]:
        """Each file's mode and blob."""
        present = list(filter(self._is_file, self.blobs))
        if not present:
            return {}
        with _scratch_index(self._repo) as git:
            # git converts a file's line ends according to the version in the index, so the old ones go in first.
            tracked = (path for path in present if self.blobs[path][0])
            old_entries = "".join(f"{self._modes[path][0]} {self.blobs[path][0]}\t{path}\0" for path in tracked)
            git("update-index", "-z", "--index-info", stdin=old_entries)
            git("update-index", "--add", "--info-only", "-z", "--stdin", stdin="\0".join(present))
            entries = (entry.split("\t", 1) for entry in git.names("ls-files", "-z", "--stage"))
            return {path: info.split()[:2] for info, path in entries}

    def _is_file(self, path: str) -> bool:
        full = self._repo.top / path
        return (full.is_symlink() or full.is_file()) and full.parent.resolve() == full.parent

    def _obstructed(self, path: str) -> bool:
        """Whether the user has a file where the new version needs a folder, or a folder where it needs a file."""
        top = self._repo.top
        if not self.blobs[path][1]:
            return False
        if any(self._is_file(str(parent)) and not self._moves(parent) for parent in PurePosixPath(path).parents):
            return True
        inside = () if self._is_file(path) else (top / path).rglob("*")
        return any(not file.is_dir() and not self._moves(file.relative_to(top)) for file in inside)

    def _moves(self, path: PurePath) -> bool:
        return self._key(str(path)) in self._keys

    def _is_partly_written(self, path: str, blob: str, new_blob: str) -> bool:
        """Whether the file is missing, or holds only the start of its new content."""
        if not blob:
            return True
        file = self._repo.top / path
        if not new_blob or file.is_symlink():
            return False
        new_content = os.fsencode(self._repo.bare.attempt("cat-file", "blob", new_blob).out)
        return new_content.startswith(file.read_bytes())


def folds_case(repo: Repo) -> bool:
    """core.ignorecase does not say: it may come from the global config, or from a disk that the checkout has left."""
    return letter_case.is_folded(repo.top / ".git")


def _blob_or_empty(blob: str) -> str:
    """git gives an id of all zeros for a file that does not exist."""
    return blob if blob.strip("0") else ""


def git_is_running(repo: Repo) -> bool:
    """Whether a git command that is not ours is at work in the checkout."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "git" and Path(process.cwd()) == repo.top and GIT_MARK not in process.environ():
                return True
    return False


def tree_with(repo: Repo, commit: str, paths: Collection[str]) -> str:
    """The tree of `commit`, with `paths` as they are in the user's checkout."""
    spellings = letter_case.respelled(repo.top, paths) if folds_case(repo) else {}
    renamed = {path for path in paths if spellings.get(path) in paths}  # git would find the file under both names
    with _scratch_index(repo) as git:
        git("read-tree", commit)
        if renamed:
            git("update-index", "--force-remove", "-z", "--stdin", stdin="\0".join(renamed))
        others = "\0".join(path for path in paths if path not in renamed)
        git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=others)
        return git("write-tree")


@contextmanager
def _scratch_index(repo: Repo) -> Iterator[Git]:
    with scratch() as folder:
        yield repo.git_for_files({"GIT_INDEX_FILE": str(folder / "index")}, ("core.splitIndex=false",))
