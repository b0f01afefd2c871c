"""Where passed work goes: the user's branch, or with COMMIT_ON_PASS=0 their working tree."""

import os
import re
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system import checkout_update
from nightloop.system.checkout_update import Move
from nightloop.system.git import Git, Repo, uncommitted_pin
from nightloop.system.text import one_line, some

# A plain merge would stash, overwrite ignored files, or follow the user's options for it.
_FAST_FORWARD = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-stat", "-q")
_REFUSED = re.compile("would be (overwritten|removed)|would lose untracked|File exists|not concluded|unmerged files")


class Branch:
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
        found = self.repo.git.attempt("log", "-F", f"--grep=Loop-Attempt: {key}", "--format=%H", f"{base}..{self.ref}")
        return found.out.partition("\n")[0]

    def obstacle(self, old: str, new: str) -> str:
        """What of the user's is in the way. Asked first, so that after a crash any difference is known to be git's."""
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
        git = Git(repo.top, {"LC_ALL": "C"}, (f"branch.{self.name}.mergeoptions=", "submodule.recurse=false"))
        reply = git.attempt("merge", *_FAST_FORWARD, new)
        if not reply.code:
            return ""
        refused = _REFUSED.search(reply.error)
        if reply.code < 0 or not (refused or Move(repo, old, new).survey() == ([], [])):
            raise UserError(f"git stopped while updating your files ({one_line(reply.error)}). Run again to finish.")
        return one_line(reply.error)

    def finish(self, old: str, new: str) -> None:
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
            repo.git.reset_paths(new, paths)
            repo.git("update-ref", "-m", "nightloop: fast-forward", self.ref, new, old)

    def _checkout(self) -> Repo | None:
        """The worktree that has the branch checked out."""
        if (self.repo.git_dir / "HEAD").read_bytes() == os.fsencode(f"ref: {self.ref}\n"):  # spares a process
            return self.repo
        path = self.repo.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{self.name}")
        return Repo(Path(path)) if path and Path(path).is_dir() else None


class WorkingTree(Branch):
    """A private ref records what the working tree was given, on top of the branch."""

    def __init__(self, repo: Repo, name: str) -> None:
        super().__init__(repo, name)
        self._pin, self._under = uncommitted_pin(name), f"under-{uncommitted_pin(name)}"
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

    def finish(self, old: str, new: str) -> None:
        if self.repo.branch() == self.name and self.repo.pinned(self._pin) == old and _complete(self.repo, old, new):
            self.repo.pin(self._pin, new)

    def _follow_the_user(self, branch: str) -> None:
        """They may have committed or thrown away any part of it, so the files on disk say what is left."""
        given, under = self.repo.pinned(self._pin), self.repo.pinned(self._under)
        tree = (
            checkout_update.tree_with(self.repo, branch, Move(self.repo, under, given).blobs) if given and under else ""
        )
        if not tree or tree == self.repo.tree(branch):
            self.repo.pin(self._pin, branch)
        elif (under, self.repo.tree(given)) != (branch, tree):
            self.repo.pin(self._pin, self.repo.commit(tree, branch, "Uncommitted work"))
        self.repo.pin(self._under, branch)


def _in_the_way(paths: list[str]) -> str:
    return f"your uncommitted changes to {some(paths)} are in the way" if paths else ""


def _complete(repo: Repo, old: str, new: str, *, began: bool = False) -> list[str]:
    """Writes the rest of a move's files, if any were written. Returns its paths then."""
    move = Move(repo, old, new)
    moved, foreign = move.survey()
    if began or moved:  # otherwise a missing or shortened file is the user's own edit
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
