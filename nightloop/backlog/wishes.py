"""What a task's own words ask for. A flag for doing just that would tell the owner nothing."""

import posixpath
import re
from collections.abc import Iterable

from nightloop.backlog.fields import fields_of
from nightloop.backlog.task import Task

REMOVE = r"remov|delet|drop|retir|revert|prun"
SKIP = r"skip|disabl|xfail|quarantin"
REWRITE = r"updat|rewrit|migrat|port|convert|refactor|reformat|format|renam|mov|merg|split|simplif|replac|adjust"

_CLAUSE_END = re.compile(r"[.;:,!?](?:\s|$)|\n|\b(?=(?:so|and|but|until|because|without|while|then)\b)")
# "Do not skip tests" and "make the tests pass" ask for the very opposite of a weaker check.
_ASKS_NO_EDIT = re.compile(
    r"\b(no|not|never|without|nothing|none|avoid|stop|unchanged|untouched|pass\w*|green|succeeds?|exits?)\b|n['’]t\b"
)
_TESTS = re.compile(r"(?:\b|_)(tests?|specs?|assertions?|asserts?)(?:\b|_)")
_SAYS_LITTLE = {"test", "tests", "from", "with", "that", "this", "support", "code", "file", "unused", "when", "into"}


class Wishes:
    def __init__(self, task: Task) -> None:
        self._files = {posixpath.normpath(path) for path in task.files}
        fields = [it for it in fields_of(task.text.split("\n")) if it.name not in ("files", "verify")]
        words = "\n".join([task.title, *(value for field in fields for value in field.values)]).lower()
        self._clauses = [it for it in _CLAUSE_END.split(words) if not _ASKS_NO_EDIT.search(it)]

    def lists(self, path: str) -> bool:
        """Whether Files has this very path, and not just a folder or a pattern that covers it."""
        return path in self._files

    def names(self, *names: str) -> bool:
        """Files only says what may change, so it does not count here."""
        patterns = [rf"(?<![\w-]){re.escape(name.lower())}(?![\w-])" for name in names if name]
        return any(re.search(pattern, clause) for pattern in patterns for clause in self._clauses)

    def for_tests(self, verbs: str) -> bool:
        """Whether it asks to do that to tests, as in "Drop the tests of the old API"."""
        return any(_TESTS.search(" ".join(words[:6])) for words in self._objects_of(verbs))

    def for_what_is_in(self, verbs: str, lines: Iterable[str]) -> bool:
        """Whether it asks to do that to something which these lines name, as in "Remove the XML export"."""
        parts = set(re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(lines)).lower()))
        named = {part for words in self._objects_of(verbs) for part in re.findall(r"[a-z\d]{3,}", _head(words))}
        return bool(named & parts - _SAYS_LITTLE - {"the", "all", "old", "for"})

    def _objects_of(self, verbs: str) -> list[list[str]]:
        pattern = re.compile(rf"\b(?:{verbs})(?:e|es|s|y|p?ed|p?ing)? (.+)")
        return [found[1].split() for clause in self._clauses if (found := pattern.search(clause))]


def _head(words: list[str]) -> str:
    """ "Remove the race in the parser" removes a race, and nothing of the parser."""
    return re.split(r" (?:in|from|of|on|when|that|by) ", " ".join(words[:6]))[0]
