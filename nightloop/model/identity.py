"""Whether two wordings are the same task. People edit tasks, and they also give an old id to a new task."""

import re
from enum import Enum, auto
lazy from difflib import SequenceMatcher

from msgspec import Struct

from nightloop.backlog import field_values, syntax
from nightloop.backlog.fields import fields_of

_TYPO_SIMILARITY = 0.8
_REWORDING_SIMILARITY = 0.5
# "Python 3.12" is not a misspelling of "Python 3.13", nor "plan A" of "plan B".
_NUMBERS_AND_LETTERS = re.compile(r"\d+|\b\w\b")


class TaskEdit(Enum):
    NONE = auto()
    MINOR = auto()  # A typo in the title was fixed, or Files gained paths. The plan and the work still serve.
    REWRITE = auto()  # It is the same task, but it may now ask for something else.
    OTHER_TASK = auto()  # Only the id is the same.


class _Wording(Struct):
    title: str
    files: set[str]
    body: list[str]  # The other lines.
    has_description: bool


def compare(before: str, after: str) -> TaskEdit:
    """Compares two values of `Task.text` that have the same id."""
    if before == after:
        return TaskEdit.NONE
    old, new = _parse(before), _parse(after)
    same_body = old.body == new.body and old.files <= new.files
    if same_title(old.title, new.title):
        return TaskEdit.MINOR if same_body else TaskEdit.REWRITE
    # Without a description, unrelated tasks often have the same body, such as `Files: **` and `Verify: make test`.
    if same_body and (new.has_description or _similarity(old.title, new.title) >= _REWORDING_SIMILARITY):
        return TaskEdit.REWRITE
    # A wrong word is often put right in the title and in the lines below it at once.
    parts = ((old.title, new.title), ("\n".join(old.body), "\n".join(new.body)))
    if old.files <= new.files and all(_similarity(*part) >= _TYPO_SIMILARITY for part in parts):
        return TaskEdit.REWRITE
    return TaskEdit.OTHER_TASK


def same_title(before: str, after: str) -> bool:
    """Whether they differ by no more than case, spacing, and single letters that are wrong, missing or swapped."""
    if before == after:
        return True
    old, new = (" ".join(title.casefold().split()) for title in (before, after))
    if _NUMBERS_AND_LETTERS.findall(old) != _NUMBERS_AND_LETTERS.findall(new):
        return False
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    differences = [(old[a:b], new[c:d]) for kind, a, b, c, d in matcher.get_opcodes() if kind != "equal"]
    only_slips = all(max(len(was), len(now)) == 1 or was == now[::-1] for was, now in differences)
    return only_slips and matcher.ratio() >= _TYPO_SIMILARITY


def _similarity(before: str, after: str) -> float:
    return SequenceMatcher(None, before.casefold(), after.casefold()).ratio()


def _parse(text: str) -> _Wording:
    lines = syntax.lines_of(text) or [""]
    fields = fields_of(lines)
    files_fields = [field for field in fields if field.name == "files"]
    files_lines = {number for field in files_fields for number in field.lines}
    return _Wording(
        title=lines[0].partition(":")[2].strip(),
        files={path for field in files_fields for path in field_values.paths(field)},
        body=[
            line.strip() for number, line in enumerate(lines) if number and number not in files_lines and line.strip()
        ],
        has_description=any(field.name == "description" for field in fields),
    )
