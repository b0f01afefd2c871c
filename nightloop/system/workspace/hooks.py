"""Runs the user's commit hooks in a workspace, sandboxed."""

import os
import shlex
from pathlib import Path

from nightloop.system.git import Repo
from nightloop.system.process import Result
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.user_checkout import hooks_folder


def installed(workspace: Workspace, hook: str) -> bool:
    return os.access(_folder(workspace.site.repo, workspace.root) / hook, os.X_OK)


def run(workspace: Workspace, hook: str, *arguments: str, timeout: float) -> Result:
    """The workspace's own index must hold the change, as it would during `git commit`."""
    folder = _folder(workspace.site.repo, workspace.root)
    words = ["git", "-c", f"core.hooksPath={folder}", "hook", "run", hook, "--", *arguments]
    return workspace.shell(shlex.join(words), timeout)


def missing(repo: Repo) -> str:
    """A warning if the user has named a hooks folder that their checkout lacks. Else empty."""
    if not repo.config.get("core.hookspath") or _folder(repo, repo.top).exists():
        return ""
    return (
        f"core.hooksPath names {repo.config['core.hookspath']}, which does not exist, so no commit hook runs unless "
        "set-up makes it. Generate it in your checkout (for husky, with `npm install`), or unset core.hooksPath."
    )


def _folder(repo: Repo, root: Path) -> Path:
    if inside := hooks_folder(repo):
        return root / inside
    chosen = repo.config.get("core.hookspath")
    return repo.top / os.path.expanduser(chosen) if chosen else repo.common_dir / "hooks"
