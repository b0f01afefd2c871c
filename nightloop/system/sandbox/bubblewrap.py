"""Linux: a policy as a bubblewrap command line."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from nightloop.system.sandbox.policy import Policy

FIX = (
    "Install bubblewrap (`sudo apt install bubblewrap`) and allow it to use user namespaces "
    "(on Ubuntu 24.04, through an AppArmor profile for /usr/bin/bwrap)"
)
_IN_TMP = re.compile(r"(?<![\w./-])/tmp/[^/:;\"'\n]+")


def wrap(policy: Policy, mentions: Iterable[str]) -> list[str]:
    """`mentions` is the command and its environment: /tmp is private, but what they name there stays readable."""
    mounts: dict[str, str] = {}  # a later rule for the same path replaces an earlier one
    for match in _IN_TMP.findall("\n".join(mentions)):
        for path in filter(os.path.exists, (match, match.split()[0])):  # a space may or may not end the name
            _show(mounts, path, "--ro-bind")
    for home in policy.homes:
        folder = os.path.realpath(home.folder)
        mounts[folder] = "--tmpfs"
        writable = {name.rstrip("/") for name in home.writable}
        for name in set(os.listdir(folder)) - set(home.hidden):
            if name in writable:
                _show(mounts, f"{folder}/{name}", "--bind")
            elif not any(fnmatchcase(name, pattern) for pattern in home.scratch):
                _show(mounts, f"{folder}/{name}", "--ro-bind")
    for paths, kind in ((policy.hidden, "hide"), (policy.readable, "--ro-bind"), (policy.writable, "--bind")):
        mounts |= {os.path.realpath(path): kind for path in paths if os.path.exists(path)}
    arguments = ["bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
    arguments += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    seals = []
    for path, kind in sorted(mounts.items()):  # parents first
        if kind in ("--ro-bind", "hide") and kind == _around(path, mounts):  # each mount costs time
            continue
        if kind == "--tmpfs":
            arguments += [kind, path]
        elif kind == "--symlink":
            arguments += [kind, os.path.realpath(path), path] if _around(path, mounts) == "--tmpfs" else []
        elif kind != "hide":
            arguments += [f"{kind}-try", path, path]
        elif os.path.isdir(path):
            arguments += ["--tmpfs", path]
            seals += ["--remount-ro", path]
        else:
            arguments += ["--ro-bind", os.devnull, path]
    for source, alias in policy.aliases:
        arguments += ["--bind-try", str(source), str(alias.parent.resolve() / alias.name)]
    return [*arguments, *seals, "--"]


def _show(mounts: dict[str, str], path: str, kind: str) -> None:
    """A link to a folder stays a link. Mounted, it would be a second way in, past the rules for what is inside."""
    if os.path.islink(path) and os.path.isdir(path):
        mounts[path] = "--symlink"
        path = os.path.realpath(path)
    if kind == "--bind" or path not in mounts:
        mounts[path] = kind


def _around(path: str, mounts: dict[str, str]) -> str:
    """The rule for the nearest folder above `path` that has one."""
    while path := path.rpartition("/")[0]:
        if path in mounts or path in ("/tmp", "/dev"):
            return mounts.get(path, "--tmpfs")
    return "--ro-bind"
