"""Finds what the user's checkout has that git does not hold. The checkout is read once a run, and never written."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from nightloop.system import manifests
from nightloop.system.git import Repo
from nightloop.system.workspace import mirror, patterns, worktreeinclude

_INSTRUCTIONS = ("/AGENTS.md", "/AGENTS.override.md", "/GEMINI.md", "/CLAUDE.md", "/CLAUDE.local.md", "/.claude/rules")


@dataclass(frozen=True)
class Listing:
    """The parts of a commit that decide what a workspace needs. Each path comes with its object id."""

    manifests: dict[str, str]
    submodules: dict[str, str]


class Checkout:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.project = repo.prefix.rstrip("/")
        self.head = repo.resolve("HEAD")
        self.at_start = listing(repo, repo.tree("HEAD"))
        self.manifest_names = set(map(os.path.basename, self.at_start.manifests))
        # A project in a subfolder may be a member of a monorepo, and share packages with the other members.
        # So its scope is the highest folder above it that has a manifest.
        manifest_folders = (os.path.dirname(path) for path in self.at_start.manifests)
        enclosing = [folder for folder in manifest_folders if patterns.within(self.project, folder)]
        self._scope = min([self.project, *enclosing], key=len)
        untracked = (path.rstrip("/") for path in repo.git.names("ls-files", "-z", "--others", "--directory"))
        self._untracked = list(filter(patterns.usable, untracked))
        self.venvs = [
            path for path in self._untracked if self.is_relevant(path) and (repo.top / path / "pyvenv.cfg").is_file()
        ]
        self.packages = self._packages()
        self.substitutes = worktreeinclude.substitutes(repo)
        self._digests: dict[str, str] = {}

    def is_relevant(self, path: str) -> bool:
        """Whether `path` can matter to this project."""
        return patterns.within(path, self._scope) or patterns.within(self.project, os.path.dirname(path))

    @cached_property
    def copied(self) -> list[str]:
        """The paths that each workspace gets a copy of."""
        hooks = hooks_folder(self.repo)
        generated_hooks = []  # the untracked parts of the hooks folder, such as `.husky/_`
        if hooks:
            for path in self._untracked:
                if patterns.within(path, hooks):
                    generated_hooks.append(path)
                elif patterns.within(hooks, path):
                    generated_hooks.append(hooks)
        chosen: list[str] = []
        listed = worktreeinclude.listed(self.repo)
        for path in sorted({*self.packages, *generated_hooks, *self._ignored_instructions(), *listed}):
            covered = any(patterns.within(path, folder) for folder in (*self.venvs, *chosen))
            if not covered and (self.repo.top / path).exists():
                chosen.append(path)
        return chosen

    def digest(self, path: Path) -> str:
        """Returns a value that differs between runs if the user has changed anything at or below `path`."""
        if str(path) not in self._digests:
            self._digests[str(path)] = fingerprint(mirror.contents(path.resolve()))
        return self._digests[str(path)]

    def relocate(self, text: str, root: Path, others: Mapping[str, str] | None = None) -> str:
        """Rewrites the paths in `text` that lead into the checkout to lead into `root`, or else as `others` says."""
        tops = self.repo.checkouts  # A linked worktree often shares the Python environment of the main one.
        replacements = {as_text(top): as_text(root) for top in tops for as_text in (str, Path.as_uri)}
        replacements |= {str(root): str(root), **(others or {})}
        longest_first = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
        return re.sub(rf"(?<![\w/.-])(?:{longest_first})(?=[/:\"'\r\n]|$)", lambda match: replacements[match[0]], text)

    def _ignored_instructions(self) -> list[str]:
        """The files that brief an agent in the user's checkout, and that they keep out of git."""
        claudes = (path for path in self._untracked if os.path.basename(path) == ".claude")
        paths = [*self._untracked, *(f"{folder}/{name}" for folder in claudes for name in ("CLAUDE.md", "rules"))]
        return self._ignored([path for path in paths if f"/{path}".endswith(_INSTRUCTIONS)])

    def _ignored(self, paths: list[str]) -> list[str]:
        """Those that exist, and that git ignores. Any other untracked path is work in progress."""
        if not (paths := [path for path in paths if (self.repo.top / path).exists()]):
            return []
        return self.repo.git.attempt("check-ignore", "-z", "--stdin", stdin="\0".join(paths)).out.split("\0")[:-1]

    def _packages(self) -> list[str]:
        """Returns the folders of packages that the user has installed, such as `node_modules` or `vendor`."""
        named = {
            *filter(self.is_relevant, beside_manifests(self.at_start, manifests.DEPENDENCY_FOLDERS)),
            self.repo.prefix + "vendor",
        }
        folders = {path for path in named if any(patterns.within(path, other) for other in self._untracked)}
        modules = (
            path for path in self._untracked if os.path.basename(path) == "node_modules" and self.is_relevant(path)
        )
        return sorted({*self._ignored(list(folders)), *modules})


@lru_cache(maxsize=32)
def listing(repo: Repo, tree: str) -> Listing:
    listed = Listing({}, {})
    for entry in repo.git.names("ls-tree", "-r", "-z", "--full-tree", tree) if tree else ():
        info, _, path = entry.partition("\t")
        if info.startswith("160000"):
            listed.submodules[path] = info.split()[2]
        elif manifests.declares_dependencies(path) and info.startswith("100") and "node_modules/" not in path:
            listed.manifests[path] = info.split()[2]
    return listed


def beside_manifests(listed: Listing, table: dict[str, tuple[str, ...]]) -> set[str]:
    """Returns the paths that `table` lists for each manifest, such as "app/target" for "app/Cargo.toml"."""
    places = map(os.path.split, listed.manifests)
    return {os.path.join(folder, name) for folder, manifest in places for name in table.get(manifest, ())}


def hooks_folder(repo: Repo) -> str:
    """Returns `core.hooksPath` if it names a folder among the project's files, or else an empty string."""
    configured = os.path.expanduser(repo.config.get("core.hookspath") or ".git")
    relative = os.path.relpath(repo.top / configured, repo.top)
    return relative if patterns.usable(relative) else ""


def fingerprint(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
