"""Finds a project's planning documents, and reads them within a bound."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from nightloop.errors import UserError
from nightloop.system.git import Repo
from nightloop.system.text import one_line

MAX_SHOWN = 200_000  # bytes of documents in one prompt

_TEXT = re.compile(r"\.(md|markdown|mdx|txt|rst|adoc|org)$|(^|/)README$", re.I)
_ABOUT_PLANS = re.compile(
    r"(?<![a-z])(spec(ification)?s?|plan(s|ning)?|prds?|roadmap|design|requirements|todo|tasks|backlog|brief|vision"
    r"|architecture|rfcs?|stories|features|milestones|ideas?)(?![a-z])",
    re.I,
)
_NO_PLAN = re.compile(
    r"(^|/)((CHANGELOG|CHANGES|HISTORY|NEWS|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTING|CODE_OF_CONDUCT|SECURITY"
    r"|AGENTS|CLAUDE|GEMINI|CMakeLists|robots)\.\w+$|(requirements|constraints)[^/]*\.txt$|requirements/[^/]*\.txt$"
    r"|(node_modules|vendor|third_party|tests?|fixtures|testdata|templates)/|\.(?!kiro/specs/))",
    re.I,
)
_DOCS_FOLDER = re.compile(r"(docs?|documentation)/", re.I)


def is_plan(path: str) -> bool:
    """Whether its name says that it describes work to do."""
    return _is_document(path) and bool(_ABOUT_PLANS.search(path))


def choose(paths: Iterable[str]) -> list[str]:
    """The documents to plan from, most telling first. Without any that is named as a plan, the general ones serve."""
    texts = sorted(filter(_is_document, paths), key=lambda path: (path.count("/"), path))
    plans = list(filter(is_plan, texts))
    general = [path for path in texts if "/" not in path or _DOCS_FOLDER.match(path)] or texts
    prose = [path for path in general if not path.lower().endswith(".txt")]
    return list(dict.fromkeys([*plans, *(prose if prose or plans else general)]))


def read(repo: Repo, commit: str, paths: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The documents that fit in a prompt, each whole, and the names of the others."""
    shown, unshown, room = {}, [], MAX_SHOWN
    for path in paths:
        blob = repo.resolve(f"{commit}:{posixpath.normpath(repo.prefix + path)}")
        if not blob:
            raise UserError(
                f"{one_line(path)} is not committed, and agents see only commits. Commit it, and try again."
            )
        text = repo.git("cat-file", "blob", blob) if int(repo.git("cat-file", "-s", blob)) <= room else "\0"
        if "\0" in text:
            unshown.append(path)
        else:
            shown[path] = text
            room -= len(text)
    return shown, unshown


def _is_document(path: str) -> bool:
    return bool(_TEXT.search(path)) and not _NO_PLAN.search(path) and "\n" not in path
