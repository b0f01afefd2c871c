"""The files that decide what a check does: the scripts that it runs, and its tools' settings."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from nightloop.system.change import FileChange
from nightloop.system.git import Repo

# Task runners and tools find these by name, so no command mentions them.
_RUNNER_FILE = re.compile(
    r"(^|/)((gnu)?makefile(\.am|\.in|\.pl)?|justfile|rakefile|taskfile\.ya?ml|(grunt|gulp)file\.\w+|noxfile\.py|tox\.ini"
    r"|package\.json|composer\.json|deno\.jsonc?|pyproject\.toml|setup\.cfg|cmakelists\.txt|meson\.build|[^/]*\.mk)$",
    re.I,
)
_SETTINGS_FILE = re.compile(
    r"(^|/)(conftest\.py|(site|user)customize\.py|setup\.py|build\.rs|cargo\.toml|pom\.xml|mix\.exs|pytest\.(ini|toml)"
    r"|ruff\.toml|(biome|turbo|nx)\.jsonc?|phpunit\.xml[^/]*|pylintrc|[^/]*\.(gradle(\.kts)?|pth)"
    r"|[^/]+\.(config|conf|setup)\.([cm]?[jt]s|json)|\w+config(\.\w+)?\.json)$|^[^/]*\.(ini|cfg|toml)$",
    re.I,
)
_HOLDS_COMMANDS = re.compile(r"\.(sh|bash|zsh|cmake|ya?ml)$|(^|/)[^./]+$")
ONE_TEST = re.compile(r"(^|/)test_[^/]*$|[._-](test|spec)\.\w+$")
_ABOUT_TOOLING = re.compile(
    r"script|tool|hack|\bci\b|check|test|lint|run|verify|build|gen|\.(sh|ini|cfg|toml|json|ya?ml)$", re.I
)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|bun|run|ruby|perl|php|include")
_SETTINGS_OPTION = re.compile(r"-[cp]|--?[\w-]*(config|rcfile|settings|project|require|ini)[\w-]*")
_WORD = re.compile(r"\$\{?\w+\}?/|[\w./@+-]+|[;&|\n]")
LONGEST_SCRIPT = 200_000


def is_found_by_name(path: str) -> bool:
    return bool(_RUNNER_FILE.search(path) or _SETTINGS_FILE.search(path))


class CommitFiles:
    """The project's files in one commit. Paths are relative to the project."""

    def __init__(self, repo: Repo, commit: str) -> None:
        self._repo, self._commit = repo, commit
        self._blobs: dict[str, str] = {}  # Of the files that differ from the commit.
        self._texts: dict[str, str] = {}

    def after(self, edits: Sequence[FileChange]) -> CommitFiles:
        """The files with a change on top. Nothing that it leaves alone is asked of git again."""
        files, old = CommitFiles(self._repo, self._commit), {entry.old_path for entry in edits}
        files._blobs = {entry.path: entry.blobs[1] for entry in edits if entry.blobs[1]}
        files._texts = {path: text for path, text in self._texts.items() if path not in files._blobs}
        files.modes = {path: mode for path, mode in self.modes.items() if path not in old}
        files.modes |= {entry.path: entry.mode for entry in edits if entry.blobs[1]}
        return files

    @cached_property
    def modes(self) -> dict[str, str]:
        entries = self._repo.git.names("ls-tree", "-r", "-z", self._commit, "--", f"./{self._repo.prefix}")
        return {entry.partition("\t")[2].removeprefix(self._repo.prefix): entry[:6] for entry in entries}

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        folders: dict[str, list[str]] = {}
        for path in self.modes:
            folders.setdefault(path.rpartition("/")[0], []).append(path)
        return folders

    def read(self, path: str) -> str:
        if path not in self._texts:
            blob = self._blobs.get(path) or f"{self._commit}:{self._repo.prefix}{path}"
            self._texts[path] = self._repo.git.attempt("cat-file", "blob", blob).out
        return self._texts[path]


def behind(files: CommitFiles, commands: Iterable[str], scripts: Iterable[str] = ()) -> set[str]:
    """What the commands run or take their settings from, followed through `scripts`, task runners and shell scripts."""
    found = {path for command in commands for path in used_by(command, "", files)}
    found |= {path for path in files.modes if _RUNNER_FILE.search(path) and "/" not in path}.union(scripts)
    waiting = list(found)
    for script in waiting:
        if _HOLDS_COMMANDS.search(script) or _RUNNER_FILE.search(script):
            new = tooling(files.read(script)[:LONGEST_SCRIPT], posixpath.dirname(script), files) - found
            found |= new
            waiting += new
    return found


def tooling(script: str, folder: str, files: CommitFiles) -> set[str]:
    """`used_by`, less the product itself. Sooner or later a check runs that, and tasks are there to change it."""
    return set(filter(_ABOUT_TOOLING.search, used_by(script, folder, files)))


def used_by(script: str, folder: str, files: CommitFiles) -> Iterator[str]:
    """The files that a script in `folder` runs, or hands to a tool as its settings."""
    folders, program, previous = {"", folder}, "", ""
    for word in _WORD.findall(script):
        if previous == "cd":
            folders.add(word)
        names = [word.lstrip("@/"), *([f"{word.replace('.', '/')}.py"] if previous == "-m" else [])]
        paths = (posixpath.normpath(posixpath.join(base, name)) for base in folders for name in names)
        for path in (path for path in paths if path in files.modes):
            is_run = _INTERPRETER.fullmatch(program) or (files.modes[path] == "100755" and "/" in word)
            if is_run or _SETTINGS_OPTION.fullmatch(previous):
                yield path
        if not word.startswith(("-", "$")):
            program = posixpath.basename(word.lstrip("@"))
        previous = word
