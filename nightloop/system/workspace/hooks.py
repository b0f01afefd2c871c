"""Runs the user's commit hooks in a workspace, sandboxed."""

import os
import shlex

from nightloop.system.sandbox import Network, Policy, SandboxResult
from nightloop.system.workspace import Workspace


def installed(workspace: Workspace, hook: str) -> bool:
    return os.access(workspace.root / workspace.config.lent_git.hooks_path / hook, os.X_OK)


def run(workspace: Workspace, hook: str, *arguments: str, timeout: float, network: Network) -> SandboxResult:
    """Runs a hook. The change must be staged in the workspace's own index, as it would be during `git commit`."""
    folder = workspace.seen_root / workspace.config.lent_git.hooks_path
    argv = ["git", "-c", f"core.hooksPath={folder}", "hook", "run", hook, "--", *arguments]
    return workspace.shell(shlex.join(argv), timeout, Policy(network=network))
