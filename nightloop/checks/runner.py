"""Runs the project's commands in turn, and never twice on a tree where they passed."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from nightloop.checks.result import CheckResult
from nightloop.state.settings import Settings
from nightloop.system import files
from nightloop.system.text import quoted_output
from nightloop.system.workspace import Workspace

_PASSES_CACHED = 1000


class CheckRunner:
    def __init__(self, settings: Settings, lock_file: Path) -> None:
        self._settings, self._lock_file = settings, lock_file
        self._turns = threading.Semaphore(settings.verify_jobs)
        self._passes: dict[tuple[str, str], CheckResult] = {}  # By tree and command.

    def run(
        self, workspace: Workspace, commit: str, groups: Iterable[Sequence[str]], timeout: float = 0
    ) -> list[CheckResult]:
        """Stops at the first failure. A group is one task's commands, each of which may need what the last built."""
        tree = workspace.repo.tree(commit)
        results: dict[str, CheckResult] = {}
        ran_here: set[str] = set()
        with ExitStack() as turn:
            for group in groups:
                if not ran_here and not self._all_passed(tree, group):
                    workspace.prepare(commit)
                    turn.enter_context(self.turn())
                if self._all_passed(tree, group):  # Another thread may have run them while this one waited its turn.
                    results |= {command: self._passes[tree, command] for command in group}
                    if not ran_here:
                        turn.close()
                    continue
                if ran_here:
                    workspace.tree.undo_edits()
                for command in group:
                    if command not in ran_here:
                        ran_here.add(command)
                        result = self._run(workspace, tree, command, timeout or self._settings.verify_timeout)
                        results.pop(command, None)  # So that a failure is last in the list.
                        results[command] = result
                        if result.problem:
                            return list(results.values())
        return list(results.values())

    def run_uncached(self, workspace: Workspace, commit: str, group: Sequence[str]) -> None:
        """For when the caller needs the files that the commands write, which a cached pass does not leave."""
        workspace.prepare(commit)
        tree = workspace.repo.tree(commit)
        with self.turn():
            for command in group:
                self._run(workspace, tree, command, self._settings.verify_timeout)

    def forget_passes(self) -> None:
        """For when the machine may have changed since a command passed."""
        self._passes = {}

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Test suites share ports and databases, so by default only one runs at a time, across processes too."""
        with self._turns, ExitStack() as stack:
            if self._settings.verify_jobs == 1:
                stack.enter_context(files.locked(self._lock_file))
            yield

    def _all_passed(self, tree: str, group: Sequence[str]) -> bool:
        return all((tree, command) in self._passes for command in group)

    def _run(self, workspace: Workspace, tree: str, command: str, timeout: float) -> CheckResult:
        ran = workspace.shell(command, timeout)
        problem = f"timed out after {timeout:.0f} s" if ran.ending == "timeout" else f"exited {ran.code}"
        output = quoted_output(ran.stdout).replace(f"{workspace.root}/", "")
        result = CheckResult(command, "" if ran.ok else problem, output, ran.seconds)
        if ran.ok:
            self._passes[tree, command] = replace(result, from_cache=True)
            if len(self._passes) > _PASSES_CACHED:
                oldest = next(iter(self._passes.copy()))  # A copy, since other threads add to it.
                self._passes.pop(oldest, None)
        return result
