"""`progress.txt`, a log of attempts, and the bounded window on it that agents read. Standard library only."""

import re
from pathlib import Path

from nightloop.system import files
from nightloop.system.text import excerpt, one_line, plain

WINDOW_ENTRIES = 5
WINDOW_LIMIT = 14_000

_OPENING = re.compile(r"^(?==== Loop [0-9]+:)", re.M)


def append(path: Path, loop: int, heading: str, body: str = "") -> None:
    body = _OPENING.sub(" ", plain(body).strip())  # an agent's words must not open an entry
    files.append(path, f"=== Loop {loop}: {one_line(heading)} ===\n{body}".rstrip() + "\n\n", sync=False)


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""


def trim(path: Path, size: int, keep: int) -> bool:
    """Once the file is over `size` bytes, keeps its header and last `keep` entries. Says whether any went."""
    if not path.exists() or path.stat().st_size <= size:
        return False
    header, *entries = _OPENING.split(read(path))
    if len(entries) > keep:
        files.write_atomic(path, header + "".join(entries[len(entries) - keep :]))
    return len(entries) > keep


def window(text: str, entries: int = WINDOW_ENTRIES, limit: int = WINDOW_LIMIT) -> str:
    """The last entries, oldest first, in at most `limit` characters. Older ones give way to newer."""
    start = end = len(text)
    shown = 0
    while shown < entries and (end := text.rfind("=== Loop ", 0, end)) >= 0:
        if not _OPENING.match(text, end):
            continue
        if len(text) - end > limit:
            # The room that is held back is for the note of what was left out.
            return text[start:].strip() or excerpt(text[end:], max(limit - 60, 4)).strip()[:limit]
        start, shown = end, shown + 1
    return text[start:].strip()
