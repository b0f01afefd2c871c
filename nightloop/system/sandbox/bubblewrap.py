"""Translates a policy into a bubblewrap command line, for Linux."""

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
    """Returns the `bwrap` arguments to put before a command.

    The command gets a private /tmp. `mentions` holds its arguments and the values of its environment, and any path in
    the real /tmp that they mention stays readable.
    """
    # The rule for each path: a bwrap option, or "hide". A later rule for the same path replaces an earlier one.
    mounts: dict[str, str] = {}
    for match in _IN_TMP.findall("\n".join(mentions)):
        # A space may be part of the name, or may end it, so both readings are tried.
        for path in filter(os.path.exists, (match, match.split()[0])):
            _expose(mounts, path, "--ro-bind")
    for home in policy.homes:
        folder = os.path.realpath(home.folder)
        mounts[folder] = "--tmpfs"
        writable = {name.rstrip("/") for name in home.writable}
        for name in set(os.listdir(folder)) - set(home.hidden):
            if name in writable:
                _expose(mounts, f"{folder}/{name}", "--bind")
            elif not any(fnmatchcase(name, pattern) for pattern in home.scratch):
                _expose(mounts, f"{folder}/{name}", "--ro-bind")
    for paths, kind in ((policy.hidden, "hide"), (policy.readable, "--ro-bind"), (policy.writable, "--bind")):
        mounts |= {os.path.realpath(path): kind for path in paths if os.path.exists(path)}
    arguments = ["bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
    arguments += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    remounts = []  # These come last, because mount points may first have to be created inside a hidden folder.
    for path, kind in sorted(mounts.items()):  # Sorting puts a folder before the paths inside it.
        # Each mount costs time, so one that repeats the rule of the enclosing folder is skipped.
        if kind in ("--ro-bind", "hide") and kind == _enclosing_rule(path, mounts):
            continue
        if kind == "--tmpfs":
            arguments += [kind, path]
        elif kind == "--symlink":
            if _enclosing_rule(path, mounts) == "--tmpfs":  # Elsewhere, the real link is visible already.
                arguments += [kind, os.path.realpath(path), path]
        elif kind != "hide":
            arguments += [f"{kind}-try", path, path]
        elif os.path.isdir(path):
            arguments += ["--tmpfs", path]
            remounts += ["--remount-ro", path]
        else:
            arguments += ["--ro-bind", os.devnull, path]
    for source, alias in policy.aliases:
        arguments += ["--bind-try", str(source), str(alias.parent.resolve() / alias.name)]
    return [*arguments, *remounts, "--"]


def _expose(mounts: dict[str, str], path: str, kind: str) -> None:
    """Adds a rule that makes the path visible. A link to a folder stays a link, and its target gets the rule.

    If the link were mounted, it would be a second way into the folder, on which the rules for its contents would not
    apply.
    """
    if os.path.islink(path) and os.path.isdir(path):
        mounts[path] = "--symlink"
        path = os.path.realpath(path)
    if kind == "--bind" or path not in mounts:
        mounts[path] = kind


def _enclosing_rule(path: str, mounts: dict[str, str]) -> str:
    """The rule for the nearest folder above `path` that has one."""
    while path := path.rpartition("/")[0]:
        if path in mounts or path in ("/tmp", "/dev"):
            return mounts.get(path, "--tmpfs")
    return "--ro-bind"
