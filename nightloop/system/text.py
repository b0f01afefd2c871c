"""Makes text from agents, tasks and commands safe to show."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Removes terminal escapes, control characters and direction overrides. Newlines and tabs stay."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def spelled_out(text: str) -> str:
    """For code, where a reader must see the characters that `plain` would remove. git's pager shows them so too."""
    return _CONTROLS.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def excerpt(text: str, limit: int) -> str:
    """The start and the end of a long output, saying how much was left out."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out …]\n{text[head - limit :]}"


def quoted_output(text: str) -> str:
    """Shortens and cleans a command's output for use in evidence and prompts."""
    return plain(excerpt(text, 12_000))


def some(names: list[str], limit: int = 8) -> str:
    """Lists the first few names, as in "a, b and 3 more"."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
