"""Recognises files that nobody writes by hand. Only the base is asked, so a change cannot call its own code so."""

import posixpath
import re
import tempfile
from collections.abc import Collection
from contextlib import closing
from pathlib import Path, PurePosixPath

from nightloop.system.git import Git, Repo
from nightloop.system.manifests import LOCKS

VENDORED_FOLDER = re.compile(
    r"(?:^|/)(?:_?vendor(?:ed)?|third[_-]?party|node_modules|site-packages|Pods|\.yarn/(?:releases|plugins|sdks|cache))/"
)
_GENERATED_NAME = re.compile(r"\.min\.(?:js|css)$|\.(?:js|css)\.map$|(?:^|/)\.pnp\.(?:cjs|loader\.mjs)$")
_GENERATED_HEADER = re.compile(rb"(?im)^\W*(?:@generated\b|.{0,80}\bgenerated\b.{0,200}\bdo not (?:edit|modify)\b)")
_ATTRIBUTES = {"linguist-generated": "generated", "linguist-vendored": "vendored"}


class Origins:
    """Says of a path, relative to the repository's top, whether it is "vendored", "generated" or "a lock file"."""

    def __init__(self, repo: Repo, base: str, paths: Collection[str]) -> None:
        self._repo, self._base = repo, base
        self._declared = self._read_attributes(paths)

    def by_path(self, path: str) -> str:
        if path in self._declared:
            return self._declared[path]
        if posixpath.basename(path) in LOCKS:
            return "a lock file"
        if (folder := VENDORED_FOLDER.search(path)) and self._in_base(path[: folder.end() - 1]):
            return "vendored"
        return "generated" if _GENERATED_NAME.search(path) and self._in_base(path) else ""

    def by_header(self, path: str) -> str:
        """This starts a process, so it is for the few files whose diff is long."""
        if path in self._declared or not (blob := self._in_base(path)):
            return ""
        with closing(self._repo.bare.chunks("cat-file", "-p", blob)) as chunks:
            return "generated" if _GENERATED_HEADER.search(next(chunks, b"")[:1000]) else ""

    def _in_base(self, path: str) -> str:
        return "" if "\n" in path else self._repo.resolve(f"{self._base}:{path}")

    def _read_attributes(self, paths: Collection[str]) -> dict[str, str]:
        """A path whose attribute is turned off gets an empty answer, which overrides the conventions."""
        folders = {folder for path in paths for folder in PurePosixPath(path).parents}
        if not any(self._in_base(str(folder / ".gitattributes")) for folder in folders):
            return {}
        # `check-attr --source` needs git 2.40, so the base is read into an index of its own.
        with tempfile.TemporaryDirectory(prefix="nightloop-") as empty:
            env = {"GIT_DIR": str(self._repo.git_dir), "GIT_WORK_TREE": empty, "GIT_INDEX_FILE": f"{empty}/index"}
            git = Git(Path(empty), env, ("core.sparseCheckout=false", "core.splitIndex=false"))
            git("read-tree", self._base)
            fields = git.names("check-attr", "--cached", "-z", "--stdin", *_ATTRIBUTES, stdin="\0".join(paths))
        declared: dict[str, str] = {}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value in ("set", "true"):
                declared[path] = _ATTRIBUTES[name]
            elif value in ("unset", "false"):
                declared.setdefault(path, "")
        return declared
