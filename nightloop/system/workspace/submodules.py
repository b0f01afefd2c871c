"""Writes submodules into a workspace as plain files.

They get no `.git` of their own, because an agent could put a configuration there that the runner's git would obey.
"""

import tempfile
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system.git import Git, Repo
from nightloop.system.workspace import git_filters
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.tree import PLAIN_CHECKOUT
from nightloop.system.workspace.user_checkout import listing


def initialised(source: Path) -> bool:
    return (source / ".git").exists()


def export(config: WorkspaceConfig, source: Path, commit: str, target: Path) -> None:
    """Writes the files of `commit` to `target`, from the user's copy of the submodule at `source`.

    A submodule that the user has not initialised stays empty in the workspace too.
    """
    target.mkdir(parents=True, exist_ok=True)
    if not initialised(source):
        return
    repo = Repo(source)
    if repo.git.attempt("cat-file", "-e", commit).code:
        raise UserError(
            f"Your copy of the submodule {source.relative_to(config.repo.top)} lacks commit {commit[:12]}. "
            "Run `git submodule update --init --recursive`."
        )
    with tempfile.TemporaryDirectory(prefix="nightloop-") as scratch:
        env = {"GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": str(target), "GIT_INDEX_FILE": f"{scratch}/index"}
        git = Git(target, env, (*PLAIN_CHECKOUT, *git_filters.for_workspace(config.sandbox, repo, target)))
        git("read-tree", "--reset", "-u", commit)
    for path, nested_commit in listing(repo, commit).submodules.items():
        export(config, source / path, nested_commit, target / path)
