"""What a task's own words ask for. A flag for doing just that would tell the owner nothing."""

import posixpath
import re
from collections.abc import Iterable
from itertools import pairwise

from nightloop.backlog.fields import fields_of
from nightloop.backlog.syntax import LOOP_FIELDS, VERIFY
from nightloop.backlog.task import Task

REMOVE = r"remov|delet|drop|retir|revert|prun"
SKIP = r"skip|disabl|xfail|quarantin"
REWRITE = r"updat|rewrit|migrat|port|convert|refactor|reformat|format|renam|mov|merg|split|simplif|replac|adjust"

_CLAUSE_END = re.compile(r"[.;:,!?](?:\s|$)|\n|\b(?=(?:so|and|but|until|because|without|while|then)\b)")
# "Do not skip tests" and "make the tests pass" ask for the very opposite of a weaker check.
_ASKS_NO_EDIT = re.compile(
    r"\b(no|not|never|without|nothing|none|avoid|stop|unchanged|untouched|pass\w*|green|succeeds?|exits?)\b|n['’]t\b"
)
# "Check it with pytest" and "run scripts/check.sh" use a tool and ask for no change to it, unless the title starts so.
_ONLY_USED = re.compile(
    r"(?!\A)\b(?:(?:(?:re)?run(?:s|ning)?|with|using|via) +(?:`[^`]*`|\S+)|pytest (?=test|fixture))"
)
_TESTS = re.compile(r"(?:\b|_)(tests?|specs?|assertions?|asserts?)(?:\b|_)")
_SAYS_LITTLE = {"test", "tests", "from", "with", "that", "this", "support", "code", "file", "unused", "when", "into"}


class Wishes:
    def __init__(self, task: Task) -> None:
        self._files = {posixpath.normpath(path) for path in task.files}
        # What the runner wrote about an earlier attempt, such as "it deletes a test", is nobody's wish.
        not_wishes = ("files", "verify", "source", *LOOP_FIELDS)
        fields = [it for it in fields_of(task.text.split("\n")) if it.name not in not_wishes]
        lines = [task.title, *(value for field in fields for value in field.values)]
        words = "\n".join(VERIFY.split(line)[0] for line in lines).lower()
        self._clauses = [it for it in _CLAUSE_END.split(words) if not _ASKS_NO_EDIT.search(it)]

    def lists(self, path: str) -> bool:
        """Whether Files has this very path, and not just a folder or a pattern that covers it."""
        return path in self._files

    def names(self, *names: str) -> bool:
        """Files only says what may change, so it does not count here."""
        patterns = [rf"(?<![\w-]){re.escape(name.lower())}(?![\w-])" for name in names if name]
        text = _ONLY_USED.sub(" ", "\n".join(self._clauses))
        return any(re.search(pattern, text) for pattern in patterns)

    def for_tests(self, verbs: str) -> bool:
        """Whether it asks to do that to tests, as in "Drop the tests of the old API"."""
        objects = self._objects_of(verbs)
        # To update a thing in the tests is to update them. To remove a thing in them is not to remove them.
        return any(_TESTS.search(it if verbs == REWRITE else _head(it)) for it in objects)

    def for_what_is_in(self, verbs: str, lines: Iterable[str]) -> bool:
        """Whether it asks to do that to something which these lines name, as in "Remove the XML export"."""
        words = re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(lines)).lower())
        parts = {*words, *map("".join, pairwise(words))}  # "TokenParser" is in `test_token_parser`.
        named = {part for it in self._objects_of(verbs) for part in re.findall(r"[a-z\d]{3,}", _head(it))}
        return bool(named & parts - _SAYS_LITTLE - {"the", "all", "old", "for"})

    def _objects_of(self, verbs: str) -> list[str]:
        """In "Removed X" and "X is removed" that is X. "Fix the skipped tests" has no such verb."""
        active = rf"(?:\b(?:{verbs})(?:e|es|s|y|p?ing)?|^\W*(?:{verbs})p?ed) (.+)"
        passive = rf"(.+) (?:is|are|be) (?:\w+ )?(?:{verbs})[pi]?ed\b"
        found = (re.search(pattern, clause) for clause in self._clauses for pattern in (active, passive))
        return [" ".join(it[1].split()[:6]) for it in found if it]


def _head(words: str) -> str:
    """ "Remove the race in the parser" removes a race, and nothing of the parser."""
    return re.split(r" (?:in|from|of|on|when|that|by) ", words)[0]
