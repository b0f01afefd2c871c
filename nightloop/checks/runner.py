"""Runs the project's commands in turn, and never twice on a tree where they passed."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system import files
from nightloop.system.text import one_line, quoted_output
from nightloop.system.workspace import Workspace

_REMEMBERED = 1000
_NAMES_AN_ERROR = re.compile(r"^\s*(FAILED|not ok|--- FAIL|✖|●) \w|\w*(Error|Exception|error): \S")
_TEST_COUNTS = (
    r"^Ran (\d+) tests? in",
    r"^[#ℹ] tests (\d+)$",
    r"^Tests:.* (\d+) total",
    r"\b(\d+) (?:passed|failed|passing)\b",
)


@dataclass(frozen=True)
class Ran:
    command: str
    problem: str  # empty for a pass
    output: str
    seconds: float
    remembered: bool = False  # from an earlier pass, perhaps in another workspace

    @property
    def reason(self) -> str:
        lines = self.output.strip().split("\n")
        telling = next(filter(_NAMES_AN_ERROR.search, reversed(lines)), lines[-1])  # the last is often a tally
        return f"`{self.command}` {self.problem}" + (f": {one_line(telling, 160)}" if telling else ".")

    @property
    def tests(self) -> int | None:
        """How many tests it ran, where the output says."""
        for pattern in _TEST_COUNTS:
            if counts := re.findall(pattern, self.output, re.MULTILINE):
                return sum(map(int, counts))
        return 0 if re.search(r"no tests ran|No tests? (files )?found|no tests to run", self.output) else None

    def __str__(self) -> str:
        return f"$ {self.command}\n{self.output.rstrip()}\n[{self.problem or 'passed'}]\n"


def failure(results: Sequence[Ran]) -> Ran | None:
    return results[-1] if results and results[-1].problem else None


class Verifier:
    def __init__(self, project: Project, settings: Settings) -> None:
        self._project, self._settings = project, settings
        self._turns = threading.Semaphore(settings.verify_jobs)
        self._passed: dict[tuple[str, str], Ran] = {}

    def run(self, workspace: Workspace, commit: str, groups: Iterable[Sequence[str]], timeout: float = 0) -> list[Ran]:
        """Stops at the first failure. A group is one task's commands: each may need what the last one built."""
        tree = workspace.site.repo.tree(commit)
        results: dict[str, Ran] = {}
        ran_here: set[str] = set()
        with ExitStack() as turn:
            for group in groups:
                if not ran_here and not self._all_passed(tree, group):
                    workspace.prepare(commit)
                    turn.enter_context(self.turn())
                if self._all_passed(tree, group):  # perhaps while we waited
                    results |= {command: self._passed[tree, command] for command in group}
                    if not ran_here:
                        turn.close()
                    continue
                if ran_here:
                    workspace.tree.undo_edits()
                for command in group:
                    if command not in ran_here:
                        ran_here.add(command)
                        ran = self._run(workspace, tree, command, timeout or self._settings.verify_timeout)
                        results.pop(command, None)
                        results[command] = ran
                        if ran.problem:
                            return list(results.values())
        return list(results.values())

    def run_again(self, workspace: Workspace, commit: str, group: Sequence[str]) -> None:
        """For what the commands write, which a remembered pass does not tell."""
        workspace.prepare(commit)
        tree = workspace.site.repo.tree(commit)
        with self.turn():
            for command in group:
                self._run(workspace, tree, command, self._settings.verify_timeout)

    def forget(self) -> None:
        """For when the machine may have changed under a remembered pass."""
        self._passed = {}

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Suites share ports and databases, so by default they take turns, with other processes' too."""
        with self._turns, ExitStack() as stack:
            if self._settings.verify_jobs == 1:
                stack.enter_context(files.locked(self._project.state / "verify.lock"))
            yield

    def _all_passed(self, tree: str, group: Sequence[str]) -> bool:
        return all((tree, command) in self._passed for command in group)

    def _run(self, workspace: Workspace, tree: str, command: str, timeout: float) -> Ran:
        result = workspace.shell(command, timeout)
        problem = f"timed out after {timeout:.0f} s" if result.ending == "timeout" else f"exited {result.code}"
        output = quoted_output(result.stdout).replace(f"{workspace.root}/", "")
        ran = Ran(command, "" if result.ok else problem, output, result.seconds)
        if result.ok:
            self._passed[tree, command] = replace(ran, remembered=True)
            if len(self._passed) > _REMEMBERED:
                self._passed.pop(next(iter(self._passed.copy())), None)
        return ran
