"""Runs the user's git hooks in a workspace, sandboxed."""

import os
import shlex

from nightloop.system.sandbox import Network, Policy, SandboxResult
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.config import WorkspaceConfig


def installed(workspace: Workspace, hook: str) -> bool:
    return os.access(workspace.root / workspace.config.lent_git.hooks_path / hook, os.X_OK)


def in_checkout(config: WorkspaceConfig, hook: str) -> bool:
    """Whether the user's own git would run it. This needs no workspace."""
    return os.access(config.lent_git.configured_hooks / hook, os.X_OK)


def run(workspace: Workspace, hook: str, *arguments: str, timeout: float, network: Network) -> SandboxResult:
    """Runs a hook. The change must be staged in the workspace's own index, as it would be during `git commit`."""
    folder = workspace.seen_root / workspace.config.lent_git.hooks_path
    argv = ["git", "-c", f"core.hooksPath={folder}", "hook", "run", hook, "--", *arguments]
    return workspace.shell(shlex.join(argv), timeout, Policy(network=network))


def run_pre_push(
    workspace: Workspace, remote: str, url: str, updates: str, *, timeout: float, network: Network
) -> SandboxResult:
    """`updates` is its input, which `git hook run` cannot pass on before git 2.40. Git LFS is told to send nothing."""
    hook = workspace.seen_root / workspace.config.lent_git.hooks_path / "pre-push"
    command = f"printf %s {shlex.quote(updates)} | {shlex.join([str(hook), remote, url])}"
    env = {"GIT_LFS_SKIP_PUSH": "1"}
    return workspace.shell(command, timeout, Policy(network=network), cwd=workspace.seen_root, env=env)
