"""Prepares a folder as a git repository that agents can work from, committing only the paths that are named."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from pathspec import GitIgnoreSpec

from nightloop.errors import UserError
from nightloop.gates import secrets
from nightloop.queries import planning_documents
from nightloop.setup import gitignore
from nightloop.state.project import FOLDER
from nightloop.system import checkout_update
from nightloop.system.git import Git, GitError, Repo
from nightloop.system.secrets import scanning

LARGEST_OFFERED = 5_000_000
_NAMED_AS_SECRET = re.compile(
    r"(secret|credential|passw|token)[^/]*\.(txt|json|ya?ml|toml|ini|cfg|conf|csv|xml)$"
    r"|(^|/)(\.(netrc|npmrc|pypirc|envrc|secrets|dev\.vars)|[^/]*\.env|credentials)$|\.(key|p12|pfx|jks)$",
    re.I,
)
_EDITORS_OWN = re.compile(r"(^|/)(\.DS_Store$|\.idea/|\.vscode/)|(\.swp|~)$")


def refuse_home(root: Path) -> None:
    if Path.home().resolve().is_relative_to(root):
        raise UserError(
            f"{root} is or holds your home directory, and is no project. "
            "Run this in the project's own folder. If your home is a git repository, add `--project .` there."
        )


def exists(root: Path) -> bool:
    """Whether `root` is inside a git repository. A repository of dotfiles in the home directory does not count."""
    git_paths = [folder / ".git" for folder in (root, *root.parents) if folder != Path.home().resolve()]
    return any(path.is_file() or (path / "HEAD").exists() for path in git_paths)


def require_identity(repo: Repo) -> None:
    if repo.git.attempt("var", "GIT_COMMITTER_IDENT").code:
        raise UserError(
            "git does not know who you are, so it cannot commit. Run `git config --global user.name NAME` "
            "and `git config --global user.email ADDRESS`, and try again."
        )


class Files:
    """The project's files, relative to its root, as they are now, or as they will be with the patterns `ignoring`."""

    def __init__(self, root: Path, ignoring: Sequence[str] = ()) -> None:
        self._root, self._git = root, Git(root)
        self.tracked = self._names("ls-files")
        untracked = self._names("ls-files", "--others", "--exclude-standard")
        self.untracked = list(filterfalse(GitIgnoreSpec.from_lines(ignoring).match_file, untracked))
        self.all = [*self.tracked, *self.untracked]

    def to_commit(self, repo: Repo, planning: Sequence[str], named: bool) -> tuple[list[str], list[str]]:
        """Returns the paths to offer for a commit, and those that are withheld as secret or too large.

        `planning` lists the planning documents, and `named` says that the user chose them. A repository's first commit
        also takes the untracked code, because agents would otherwise see none.
        """
        staged = set(self._names("diff", "--cached", "--relative", "--name-only"))
        edited = set(self._names("diff", "--relative", "--name-only"))
        new = {*self.untracked, *self._names("diff", "--cached", "--relative", "--name-only", "--diff-filter=A")}
        uncommitted = new | staged | edited
        plans = [path for path in planning if named or planning_documents.is_plan(path)]
        # If there is a real plan, a top-level document other than the README is more likely a private note.
        general = [path for path in planning if not plans or "/" in path or path.upper().startswith("README")]
        wanted = [path for path in plans if path in uncommitted]
        wanted += [path for path in general if path in new]
        if gitignore.NAME in uncommitted:
            wanted.append(gitignore.NAME)
        if not repo.resolve("HEAD"):
            wanted += [path for path in self.untracked if not _EDITORS_OWN.search(path)]
        # Committing a file that was edited again after `git add` would lose the staged version.
        partly_staged = staged & edited
        present = [path for path in dict.fromkeys(wanted) if path not in partly_staged and self._is_file(path)]
        withheld = set(filter(self._is_secret_or_too_large, present))
        return [path for path in present if path not in withheld], sorted(withheld)

    def _names(self, command: str, *options: str) -> list[str]:
        return [path for path in self._git.names(command, "-z", *options) if not path.startswith(f"{FOLDER}/")]

    def _is_file(self, path: str) -> bool:
        return (self._root / path).is_file() or (self._root / path).is_symlink()

    def _is_secret_or_too_large(self, path: str) -> bool:
        file = self._root / path
        if _NAMED_AS_SECRET.search(path) or secrets.is_secret_file(path) or file.lstat().st_size > LARGEST_OFFERED:
            return True
        text = "" if file.is_symlink() else file.read_text("utf-8", "replace")
        return bool(scanning.found_in(text, range(len(text))))


def commit(repo: Repo, paths: Sequence[str], message: str) -> None:
    """Commits only these paths. `git commit --only` does the same, but takes quadratic time on a large first commit."""
    paths, head = [repo.prefix + path for path in paths], repo.resolve("HEAD")
    options = ["-p", head] if head else []
    if repo.enabled("commit.gpgsign"):
        options.append("-S")
    try:
        tree = checkout_update.tree_with(repo, head or repo.empty_tree(), paths)
        new = repo.git("commit-tree", *options, tree, "-m", message)
        repo.git("update-index", "--add", "-z", "--stdin", stdin="\0".join(paths))
        repo.git("update-ref", "-m", f"commit: {message}", "HEAD", new, head)
    except GitError as error:
        raise UserError(f"{error} Fix that, or make the commit yourself, and try again.") from error
