"""Translates a policy into a `sandbox-exec` profile, for macOS."""

import json
import os
import re

from nightloop.system.sandbox.policy import Policy

FIX = "Start Nightloop from an ordinary terminal: macOS sandboxes do not nest"


def wrap(policy: Policy) -> list[str]:
    rules: dict[str, str] = {}
    hide = "(deny file-read* file-write* (subpath {0})) (deny network-outbound (remote unix-socket (subpath {0})))"
    read = "(allow file-read* (subpath {0})) (deny file-write* (subpath {0}))"
    write = "(allow file-read* file-write* (subpath {0}))"
    homes = policy.homes
    for paths, rule in (
        (policy.hidden, hide),
        ([home.folder for home in homes], read),
        ([home.folder / name for home in homes for name in home.writable], write),
        ([home.folder / name for home in homes for name in home.hidden], hide),
        (policy.readable, read),
        (policy.writable, write),
    ):
        rules |= {os.path.realpath(path): rule for path in paths}
    rules = {path: rule.format(_quoted(path)) for path, rule in rules.items()}
    for home in homes:
        for pattern in home.scratch:
            folder = os.path.realpath(home.folder)
            regex = re.escape(f"{folder}/{pattern}").replace(r"\*", "[^/]*")
            rules[f"{folder}/{pattern}"] = f"(allow file-read* file-write* (regex {_quoted(f'^{regex}(/|$)')}))"
    # The last matching rule wins, so parents go first.
    profile = ["(version 1) (allow default) (deny file-write*) (deny appleevent-send) (deny lsopen)"]
    profile += ['(allow file-write* (subpath "/dev"))']
    profile += [rule for _, rule in sorted(rules.items())]
    profile += ["(allow file-read-metadata)"]  # Resolving a path inside a hidden folder needs `stat` on its parents.
    return ["sandbox-exec", "-p", "\n".join(profile)]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
