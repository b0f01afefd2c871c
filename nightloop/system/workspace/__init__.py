"""A private, disposable checkout that behaves like the project."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system import files
from nightloop.system.git import GitError
from nightloop.system.sandbox import Alias, Policy, SandboxResult, grants
from nightloop.system.workspace import environment, git_filters
from nightloop.system.workspace.build_folders import BuildFolders
from nightloop.system.workspace.carried_builds import CarriedBuilds
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.dependencies import Dependencies
from nightloop.system.workspace.placement import Placement
from nightloop.system.workspace.store import Store
from nightloop.system.workspace.tool_caches import ToolCaches
from nightloop.system.workspace.tree import Tree

_NOTHING_MORE = Policy()
_OWN_NAMES = ("caches", "builds", "store", "unsaved")  # What the runner may yet make beside the tree.
_SPARE_ENTRIES = 3
_LARGEST_SCRIPT = 1_000_000


class Workspace:
    def __init__(self, config: WorkspaceConfig, folder: Path, worker: int, *, is_shared: bool = False) -> None:
        """`is_shared` says that an agent outside the sandbox works here too, so it must have one path for both."""
        self.config = config
        self.folder = folder  # The runner's own files go here, beside the tree, where the sandbox cannot reach them.
        self.worker = worker
        self._is_shared = is_shared
        self.repo = config.repo
        self.root = folder / "tree"
        self.cwd = self.root / config.repo.prefix
        top = config.repo.top
        # A home folder in the checkout, as with a repository of dotfiles, must not become part of the workspace.
        can_cover = config.sandbox.can_mount and not Path.home().resolve().is_relative_to(top)
        self.place = Placement(self.root, top, covers_checkout=can_cover and not is_shared)
        self.seen_root, self.seen_cwd = self.place.seen_root, self.place.seen(self.cwd)
        self.writes = 0  # Counts the commands that could write here. While it stays the same, no reset is needed.
        self.timeouts = 0  # Counts the project's commands that were stopped before their end.
        self._open()

    def _open(self) -> None:
        self.tree = Tree(self.repo, self.folder, git_filters.for_workspace(self.config.sandbox, self.repo, self.root))
        self.dependencies = Dependencies(self)
        caches, seeds = self.store("caches"), self.store("cache-copies")
        self._caches = ToolCaches(self.config, self.folder / "caches", self.cwd, caches, seeds)
        self._builds = BuildFolders(self.tree, self.folder / "builds", self.store("build-folders"))
        self._start_caches()
        self._restored = ("", "", 0)  # The commit and HEAD of the last restore, and `writes` at that time.
        self._builds_put_back = ("", 0)  # Likewise.

    def store(self, name: str, spare: int = _SPARE_ENTRIES) -> Store:
        """Tools write the workspace's path into what they make, so only those that are seen at one path share it."""
        if self.place.covers_checkout:
            return Store(self.folder.parent / "store" / name, spare)
        return Store(self.folder / "store" / name, min(spare, 1))

    def replace(self) -> None:
        """Deletes everything, the dependencies and any unsaved edits included, and starts again from nothing."""
        files.remove(self.folder)
        self._open()

    def prepare(self, commit: str, head: str = "") -> None:
        """Leaves what a fresh clone of `commit` would hold, plus dependencies. Raises SetupFailed.

        With another `head`, the workspace's own git shows the difference as staged.
        """
        self.restore(commit, head)
        if not (self.place.covers_checkout or self._is_shared):
            self._link_siblings()
        self.dependencies.provide(commit)
        self.restore(commit, head)  # This undoes what set-up did to tracked files. It costs nothing if none ran.
        self._start_caches()
        if self._builds_put_back != (commit, self.writes):
            given = self.dependencies
            self._builds.put_back(given.identity, given.stored, given.build_folders, commit)
            self._builds_put_back = commit, self.writes

    def _start_caches(self) -> None:
        given = self.dependencies
        self._caches.start(given.identity, given.stored)

    def _link_siblings(self) -> None:
        """Makes a dependency such as `../kit` resolve from a workspace that is not at the checkout's path."""
        for path in self.config.outside.readable:
            link = self.folder / path.name
            is_sibling = path.parent == self.repo.top.parent and path.name not in _OWN_NAMES
            if is_sibling and not os.path.lexists(link):
                link.symlink_to(path)

    def restore(self, commit: str, head: str = "") -> list[str]:
        """`prepare`, leaving the dependencies as they are. Returns the paths that it removed."""
        try:
            return self._restore(commit, head or commit)
        except OSError, GitError:
            # An agent can leave files that cannot be reset, and every later task would meet them.
            self.replace()
            return self._restore(commit, head or commit)

    def _restore(self, commit: str, head: str) -> list[str]:
        last_commit, last_head, last_writes = self._restored
        self._restored = ("", "", 0)  # In case this fails halfway.
        is_whole = self.tree.index.exists() and self.cwd.exists()
        untouched = is_whole and (last_commit, last_writes) == (commit, self.writes)
        removed = [] if untouched else self.tree.restore(commit, self.dependencies.kept)
        if not untouched or last_head != head:
            lent = self.config.lent_git
            objects = [self.place.borrowed(folder) for folder in lent.object_folders]
            lent.write(self.root, self.tree.index, head, self.dependencies.kept, objects)
            self.cwd.mkdir(parents=True, exist_ok=True)
        self._restored = commit, head, self.writes
        return removed

    def snapshot(self, named: Collection[str] = ()) -> str:
        """The tree of the files as they are. `named` are the project's paths that the task asks for."""
        self.writes += 1
        try:
            return self.tree.snapshot(self.dependencies.kept, {self.repo.prefix + path for path in named})
        except GitError as error:
            if advice := self.config.sandbox.advice_on_paths(str(error), self.place.showing(writable=False), self.cwd):
                raise UserError(f"A git filter failed. {advice}") from error
            raise

    def run_incrementally(self, commit: str, commands: Sequence[str], run: Callable[[], bool], *how: object) -> None:
        """Calls `run` on top of what the same commands built on a tree that has landed. Call `prepare` first.

        `run` runs the commands and says whether they passed. It may be called again, from nothing, and only its last
        call counts. `how` is whatever else the commands' work depends on.
        """
        CarriedBuilds(self, commit, commands, how).run(run)

    def builds_landed(self, commit: str) -> None:
        """`commit` is on the branch, so checks in any workspace may start from what `run_incrementally` built on it."""
        self.config.builds.trust(self.repo.tree(commit))

    def save_builds(self, commit: str) -> None:
        """Later commands start from what is in the build folders and caches now. `commit` must be on the branch."""
        self.builds_landed(commit)
        self._caches.save()
        if self._may_be_cold:
            self._builds.save(self.dependencies.identity, self.dependencies.build_folders, commit)

    def save_set_up(self, commit: str, folder: Path) -> None:
        """Saves what set-up has left in the build folders and caches."""
        self._caches.save_in(folder)
        self._builds.save_in(folder, self.dependencies.build_folders, commit)

    def forget_builds(self) -> None:
        """The next command starts from empty build folders, and from the user's own caches."""
        self._caches.start("", None)
        self._builds.forget(self.dependencies.build_folders)

    @property
    def has_build_folders(self) -> bool:
        """Whether `prepare` has put one back, and has set the times of the project's files to suit it."""
        return self._builds.is_any_back

    @property
    def is_cold(self) -> bool:
        """Whether every check would have to compile or download from nothing, until one has run on the base."""
        given = self.dependencies
        return self._may_be_cold and not (given.stored or self._builds.are_saved(given.identity))

    @property
    def _may_be_cold(self) -> bool:
        return bool(self.dependencies.build_folders or self._caches.are_likely())

    def names_its_worker(self, commands: Iterable[str], read: Iterable[str]) -> bool:
        """Whether what these commands made may differ by workspace. `read` are the files that they opened here."""
        scripts = [self.root / path for path in read]
        for command in commands:
            if "LOOP_WORKER" in command:
                return True
            scripts += grants.named_by(command, self.repo.top / self.repo.prefix)
        for script in scripts:
            with suppress(OSError):
                is_script = script.is_file() and 0 < script.stat().st_size < _LARGEST_SCRIPT
                if is_script and b"LOOP_WORKER" in script.read_bytes():
                    return True
        return False

    def environment(self, users: Mapping[str, str]) -> dict[str, str]:
        return environment.of(self, users)

    def policy(self, *, writable: bool = True, keep_caches: bool = False) -> Policy:
        """For one command that is about to start here."""
        self.writes += writable or not self.config.sandbox.confined
        top, may_write = self.repo.top, [path.resolve() for path in self.config.sandbox.writable]
        # The sandbox would follow a link that an earlier command had left on the way to a mount point.
        safe = (path for path in self.dependencies.shown if (self.root / path).resolve() == self.root.resolve() / path)
        shown = (Alias(top / path, top / path, top / path in may_write) for path in safe)
        return (
            self.place.showing(writable=writable)
            | self.place.borrowing([*self.config.lent_git.object_folders, *self.dependencies.borrowed])
            | Policy(aliases=tuple(shown))
            | self.config.outside
            | self._caches.policy(keep=keep_caches)
        )

    def shell(
        self,
        command: str,
        timeout: float,
        more: Policy = _NOTHING_MORE,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        keep_caches: bool = False,
    ) -> SandboxResult:
        """Runs one of the project's own commands. Both of its streams are in `stdout`. `env` gives defaults."""
        result = self.config.sandbox.run(
            ["bash", "-c", command],  # a login shell would replace PATH
            more | self.policy(keep_caches=keep_caches),
            cwd=cwd or self.seen_cwd,
            env={**(env or {}), **self.environment(self.config.env)},
            timeout=timeout,
            merge_stderr=True,
        )
        self.timeouts += result.ending == "timeout"
        return result
