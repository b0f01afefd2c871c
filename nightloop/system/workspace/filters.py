"""Confines the user's clean and smudge filters, such as LFS, git-crypt and nbstripout.

git starts them in the workspace, where a relative script or a module lookup finds what an agent wrote. Wrapping each
filter, and not git, costs nothing until a file really uses one.
"""

import os
import re
import shlex
from pathlib import Path

from nightloop.system.git import Repo
from nightloop.system.sandbox import Policy, paths
from nightloop.system.workspace.config import WorkspaceConfig


def confined(site: WorkspaceConfig, repo: Repo, root: Path) -> list[str]:
    """git settings under which the filters of `repo` can read `root`, and write nothing that lasts."""
    settings = []
    for name, command in repo.config.items():
        if site.sandbox.confined and command and re.fullmatch(r"filter\..+\.(clean|smudge|process)", name, re.S):
            store = (repo.common_dir / "lfs",) if name.startswith("filter.lfs.") else ()
            wrapper = _wrapper(site, Policy(writable=store, readable=(repo.top, repo.common_dir)), root, command)
            if name.endswith(".process"):
                line = shlex.join([*wrapper, "sh", "-c", command])
            else:  # git replaces %f with the quoted path, and %% with %
                script = re.sub("%[%f]", lambda match: '"$1"' if match[0] == "%f" else "%", command)
                line = shlex.join([*wrapper, "sh", "-c", script, "sh"]).replace("%", "%%") + " %f"
            settings.append(f"{name}={line}")
    return settings


def _wrapper(site: WorkspaceConfig, policy: Policy, root: Path, command: str) -> list[str]:
    withheld = sorted({*os.environ.keys() - site.env.keys(), *paths.SOCKET_VARIABLES})
    words = ["env", *(word for name in withheld for word in ("-u", name))]
    return [*words, "TMPDIR=/tmp", *site.sandbox.wrapper(policy, root, [command, *site.env.values()])]
