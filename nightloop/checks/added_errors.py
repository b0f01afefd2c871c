"""Compares two failures of one check, and finds the errors that only the second has.

What cannot be told either way is a doubt. The change then lands with a flag, so no wrong pass goes unseen.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from nightloop.checks import error_lines
from nightloop.checks.error_lines import OutputLine
from nightloop.checks.result import CheckResult

_CUT = re.compile(r"^\[… [\d,]+ bytes left out …\]$", re.MULTILINE)
_FAULT = re.compile(
    r"^[\u00d7✖✗] |(?<![\w/.-])(error|warn(ing)?|fail(ed|ure|s)?|fatal|not ok|would|fixing)(?![\w/-]|\.\w)", re.I
)
_WORD = re.compile(r"[\w./-]*\w")


class Added(NamedTuple):
    errors: list[str]
    doubts: list[str]  # New lines that may be errors, or only the check's other talk.


def can_compare(before: CheckResult) -> bool:
    """Whether this failure lists its errors, so that one more would show."""
    return before.finished and bool(before.whole_output.strip()) and not _CUT.search(before.whole_output)


def added(before: Sequence[CheckResult], after: Sequence[CheckResult], changed: Mapping[str, str]) -> Added:
    """What each run `after` has and no run `before` had. What differs from run to run is thus left out.

    `changed` gives the new path of each file that the change touches, by its old one.
    """
    olds = [error_lines.read(_renamed(result.whole_output, changed)) for result in before]
    news = [error_lines.read(result.whole_output) for result in after]
    known: Counter[str] = Counter()
    for lines in olds:
        known |= _counted(lines)
    found = _counted(news[-1])
    for lines in news[:-1]:
        found &= _counted(lines)
    new = found - known if can_compare(before[-1]) else Counter()
    alike = [line for line in news[-1] if line.key in new]
    tip = _Failure(olds[-1], set(changed.values()))
    stopped_early = not any(line.is_placed for line in news[-1])  # Whatever it says instead is then the trouble.
    if errors := [line for line in alike if stopped_early or tip.would_be_error(line)]:
        old = len(errors) - sum(new[key] for key in _counted(errors))
        remark = [f"Of these errors, {old} are old, and differ from a new one only in place."] if old else []
        return Added([*remark, *(line.text for line in errors)], [])
    return Added(_other_signs(before[-1], after[-1]), [line.text for line in alike if not tip.is_progress(line)])


def names_any(result: CheckResult, paths: Collection[str]) -> bool:
    """A check that names no file of the project has probably failed before it looked at one."""
    names = {posixpath.basename(path) for path in paths}
    return any(posixpath.basename(word) in names for word in _WORD.findall(result.whole_output))


def unjudged(after: CheckResult, changed: Collection[str]) -> list[str]:
    """The changed files that the check objects to without saying where, as many formatters do."""
    lines = error_lines.read(after.whole_output)
    failure = _Failure(lines, set(changed))
    named = (failure.changed_in(line) for line in lines if not (line.is_placed or failure.is_progress(line)))
    return sorted(set().union(*named).difference(*map(failure.changed_in, failure.placed)))


class _Failure:
    """What one failure shows of how the check talks."""

    def __init__(self, lines: list[OutputLine], changed: set[str]) -> None:
        self.placed = [line for line in lines if line.is_placed]
        self._others = [line.text for line in lines if not line.is_placed]
        self._changed = changed

    def would_be_error(self, line: OutputLine) -> bool:
        """A check that places its errors has other things to say too. From any other check, each line is one."""
        if line.is_placed or not self.placed or _FAULT.search(line.text):
            return True
        return bool(self.changed_in(line)) and not self.is_progress(line)

    def is_progress(self, line: OutputLine) -> bool:
        """Such as "Checking a.c". The check says the same both of files that have errors and of files that do not."""
        if _FAULT.search(line.text):
            return False
        for path in self.changed_in(line):
            start, _, end = line.text.partition(path)
            same = re.compile(rf"{re.escape(start)}(\S+){re.escape(end)}")
            files = [match[1] for match in map(same.fullmatch, self._others) if match]
            placed = "\n".join(it.text for it in self.placed)
            if re.search(r"\w\w", start + end) and {file in placed for file in files} == {True, False}:
                return True
        return False

    def changed_in(self, line: OutputLine) -> set[str]:
        """The changed files that it names. A tool may put folders before a path, such as the `./` of find."""
        words = (word.split("/") for word in _WORD.findall(line.text))
        return self._changed.intersection("/".join(parts[cut:]) for parts in words for cut in range(len(parts)))


def _other_signs(before: CheckResult, after: CheckResult) -> list[str]:
    """A check that stops early prints fewer errors, and one that shortens its list may print the same."""
    if not before.finished:
        return []
    if not after.finished or after.code > before.code:
        return [f"It {after.problem}, and without the change it {before.problem}."]
    if error_lines.read(before.whole_output) and not error_lines.read(after.whole_output):
        return ["It fails without listing the errors that it lists without the change."]
    had, has = error_lines.tally(before.whole_output), error_lines.tally(after.whole_output)
    return [f"It counts {has} errors, and {had} without the change."] if 0 < had < has else []


def _counted(lines: list[OutputLine]) -> Counter[str]:
    return Counter(line.key for line in lines)


def _renamed(output: str, changed: Mapping[str, str]) -> str:
    """An old error in a file that has moved is still an old error."""
    old = "|".join(re.escape(path) for path in changed if changed[path] != path)
    return re.sub(rf"(?<![\w.-])(?:{old})(?![\w/-])", lambda match: changed[match[0]], output) if old else output
