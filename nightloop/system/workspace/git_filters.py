"""Runs the user's clean and smudge filters, such as LFS, git-crypt and nbstripout, in the sandbox.

git starts a filter in the workspace, where a relative script or a module lookup could find code that an agent wrote.
Each filter is wrapped, rather than git itself, so that the sandbox costs nothing until a file really uses a filter.
"""

import os
import re
import shlex
from pathlib import Path

from nightloop.system.git import Repo
from nightloop.system.sandbox import Policy, paths
from nightloop.system.workspace.config import WorkspaceConfig


def confined(config: WorkspaceConfig, repo: Repo, root: Path) -> list[str]:
    """Returns git settings under which the filters of `repo` can read `root`, but not write to it."""
    settings = []
    for name, command in repo.config.items():
        if config.sandbox.confined and command and re.fullmatch(r"filter\..+\.(clean|smudge|process)", name, re.S):
            store = (repo.common_dir / "lfs",) if name.startswith("filter.lfs.") else ()
            wrapper = _wrapper(config, Policy(writable=store, readable=(repo.top, repo.common_dir)), root, command)
            if name.endswith(".process"):
                line = shlex.join([*wrapper, "sh", "-c", command])
            else:  # git replaces %f with the quoted path, and %% with %
                script = re.sub("%[%f]", lambda match: '"$1"' if match[0] == "%f" else "%", command)
                line = shlex.join([*wrapper, "sh", "-c", script, "sh"]).replace("%", "%%") + " %f"
            settings.append(f"{name}={line}")
    return settings


def _wrapper(config: WorkspaceConfig, policy: Policy, root: Path, command: str) -> list[str]:
    withheld = sorted({*os.environ.keys() - config.env.keys(), *paths.SOCKET_VARIABLES})
    argv = ["env", *(word for name in withheld for word in ("-u", name))]
    return [*argv, "TMPDIR=/tmp", *config.sandbox.wrapper(policy, root, [command, *config.env.values()])]
