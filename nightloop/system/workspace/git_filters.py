"""Runs the user's clean and smudge filters, such as LFS, git-crypt and nbstripout, in the sandbox.

git starts a filter in the folder that it works on, where a relative script or a module lookup could find code that an
agent wrote. That holds for the user's checkout too, once a change has landed. Each filter is wrapped, rather than git
itself, so that the sandbox costs nothing until a file really uses a filter.
"""

import re
import shlex
from pathlib import Path

from nightloop.system.git import Repo
from nightloop.system.sandbox import Network, Policy, Sandbox, grants, toolchains
from nightloop.system.workspace import worktreeinclude
from nightloop.system.workspace.lent_git import LentGit

_PLAIN_LFS = re.compile(r"git[- ]lfs (?:clean|smudge|filter-process)(?: --skip)?(?: --)?(?: %f)?")


def commands(repo: Repo) -> dict[str, str]:
    """The command of each filter, by the name of its setting."""
    setting = re.compile(r"filter\..+\.(clean|smudge|process)", re.DOTALL)
    return {name: command for name, command in repo.config.items() if command and setting.fullmatch(name)}


def for_workspace(sandbox: Sandbox, repo: Repo, root: Path) -> list[str]:
    """Returns git settings under which the filters of `repo` can read `root`, but not write to it."""
    return _wrapped(sandbox, repo, commands(repo), root, Policy())


def for_checkout(sandbox: Sandbox, repo: Repo) -> list[str]:
    """LFS runs none of the project's code, and may have to download, so it is left as it is."""
    filters = {name: command for name, command in commands(repo).items() if not _PLAIN_LFS.fullmatch(command)}
    if not (filters and sandbox.confined):
        return []
    hidden = (*worktreeinclude.secrets_to_hide(repo), repo.top / repo.prefix / ".loop-agent")
    return _wrapped(sandbox, repo, filters, repo.top, Policy(hidden=hidden))


def _wrapped(sandbox: Sandbox, repo: Repo, filters: dict[str, str], root: Path, more: Policy) -> list[str]:
    if not (filters and sandbox.confined):
        return []
    root.mkdir(parents=True, exist_ok=True)
    # A filter may need a key or a store in the git folder. It never needs the credentials in that folder's settings.
    config = LentGit(repo, "").config_alias()
    common = Policy(readable=(root, repo.common_dir), aliases=(config,), network=Network.NONE) | more
    settings = []
    for name, command in filters.items():
        policy = common | toolchains.granting(grants.named_by(command, repo.top))
        variables = []
        if name.startswith("filter.lfs."):
            # An object that the user has not fetched stays a pointer, as it is in their checkout.
            variables = ["env", "GIT_LFS_SKIP_DOWNLOAD_ERRORS=1"]
            (repo.common_dir / "lfs").mkdir(exist_ok=True)
            policy |= Policy(writable=(repo.common_dir / "lfs",))
        wrapper = [*sandbox.wrapper(policy, root), *variables]
        if name.endswith(".process"):
            line = shlex.join([*wrapper, "sh", "-c", command])
        else:  # git replaces %f with the quoted path, and %% with %
            script = re.sub("%[%f]", lambda match: '"$1"' if match[0] == "%f" else "%", command)
            line = shlex.join([*wrapper, "sh", "-c", script, "sh"]).replace("%", "%%") + " %f"
        settings.append(f"{name}={line}")
    return settings
