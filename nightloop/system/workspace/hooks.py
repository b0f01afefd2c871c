"""Runs the user's commit hooks in a workspace, sandboxed."""

import os
import shlex

from nightloop.system.git import Repo
from nightloop.system.sandbox import Network, Policy, SandboxResult
from nightloop.system.workspace import Workspace


def installed(workspace: Workspace, hook: str) -> bool:
    return os.access(workspace.root / workspace.config.lent_git.hooks_path / hook, os.X_OK)


def run(workspace: Workspace, hook: str, *arguments: str, timeout: float, network: Network) -> SandboxResult:
    """Runs a hook. The change must be staged in the workspace's own index, as it would be during `git commit`."""
    folder = workspace.seen_root / workspace.config.lent_git.hooks_path
    argv = ["git", "-c", f"core.hooksPath={folder}", "hook", "run", hook, "--", *arguments]
    return workspace.shell(shlex.join(argv), timeout, Policy(network=network))


def missing(repo: Repo) -> str:
    """Returns a warning if core.hooksPath names a folder that the user's checkout lacks, or else an empty string."""
    configured = repo.config.get("core.hookspath")
    if not configured or (repo.top / os.path.expanduser(configured)).exists():
        return ""
    return (
        f"core.hooksPath names {configured}, which does not exist, so no commit hook runs unless "
        "set-up makes it. Generate it in your checkout (for husky, with `npm install`), or unset core.hooksPath."
    )
