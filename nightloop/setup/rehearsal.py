"""Tries set-up and the project check where a run would: in a sandboxed workspace."""

from typing import NamedTuple

from nightloop.checks.greenfield import has_nothing_to_check
from nightloop.checks.result import CheckResult
from nightloop.run.runtime import Runtime
from nightloop.system.git import Repo
from nightloop.system.machine_failures import likely_cause
from nightloop.system.text import excerpt, plain
from nightloop.system.workspace.dependencies import SetupFailed


class Rehearsal(NamedTuple):
    ok: bool
    text: str
    red: CheckResult | None = None  # The check's failure, if that is the trouble.


def rehearse(runtime: Runtime) -> Rehearsal:
    tip, command = runtime.delivery.destination.tip(), runtime.settings.check
    try:
        with runtime.pool.take() as workspace:
            workspace.prepare(tip)
            red = runtime.project_check.rehearse(workspace, tip)
    except SetupFailed as error:
        return _failure(runtime.repo, str(error), error.output, "Fix that, or set LOOP_SETUP to a command that works.")
    tasks = runtime.project.backlog_or_empty().tasks.values()
    if red and not has_nothing_to_check(runtime.repo, tip, tasks or None, red):
        fix = f"{red.advice} Fix that or LOOP_CHECK, or pass --allow-red to `run`.".lstrip()
        what = f"The project check `{command}` {red.problem} in a workspace."
        return _failure(runtime.repo, what, red.output, fix)._replace(red=red)
    if not command:
        text = "A workspace can be set up. With no LOOP_CHECK, the only tests are each task's own verify."
    elif red:
        text = f"There is no code yet. The project check `{command}` will gate from its first green."
    else:
        text = f"The project check `{command}` passes in a workspace."
    return Rehearsal(True, "\n".join([text, *runtime.project_check.remarks()]))


def rehearse_named(runtime: Runtime) -> dict[str, CheckResult]:
    """Call it after `rehearse`, which settles the conditions, and reports a set-up that fails."""
    try:
        with runtime.pool.take() as workspace:
            return runtime.project_check.named.rehearse(workspace, runtime.delivery.destination.tip())
    except SetupFailed:
        return {}


def _failure(repo: Repo, what: str, output: str, fix: str) -> Rehearsal:
    quoted = [f"  | {line}" for line in plain(excerpt(output, 1500)).rstrip().splitlines()]
    return Rehearsal(False, "\n".join(filter(None, [what, *quoted, likely_cause(output, repo), fix])))
