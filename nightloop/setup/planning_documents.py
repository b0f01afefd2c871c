"""Finds a project's planning documents, and reads as many of them as fit in a prompt."""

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
    """Whether the path's name suggests a document that describes work to do, such as ROADMAP.md."""
    return _is_document(path) and bool(_ABOUT_PLANS.search(path))


def choose(paths: Iterable[str]) -> list[str]:
    """Returns the documents to plan from: first those named as plans, then general ones such as the README."""
    documents = sorted(filter(_is_document, paths), key=lambda path: (path.count("/"), path))
    plans = list(filter(is_plan, documents))
    general = [path for path in documents if "/" not in path or _DOCS_FOLDER.match(path)] or documents
    prose = [path for path in general if not path.lower().endswith(".txt")]
    if not plans and not prose:  # General .txt files are the last resort.
        return list(dict.fromkeys(general))
    return list(dict.fromkeys([*plans, *prose]))


def read(repo: Repo, commit: str, paths: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the whole text of each document that fits in a prompt, and the paths of those too large or binary."""
    shown, left_out, room = {}, [], MAX_SHOWN
    for path in paths:
        blob = repo.resolve(f"{commit}:{posixpath.normpath(repo.prefix + path)}")
        if not blob:
            raise UserError(
                f"{one_line(path)} is not committed, and agents see only commits. Commit it, and try again."
            )
        fits = int(repo.git("cat-file", "-s", blob)) <= room
        text = repo.git("cat-file", "blob", blob) if fits else ""
        if not fits or "\0" in text:
            left_out.append(path)
        else:
            shown[path] = text
            room -= len(text)
    return shown, left_out


def _is_document(path: str) -> bool:
    return bool(_TEXT.search(path)) and not _NO_PLAN.search(path) and "\n" not in path
