"""Builds the tree of a change's base with only the change's tests added."""

import re
from collections.abc import Collection

from nightloop.system import reaper
from nightloop.system.change import Change, FileChange, in_repo
from nightloop.system.changed_tests import declarations, is_test
from nightloop.system.git import Git

_CHECKING_SCRIPT = re.compile(r"(^|[/._-])(check|verify|smoke|accept(ance)?)s?([._-][^/]*)?$")
# As rustfmt lays it out, a module at the top level ends at the first brace that is not indented.
_RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\s*(?:#\[[^\n]*\]\s*)*(?:pub\S* )?mod \w+ \{(?:[^\n]*\}$|.*?^\})\n?")
_DOCTEST = re.compile(r"\s*(>>> |iex> |//[/!] +(```|assert))")


def tree(change: Change, snapshot: str, verify: Collection[str]) -> str:
    """Fixtures and snapshots come along. So does a new script that `verify` checks with, or it would only be missed."""
    repo = change.repo
    named = {word.removeprefix("./") for command in verify for word in re.split(r"[\s;&|'\"]+", command)}
    paths = [path for path in change.paths if is_test(path)]
    paths += [it.path for it in change.entries if it.status == "A" and it.path in named and _is_for_checking(it.path)]
    texts = {entry: text for entry in change.entries if (text := _old_rust_with_new_tests(change, entry))}
    if not (paths or texts):
        return repo.tree(change.base)
    with reaper.scratch() as folder:
        settings = ("core.splitIndex=false", "core.sparseCheckout=false")
        git = Git(repo.top, {"GIT_INDEX_FILE": str(folder / "index")}, settings)
        git("read-tree", change.base)
        if paths:
            git.reset_paths(snapshot, [in_repo(repo, path) for path in paths])
        for entry, text in texts.items():
            blob = git("hash-object", "-w", "--no-filters", "--stdin", stdin=text)
            git("update-index", "--cacheinfo", f"{entry.mode},{blob},{in_repo(repo, entry.old_path)}")
        return git("write-tree")


def leaves_out(change: Change) -> list[str]:
    """The files whose new tests cannot be parted from their code: doctests, and the unit tests of a new Rust file."""
    return [
        entry.path
        for entry in change.entries
        if entry.path.endswith((".py", ".rs", ".ex")) and not is_test(entry.path)
        if any(map(_DOCTEST.match, entry.added))
        or (entry.path.endswith(".rs") and declarations(entry.added) and not _old_rust_with_new_tests(change, entry))
    ]


def _is_for_checking(path: str) -> bool:
    return bool(_CHECKING_SCRIPT.search(path))


def _old_rust_with_new_tests(change: Change, entry: FileChange) -> str:
    """Empty unless the change edits the test modules of a Rust file that the base has."""
    if not (entry.path.endswith(".rs") and all(entry.blobs)) or is_test(entry.path):
        return ""
    old, new = (change.repo.git.attempt("cat-file", "blob", blob).out for blob in entry.blobs)
    modules = _RUST_TESTS.findall(new)
    if modules == _RUST_TESTS.findall(old):
        return ""
    # Each takes the place of an old one, so that a change to tests alone gives the change's own tree.
    return _RUST_TESTS.sub(lambda _: modules.pop(0) if modules else "", old) + "".join(f"\n{it}" for it in modules)
