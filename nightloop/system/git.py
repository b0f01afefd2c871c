"""The one door to git."""

import os
import select
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from nightloop.errors import UserError, command
from nightloop.system import reaper
from nightloop.system.text import one_line
lazy from nightloop.system import process

OLDEST_VERSION = (2, 38)  # for `merge-tree --write-tree`
DEADLINE_SECONDS = 1800  # Long enough to check out a very large project through LFS.
SIGNING_SECONDS = 120
# The user's settings that would start other programs, add to the output, or mislabel our text.
_QUIET = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "log.showSignature=false",
    "i18n.commitEncoding=UTF-8",
)


class GitError(UserError):
    pass


class Reply(NamedTuple):
    code: int
    out: str
    error: str


@cache
def _program() -> str:
    if program := shutil.which("git"):
        return program
    raise UserError("git is not installed. Install git 2.38 or newer.")


def _name(arguments: Sequence[str]) -> str:
    return next(word for word in arguments if word[0] != "-" and "=" not in word)


@contextmanager
def _deadline(pid: int, arguments: Sequence[str]) -> Iterator[None]:
    is_late = threading.Event()

    def end_it() -> None:
        is_late.set()
        with suppress(OSError):
            os.killpg(pid, signal.SIGTERM)  # On this signal git removes its lock files.

    timer = threading.Timer(DEADLINE_SECONDS, end_it)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
    if is_late.is_set():
        raise _late(_name(arguments))


def _late(name: str) -> GitError:
    return GitError(
        f"git {name} did not end within {DEADLINE_SECONDS // 60} minutes. "
        "Look for a filter that hangs, or a remote that it has to fetch from."
    )


class Git:
    """Runs git in a session of its own: killed along with us, it would leave lock files and half-written trees."""

    def __init__(self, cwd: Path, env: Mapping[str, str] | None = None, config: Sequence[str] = ()) -> None:
        program = _program()
        import git  # fails without the program

        self._git, self._cwd = git.Git(cwd), cwd
        self._env = {**(env or {}), reaper.GIT_MARK: reaper.TOKEN, "GIT_OPTIONAL_LOCKS": "0"}
        self._argv = [program, *(word for setting in (*_QUIET, *config) for word in ("-c", setting))]

    @property
    def version(self) -> tuple[int, ...]:
        return self._git.version_info

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        """The output without its last newline. Raises GitError on failure."""
        reply = self.attempt(*arguments, stdin=stdin)
        if reply.code:
            raise GitError(f"git {_name(arguments)} failed: {one_line(reply.error, 600)}")
        return reply.out.removesuffix("\n")

    def attempt(self, *arguments: str, stdin: str = "") -> Reply:
        """Raises GitError only if git is still running at its deadline."""
        child = self.start(*arguments)
        with _deadline(child.pid, arguments):
            out, error = child.communicate(os.fsencode(stdin))
        return Reply(child.returncode, os.fsdecode(out), os.fsdecode(error))

    def sign(self, *arguments: str, stdin: str) -> str:
        """For a command that may wait for a passphrase. It changes no file, so an interruption may end it."""
        env = {**os.environ, **self._env}
        result = process.run(
            [*self._argv, *arguments], cwd=self._cwd, env=env, stdin=stdin, timeout=SIGNING_SECONDS, leaves_daemons=True
        )
        if result.ending == "timeout":
            raise GitError(f"Signing a commit took over {SIGNING_SECONDS} s. Unlock your key for the whole run.")
        if result.code:
            raise GitError(f"git {_name(arguments)} failed: {one_line(result.stderr, 600)}")
        return result.stdout.strip()

    def names(self, *arguments: str, stdin: str = "") -> list[str]:
        """The fields of a command that was given -z."""
        return self(*arguments, stdin=stdin).split("\0")[:-1]

    def chunks(self, *arguments: str) -> Generator[bytes]:
        """The output a megabyte at a time. Raises GitError on failure. If the reader stops early, so does git."""
        with self.start(*arguments) as child, _deadline(child.pid, arguments):
            child.stdin.close()
            while chunk := child.stdout.read(1 << 20):
                yield chunk
            error = os.fsdecode(child.stderr.read())
        if child.returncode:
            raise GitError(f"git failed: {one_line(error, 600)}")

    def settings(self) -> list[tuple[str, str, str]]:
        """The scope, name and value of each of the user's own settings. Sections and keys are in lower case."""
        fields = self.names("config", "-z", "--list", "--show-scope")
        entries = zip(fields[::2], (entry.partition("\n") for entry in fields[1::2]), strict=True)
        listed = [(scope, name, value if newline else "true") for scope, (name, newline, value) in entries]
        return listed[: -self._argv.count("-c")]

    def reset_paths(self, commit: str, paths: Iterable[str]) -> None:
        """Makes the index hold `paths` as `commit` does. No file changes."""
        arguments = ("reset", "-q", commit, "--pathspec-from-file=-", "--pathspec-file-nul")
        self("--literal-pathspecs", *arguments, stdin="\0".join(paths))

    def start(self, *arguments: str) -> Any:
        # The options are the runner's own, and GitPython refuses some of them, such as `--pathspec-from-file=-`.
        options: dict[str, Any] = {"as_process": True, "start_new_session": True, "allow_unsafe_options": True}
        wrapper = self._git.execute([*self._argv, *arguments], istream=subprocess.PIPE, env=self._env, **options)
        # GitPython's wrapper kills git when it is collected, and prints a traceback if that is as Python exits.
        # git ends by itself once its input is closed.
        child, wrapper.proc = wrapper.proc, None
        return child


class Repo:
    """The repository that holds a project. Paths are relative to its top."""

    def __init__(self, project: Path, confine_filters: Callable[[Repo], list[str]] = lambda repo: []) -> None:
        """`confine_filters` returns the settings under which git may run a checkout's clean and smudge filters."""
        reply = Git(project).attempt(
            "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix"
        )
        if reply.code:
            raise UserError(
                f"git cannot use {project}: {one_line(reply.error)}. `{command('init')}` makes a repository."
            )
        top, git_dir, common_dir, self.prefix = reply.out.split("\n")[-5:-1]  # prefix: "" or "sub/folder/"
        self.top, self.git_dir, self.common_dir = Path(top), Path(git_dir), Path(common_dir)
        self.confine_filters = confine_filters
        self.git = Git(self.top)
        # With no work tree and no index, no .gitattributes can change what a diff shows.
        nowhere = {"GIT_DIR": git_dir, "GIT_WORK_TREE": git_dir, "GIT_INDEX_FILE": f"{git_dir}/nightloop-no-index"}
        self.bare = Git(self.git_dir, nowhere, ("core.bigFileThreshold=4m", "core.quotePath=false"))
        self._batch = threading.Lock()

    @cached_property
    def config(self) -> dict[str, str]:
        """The value in effect for each of the user's own settings."""
        return {name: value for _, name, value in self.git.settings()}

    @property
    def main_checkout(self) -> Path | None:
        """None unless this is a linked worktree."""
        is_linked = self.git_dir != self.common_dir and self.common_dir.name == ".git"
        return self.common_dir.parent if is_linked else None

    @cached_property
    def checkouts(self) -> list[Path]:
        """This one, and then the repository's other worktrees."""
        links = self.common_dir.glob("worktrees/*/gitdir")
        linked = ((link.parent / os.fsdecode(link.read_bytes()).strip()).resolve().parent for link in links)
        return list(dict.fromkeys(filter(None, [self.top, self.main_checkout, *linked])))

    def git_for_files(self, env: Mapping[str, str] | None = None, config: Sequence[str] = ()) -> Git:
        """For commands that read or write the contents of the checkout's files, and so may start a filter."""
        return Git(self.top, env, (*config, *self._filter_settings))

    def enabled(self, setting: str) -> bool:
        return self.config.get(setting, "").lower() in ("true", "yes", "on", "1")

    @cached_property
    def refs(self) -> str:
        """Where this project's pins are. Worktrees and subfolder projects share their repository's refs."""
        worktree = "" if self.git_dir == self.common_dir else self.git_dir.name
        place = os.fsencode(f"{worktree}:{self.prefix}").hex() + "/" if worktree or self.prefix else ""
        return f"refs/nightloop/{place}"

    def require_version(self) -> None:
        if self.git.version < OLDEST_VERSION:
            raise UserError(f"git {'.'.join(map(str, self.git.version))} is too old. Install git 2.38 or newer.")

    def branch(self) -> str:
        """The branch that is checked out; empty when HEAD is detached."""
        return self.git.attempt("symbolic-ref", "-q", "HEAD").out.strip().removeprefix("refs/heads/")

    def resolve(self, name: str) -> str:
        """The object's id, or empty. Costs no new process.

        GitPython has the same in `get_object_header`, but that refuses the longer ids of a SHA-256 repository.
        """
        with self._batch:
            self._objects.stdin.write(os.fsencode(name) + b"\n")
            self._objects.stdin.flush()
            waiting = select.poll()
            waiting.register(self._objects.stdout, select.POLLIN)
            if not waiting.poll(1000 * DEADLINE_SECONDS):  # A partial clone fetches the objects that it lacks.
                os.killpg(self._objects.pid, signal.SIGTERM)
                del self._objects
                raise _late("cat-file")
            answer = os.fsdecode(self._objects.stdout.readline()).strip()
        if not answer:
            raise GitError("git cat-file ended early. Run the same command again.")
        return "" if " " in answer else answer

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.git.attempt("merge-base", "--is-ancestor", commit, of).code == 0

    def tree(self, commit: str) -> str:
        return self.resolve(f"{commit}^{{tree}}")

    def empty_tree(self) -> str:
        return self.git("hash-object", "-t", "tree", "--stdin")

    def commit(self, tree: str, parent: str, message: str, *, sign: bool = False) -> str:
        if sign and self.enabled("commit.gpgsign"):
            return self.git.sign("commit-tree", "-S", "-p", parent, tree, stdin=message)
        return self.git("commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=message)

    def pin(self, name: str, commit: str) -> None:
        """Keeps `commit` from git's garbage collection."""
        self._update_ref(f"update {self.refs}{name} {commit}")

    def unpin(self, name: str) -> None:
        self._update_ref(f"delete {self.refs}{name}")

    def _update_ref(self, change: str) -> None:
        with self._batch:
            self._pins.stdin.write(os.fsencode(f"start\n{change}\ncommit\n"))
            self._pins.stdin.flush()
            if not (self._pins.stdout.readline() and self._pins.stdout.readline()):
                error = os.fsdecode(self._pins.stderr.read())
                del self._pins
                raise GitError(f"git update-ref failed: {one_line(error)}")

    def pinned(self, name: str) -> str:
        return self.resolve(self.refs + name)

    def replay(self, commit: str, onto: str) -> tuple[str, list[str]]:
        """The tree of `onto` with `commit`'s change, and the paths that conflict."""
        base = self.resolve(f"{commit}^")
        if self.tree(base) == self.tree(onto):
            return self.tree(commit), []
        # A stand-in for `onto` fixes the merge base, even where the user rewrote history.
        ours = self.commit(self.tree(onto), base, "replay")
        reply = self.git.attempt("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, commit)
        if reply.code > 1 or not reply.out:
            raise GitError(f"git merge-tree failed: {one_line(reply.error)}")
        tree, *conflicts = reply.out.split("\0")[:-1]
        return tree, conflicts or ["a renamed folder"] * reply.code

    def dirty(self) -> list[str]:
        """The user's uncommitted paths."""
        entries = self.git_for_files().names("status", "--porcelain", "-z", "--no-renames", "-unormal")
        return [entry[3:] for entry in entries]

    def unfinished(self) -> str:
        """The name of a merge or the like that the user is in the middle of."""
        marks = {"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase"}
        marks |= {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
        return next((name for mark, name in marks.items() if (self.git_dir / mark).exists()), "")

    @cached_property
    def _filter_settings(self) -> list[str]:
        return self.confine_filters(self)

    @cached_property
    def _objects(self) -> Any:
        return self.git.start("cat-file", "--batch-check=%(objectname)")

    @cached_property
    def _pins(self) -> Any:
        return self.git.start("update-ref", "--stdin")


def uncommitted_pin(branch: str) -> str:
    """It outlives its branch, and git cannot hold both `a` and `a/b`."""
    return f"uncommitted/{branch.replace('/', '%2F')}"
