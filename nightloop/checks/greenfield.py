"""Whether a project has nothing to check yet: it holds only plans, and its backlog is going to create the code.

A file counts as part of the product unless it is known to be a plan. A wrong "no" costs the user one `--allow-red`,
while a wrong "yes" lands a night's work unchecked.
"""

import posixpath
import re
from collections.abc import Collection

from nightloop.backlog.scope import covers
from nightloop.backlog.task import Task
from nightloop.checks.result import CheckResult
from nightloop.state.settings import CLIS
from nightloop.system.check_files import CommitFiles
from nightloop.system.git import Repo
lazy from nightloop import importers

_DOCUMENT = re.compile(
    r"\.(md|mdx|markdown|txt|rst|adoc|org|pdf|docx?|png|jpe?g|gif|svg)$|(^|/)(README|LICEN[CS]E(-\w+)?|COPYING)$", re.I
)
_DOCS_FOLDER = re.compile(r"(docs?|documentation)(/|$)", re.I)
_HOUSEKEEPING = re.compile(r"(^|/)\.(gitignore|gitattributes|gitkeep|editorconfig|worktreeinclude|DS_Store)$")
_FOR_AGENTS = re.compile(rf"\.({'|'.join(CLIS)}|agents|cursor|loop-agent)/|\.\w+rules(/|$)|\.mcp\.json$")


def has_only_plans(repo: Repo, commit: str) -> bool:
    return _are_plans(_paths(repo, commit), ())


def has_nothing_to_check(repo: Repo, commit: str, tasks: Collection[Task] | None, red: CheckResult | None) -> bool:
    """`tasks` is None while the backlog is still to be written, and `red` is None if the check has not been run."""
    paths = _paths(repo, commit)
    return (
        _are_plans(paths, tasks or ())
        and (tasks is None or _are_to_create_code(tasks, paths))
        and not (red and _names_a_file(red, paths, repo.prefix))
    )


def _paths(repo: Repo, commit: str) -> list[str]:
    return list(CommitFiles(repo, commit).modes)


def _are_plans(paths: list[str], tasks: Collection[Task]) -> bool:
    places, imported = importers.places(), {task.source.rpartition(" #")[0] for task in tasks}
    # A tool keeps its settings, scripts and contracts in a hidden folder of its own, or beside its task file.
    folders = {place.partition("/")[0] for place in places if place.startswith(".")}
    in_known_folder = [place for place in places if "/" in place and not place.startswith("*")]
    folders |= {posixpath.dirname(path) for path in paths if covers(in_known_folder, path)}
    return all(_is_prose(path) or path in imported or covers([*places, *folders], path) for path in paths)


def _is_prose(path: str) -> bool:
    return bool(_DOCUMENT.search(path) or _HOUSEKEEPING.search(path) or _FOR_AGENTS.match(path))


def _are_to_create_code(tasks: Collection[Task], paths: list[str]) -> bool:
    """Whether at least half of the open tasks do. One script among many pages does not make a project of code."""
    # An entry such as `**`, or a folder that has documents already, says nothing about what is to be written.
    entries = [
        [entry for entry in task.files if _is_prose(entry) or not any(covers([entry], path) for path in paths)]
        for task in tasks
        if task.state != "done" and not task.skipped
    ]
    creates_code = [any(_is_code(entry, paths) for entry in files) for files in entries if files]
    return any(creates_code) and 2 * sum(creates_code) >= len(creates_code)


def _is_code(entry: str, paths: list[str]) -> bool:
    if entry.endswith(".txt"):  # As often a build file or a fixture, unless this project writes its documents so.
        return not any(path.endswith(".txt") for path in paths)
    return not (_is_prose(entry) or _DOCS_FOLDER.match(entry))


def _names_a_file(red: CheckResult, paths: list[str], prefix: str) -> bool:
    """Then the check is about what is there. Of one that fails without a word, only the command can tell."""
    said = red.output.strip() or red.command
    start = rf"(?<![\w./-])(\./)?({re.escape(prefix)})?"
    return any(path in said and re.search(rf"{start}{re.escape(path)}(?![\w-]|\.\w)", said) for path in paths)
