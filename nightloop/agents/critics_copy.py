"""Turns a workspace into the throwaway copy in which a critic runs a change.

The copy's git holds two commits and nothing else: the old code as HEAD~1 and the new as HEAD. The workspace's next
`prepare` or `restore` discards the copy, with all that the critic wrote.
"""

import os
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

from nightloop.agents import instruction_files
from nightloop.system import files
from nightloop.system.git import Git, Repo
from nightloop.system.sandbox import Policy
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed
from nightloop.system.workspace.patterns import reachable

_KEPT_OF_GIT = ("HEAD", "config", "index", "info")
_NOBODY = {"NAME": "Nightloop", "EMAIL": "nightloop@localhost", "DATE": "2000-01-01T00:00:00Z"}
_COPIES: WeakKeyDictionary[Workspace, tuple[str, str]] = WeakKeyDictionary()  # The commit and base of each.


def prepare(workspace: Workspace, commit: str, base: str) -> None:
    """Leaves the files of `commit` and their dependencies, with the instruction files of `base`."""
    repo = workspace.repo
    with suppress(SetupFailed):  # The critic can still read the change, and says what it could not run.
        workspace.prepare(commit)
    old, new = instruction_files.as_in_base(repo, base, commit)
    head = plain_commit(repo, new, "The change", plain_commit(repo, old, "Before the change"))
    workspace.restore(head)
    workspace.writes += 1
    for path in workspace.dependencies.kept:  # The change's own set-up script may have written one.
        if instruction_files.is_one(path) and reachable(workspace.root, path):
            files.remove(workspace.root / path)
    _cut_off_history(workspace, head)
    _COPIES[workspace] = commit, base


def renew(workspace: Workspace) -> None:
    """For another try at a call. The last one may have edited the code, or left the old code checked out."""
    prepare(workspace, *_COPIES[workspace])


def policy(workspace: Workspace) -> Policy:
    """Leaves out the user's git objects, among which are other attempts and every commit message."""
    whole, objects = workspace.policy(), workspace.config.lent_git.object_folders
    return replace(
        whole,
        readable=tuple(path for path in whole.readable if path not in objects),
        aliases=tuple(alias for alias in whole.aliases if alias.source not in objects),
    )


def plain_commit(repo: Repo, tree: str, message: str, parent: str = "") -> str:
    """A commit that says nothing of who made it or when, and needs no identity in the user's settings."""
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _NOBODY.items()}
    parents = ("-p", parent) if parent else ()
    return Git(repo.top, env)("commit-tree", "--no-gpg-sign", *parents, tree, stdin=f"{message}\n")


def _cut_off_history(workspace: Workspace, head: str) -> None:
    """The runner has only just written this `.git`, so nothing in it is an agent's."""
    repo, folder = workspace.repo, workspace.root / ".git"
    for entry in folder.iterdir():
        if entry.name not in _KEPT_OF_GIT:
            files.remove(entry)
    branch, alternates = folder / "refs/heads" / workspace.config.branch, folder / "objects/info/alternates"
    for needed in (branch.parent, alternates.parent, folder / "objects/pack"):
        needed.mkdir(parents=True)
    branch.write_text(f"{head}\n")
    # git writes a pack among its own objects and then renames it, which would fail from one disk to another.
    alternates.write_bytes(os.fsencode(f"{repo.common_dir / 'objects'}\n"))
    git = Git(repo.top, {"GIT_OBJECT_DIRECTORY": str(folder / "objects")}, ("pack.compression=1",))
    git("pack-objects", "--quiet", "--revs", "--window=0", str(folder / "objects/pack/pack"), stdin=f"{head}\n")
    alternates.unlink()
