"""The paths that only the owner can add to a task's Files, since they decide how work is checked or instructed."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property

from nightloop.backlog.task import Task
from nightloop.gates.secrets import is_secret_file
from nightloop.system import check_files
from nightloop.system.change import SYMLINK, in_project
from nightloop.system.check_files import ONE_TEST, CommitFiles
from nightloop.system.workspace.config import WorkspaceConfig

# Tools keep their settings in hidden files and folders: CI, hooks, linters, agents, git, and Nightloop itself.
_HIDDEN = re.compile(r"(^|/)\.")
_HARMLESS = re.compile(r"([^./][^/]*/)*\.(gitignore|gitkeep|env\.(example|sample))|\.changeset/[^./]+\.md")
_CI = re.compile(
    r"^(ci|git-?hooks)/|(^|/)(jenkinsfile[^/]*|codeowners|[^/]*(pipelines?|appveyor|cloudbuild|buildspec|lefthook"
    r"|codecov|[-_.]ci)\.ya?ml)$",
    re.I,
)
_INSTRUCTIONS = re.compile(r"(^|/)(agents?|claude|gemini)(\.\w+)?\.md$", re.I)
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")


class ReservedPaths:
    def __init__(self, config: WorkspaceConfig, commit: str, verify: Iterable[str], tasks: Iterable[Task] = ()) -> None:
        """`verify` is that of the task which wants the paths. The backlog's other `tasks` have checks too."""
        self._config, self._files = config, CommitFiles(config.repo, commit)
        self._verify, self._tasks = verify, tasks
        self._hooks = in_project(config.repo, posixpath.normpath(config.lent_git.hooks_path)) + "/"

    def __contains__(self, path: str) -> bool:
        """`path` may be an entry of Files too. Some disks ignore case, so this does."""
        if (_HIDDEN.search(path) and not _HARMLESS.fullmatch(path)) or path.startswith(("/", "~")):
            return True
        if _CI.search(path) or _INSTRUCTIONS.search(path) or check_files.is_found_by_name(path) or is_secret_file(path):
            return True
        return f"{path}/".lower().startswith(self._hooks.lower()) or path.lower() in self._followed

    @cached_property
    def _followed(self) -> set[str]:
        modes = self._files.modes
        config, starters = self._config, (self._hooks, ".husky/", ".pre-commit-config", ".github/workflows/")
        installed = (path for path in config.repo.common_dir.glob("hooks/*") if path.is_file() and not path.suffix)
        commands = [*config.checks, config.setup, *self._verify, *(it.read_text(errors="replace") for it in installed)]
        others = "\n".join({command: None for task in self._tasks for command in task.verify})
        scripts = [
            *(path for path in modes if path.startswith(starters)),
            *check_files.tooling(others, "", self._files),
        ]
        found = check_files.behind(self._files, commands, scripts)
        # A test is for the critic to judge, as any other test is, unless it is the project's whole check.
        found -= {path for path in found if ONE_TEST.search(path) and not any(path in it for it in config.checks)}
        waiting = [*filter(_INSTRUCTIONS.search, modes), *(path for path in found if modes[path] == SYMLINK)]
        for path in waiting:  # An instruction file can be a link, and can import others with `@path`.
            text = self._files.read(path)
            names = [text] if modes[path] == SYMLINK else _IMPORT.findall(text)
            named = {posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names}
            waiting += (named & modes.keys()).difference(waiting)
        return {path.lower() for path in (*found, *waiting)}
