"""What a change does to a project's tests, as far as its text shows."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from nightloop.system.change import Change, FileChange

# A test, or what tests use: helpers, fixtures and snapshots.
_TEST_PATH = re.compile(
    r"(?i:(^|/)((\w+[._-]|_|unit)?tests?|specs?|__(tests|snapshots|mocks|fixtures)__|test[_-]?(data|suite|utils?)"
    r"|fixtures|snapshots|e2e|cypress)/)|(^|/)x?t/|(^|/)src/\w+Test/"
    r"|(^|/)(test[_-][^/]*|(tests?|conftest)\.\w+)$|[._-](test|spec|cy|test-d|unittest)s?\.\w+$|[a-z0-9]Tests?\.\w+$"
    r"|\.(bats|snap|golden|feature)$"
)
_DOCUMENT = re.compile(r"\.(md|rst|adoc)$|(^|/)(LICEN[CS]E|README|CHANGE|NEWS|AUTHORS)[^/]*$")
_TOOLING = re.compile(r"(^|/)\.(?!\./)")
_DECLARATION = re.compile(
    r"^\s*((async )?def test|func (Test|test\w*\(\)|Fuzz|Example)|#\[(\w+::)?(rs)?test\b"
    r"|@(Parameterized)?[Tt]est\b|\[(Fact|Theory|Test|TestMethod)\]|(public )?function test|TEST(_\w+)?\(|Scenario\b"
    r"|(await )?(\w+\.test|[xf]?it|x?test|specify|subtest)(\.\w+)*(\s*\(\s*['\"`]| ['\"]|\.each\b|\($))"
)
_ASSERTION = re.compile(
    r"(?i)^(?!\s*(import|from|use|using|#|//|/?\*)|.*\brequire\().*"
    r"(\b(\w+_)?assert|\bexpect(_\w+)?\s*[({]|\.should\b|\.raises\b|\bt\.(Error|Fatal|is\b|ok\b|\w*equal)|\brequire\.)"
)
_COMMENT = re.compile(r"^\s*(#(?!\[)|//|/\*).*|\s(#|//) .*")
_MOST_LINES_IN_A_STATEMENT = 30
_IS_INERT = re.compile(r"\s*($|#(?!\[)|//|/?\*|(import|from|use|using|require)\b|.*\brequire\()")


class Edit(NamedTuple):
    """One run of changed lines."""

    removed: list[str]
    added: list[str]


def is_test(path: str) -> bool:
    """Workflows and the like are named for the tests that they run, and hold none."""
    return bool(_TEST_PATH.search(path)) and not _TOOLING.match(path)


def is_code(path: str) -> bool:
    """Whether a new test could be expected to notice a change to it."""
    return not (is_test(path) or _DOCUMENT.search(path) or _TOOLING.search(path))


def may_hold_tests(path: str) -> bool:
    """Rust keeps unit tests beside the code."""
    return (is_test(path) and not _DOCUMENT.search(path)) or path.endswith(".rs")


def declarations(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if _DECLARATION.search(line)]


def assertions(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if _ASSERTION.search(line)]


def edits(entry: FileChange) -> Iterator[Edit]:
    for run in re.findall(r"(?m)(?:^[-+\\].*\n)+", entry.patch.partition("\n@@")[2]):
        lines = run.split("\n")
        yield Edit(*([line[1:] for line in lines if line.startswith(sign)] for sign in "-+"))


def adds_tests(change: Change) -> bool:
    """Renaming, moving or reformatting tests adds none. A new row in a table of cases does."""
    entries = [entry for entry in change.entries if may_hold_tests(entry.path) or may_hold_tests(entry.old_path)]
    added = [line for entry in entries for line in entry.added]
    removed = [line for entry in entries for line in entry.removed]
    if any(len(kind(added)) > len(kind(removed)) for kind in (declarations, assertions)):
        return True
    tests = [entry for entry in entries if is_test(entry.path) and not entry.path.endswith("conftest.py")]
    only_grew = all(_IS_INERT.match(line) for entry in tests for line in entry.removed)
    return only_grew and not all(_IS_INERT.match(line) for entry in tests for line in entry.added)


def edits_old_tests(change: Change) -> bool:
    """Only then can the tests themselves be why fewer of them run."""
    return any(entry.status != "A" and may_hold_tests(entry.old_path) for entry in change.entries)


class Statements:
    """Code that is recognised in any layout, so that a formatter's work changes nothing. Comments are not code."""

    def __init__(self, lines: list[str]) -> None:
        self._known = {hash(text) for texts in _starting_at_each(lines) for text in texts}

    def lacking(self, lines: list[str]) -> list[str]:
        """The lines that start nothing which is here. `a == 1` is not found in `a == 1 or True`."""
        pairs = zip(lines, _starting_at_each(lines), strict=True)
        return [line for line, texts in pairs if self._known.isdisjoint(map(hash, texts))]


def _starting_at_each(lines: list[str]) -> Iterator[Iterator[str]]:
    """For each line: itself, then itself with the next, and so on."""
    bare = [re.sub(r"""[\s'"`,;(){}]""", "", _COMMENT.sub("", line)) for line in lines]
    return (accumulate(bare[start : start + _MOST_LINES_IN_A_STATEMENT]) for start in range(len(bare)))
