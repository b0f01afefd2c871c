"""Chooses the branch that a night's work goes to, so that the repository's default branch stays where it is."""

import itertools
import re

from nightloop.errors import UserError
from nightloop.state.settings import Settings
from nightloop.system.git import GitError, Repo
from nightloop.system.text import one_line

_PREFIX = "loop/"
_LONGEST_TOPIC = 40


def is_needed(repo: Repo, settings: Settings, prefix: str) -> bool:
    """`prefix` is what the branch's name must start with. Work that is left uncommitted moves no branch."""
    branch = repo.branch()
    if not (branch and branch.startswith(prefix)):
        return True
    has_history = bool(repo.resolve("HEAD"))
    return settings.night_branch and settings.commit_on_pass and has_history and _is_default(repo, branch)


def _is_default(repo: Repo, branch: str) -> bool:
    """`main` and `master` count beside the branch that a remote names, since a remote's HEAD can be out of date."""
    heads = repo.git("for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD").split()
    if branch in (*heads, repo.config.get("init.defaultbranch"), "main", "master"):
        return True
    others = repo.git("for-each-ref", "--count=2", "--format=%(refname)", "refs/heads").split()[1:]
    return not (heads or others or "/" in branch)  # An only branch such as `trunk`, but none such as `loop/work`.


def free_name(repo: Repo, prefix: str, words: str = "") -> str:
    """A name that no branch has, here or on a remote. A night branch that was made and never used is taken again."""
    topic = "-".join(re.findall(r"[a-z0-9]+", words.lower()))
    topic = topic if len(topic) <= _LONGEST_TOPIC else topic[: _LONGEST_TOPIC + 1].rpartition("-")[0]
    remote = repo.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes").lower().split()
    local = repo.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").lower().split()
    if not prefix:  # git cannot hold both `loop` and `loop/work`.
        prefix = _PREFIX.replace("/", "-") if _PREFIX.rstrip("/") in (*local, *remote) else _PREFIX
    first = prefix + (topic or "work")

    def is_free(name: str) -> bool:
        taken = remote if is_unused(repo, name) else (*local, *remote)
        return not any(f"{other}/".startswith(f"{name.lower()}/") for other in taken)

    return next(filter(is_free, itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))))


def is_unused(repo: Repo, name: str) -> bool:
    """Whether the branch is at the commit that is checked out, and no worktree is on it."""
    ref = f"refs/heads/{name}"
    is_here = bool(repo.resolve(ref)) and repo.resolve(ref) == repo.resolve("HEAD")
    return is_here and not repo.git("for-each-ref", "--format=%(worktreepath)", ref)


def switch(repo: Repo, name: str) -> None:
    """Uncommitted work comes along. A new branch tracks nothing, or a plain `git push` could reach the old one."""
    how = ("--no-overwrite-ignore",) if repo.resolve(f"refs/heads/{name}") else ("--no-track", "-c")
    try:
        repo.git_for_files(config=["submodule.recurse=false"])("switch", "-q", *how, name)
    except GitError as error:
        raise UserError(f"{error} Get to the branch {one_line(name)} yourself, and try again.") from error
