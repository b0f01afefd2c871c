"""Which attempts a branch still holds. People rebase, revert and reset after a night, and the events do not know."""

import re

from nightloop.system.git import Repo


def still_on(repo: Repo, *revisions: str) -> dict[str, str]:
    """Each attempt's key, with its commit as it is now. `revisions` are as for `git log`."""
    found: dict[str, str] = {}
    reverted: set[str] = set()
    for entry in repo.git.names(
        "log", "-z", "--topo-order", "--no-show-signature", "--format=%H%n%B", *revisions, "--"
    ):
        commit, _, message = entry.partition("\n")
        if commit not in reverted:  # newest first, so a revert that was reverted counts for nothing
            reverted.update(re.findall(r"^This reverts commit (\w+)", message, re.MULTILINE))
            found |= dict.fromkeys(re.findall(r"^\s*Loop-Attempt: (\S+)", message, re.MULTILINE), commit)
    return found
