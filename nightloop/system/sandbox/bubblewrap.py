"""Translates a policy into a bubblewrap command line, for Linux. The command starts from an empty root folder."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from nightloop.system import files
from nightloop.system.sandbox.policy import Network, Overlay, Policy

_FIX = "Install bubblewrap (`sudo apt install bubblewrap`) and allow it to use user namespaces"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = """This system restricts user namespaces, as Ubuntu does from 24.04. To allow them for bubblewrap alone:
  sudo apt install bubblewrap apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
Do that"""
_MOST_LINKS = 40


class _Rule(NamedTuple):
    kind: Literal["empty", "link", "hide", "read", "write", "alias", "overlay", "workspace"]
    arguments: tuple[str, ...] = ()


class Mounts:
    """The rule for each path. A later rule for the same path replaces an earlier one."""

    def __init__(self, rules: dict[str, _Rule] | None = None) -> None:
        self._rules = dict(rules or {"/tmp": _Rule("empty", ("--tmpfs", "/tmp"))})

    def with_policy(self, policy: Policy) -> Mounts:
        mounts = Mounts(self._rules)
        mounts._add(policy)
        if policy.temp:
            mounts._share_temp(policy.temp)
        return mounts

    def arguments(self, network: Network, cwd: Path) -> list[str]:
        """The start of the command line, up to the `--` that comes before the command."""
        arguments = ["bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
        arguments += ["--unshare-net"] if network is Network.NONE else []
        arguments += ["--dev", "/dev", "--proc", "/proc", "--dir", "/var/tmp"]
        remounts = []  # These come last, because mount points may first have to be created inside a hidden folder.
        used: dict[str, _Rule] = {}
        for path, rule in sorted(self._rules.items()):  # Sorting puts a folder before the paths inside it.
            if not _is_needed(rule, _enclosing(path, used)):
                continue
            used[path] = rule
            arguments += rule.arguments
            if rule.kind == "hide" and rule.arguments[0] == "--tmpfs":
                remounts += ["--remount-ro", path]
        return [*arguments, *remounts, "--chdir", str(cwd)]

    def _add(self, policy: Policy) -> None:
        for home in policy.homes:
            folder = self._real(home.folder)
            self._rules[folder] = _Rule("empty", ("--tmpfs", folder))
            names = os.listdir(folder) if os.path.isdir(folder) and (home.readable or home.writable) else []
            shown = (name for name in names if any(fnmatchcase(name, pattern) for pattern in home.readable))
            self._bind((home.folder / name for name in shown), "read")
            self._bind((home.folder / name for name in home.writable), "write")
        for path in map(self._real, filter(os.path.exists, policy.hidden)):
            cover = ("--tmpfs", path) if os.path.isdir(path) else ("--ro-bind", os.devnull, path)
            self._rules[path] = _Rule("hide", cover)
        self._bind(policy.readable, "read")
        self._bind(policy.writable, "write")
        for overlay in policy.overlays:
            path = self._real(overlay.at)
            if not self._is_writable(path):  # Otherwise the user has asked for the real one.
                self._rules[path] = _overlay(overlay, path)
        for alias in policy.aliases:
            # A link to a file is not followed, so that no folder of dotfiles appears in the sandbox.
            path = self._real(alias.at) if alias.at.is_dir() else f"{self._real(alias.at.parent)}/{alias.at.name}"
            if alias.source == alias.at or not self._is_writable(path):
                self._rules[path] = _Rule("alias", _mount(alias.source, path, alias.writable))
        if workspace := policy.workspace:
            path = self._real(workspace.at)
            self._rules[path] = _Rule("workspace", _mount(workspace.source, path, workspace.writable))

    def _share_temp(self, temp: Path) -> None:
        """Clears the way for the mounts in /tmp. An earlier command may have left a link where one of them goes."""
        for name in {path.split("/")[2] for path in self._rules if path.startswith("/tmp/")}:
            files.remove(temp / name)
        if self._rules["/tmp"].kind == "empty":
            self._rules["/tmp"] = _Rule("empty", ("--bind", str(temp), "/tmp"))

    def _is_writable(self, path: str) -> bool:
        return path in self._rules and self._rules[path].kind == "write"

    def _bind(self, paths: Iterable[Path], kind: Literal["read", "write"]) -> None:
        for path in map(self._real, filter(os.path.exists, paths)):
            if not self._is_writable(path):
                self._rules[path] = _Rule(kind, _mount(path, path, kind == "write"))

    def _real(self, path: Path) -> str:
        """Resolves a path, and adds a rule for each link on the way, so that it resolves alike in the sandbox.

        A link is never mounted. That would be a second way into its folder, on which the other rules would not apply.
        """
        real, parts, links = "/", list(path.parts), 0
        while parts and links < _MOST_LINKS:
            step = os.path.normpath(os.path.join(real, parts.pop(0)))
            if os.path.islink(step):
                target = os.readlink(step)
                self._rules.setdefault(step, _Rule("link", ("--symlink", target, step)))
                parts[:0], links = Path(target).parts, links + 1
            else:
                real = step
        return real


def fix() -> str:
    """What to do when the sandbox cannot start."""
    is_restricted = _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1"
    return _APPARMOR_FIX if is_restricted else _FIX


def _is_needed(rule: _Rule, enclosing: str) -> bool:
    """Each mount costs time, so one that would change nothing is left out."""
    if enclosing == "workspace":
        return rule.kind == "alias"
    shows_the_real_folder = enclosing in ("read", "write", "overlay")
    if rule.kind == "link":
        return enclosing in ("empty", "hide")
    if rule.kind == "hide":
        return shows_the_real_folder
    return not (rule.kind == "read" and enclosing in ("read", "overlay"))


def _enclosing(path: str, rules: dict[str, _Rule]) -> str:
    """The kind of rule of the nearest folder above `path` that has one."""
    while path := path.rpartition("/")[0]:
        if path in rules:
            return rules[path].kind
    return "empty"


def _mount(source: Path | str, path: str, writable: bool) -> tuple[str, ...]:
    return "--bind-try" if writable else "--ro-bind-try", str(source), path


def _overlay(overlay: Overlay, path: str) -> _Rule:
    """A layer may be gone, as when the user cleans a cache during a run."""
    layers = tuple(word for layer in overlay.layers if layer.is_dir() for word in ("--overlay-src", str(layer)))
    kept = overlay.kept_in
    if not layers:
        return _Rule("alias", _mount(kept, path, writable=True)) if kept else _Rule("empty", ("--tmpfs", path))
    top = ("--overlay", str(kept), str(work_folder(kept))) if kept else ("--tmp-overlay",)
    return _Rule("overlay", (*layers, *top, path))


def work_folder(kept_in: Path) -> Path:
    """The kernel needs an empty folder beside the one that takes an overlay's writes."""
    return kept_in.with_name(f"{kept_in.name}.work")
