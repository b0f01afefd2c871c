"""A change as a critic reads it."""

import posixpath

from nightloop.system.change import Change
from nightloop.system.manifests import LOCKS

MAX_REVIEWED = 500_000  # Characters of diff. That is about what the smallest context window holds.
_LONGEST_LOCK_DIFF = 20_000


def reviewable(change: Change) -> str:
    """The whole diff. Only a long lock file is left out, and the critic is told so."""
    return "".join(
        f"[The runner left out {entry.path}: {len(entry.added)} lines added, {len(entry.removed)} removed]\n"
        if posixpath.basename(entry.path) in LOCKS and len(entry.patch) > _LONGEST_LOCK_DIFF
        else entry.patch
        for entry in change.entries
    )
