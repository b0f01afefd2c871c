"""Compares two failures of one check, and finds the errors that only the second has.

No tool's format is parsed. Each line counts as an error unless it is known to be none, since a wrong refusal is
explained to the implementer, while a wrong pass is seen by nobody.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from nightloop.checks.result import CheckResult

_LOCATION = re.compile(r"\w\.\w+[:(]\d|^\s*\d+:\d+\s")
_LOCATION_BELOW = re.compile(r"\n\s*--> ")  # As rustc and ruff print it.
_QUOTED_CODE = re.compile(r"^\s*>?\s*\d*\s*[|│]|^\s*\d+ [-+](\s|$)|^\s+[-+](\s|$)|^\s*(\.\.\.|:::.*|-+)\s*$")
_UNDERLINED_CODE = re.compile(r"^ .*\n +[~^]+\.*$", re.MULTILINE)
# A message above its underlined code. mypy wraps it, and a longer line number moves the breaks.
_WRAPPED = re.compile(r"^\S+:\d+:.*(\n(?!\S+:\d+:) ?\S.*){1,20}(?=\n .*\n +[~^]+\.*$)", re.MULTILINE)
_HINT = re.compile(r"(^|: |= )\s*(note|help|hint|info):", re.IGNORECASE)
_SUCCESS = re.compile(r"^\s*(ok|PASS|✓|✔)\s|[\s.)](ok|passed|skipped)\W*$", re.IGNORECASE)
_TALLY = re.compile(
    r"\b\d+ (\w+ ){0,2}(error|warning|problem|issue|offense|violation|file|fix|package|passed|failed)", re.I
)
_ERROR_TALLY = re.compile(r"\b(\d+) (?:error|problem|issue|offense|violation)s?\b", re.I)
_NUMBER = re.compile(r"\b(?=[a-f]*\d)[\da-f]{7,}\b|\b\d[\d.]*(\s?(ms|s|m)\b)?")
_CUT = re.compile(r"^\[… [\d,]+ bytes left out …\]$", re.MULTILINE)


def can_compare(before: CheckResult) -> bool:
    """Whether this failure lists its errors, so that one more would show."""
    return before.finished and bool(before.whole_output.strip()) and not _CUT.search(before.whole_output)


def added(before: Sequence[CheckResult], after: Sequence[CheckResult], renames: Mapping[str, str]) -> list[str]:
    """The errors that each run `after` has and no run `before` had. What differs from run to run is thus left out."""
    known: Counter[str] = Counter()
    for result in before:
        known |= Counter(map(_key, _errors(_renamed(result.whole_output, renames))))
    lines = _errors(after[-1].whole_output)
    found = Counter(map(_key, lines))
    for result in after[:-1]:
        found &= Counter(map(_key, _errors(result.whole_output)))
    new = found - known
    if new and can_compare(before[-1]):
        alike = [line for line in lines if _key(line) in new]
        old = len(alike) - new.total()
        return [f"Of these errors, {old} are old, and differ from a new one only in place.", *alike] if old else alike
    return _other_signs(before[-1], after[-1])


def _other_signs(before: CheckResult, after: CheckResult) -> list[str]:
    """A check that stops early prints fewer errors, and one that shortens its list may print the same."""
    if not before.finished:
        return []
    if not after.finished or after.code > before.code:
        return [f"It {after.problem}, and without the change it {before.problem}."]
    if _errors(before.whole_output) and not _errors(after.whole_output):
        return ["It fails without listing the errors that it lists without the change."]
    had, has = _tally(before), _tally(after)
    return [f"It counts {has} errors, and {had} without the change."] if 0 < had < has else []


def _errors(output: str) -> list[str]:
    output = _WRAPPED.sub(lambda match: match[0].replace("\n", " "), output)
    lines = _UNDERLINED_CODE.sub("", _LOCATION_BELOW.sub(" --> ", output)).splitlines()
    return [line.strip() for line in lines if line.strip() and _is_error(line)]


def _is_error(line: str) -> bool:
    if _QUOTED_CODE.search(line) or _HINT.search(line):
        return False
    return bool(_LOCATION.search(line)) or not (_TALLY.search(line) or _SUCCESS.search(line))


def _tally(result: CheckResult) -> int:
    lines = (line for line in result.whole_output.splitlines() if not _QUOTED_CODE.search(line))
    return sum(int(count) for line in lines if not _LOCATION.search(line) for count in _ERROR_TALLY.findall(line))


def _key(line: str) -> str:
    return " ".join(_NUMBER.sub("0", line).split())


def _renamed(output: str, renames: Mapping[str, str]) -> str:
    if not renames:
        return output
    old = "|".join(map(re.escape, renames))
    return re.sub(rf"(?<![\w.-])(?:{old})(?![\w/-])", lambda match: renames[match[0]], output)
