"""Finds a project's planning documents, tells its plan from its manual, and reads what fits in a prompt."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from nightloop.errors import UserError
from nightloop.system.git import Repo
from nightloop.system.text import one_line

MAX_SHOWN = 200_000  # bytes of documents in one prompt
_GUIDES_SHOWN = 16_000  # bytes
_MOST_NAMED = 40

_TEXT = re.compile(r"\.(md|markdown|mdx|txt|rst|adoc|org)$|(^|/)README$", re.I)
_WORK_TO_DO = re.compile(r"(?<![a-z])(plan(s|ning)?|prds?|roadmap|todo|backlog|brief|milestones)(?![a-z])", re.I)
# A manual has pages with these names too.
_PLAN_OR_MANUAL = re.compile(
    r"(?<![a-z])(spec(ification)?s?|design|requirements|tasks|vision|architecture|rfcs?|stories|features|ideas?)"
    r"(?![a-z])",
    re.I,
)
_GUIDE = re.compile(r"(^|/)(CONTRIBUT(E|ING)|HACKING|DEVELOP(ERS?|ING|MENT))(\.(md|markdown|txt|rst|adoc|org))?$", re.I)
_NO_PLAN = re.compile(
    r"(^|/)((CHANGELOG|CHANGES|HISTORY|NEWS|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTING|CODE_OF_CONDUCT|SECURITY"
    r"|AGENTS|CLAUDE|GEMINI|CMakeLists|robots)\.\w+$|(requirements|constraints)[^/]*\.txt$|requirements/[^/]*\.txt$"
    r"|(node_modules|vendor|third_party|tests?|fixtures|testdata|templates)/|\.(?!kiro/specs/))",
    re.I,
)
_DOCS_FOLDER = re.compile(r"(docs?|documentation)/", re.I)


def is_plan(path: str) -> bool:
    """Whether the path's name suggests a document that describes work to do, such as ROADMAP.md."""
    return _is_document(path) and bool(_WORK_TO_DO.search(path) or _PLAN_OR_MANUAL.search(path))


def choose(paths: Iterable[str]) -> list[str]:
    """Returns the documents that may hold the plan: those named as plans, then general ones such as the README."""
    documents = sorted(filter(_is_document, paths), key=_nearest_first)
    plans = list(filter(is_plan, documents))
    general = [path for path in documents if "/" not in path or _DOCS_FOLDER.match(path)] or documents
    prose = [path for path in general if not path.lower().endswith(".txt")]
    if not plans and not prose:  # General .txt files are the last resort.
        return list(dict.fromkeys(general))
    return list(dict.fromkeys([*plans, *prose]))


def the_plan(paths: Iterable[str], *, has_code: bool) -> list[str]:
    """Returns the documents that say what is to be done. Beside code, most others describe what is there already."""
    documents = choose(paths)
    if not has_code:
        return documents
    plans = list(filter(is_plan, documents))
    surest = [path for path in plans if _WORK_TO_DO.search(path) or not _DOCS_FOLDER.match(path)]
    return surest or plans or [path for path in documents if "/" not in path] or documents


def background(repo: Repo, commit: str, plan: Sequence[str]) -> dict[str, object]:
    """For a prompt: the `guides` on how to work here, and the paths of `further` documents that are worth opening."""
    paths = [path for path in paths_in(repo, commit) if path not in plan and "\n" not in path]
    found = sorted((path for path in paths if _GUIDE.search(path) and path.count("/") < 3), key=_nearest_first)
    guides, too_long = read(repo, commit, [path for path in found if _is_own_guide(path)], _GUIDES_SHOWN)
    further = [path for path in choose(paths) if is_plan(path) or "/" not in path]
    return {"guides": guides, "further": [*too_long, *(path for path in further if path not in found)][:_MOST_NAMED]}


def paths_in(repo: Repo, commit: str) -> list[str]:
    """The project's files. A link holds no text of its own, and is left out."""
    entries = repo.git.names("ls-tree", "-r", "-z", commit, "--", f"./{repo.prefix}")
    return [entry.partition("\t")[2].removeprefix(repo.prefix) for entry in entries if entry.startswith("100")]


def read(repo: Repo, commit: str, paths: Sequence[str], room: int = MAX_SHOWN) -> tuple[dict[str, str], list[str]]:
    """Returns the whole text of each document that fits in a prompt, and the paths of those too large or binary."""
    shown, left_out = {}, []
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


def _nearest_first(path: str) -> tuple[int, str]:
    return path.count("/"), path


def _is_own_guide(path: str) -> bool:
    return "/" not in path or path.startswith(".github/") or bool(_DOCS_FOLDER.match(path))


def _is_document(path: str) -> bool:
    return bool(_TEXT.search(path)) and not _NO_PLAN.search(path) and "\n" not in path
