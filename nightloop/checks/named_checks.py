"""The further project checks, such as LOOP_CHECK_LINT. A change fails one by making it red, or by adding errors."""

from dataclasses import replace

from nightloop.checks import added_errors
from nightloop.checks.greenfield import has_only_plans
from nightloop.checks.result import CheckResult
from nightloop.checks.runner import CheckRunner
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.text import one_line, quoted_output, some
from nightloop.system.workspace import Workspace


class NamedChecks:
    def __init__(self, settings: Settings, runner: CheckRunner) -> None:
        self.commands = settings.named_checks
        self._settings, self._runner = settings, runner
        self._timeouts: dict[str, float] = {}

    def rehearse(self, workspace: Workspace, tip: str) -> dict[str, CheckResult]:
        return {name: self._run(name, workspace, tip, is_base=True) for name in self.commands}

    def timeout(self, name: str) -> float:
        return self._timeouts.get(name, self._settings.stage_timeout)

    def broken_by(self, workspace: Workspace, commit: str, tip: str, flags: list[str]) -> CheckResult | None:
        """The first check that is worse on `commit` than on `tip`. What the user should know is added to `flags`."""
        for name in self.commands:
            if failed := self._broken_by(name, workspace, commit, tip, flags):
                return failed
        return None

    def _broken_by(
        self, name: str, workspace: Workspace, commit: str, tip: str, flags: list[str]
    ) -> CheckResult | None:
        repo = workspace.repo
        after = self._run(name, workspace, commit)
        if not after.problem:
            return None
        before = self._run(name, workspace, tip)
        if before.problem and has_only_plans(repo, tip):  # It had nothing to look at, so its errors say nothing.
            return None
        changed = _changed(repo, tip, commit)
        if before.problem and not any(added_errors.added([before], [after], changed)):
            flags += _blind_spots(name, before, after, _files(repo, tip), changed)
            return None

        # Both run again before a task is charged. The check may be flaky, or the machine may have changed.
        (again,) = self._runner.run(workspace, commit, [[self.commands[name]]], self.timeout(name))
        if not again.problem:
            flags.append(f"{name} is flaky: it failed, then passed on the same tree")
            return None
        self._runner.forget_passes()
        now = self._run(name, workspace, tip)
        if not now.problem:
            return again
        if not before.problem:
            flags.append(f"{name} passed on the tip, and now fails there too")
        errors, doubts = added_errors.added([before, now], [after, again], changed)
        if errors:
            output = quoted_output("\n".join(errors))
            return replace(again, problem="fails without this change too, but the change adds errors", output=output)
        flags += _blind_spots(name, now, again, _files(repo, tip), changed)
        if doubts:
            flags.append(f"{name} prints new lines that do not look like errors: {one_line(some(doubts, 3))}")
        return None

    def _run(self, name: str, workspace: Workspace, commit: str, *, is_base: bool = False) -> CheckResult:
        (result,) = self._runner.look(workspace, commit, [self.commands[name]], self.timeout(name), is_base=is_base)
        if is_base or not result.problem:
            self._timeouts.setdefault(name, max(self._settings.verify_timeout, 3 * result.seconds * result.finished))
        return result


def explained(name: str, result: CheckResult) -> str:
    """What a rehearsal's result means for the tasks."""
    if not result.problem:
        return f"{name}, `{result.command}`, passes in a workspace."
    if added_errors.can_compare(result):
        return f"{name} is red already, so a task fails it only by adding errors. {result.reason}"
    return f"{name} gives no whole list of errors to compare, so it gates from its first green. {result.reason}"


def _blind_spots(
    name: str, before: CheckResult, after: CheckResult, files: list[str], changed: dict[str, str]
) -> list[str]:
    """Flags for a change in which a red check showed no new error, and perhaps could not have."""
    if not added_errors.can_compare(before):
        return [f"{name} could not judge it: it {before.problem} on the tip too, with no whole list of errors"]
    if not added_errors.names_any(before, files):
        return [f"{name} may not have judged it: it {before.problem} on the tip too, and names no file of the project"]
    if unjudged := added_errors.unjudged(after, changed.values()):
        return [f"{name} could not judge the edits to {some(unjudged)}: it objected before too, and gives no lines"]
    return []


def _files(repo: Repo, commit: str) -> list[str]:
    return repo.bare.names("ls-tree", "-r", "-z", "--name-only", commit)


def _changed(repo: Repo, old: str, new: str) -> dict[str, str]:
    """The path that each changed file has now, by the one that it had."""
    fields = iter(repo.bare.names("diff-tree", "-r", "-z", "-M", "--name-status", old, new))
    changed = {}
    for status in fields:
        path = next(fields).removeprefix(repo.prefix)
        changed[path] = next(fields).removeprefix(repo.prefix) if status.startswith("R") else path
    return changed
