"""What the user's checkout has and git does not hold. It is looked at once a run, and never written."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from nightloop.system import manifests
from nightloop.system.git import Repo
from nightloop.system.workspace import mirror, patterns, worktreeinclude


@dataclass(frozen=True)
class Listing:
    """The parts of a commit that decide what a workspace needs. Each path comes with its object id."""

    manifests: dict[str, str]
    submodules: dict[str, str]


class Checkout:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.project = repo.prefix.rstrip("/")
        self.at_start = listing(repo, repo.tree("HEAD"))
        # A project in a subfolder shares what is installed above it, and with the other members of what is there.
        above = (os.path.dirname(path) for path in self.at_start.manifests)
        self._scope = min((self.project, *(f for f in above if patterns.within(self.project, f))), key=len)
        untracked = (path.rstrip("/") for path in repo.git.names("ls-files", "-z", "--others", "--directory"))
        self._untracked = list(filter(patterns.usable, untracked))
        self.venvs = [p for p in self._untracked if self.near(p) and (repo.top / p / "pyvenv.cfg").is_file()]
        self.packages = self._packages()
        self.substitutes = worktreeinclude.substitutes(repo)
        self._digests: dict[str, str] = {}

    def near(self, path: str) -> bool:
        """Whether `path` can matter to this project."""
        return patterns.within(path, self._scope) or patterns.within(self.project, os.path.dirname(path))

    @cached_property
    def copied(self) -> list[str]:
        """The paths that each workspace gets a copy of."""
        hooks = hooks_folder(self.repo)
        generated = [
            path if patterns.within(path, hooks) else hooks
            for path in self._untracked
            if hooks and (patterns.within(path, hooks) or patterns.within(hooks, path))
        ]
        chosen: list[str] = []
        for path in sorted({*self.packages, *generated, *worktreeinclude.listed(self.repo)}):
            if (self.repo.top / path).exists() and not any(patterns.within(path, p) for p in (*self.venvs, *chosen)):
                chosen.append(path)
        return chosen

    def digest(self, path: Path) -> str:
        """Differs when the user has changed anything at or below `path`."""
        if str(path) not in self._digests:
            self._digests[str(path)] = fingerprint(mirror.contents(path.resolve()))
        return self._digests[str(path)]

    def relocate(self, text: str, root: Path, spared: tuple[str, ...] = ()) -> str:
        """`text`, with each path into the checkout turned into one into `root`, except those below `spared`."""
        tops = [self.repo.top]
        if self.repo.git_dir != self.repo.common_dir and self.repo.common_dir.name == ".git":
            tops.append(self.repo.common_dir.parent)  # a linked worktree often shares the main one's environment
        moves = {spell(top): spell(root) for top in tops for spell in (str, Path.as_uri)}
        moves |= {path: path for path in (*spared, str(root))}
        longest_first = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
        return re.sub(rf"(?<![\w/.-])(?:{longest_first})(?=[/:\"'\r\n]|$)", lambda match: moves[match[0]], text)

    def _packages(self) -> list[str]:
        named = {*filter(self.near, beside(self.at_start, manifests.DEPENDENCY_FOLDERS)), self.repo.prefix + "vendor"}
        folders = {path for path in named if any(patterns.within(path, other) for other in self._untracked)}
        if folders := {path for path in folders if (self.repo.top / path).exists()}:
            # An untracked `vendor` that is not ignored is work in progress.
            ignored = self.repo.git.attempt("check-ignore", "-z", "--stdin", stdin="\0".join(folders))
            folders = set(ignored.out.split("\0")[:-1])
        modules = (path for path in self._untracked if os.path.basename(path) == "node_modules" and self.near(path))
        return sorted({*folders, *modules})


@lru_cache(maxsize=32)
def listing(repo: Repo, tree: str) -> Listing:
    found = Listing({}, {})
    for entry in repo.git.names("ls-tree", "-r", "-z", "--full-tree", tree) if tree else ():
        about, _, path = entry.partition("\t")
        if about.startswith("160000"):
            found.submodules[path] = about.split()[2]
        elif manifests.declares_dependencies(path) and about.startswith("100") and "node_modules/" not in path:
            found.manifests[path] = about.split()[2]
    return found


def beside(found: Listing, table: dict[str, tuple[str, ...]]) -> set[str]:
    """The paths that `table` names for each manifest."""
    places = map(os.path.split, found.manifests)
    return {os.path.join(folder, name) for folder, manifest in places for name in table.get(manifest, ())}


def hooks_folder(repo: Repo) -> str:
    """`core.hooksPath`, where it names a folder among the project's files. Else empty."""
    chosen = os.path.normpath(repo.config.get("core.hookspath") or ".git")
    return chosen if patterns.usable(chosen) and not chosen.startswith("~") else ""


def fingerprint(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
