"""A private, disposable checkout that behaves like the project."""

from collections.abc import Collection, Mapping
from pathlib import Path

from nightloop.system.process import Result
from nightloop.system.sandbox import Policy
from nightloop.system.workspace import filters
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.dependencies import Dependencies
from nightloop.system.workspace.tree import Tree


class Workspace:
    def __init__(self, site: WorkspaceConfig, folder: Path, worker: int) -> None:
        self.site = site
        self.folder = folder  # the runner's own files go here, beside the tree and out of the sandbox's reach
        self.worker = worker
        self.tree = Tree(site.repo, folder, filters.confined(site, site.repo, folder / "tree"))
        self.root = self.tree.root
        self.cwd = self.root / site.repo.prefix
        self.dependencies = Dependencies(self)
        self.writes = 0  # counts the commands that could write here
        self._restored = ("", "", 0)  # commit, HEAD, and `writes` at the time

    @property
    def readable(self) -> tuple[Path, ...]:
        """What commands here read elsewhere, even under /tmp: git's objects, hooks, and the user's packages."""
        return (self.site.repo.common_dir, self.site.repo.top, *self.dependencies.borrowed)

    def prepare(self, commit: str, head: str = "") -> None:
        """Leaves what a fresh clone of `commit` would hold, plus dependencies. Raises SetupFailed.

        With another `head`, the workspace's own git shows the difference as staged.
        """
        self.restore(commit, head)
        self.dependencies.provide(commit)
        self.restore(commit, head)  # free, unless set-up ran

    def restore(self, commit: str, head: str = "") -> list[str]:
        """`prepare`, leaving the dependencies as they are. Returns the paths that it removed."""
        before, wanted = self._restored, (commit, head or commit, self.writes)
        self._restored = ("", "", 0)
        untouched = (before[0], before[2]) == (commit, self.writes) and self.tree.index.exists() and self.cwd.exists()
        removed = [] if untouched else self.tree.restore(commit, self.dependencies.kept)
        if not untouched or before != wanted:
            self.tree.lend_git(head or commit, self.site.branch, self.dependencies.kept)
            self.cwd.mkdir(parents=True, exist_ok=True)
        self._restored = wanted
        return removed

    def snapshot(self, named: Collection[str] = ()) -> str:
        """The tree of the files as they are. `named` are the project's paths that the task asks for."""
        self.writes += 1
        return self.tree.snapshot(self.dependencies.kept, {self.site.repo.prefix + path for path in named})

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return self.dependencies.environment(env) | {"LOOP_WORKER": str(self.worker)}

    def shell(self, command: str, timeout: float, *, cwd: Path | None = None) -> Result:
        """Runs one of the project's own commands. Both of its streams are in `stdout`."""
        self.writes += 1
        return self.site.sandbox.run(
            ["bash", "-c", command],  # a login shell would replace PATH
            Policy(writable=(self.root,), readable=self.readable),
            cwd=cwd or self.cwd,
            env=self.environment(self.site.env),
            timeout=timeout,
            merge_stderr=True,
        )
