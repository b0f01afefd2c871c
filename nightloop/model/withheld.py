"""The words for variables that are withheld although the project mentions them."""

from collections.abc import Sequence


def warning(names: Sequence[str]) -> str:
    if not names:
        return ""
    return (
        f"Agents and checks do not get {', '.join(names)}, which the project mentions, so its tests may be skipping. "
        "List each in LOOP_PASS_ENV to give it, or in LOOP_WITHHOLD_ENV to go without."
    )
