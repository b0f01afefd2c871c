"""The environment of a workspace's commands: the user's, but never leading to their checkout."""

import os
import re
import sys
from collections.abc import Mapping

from nightloop.system.sandbox import caches
from nightloop.system.workspace.supplies import SPARE_VENV
lazy from nightloop.system.workspace import Workspace

_PATH_VARIABLES = re.compile(r"(?!LOOP_)\w*(?:PATH|PROJECT_ROOT|PROJECT_DIR)|PERL5LIB|RUBYLIB|BUNDLE_GEMFILE|GEM_HOME")


def of(workspace: Workspace, users: Mapping[str, str]) -> dict[str, str]:
    root, dependencies = workspace.seen_root, workspace.dependencies
    env = {
        name: _relocated(workspace, name, it) if _PATH_VARIABLES.fullmatch(name) else it for name, it in users.items()
    }
    env["LOOP_WORKER"] = str(workspace.worker)
    if workspace.config.is_fresh and "PATH" in env:  # An activated environment's commands run on its own packages.
        activated = {str(venv / "bin") for venv in dependencies.borrowed}
        env["PATH"] = os.pathsep.join(entry for entry in env["PATH"].split(os.pathsep) if entry not in activated)
    env.pop("UV_PROJECT_ENVIRONMENT", None)
    # A build folder that is shared with the checkout holds programs that were built from the user's code.
    targets = sorted((path for path in dependencies.build_folders if os.path.basename(path) == "target"), key=len)
    for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"):
        if env.pop(name, None) and targets:
            env[name] = str(root / targets[0])
    # npm's update notice would otherwise be the last thing in the output of a failed command.
    env.setdefault("npm_config_update_notifier", "false")
    if workspace.config.sandbox.confined and "pnpm-lock.yaml" in workspace.config.checkout.manifest_names:
        # pnpm takes the store in the sandbox for another disk, and would start a new one and download everything.
        for name in ("npm_config_store_dir", "pnpm_config_store_dir"):
            env.setdefault(name, str(caches.PNPM_STORE.folder))
    # uv cannot make hard links out of the sandbox's cache. Without a sandbox, an edit of one would change the cache.
    if sys.platform == "linux":
        env["UV_LINK_MODE"] = "copy"
    if dependencies.venv:
        venv = root / dependencies.venv
        env["PATH"] = f"{venv / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
        # VIRTUAL_ENV is not introduced for the spare environment, because `uv pip` would then ignore a `.venv` that
        # set-up creates.
        if "VIRTUAL_ENV" in env or venv.name != SPARE_VENV:
            env["VIRTUAL_ENV"] = str(venv)
        # Without the sandbox, Python would write bytecode files beside the user's packages.
        if not workspace.config.sandbox.confined:
            env["PYTHONDONTWRITEBYTECODE"] = "1"
    return env


def _relocated(workspace: Workspace, name: str, value: str) -> str:
    """Redirects the paths in a variable from the user's checkout to a workspace that does not cover it.

    PYTHONPATH and NODE_PATH are always redirected, so that code is never imported from the checkout. In other
    variables, a path is redirected only if it exists in the workspace.
    """
    entries = []
    for entry in value.split(os.pathsep):
        real = os.path.realpath(entry) if name != "PATH" and os.path.isabs(entry) else entry
        moved = workspace.config.checkout.relocate(real, workspace.seen_root) if os.path.isabs(real) else real
        wanted = moved != real and (name in ("PYTHONPATH", "NODE_PATH") or os.path.exists(moved))
        entries.append(moved if wanted else entry)
    return os.pathsep.join(entries)
