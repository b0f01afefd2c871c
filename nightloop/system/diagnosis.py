"""Recognises failures that come from the machine, not from the code under test."""

import re

_CAUSES = (
    (r"(\S+): (?:command )?not found$", "`{0}` is not installed, or not on PATH"),
    (r"No space left on device", "the disk is full"),
    (r"Read-only file system", "it writes outside its workspace; add that path to LOOP_SANDBOX_PATHS"),
    (r"docker\.sock|Docker daemon", "it needs Docker, which the sandbox hides; see LOOP_RISK_MODE"),
    (r"Connection refused|ECONNREFUSED", "a service that it connects to is not running"),
    (r"Address already in use|EADDRINUSE", "a port that it needs is taken"),
    (r"failure in name resolution|Could not resolve host|EAI_AGAIN|ENOTFOUND", "the network is down"),
)


def outside_cause(output: str) -> str:
    """A clause such as "the disk is full", or nothing."""
    for pattern, cause in _CAUSES:
        if match := re.search(pattern, output[-20_000:], re.MULTILINE):
            return cause.format(*match.groups())
    return ""
