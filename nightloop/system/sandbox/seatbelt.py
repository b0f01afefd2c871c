"""Translates a policy into a `sandbox-exec` profile, for macOS.

macOS cannot mount anything for one command. So the real home folder is denied, and the command's HOME is a temporary
folder with a link to each path that it may use.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from nightloop.system.sandbox import caches
from nightloop.system.sandbox.policy import Network, Policy

FIX = "Start Nightloop from an ordinary terminal: macOS sandboxes do not nest"

_HIDE = "(deny file-read* file-write* {0}) (deny network-outbound (remote unix-socket {0}))"
_READ = "(allow file-read* {0}) (deny file-write* {0}) (allow network-outbound (remote unix-socket {0}))"
_WRITE = "(allow file-read* file-write* {0}) (allow network-outbound (remote unix-socket {0}))"
_WRITE_ONLY = "(allow file-write* {0})"
# Reading the Keychain takes a lock in `mds`, and `mktemp` with no template ignores TMPDIR.
_USERS_TEMP = r"^/private/var/folders/[^/]+/[^/]+/(C/mds(/|$)|T/tmp\.)"


def wrap(policy: Policy, denied_ports: Iterable[int] = ()) -> list[str]:
    homes, aliases = policy.homes, policy.aliases
    top_folders = [path for path in Path("/").iterdir() if path.name not in ("dev", "proc") and not path.is_symlink()]
    rules: dict[str, str] = {}
    for paths, rule in (
        ([*top_folders, *policy.hidden, *(home.folder for home in homes)], _HIDE),
        ([path for home in homes for pattern in home.readable for path in home.folder.glob(pattern)], _READ),
        ([home.folder / name for home in homes for name in home.writable], _WRITE),
        ([*policy.readable, *(alias.source for alias in aliases if not alias.writable)], _READ),
        ([*policy.writable, *(alias.source for alias in aliases if alias.writable)], _WRITE),
    ):
        rules |= {path: rule.format(f"(subpath {_quoted(path)})") for path in map(os.path.realpath, paths)}
    for home in homes:
        for patterns, rule in ((home.scratch, "(allow file-read* file-write* {0})"), (home.threads, _WRITE_ONLY)):
            for path in (f"{os.path.realpath(home.folder)}/{pattern}" for pattern in patterns):
                regex = re.escape(path).replace(r"\*", "[^/]*")
                rules.setdefault(path, rule.format(f"(regex {_quoted(f'^{regex}(/|$)')})"))
    # The last matching rule wins, so parents go first.
    profile = ["(version 1) (allow default) (deny file-write*) (deny appleevent-send) (deny lsopen)"]
    profile += ['(allow file-write* (subpath "/dev"))']
    profile += [rule for _, rule in sorted(rules.items())]
    profile += [f"(allow file-read* file-write* (regex {_quoted(_USERS_TEMP)}))"]
    profile += ["(allow file-read-metadata)"]  # Resolving a path inside a hidden folder needs `stat` on its parents.
    profile += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in denied_ports]
    profile += ["(deny network-outbound (remote ip))"] if policy.network is Network.NONE else []
    return ["sandbox-exec", "-p", "\n".join(profile)]


def make_home(home: Path, policy: Policy, env: Mapping[str, str]) -> dict[str, str]:
    """Fills the temporary home folder. Returns the variables that lead a command to it."""
    home.mkdir()
    real_home = Path.home()
    targets = {path: path for path in (*policy.readable, *policy.writable, *(it.folder for it in policy.homes))}
    targets |= {alias.at: alias.source for alias in policy.aliases if alias.at not in policy.writable}
    linked: list[Path] = []
    for path, target in sorted(targets.items()):
        if real_home in path.parents and not any(map(path.is_relative_to, linked)):
            link = home / path.relative_to(real_home)
            with suppress(OSError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(target)
            linked.append(path)
    variables = {"HOME": str(home)}
    # Java takes the home folder from the user's account, and not from HOME.
    variables |= {name: f"{env.get(name, '')} -Duser.home={home}".lstrip() for name in ("GRADLE_OPTS", "MAVEN_OPTS")}
    for name in (*caches.VARIABLES, "XDG_STATE_HOME"):
        if name not in env:
            continue
        path = Path(env[name])
        if path.is_relative_to(real_home):
            variables[name] = str(home / path.relative_to(real_home))
        elif path in targets:
            variables[name] = str(targets[path])
        elif inside := [at for at in targets if path in at.parents]:  # As for a CARGO_HOME on another disk.
            variables[name] = str(home / name)
            for at in inside:
                with suppress(OSError):
                    (home / name / at.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
                    (home / name / at.relative_to(path)).symlink_to(targets[at])
    return variables


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
