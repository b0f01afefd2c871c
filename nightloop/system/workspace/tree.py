"""A workspace's files. The runner reads and writes them with the project's git directory and an index of its own."""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from nightloop.system import files, letter_case
from nightloop.system.git import Git, Repo
from nightloop.system.workspace import git_filters, patterns

# Made by tools, and never part of a change, even where no .gitignore says so yet.
GENERATED = (
    "node_modules",
    ".venv",
    "__pycache__",
    "*.egg-info",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".coverage",
    ".DS_Store",
)
MAX_CHANGE_BYTES = 200_000_000

PLAIN_CHECKOUT = (
    *("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false", "core.untrackedCache=false"),
    *("core.ignoreStat=false", "core.trustctime=true", "core.checkStat=default", "core.safecrlf=false"),
    "submodule.recurse=false",
)


class TooLarge(Exception):
    pass


class Tree:
    def __init__(self, repo: Repo, folder: Path, config: Sequence[str] = ()) -> None:
        self.repo = repo
        self.root = folder / "tree"
        self.index = folder / "index"
        self.root.mkdir(parents=True, exist_ok=True)
        self.index.with_suffix(".lock").unlink(missing_ok=True)  # we hold the folder, so its git is dead
        env = {"GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": str(self.root), "GIT_INDEX_FILE": str(self.index)}
        if not repo.enabled("core.filemode") and _keeps_modes(folder):  # that setting is about the checkout's disk
            config = (*config, "core.fileMode=true")
        self._folds_case = letter_case.is_folded(self.root)
        # Otherwise git would take a new spelling for the tracked file, and list only the old one as gone.
        if not self._folds_case:
            config = (*config, "core.ignoreCase=false")
        self.git = Git(self.root, env, (*PLAIN_CHECKOUT, *config))
        self._indexed = ""  # the tree that the index holds
        self._converted: list[str] = []  # files that may differ from the blobs made of them

    def restore(self, commit: str, kept: Collection[str]) -> list[str]:
        """Makes the files those of `commit`, plus the `kept` paths. Returns the other paths that it removed."""
        tree = self.repo.tree(commit)
        self.root.mkdir(parents=True, exist_ok=True)
        for path in filter(self._is_file, self._converted):
            (self.root / path).unlink()
        self._converted = []
        if tree != self._indexed:
            self._read(tree)
        letter_case.rename_back(self.root, self._respelled())
        listed = self.git.names("ls-files", "-z", "-t", "--modified", "--others", "--directory")
        removed = [path for entry in listed if entry[0] == "?" for path in self._outside(entry[2:].rstrip("/"), kept)]
        for path in removed:
            files.remove(self.root / path)
        if any(entry[0] != "?" for entry in listed):
            self._read(tree)
        for path in self._nested_repositories(kept):
            files.remove(self.root / path)
            removed.append(path)
        return removed

    def strays(self, kept: Collection[str]) -> list[str]:
        """The paths that `restore` would remove."""
        listed = self.git.names("ls-files", "-z", "--others", "--directory")
        return [path for entry in listed for path in self._outside(entry.rstrip("/"), kept)]

    def statuses(self) -> dict[str, os.stat_result]:
        """Those of the tracked files that are there."""
        found = {}
        for path in self.git.names("ls-files", "-z"):
            with suppress(OSError):
                found[path] = os.lstat(f"{self.root}/{path}")
        return found

    def times(self) -> dict[str, int]:
        """When each tracked file was written, for those that are still as the commit has them."""
        modified = set(self.git.names("ls-files", "-z", "--modified"))
        return {path: status.st_mtime_ns for path, status in self.statuses().items() if path not in modified}

    def set_times(self, times: Mapping[str, int]) -> None:
        """Build tools go by a file's time, which a checkout sets forward and an agent can set back.

        A tracked file that is not in `times` becomes new. Call it straight after a restore.
        """
        is_any_set = False
        for path, status in self.statuses().items():
            wanted = times.get(path)
            if wanted != status.st_mtime_ns:
                is_any_set = True
                if wanted is None:
                    os.utime(self.root / path, follow_symlinks=False)
                else:
                    os.utime(self.root / path, ns=(wanted, wanted), follow_symlinks=False)
        if is_any_set:  # Otherwise git would take those files for edited ones.
            self.git.attempt("update-index", "-q", "--refresh")
            shutil.copy2(self.index, self.root / ".git/index")

    def snapshot(self, kept: Collection[str], named: Collection[str]) -> str:
        """The files as a git tree, less what is ignored here or in the user's checkout. `named` paths are wanted."""
        changed = self._changed(kept)
        while nested := [path for path in changed if path.endswith("/") and os.path.lexists(self.root / path / ".git")]:
            for path in nested:  # git would record a nested repository as one opaque link
                files.remove(self.root / path / ".git")
            changed = self._changed(kept)
        renamed = {old: new for old, new in self._respelled().items() if self._is_file(old)}
        changed |= dict.fromkeys([*renamed, *renamed.values()], False)
        rules: dict[str, GitIgnoreSpec | None] = {}
        paths = [path for path, new in changed.items() if not new or path in named or not self._ignored(path, rules)]
        present = [self.root / path for path in paths if os.path.lexists(self.root / path)]
        if sum(path.lstat().st_size for path in present) > MAX_CHANGE_BYTES:
            raise TooLarge(f"The changed files hold over {MAX_CHANGE_BYTES // 1_000_000} MB.")
        self._indexed = ""
        # A tracked path that is gone, or no longer a file, leaves the index before any path below it is added.
        gone = {path for path in paths if path in renamed or not (changed[path] or self._is_file(path))}
        if gone:
            self.git("update-index", "-z", "--force-remove", "--stdin", stdin="\0".join(gone))
        if added := [path for path in paths if path not in gone]:
            # git would otherwise store a file as it is when its filter fails, with whatever that was to take out.
            cleaning = (name for name in git_filters.commands(self.repo) if not name.endswith(".smudge"))
            required = (word for name in cleaning for word in ("-c", f"{name.rpartition('.')[0]}.required=true"))
            self.git(*required, "update-index", "-z", "--add", "--replace", "--stdin", stdin="\0".join(added))
        self._indexed = self.git("write-tree")
        converts = self.repo.config.get("core.autocrlf", "false") != "false"
        self._converted = [path for path in added if converts or self._has_attributes(path)]
        return self._indexed

    def rebuild_lost_index(self, commit: str) -> bool:
        """`git clean` in the project spares a claim's files, as a nested repository, but not the index beside them."""
        is_lost = (self.root / ".git").is_dir() and not self.index.exists()
        if is_lost:
            self.git("read-tree", commit)
        return is_lost

    def without(self, snapshot: str, base: str, paths: Collection[str]) -> str:
        """The tree of `snapshot`, with `paths` as they are in `base`."""
        self._read(snapshot)
        self._indexed = ""
        self.git.reset_paths(base, paths)
        return self.git("write-tree")

    def _read(self, tree: str) -> None:
        self._indexed = ""
        if self.git.attempt("read-tree", "--reset", "-u", tree).code:  # a torn index, or files made unwritable
            for path in (self.index, *self.root.iterdir()):
                files.remove(path)
            self.git("read-tree", "--reset", "-u", tree)
        self._indexed = tree

    def _changed(self, kept: Collection[str]) -> dict[str, bool]:
        """Each path that differs from the index, and whether it is new."""
        options = [f"--exclude={pattern}" for pattern in (*GENERATED, *map(patterns.exactly, kept))]
        listed = self.git.names("ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard", *options)
        changed = {entry[2:]: entry[0] == "?" for entry in listed if entry[2:] not in kept}
        for path in self._ignored_in_any_case([path for path, new in changed.items() if new]):
            del changed[path]
        return changed

    def _ignored_in_any_case(self, paths: list[str]) -> list[str]:
        """Where the user's git ignores case, `*.log` covers `A.LOG` too, whatever this disk does."""
        if not paths or self._folds_case or not self.repo.enabled("core.ignorecase"):
            return []
        arguments = ("-c", "core.ignoreCase=true", "check-ignore", "--no-index", "-z", "--stdin")
        reply = self.git.attempt(*arguments, stdin="".join(f"./{path}\0" for path in paths))
        return [path.removeprefix("./") for path in reply.out.split("\0")[:-1]]

    def _respelled(self) -> dict[str, str]:
        """The tracked files and folders whose names have changed only in case, which git cannot see on such a disk."""
        if not self._folds_case:
            return {}
        tracked = self.git.names("ls-files", "-z")
        return letter_case.respelled(self.root, tracked, letter_case.with_folders(tracked))

    def _ignored(self, path: str, rules: dict[str, GitIgnoreSpec | None]) -> bool:
        """By the uncommitted lines of the checkout's .gitignore files. The nearest one decides."""
        for folder in PurePosixPath(path).parents:
            if str(folder) not in rules:
                rules[str(folder)] = self._uncommitted_rules(folder / ".gitignore")
            spec = rules[str(folder)]
            if spec and (ignored := spec.check_file(PurePosixPath(path).relative_to(folder)).include) is not None:
                return ignored
        return False

    def _uncommitted_rules(self, file: PurePosixPath) -> GitIgnoreSpec | None:
        """The committed ones are the workspace's own, which a task may set out to change."""
        if not (self.repo.top / file).is_file():
            return None
        blob = self.repo.resolve(f"HEAD:{file}") if patterns.usable(str(file)) else ""
        return patterns.read(self.repo.top / file, except_lines=_lines(self.repo, blob) if blob else ())

    def _nested_repositories(self, kept: Collection[str]) -> list[str]:
        """git never lists a `.git` in a tracked folder, so files in one would reach verify and later tasks unseen."""
        found, folders = [], [""]
        for folder in folders:
            if not os.access(f"{self.root}/{folder}", os.R_OK | os.W_OK):
                os.chmod(f"{self.root}/{folder}", 0o755)
            with os.scandir(f"{self.root}/{folder}") as entries:
                for entry in entries:
                    if entry.name == ".git":
                        found += [f"{folder}.git"] if folder else []
                    elif entry.is_dir(follow_symlinks=False) and folder + entry.name not in kept:
                        folders.append(f"{folder}{entry.name}/")
        return found

    def _has_attributes(self, path: str) -> bool:
        return any((self.root / folder / ".gitattributes").exists() for folder in Path(path).parents)

    def _is_file(self, path: str) -> bool:
        full = self.root / path
        return full.parent.resolve() == self.root.resolve() / os.path.dirname(path) and (
            full.is_symlink() or full.is_file()
        )

    def _outside(self, path: str, kept: Collection[str]) -> list[str]:
        full = self.root / path
        if path in kept:
            return []
        if not full.is_symlink() and full.is_dir() and any(other.startswith(path + "/") for other in kept):
            full.chmod(0o755)
            return [stray for name in os.listdir(full) for stray in self._outside(f"{path}/{name}", kept)]
        return [path]


def changes(repo: Repo, old: str, new: str, *options: str) -> dict[str, str]:
    """Each path that differs between two trees, with git's letter for how."""
    fields = repo.bare.names("diff-tree", "-r", "-z", "--name-status", "--no-renames", *options, old, new)
    return dict(zip(fields[1::2], fields[::2], strict=True))


def later_times(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    """Where two builds saw a file at different times, the later time is safe for both."""
    return {path: max(time, other[path]) for path, time in one.items() if path in other}


def _keeps_modes(folder: Path) -> bool:
    with tempfile.NamedTemporaryFile(dir=folder) as probe:
        before = os.stat(probe.name).st_mode
        with suppress(OSError):
            os.chmod(probe.name, 0o700)
        return bool(~before & os.stat(probe.name).st_mode & 0o100)


@cache
def _lines(repo: Repo, blob: str) -> list[str]:
    return repo.bare("cat-file", "blob", blob).removeprefix("\ufeff").splitlines()
