"""Numbers, times and states as people read them."""

import time
from collections.abc import Mapping

from nightloop.model import steps
from nightloop.model.events import Event
from nightloop.model.outcome import Outcome

_OUTCOMES = {
    Outcome.PASS: "landed",
    Outcome.FAIL: "failed",
    Outcome.CLASH: "clashed",
    Outcome.VOID: "set aside, uncounted",
    Outcome.BLOCKED: "blocked",
    Outcome.NO_CHANGE: "changed nothing",
    Outcome.BUDGET: "out of tokens",
    Outcome.SCOPE_EXPAND: "asks for more files",
    Outcome.SPLIT_TASK: "asks to be split",
    Outcome.ERROR: "met an error",
}
REMARK_TITLES = {"summary": "Summary", "review": "Critic", "unchecked": "Not checked", "proof": "Proof"}


def remarks(said: Mapping[str, str], *names: str) -> list[str]:
    """An attempt's remarks, each under its title: those that are named, or else all."""
    return [f"{REMARK_TITLES[name]}: {said[name]}" for name in names or said if name in said]


def stage(name: str) -> str:
    return steps.BY_STAGE[name].label if name in steps.BY_STAGE else name


def outcome(name: Outcome | None) -> str:
    return _OUTCOMES[name] if name else "open"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(max(seconds, 0)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def amount(number: int) -> str:
    if number >= 999_500:
        return f"{number / 1e6:.1f}M"
    if number >= 10_000:
        return f"{number / 1000:.0f}k"
    return f"{number / 1000:.1f}k" if number >= 1000 else str(number)


def count(number: int, one: str, many: str = "") -> str:
    return f"{number} {one}" if number == 1 else f"{number} {many or one + 's'}"


def size(attempt_end: Event) -> str:
    lines = f"+{attempt_end.get('added', 0)} -{attempt_end.get('removed', 0)}"
    return f"{count(attempt_end.get('files', 0), 'file')} {lines}"


def clock(seconds: float) -> str:
    """With the day, unless that is today."""
    is_today = time.localtime(seconds)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if is_today else "%a %d %b %H:%M", time.localtime(seconds))


def applied(event: Event) -> str:
    """A proposal that the runner carried out, with the critic's reason."""
    paths = ", ".join(event.get("paths", ()))
    if event["what"] == "scope":
        what = f"added to its Files: {paths}"
    else:
        what = f"split into {', '.join(event['tasks'])}" + (f", which may also change {paths}" if paths else "")
    return f"Task {event['task_id']}: {what}. {event.get('reason', '')}".rstrip()
