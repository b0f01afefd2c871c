"""The kinds of change: how projects spell them, and which one a change is."""

import re
from collections import Counter
from collections.abc import Sequence

from nightloop.system.changed_tests import is_code, is_test

# The columns are Conventional Commits, NumPy's tags, and gitmoji as a picture and as a name. Other spellings follow.
_SPELLINGS = {
    "feat": ("feat", "ENH", "✨", ":sparkles:", "feature"),
    "fix": ("fix", "BUG", "🐛", ":bug:", "bugfix", "hotfix"),
    "docs": ("docs", "DOC", "📝", ":memo:", "📚", ":books:"),
    "test": ("test", "TST", "✅", ":white_check_mark:", "tests"),
    "refactor": ("refactor", "MAINT", "♻️", ":recycle:", "ref"),
    "perf": ("perf", "PERF", "⚡️", ":zap:"),
    "style": ("style", "STY", "🎨", ":art:"),
    "build": ("build", "BLD", "📦️", ":package:"),
    "ci": ("ci", "CI", "👷", ":construction_worker:"),
    "chore": ("chore", "MAINT", "🔧", ":wrench:", "MNT"),
}
_ALSO_AREAS = ("docs", "test", "perf", "style", "build", "ci")
_CI_FILE = re.compile(r"^\.(github/(workflows|actions)/|gitlab-ci|circleci/|ci/)")
_OPENING_WORDS = {
    "feat": "add|allow|support|implement|introduce|create",
    "fix": "fix|correct|repair|prevent|stop|avoid|handle|don't|do not",
    "refactor": "refactor|rename|move|extract|simplify|split|clean|tidy",
    "perf": "speed|optimi[sz]e",
    "docs": "document",
    "chore": "bump|upgrade",
}


def named_by(spelling: str) -> str:
    """Empty if it names no kind."""
    return next((kind for kind, row in _SPELLINGS.items() if _bare(spelling) in map(_bare, row)), "")


def are_named_by(labels: Sequence[str]) -> bool:
    """Whether a project's labels are kinds. One that names its areas has `docs:` and `ci:` too, but no `fix:`."""
    found = list(filter(None, map(named_by, labels)))
    return 2 * len(found) > len(labels) and any(kind not in _ALSO_AREAS for kind in found)


def guess(words: str, paths: Sequence[str]) -> str:
    if paths and not any(map(is_code, paths)):
        if all(map(_CI_FILE.match, paths)):
            return "ci"
        if any(map(is_test, paths)):
            return "test"
        return "chore" if all(path.startswith(".") for path in paths) else "docs"
    by_verb = (kind for kind, verbs in _OPENING_WORDS.items() if re.match(rf"({verbs})\b", words, re.I))
    return next(by_verb, "fix" if re.search(r"\b(bug|crash|regression|wrong)", words, re.I) else "feat")


def spelled(kind: str, used: Sequence[str]) -> str:
    """As the project has spelled it, or else as it spells the other kinds. Empty if it knows none of them."""
    row, ranked = _SPELLINGS[kind], [spelling for spelling, _ in Counter(used).most_common()]
    if own := [spelling for spelling in ranked if _bare(spelling) in map(_bare, row)]:
        return own[0]
    for spelling in ranked:
        for other in _SPELLINGS.values():
            if _bare(spelling) in (columns := list(map(_bare, other[:4]))):
                word = row[columns.index(_bare(spelling))]
                return word.upper() if spelling.isupper() else word.capitalize() if spelling.istitle() else word.lower()
    return ""


def _bare(spelling: str) -> str:
    """An emoji is the same with or without the selector of its coloured form."""
    return spelling.lower().removesuffix("\ufe0f")
