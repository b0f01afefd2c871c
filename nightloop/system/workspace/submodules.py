"""Submodules as plain files. With a `.git` of their own, an agent could give the runner's git a configuration."""

import tempfile
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system.git import Git, Repo
from nightloop.system.workspace import filters
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.tree import PLAIN_CHECKOUT
from nightloop.system.workspace.user_checkout import listing


def initialised(source: Path) -> bool:
    return (source / ".git").exists()


def export(site: WorkspaceConfig, source: Path, commit: str, target: Path) -> None:
    """Writes `commit` of the user's copy at `source`. One that the user has not initialised stays empty here too."""
    target.mkdir(parents=True, exist_ok=True)
    if not initialised(source):
        return
    repo = Repo(source)
    if repo.git.attempt("cat-file", "-e", commit).code:
        raise UserError(
            f"Your copy of the submodule {source.relative_to(site.repo.top)} lacks commit {commit[:12]}. "
            "Run `git submodule update --init --recursive`."
        )
    with tempfile.TemporaryDirectory(prefix="nightloop-") as scratch:
        env = {"GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": str(target), "GIT_INDEX_FILE": f"{scratch}/index"}
        Git(target, env, (*PLAIN_CHECKOUT, *filters.confined(site, repo, target)))("read-tree", "--reset", "-u", commit)
    for path, inner in listing(repo, commit).submodules.items():
        export(site, source / path, inner, target / path)
