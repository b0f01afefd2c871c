"""A change as a critic reads it."""

from nightloop.system.change import LONGEST_DIFF, Change, FileChange
from nightloop.system.text import one_line, some

_MOST_SUMMARIES = 200


def too_long(change: Change) -> str:
    """Says why the critic cannot read the change. Empty if it can."""
    shown = [entry for entry in change.entries if not entry.summarised_as]
    if all(entry.patch for entry in shown) and sum(len(entry.patch) for entry in shown) <= LONGEST_DIFF:
        return ""
    shown.sort(key=lambda entry: -(len(entry.patch) or max(entry.sizes)))
    largest = one_line(some([entry.path for entry in shown], 3))
    return f"The diff is over the {LONGEST_DIFF:,} characters that the critic can read. Largest first: {largest}."


def reviewable(change: Change) -> str:
    """The whole diff, with a line in the place of each file that is summarised."""
    left_out = [entry for entry in change.entries if entry.summarised_as or not entry.patch]
    lines = [_summary(entry) for entry in left_out[:_MOST_SUMMARIES]]
    if more := left_out[_MOST_SUMMARIES:]:
        lines.append(f"[The runner left out {len(more):,} more such files]\n")
    return "".join([*lines, *(entry.patch for entry in change.entries if not entry.summarised_as)])


def _summary(entry: FileChange) -> str:
    why, (before, after) = entry.summarised_as or "too long", entry.sizes
    return f"[The runner left out {one_line(entry.path)} ({why}): {before:,} bytes before, {after:,} now]\n"
