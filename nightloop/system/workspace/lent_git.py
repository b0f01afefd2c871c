"""The `.git` folder of a workspace, for agents, hooks and tools to look at. The runner never reads it.

It shows the user's repository: its objects, refs and hooks, and its settings less credentials.
"""

import os
import shutil
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from nightloop.system import files, git_settings, letter_case, reaper
from nightloop.system.git import Repo
from nightloop.system.git_settings import GitSetting
from nightloop.system.sandbox import Alias, grants
from nightloop.system.workspace import patterns
from nightloop.system.workspace.user_checkout import hooks_folder

_REFS = ("refs/heads", "refs/remotes", "refs/tags", "refs/notes")
_LARGEST_SCRIPT = 100_000
_COPIED = ("shallow", "info/attributes", "info/exclude")


class LentGit:
    def __init__(self, repo: Repo, branch: str) -> None:
        self._repo, self._branch = repo, branch

    def write(self, root: Path, index: Path, head: str, kept: Collection[str], objects: Collection[Path]) -> None:
        """Makes it anew in `root`. `objects` are the folders of `object_folders`, as commands there see them."""
        folder = root / ".git"
        files.remove(folder)
        exclude = "\n".join([self._files.get("info/exclude", ""), *map(patterns.exactly, kept)])
        texts = self._files | {
            "HEAD": f"ref: refs/heads/{self._branch}\n",  # Hooks and builds ask for its name.
            f"refs/heads/{self._branch}": f"{head}\n",
            "objects/info/alternates": "".join(f"{path}\n" for path in objects),
            "info/exclude": exclude,
            "config": f"{self.config}[core]\nignoreCase = {letter_case.is_folded(root)}\n",
        }
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(os.fsencode(text))
        shutil.copy2(index, folder / "index")
        for path, real in self._hooks.items():
            self._give_hook(real, folder / path, root)

    @cached_property
    def object_folders(self) -> list[Path]:
        """The repository's own, and those of any repository that it borrows from."""
        folders = [self._repo.common_dir / "objects"]
        for folder in folders:
            if (listed := folder / "info/alternates").is_file():
                lines = (line for line in os.fsdecode(listed.read_bytes()).splitlines() if line and line[0] != "#")
                folders += [path for line in lines if (path := (folder / line).resolve()) not in folders]
        return folders

    @cached_property
    def hooks_path(self) -> Path:
        """Where hooks are run from: relative to a workspace's top, unless that is outside the repository."""
        repo = self._repo
        if in_project := hooks_folder(repo):
            return Path(in_project)
        folder = self.configured_hooks
        return ".git" / folder.relative_to(repo.common_dir) if folder.is_relative_to(repo.common_dir) else folder

    @cached_property
    def hook_paths(self) -> list[Path]:
        """The hooks that are not committed, which only the user can have written, and what they name or lie beside."""
        hooks = list(self._hooks.values())
        if self.hooks_path.is_absolute():
            hooks += [path.resolve() for path in self.hooks_path.glob("*") if path.is_file()]
        top = self._repo.top
        own = [hook for hook in hooks if hook.is_relative_to(self._repo.common_dir) or not hook.is_relative_to(top)]
        scripts = (hook.read_text(errors="replace") for hook in own if hook.stat().st_size < _LARGEST_SCRIPT)
        named = [path for script in scripts for path in grants.named_by(script, top)]
        folders = [hook.parent for hook in own] + [self.hooks_path] * self.hooks_path.is_absolute()
        return [*hooks, *named, *(folder for folder in folders if not grants.is_too_wide(folder))]

    @cached_property
    def config(self) -> str:
        repo = self._repo
        settings = git_settings.harmless(repo.git, ("local", "worktree"))
        if "core.hookspath" in repo.config:
            settings.append(GitSetting("core.hooksPath", str(self.hooks_path)))
        if object_format := repo.config.get("extensions.objectformat"):
            settings += [GitSetting("core.repositoryformatversion", "1")]
            settings += [GitSetting("extensions.objectformat", object_format)]
        return git_settings.as_file(settings)

    def config_alias(self) -> Alias:
        """For a command that sees the user's own git folder: its settings, less credentials."""
        return Alias(reaper.lasting_file(self.config), self._repo.common_dir / "config")

    @cached_property
    def _files(self) -> dict[str, str]:
        """The text of each file that is the same in every workspace."""
        repo = self._repo
        found = (name for name in _COPIED if (repo.common_dir / name).is_file())
        texts = {name: os.fsdecode((repo.common_dir / name).read_bytes()) for name in found}
        packed = []
        for line in repo.git("for-each-ref", "--format=%(objectname) %(refname) %(symref)", *_REFS).splitlines():
            commit, name, target = line.split(" ")
            if target:  # Such as origin/HEAD.
                texts[name] = f"ref: {target}\n"
            else:
                packed.append(f"{commit} {name}\n")
        return texts | {"packed-refs": "".join(packed)}

    @property
    def configured_hooks(self) -> Path:
        configured = self._repo.config.get("core.hookspath")
        if not configured:
            return self._repo.common_dir / "hooks"
        return Path(os.path.normpath(self._repo.top / os.path.expanduser(configured)))

    @cached_property
    def _hooks(self) -> dict[Path, Path]:
        """Each file of the hooks that live in the git folder, by its path there, with the file that it really is."""
        common = self._repo.common_dir
        folders = {common / "hooks", *filter(lambda it: it.is_relative_to(common), [self.configured_hooks])}
        walked = (entry for folder in folders for entry in os.walk(folder, followlinks=True))
        paths = (Path(parent, name) for parent, _, names in walked for name in names if not name.endswith(".sample"))
        return {path.relative_to(common): path.resolve() for path in paths if path.is_file()}

    def _give_hook(self, real: Path, hook: Path, root: Path) -> None:
        """A link stays one where its target is visible, since a script may look for its helpers beside that."""
        repo = self._repo
        hook.parent.mkdir(parents=True, exist_ok=True)
        if not (real.is_relative_to(repo.top) or real.is_relative_to(repo.common_dir)):
            hook.symlink_to(real)
        elif not real.is_relative_to(repo.common_dir) and (root / real.relative_to(repo.top)).is_file():
            hook.symlink_to(os.path.relpath(root / real.relative_to(repo.top), hook.parent))
        elif real.is_file():
            shutil.copy(real, hook)
