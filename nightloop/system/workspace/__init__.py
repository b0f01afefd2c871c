"""A private, disposable checkout that behaves like the project."""

from collections.abc import Collection, Mapping
from pathlib import Path

from nightloop.system import files
from nightloop.system.git import GitError
from nightloop.system.process import Result
from nightloop.system.sandbox import Policy
from nightloop.system.workspace import git_filters
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.dependencies import Dependencies
from nightloop.system.workspace.tree import Tree


class Workspace:
    def __init__(self, config: WorkspaceConfig, folder: Path, worker: int) -> None:
        self.config = config
        self.folder = folder  # The runner's own files go here, beside the tree, where the sandbox cannot reach them.
        self.worker = worker
        self.repo = config.repo
        self.root = folder / "tree"
        self.cwd = self.root / config.repo.prefix
        self.writes = 0  # Counts the commands that could write here. While it stays the same, no reset is needed.
        self._open()

    def _open(self) -> None:
        self.tree = Tree(self.repo, self.folder, git_filters.confined(self.config, self.repo, self.root))
        self.dependencies = Dependencies(self)
        self._restored = ("", "", 0)  # The commit and HEAD of the last restore, and `writes` at that time.

    def replace(self) -> None:
        """Deletes everything, the dependencies and any unsaved edits included, and starts again from nothing."""
        files.remove(self.folder)
        self._open()

    @property
    def readable(self) -> tuple[Path, ...]:
        """What commands here read elsewhere, even under /tmp: git's objects, hooks, and the user's packages."""
        return (self.repo.common_dir, self.repo.top, *self.dependencies.borrowed)

    def prepare(self, commit: str, head: str = "") -> None:
        """Leaves what a fresh clone of `commit` would hold, plus dependencies. Raises SetupFailed.

        With another `head`, the workspace's own git shows the difference as staged.
        """
        self.restore(commit, head)
        self.dependencies.provide(commit)
        self.restore(commit, head)  # This undoes what set-up did to tracked files. It costs nothing if none ran.

    def restore(self, commit: str, head: str = "") -> list[str]:
        """`prepare`, leaving the dependencies as they are. Returns the paths that it removed."""
        try:
            return self._restore(commit, head or commit)
        except (
            OSError,
            GitError,
        ):  # An agent can leave files that cannot be reset, and every later task would meet them.
            self.replace()
            return self._restore(commit, head or commit)

    def _restore(self, commit: str, head: str) -> list[str]:
        last_commit, last_head, last_writes = self._restored
        self._restored = ("", "", 0)  # In case this fails halfway.
        is_whole = self.tree.index.exists() and self.cwd.exists()
        untouched = is_whole and (last_commit, last_writes) == (commit, self.writes)
        removed = [] if untouched else self.tree.restore(commit, self.dependencies.kept)
        if not untouched or last_head != head:
            self.tree.lend_git(head, self.config.branch, self.dependencies.kept)
            self.cwd.mkdir(parents=True, exist_ok=True)
        self._restored = commit, head, self.writes
        return removed

    def snapshot(self, named: Collection[str] = ()) -> str:
        """The tree of the files as they are. `named` are the project's paths that the task asks for."""
        self.writes += 1
        return self.tree.snapshot(self.dependencies.kept, {self.repo.prefix + path for path in named})

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return self.dependencies.environment(env) | {"LOOP_WORKER": str(self.worker)}

    def shell(self, command: str, timeout: float, *, cwd: Path | None = None) -> Result:
        """Runs one of the project's own commands. Both of its streams are in `stdout`."""
        self.writes += 1
        return self.config.sandbox.run(
            ["bash", "-c", command],  # a login shell would replace PATH
            Policy(writable=(self.root,), readable=self.readable),
            cwd=cwd or self.cwd,
            env=self.environment(self.config.env),
            timeout=timeout,
            merge_stderr=True,
        )
