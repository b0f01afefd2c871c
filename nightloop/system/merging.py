"""Puts a change on a newer commit. Two additions at one place in a changelog or a like list are both kept."""

import os
import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from nightloop.system import list_entries, reaper
from nightloop.system.git import Git, Repo

_PROSE = r"(\.(md|mdx|markdown|rst|txt|adoc|org))"
_CHANGELOG = re.compile(rf"(change_?log|changes|history|news|release[-_ ]?notes|releases|whatsnew){_PROSE}?", re.I)
_LIST_OF_LINES = re.compile(rf"(authors|contributors|thanks|credits){_PROSE}?|\.\w+ignore", re.I)
_DOCUMENT = re.compile(rf"(?!CMakeLists).+{_PROSE}|readme", re.I)
# Bullets with their indented continuations, or the rows of a table. Numbered items would repeat a number.
_ITEMS = re.compile(r"\s*+(?:[-*+] .*\n(?:[ \t]+\S.*\n)*+\s*+|\|.*\|\s*+)++")
# These markers are longer than the underline of any heading.
_HUNK = re.compile(r"^<{97} ours\r?\n(.*?)^\|{97} base\r?\n(.*?)^={97}\r?\n(.*?)^>{97} theirs\r?\n", re.M | re.S)

CONFLICT_MARKER = re.compile(r"(<{7,}|>{7,}) [0-9a-f]{40}")  # git labels each side with its commit.

# Gets a path and a conflict's ours, base and theirs. Returns the text to put there, or None if it takes a reader.
_Settle = Callable[[str, str, str, str], str | None]


class MergedTree(NamedTuple):
    tree: str  # It holds conflict markers where text conflicts.
    conflicts: list[str]


def is_list(path: str) -> bool:
    """Whether its name alone says that additions to it can be merged."""
    name = posixpath.basename(path)
    return bool(_CHANGELOG.fullmatch(name) or _LIST_OF_LINES.fullmatch(name))


def merge(repo: Repo, commit: str, onto: str) -> MergedTree:
    return _replay(repo, commit, onto, _keep_both_additions)


def revert(repo: Repo, commit: str, onto: str) -> MergedTree:
    """Takes a commit's change out of `onto`, even where later entries of a list stand right beside its own."""
    inverse = repo.commit(repo.tree(f"{commit}^"), commit, "Inverse")
    return _replay(repo, inverse, onto, _take_out_addition)


def _keep_both_additions(path: str, ours: str, base: str, theirs: str) -> str | None:
    return list_entries.joined(ours, theirs) if not base and _are_entries(path, ours, theirs) else None


def _take_out_addition(path: str, ours: str, base: str, theirs: str) -> str | None:
    return list_entries.without(ours, base) if not theirs and _are_entries(path, ours, base) else None


def _are_entries(path: str, *texts: str) -> bool:
    return is_list(path) or all(map(_ITEMS.fullmatch, texts))


def _replay(repo: Repo, commit: str, onto: str, settle: _Settle) -> MergedTree:
    tree, conflicts = repo.replay(commit, onto)
    texts = {path: text for path in conflicts if (text := _settled(repo, path, commit, onto, settle))}
    if texts:
        with reaper.scratch() as folder:
            git = Git(repo.top, {"GIT_INDEX_FILE": str(folder / "index")}, ("core.splitIndex=false",))
            git("read-tree", tree)
            for path, text in texts.items():
                blob = git("hash-object", "-w", "--no-filters", "--stdin", stdin=text)
                git("update-index", "--cacheinfo", f"100644,{blob},{path}")
            tree = git("write-tree")
    return MergedTree(tree, [path for path in conflicts if path not in texts])


def _settled(repo: Repo, path: str, commit: str, onto: str, settle: _Settle) -> str:
    """The merged text. Empty unless every conflict in it could be settled."""
    if not (is_list(path) or _DOCUMENT.fullmatch(posixpath.basename(path))):
        return ""
    sides = {"ours": onto, "base": f"{commit}^", "theirs": commit}
    with reaper.scratch() as folder:
        for name, side in sides.items():
            entry = repo.bare("--literal-pathspecs", "ls-tree", side, "--", path).split()
            if entry[:1] != ["100644"] and (entry or name != "base"):
                return ""
            text = repo.git.attempt("cat-file", "blob", entry[2]).out if entry else ""
            # Without this, adding to a file that lacks its last newline would count as changing its last line.
            ending = "" if text.endswith("\n") or not text else "\r\n" if "\r\n" in text else "\n"
            (folder / name).write_bytes(os.fsencode(text + ending))
        marked = Git(folder).attempt("merge-file", "-p", "--diff3", "--marker-size=97", *sides).out
    texts = {hunk: settle(path, *hunk) for hunk in _HUNK.findall(marked)}
    return "" if None in texts.values() else _HUNK.sub(lambda hunk: texts[hunk.groups()] or "", marked)
