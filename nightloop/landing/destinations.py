"""Where passed work goes: the user's branch, or with COMMIT_ON_PASS=0 their working tree."""

import os
import re
from pathlib import Path
from typing import Literal

from nightloop.errors import UserError
from nightloop.queries import commits
from nightloop.system import checkout_update
from nightloop.system.checkout_update import Move
from nightloop.system.git import Repo, uncommitted_pin
from nightloop.system.text import one_line, some

# A plain merge would stash, overwrite ignored files, or follow the user's options for it.
_FAST_FORWARD = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-stat", "-q")
_REFUSED = re.compile("would be (overwritten|removed)|would lose untracked|File exists|not concluded|unmerged files")


Kind = Literal["branch", "files"]


class Branch:
    """Passed work is committed to the user's branch."""

    kind: Kind = "branch"

    def __init__(self, repo: Repo, name: str) -> None:
        self.repo, self.name = repo, name
        self.ref = f"refs/heads/{name}"

    def tip(self) -> str:
        tip = self.repo.resolve(f"refs/heads/{self.name}")
        if not tip:
            raise UserError(f"The branch {self.name} is gone. Check out the branch to work on, and run again.")
        return tip

    def find(self, key: str, base: str) -> str:
        """The commit that an attempt landed as, even if the user has rebased it since."""
        has_ends = self.repo.resolve(self.ref) and self.repo.resolve(f"{base}^0")
        return commits.find_attempt(self.repo, key, base, self.ref) if has_ends else ""

    def make_commit(self, tree: str, parent: str, message: str) -> str:
        """No ref moves. It is signed, if the user signs theirs, only where it will become part of their history."""
        return self.repo.commit(tree, parent, message, sign=self.kind == "branch")

    def obstacle(self, old: str, new: str) -> str:
        """Which of the user's uncommitted changes are in the way, in words. Empty if none is.

        This is asked before the move. After a crash, any difference in those files is then known to be git's work.
        """
        repo = self._checkout()
        if not repo:
            return ""
        moved, foreign = Move(repo, old, new).survey()
        sparse = repo.enabled("core.sparsecheckout")
        return _in_the_way([path for path in moved + foreign if not sparse or os.path.lexists(repo.top / path)])

    def move(self, old: str, new: str) -> str:
        """Fast-forwards, or says why git would not. Raises UserError if it stopped halfway."""
        repo = self._checkout()
        if not repo:
            options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
            reply = self.repo.git.attempt("fetch", *options, ".", f"{new}:{self.ref}")
            return one_line(reply.error or "git could not move the branch") if reply.code else ""
        git = repo.git_for_files({"LC_ALL": "C"}, (f"branch.{self.name}.mergeoptions=", "submodule.recurse=false"))
        folds_case = checkout_update.folds_case(repo)  # git must know, or it takes a renamed file for an untracked one.
        reply = git.attempt(*("-c", "core.ignoreCase=true") * folds_case, "merge", *_FAST_FORWARD, new)
        if not reply.code:
            if folds_case:
                Move(repo, old, new).respell()
            return ""
        refused = _REFUSED.search(reply.error)
        if reply.code < 0 or not (refused or Move(repo, old, new).survey() == ([], [])):
            raise UserError(f"git stopped while updating your files ({one_line(reply.error)}). Run again to finish.")
        return one_line(reply.error)

    def complete_move(self, old: str, new: str) -> None:
        """Completes a move that git died in, if it had begun on the files."""
        repo = self._checkout()
        locks = [self.repo.common_dir / f"{self.ref}.lock"]
        locks += [repo.git_dir / f"{name}.lock" for name in ("index", "HEAD", "ORIG_HEAD") if repo]
        if git_died := any(map(Path.exists, locks)):
            if checkout_update.git_is_running(repo or self.repo):
                raise UserError("A git command of yours is running in this repository. Let it end, and run again.")
            for lock in locks:
                lock.unlink(missing_ok=True)
        if repo and self.tip() == old and (paths := _complete(repo, old, new, began=git_died)):
            repo.git_for_files().reset_paths(new, paths)
            repo.git("update-ref", "-m", "nightloop: fast-forward", self.ref, new, old)

    def _checkout(self) -> Repo | None:
        """The worktree that has the branch checked out."""
        if (self.repo.git_dir / "HEAD").read_bytes() == os.fsencode(f"ref: {self.ref}\n"):  # This saves a git process.
            return self.repo
        path = self.repo.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{self.name}")
        return Repo(Path(path), self.repo.confine_filters) if path and Path(path).is_dir() else None


class WorkingTree(Branch):
    """Passed work is written to the user's files, uncommitted. A private ref records it, on top of the branch."""

    kind: Kind = "files"

    def __init__(self, repo: Repo, name: str) -> None:
        super().__init__(repo, name)
        self._pin, self._branch_pin = uncommitted_pin(name), f"under-{uncommitted_pin(name)}"
        self.ref = repo.refs + self._pin
        self._branch_seen = ""

    def tip(self) -> str:
        branch = super().tip()
        if branch != self._branch_seen and self.repo.branch() == self.name:
            self._follow_the_user(branch)
            self._branch_seen = branch
        return self.repo.pinned(self._pin) or branch

    def obstacle(self, old: str, new: str) -> str:
        if self.repo.branch() != self.name:
            return f"the branch {self.name} is not checked out"
        return _in_the_way(Move(self.repo, old, new).survey()[1])

    def move(self, old: str, new: str) -> str:
        Move(self.repo, old, new).write()
        self.repo.pin(self._pin, new)
        return ""

    def complete_move(self, old: str, new: str) -> None:
        if self.repo.branch() == self.name and self.repo.pinned(self._pin) == old and _complete(self.repo, old, new):
            self.repo.pin(self._pin, new)

    def _follow_the_user(self, branch: str) -> None:
        """The user may have committed or thrown away any part of the work, so their files say what is left of it."""
        delivered, old_branch = self.repo.pinned(self._pin), self.repo.pinned(self._branch_pin)
        tree = (
            checkout_update.tree_with(self.repo, branch, Move(self.repo, old_branch, delivered).blobs)
            if delivered and old_branch
            else ""
        )
        if not tree or tree == self.repo.tree(branch):
            self.repo.pin(self._pin, branch)
        elif (old_branch, self.repo.tree(delivered)) != (branch, tree):
            self.repo.pin(self._pin, self.repo.commit(tree, branch, "Uncommitted work"))
        self.repo.pin(self._branch_pin, branch)


def of_kind(kind: Kind, repo: Repo, branch: str) -> Branch:
    return Branch(repo, branch) if kind == "branch" else WorkingTree(repo, branch)


def _in_the_way(paths: list[str]) -> str:
    return f"your uncommitted changes to {some(paths)} are in the way" if paths else ""


def _complete(repo: Repo, old: str, new: str, *, began: bool = False) -> list[str]:
    """If an interrupted move had written any of its files, writes the rest and returns all its paths."""
    move = Move(repo, old, new)
    moved, foreign = move.survey()
    if began or moved:  # If the move had not begun, a missing or shortened file is the user's own edit.
        moved, foreign = move.survey(torn=True)
    if not moved:
        return []
    if foreign:
        raise UserError(
            f"A run died while updating your files, and these now match neither the old nor the new version: "
            f"{some(foreign, 50)}. Move them out of the way, and run again."
        )
    move.write()
    return list(move.blobs)
