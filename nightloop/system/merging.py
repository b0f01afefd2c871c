"""Puts a change on a newer commit. Two additions at one place in a changelog or a like list are both kept."""

import os
import posixpath
import re
from itertools import takewhile
from typing import NamedTuple

from nightloop.system import reaper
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


class MergedTree(NamedTuple):
    tree: str  # It holds conflict markers where text conflicts.
    conflicts: list[str]


def is_list(path: str) -> bool:
    """Whether its name alone says that additions to it can be merged."""
    name = posixpath.basename(path)
    return bool(_CHANGELOG.fullmatch(name) or _LIST_OF_LINES.fullmatch(name))


def merge(repo: Repo, commit: str, onto: str) -> MergedTree:
    tree, conflicts = repo.replay(commit, onto)
    texts = {path: text for path in conflicts if (text := _with_both_additions(repo, path, commit, onto))}
    if texts:
        with reaper.scratch() as folder:
            git = Git(repo.top, {"GIT_INDEX_FILE": str(folder / "index")}, ("core.splitIndex=false",))
            git("read-tree", tree)
            for path, text in texts.items():
                blob = git("hash-object", "-w", "--no-filters", "--stdin", stdin=text)
                git("update-index", "--cacheinfo", f"100644,{blob},{path}")
            tree = git("write-tree")
    return MergedTree(tree, [path for path in conflicts if path not in texts])


def _with_both_additions(repo: Repo, path: str, commit: str, onto: str) -> str:
    """The merged text, with the newer addition last. Empty if the conflict is anything more than that."""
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
        git = Git(folder)
        marked = git.attempt("merge-file", "-p", "--diff3", "--marker-size=97", *sides).out
        for ours, base, theirs in _HUNK.findall(marked):
            if base or not (is_list(path) or (_ITEMS.fullmatch(ours) and _ITEMS.fullmatch(theirs))):
                return ""
    return _HUNK.sub(lambda hunk: _union(hunk[1], hunk[3]), marked)


def _union(ours: str, theirs: str) -> str:
    """What both begin with, such as a new heading, is kept once."""
    first, second = ours.splitlines(keepends=True), theirs.splitlines(keepends=True)
    start = len(list(takewhile(bool, map(str.__eq__, first, second, strict=False))))
    if start and first[start:] and second[start:] and not (first[-1].strip() or second[-1].strip()):
        first.pop()  # Under one heading, the two entries need no blank line between them.
    return "".join([*first, *second[start:]])
