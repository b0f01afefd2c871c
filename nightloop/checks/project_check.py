"""The project check: green before the run starts, and green on each tree that the branch moves to."""

import re

from nightloop.checks.runner import Ran, failure
from nightloop.errors import UserError
from nightloop.run.runtime import Night
from nightloop.system.diagnosis import likely_cause
from nightloop.system.text import excerpt
from nightloop.system.workspace import Workspace

_NOT_CODE = re.compile(
    r"\.(md|markdown|txt|rst|adoc|org|pdf|docx?|png|jpe?g|gif|svg|jsonl?|ya?ml)$|(^|/)(\.|LICEN[CS]E|README)", re.I
)


def has_code(night: Night, commit: str) -> bool:
    paths = night.repo.git.names("ls-tree", "-r", "-z", "--name-only", commit, "--", f"./{night.repo.prefix}")
    return not all(map(_NOT_CODE.search, paths))


def run(night: Night, workspace: Workspace, commit: str) -> Ran | None:
    """The failure, if any. Its first pass sets the timeout for the rest."""
    if not night.settings.check:
        return None
    timeout = night.check_timeout or night.settings.stage_timeout
    results = night.verifier.run(workspace, commit, [[night.settings.check]], timeout)
    if not failure(results) and not night.check_timeout:
        night.check_timeout = max(night.settings.verify_timeout, 3 * results[0].seconds)
    return failure(results)


def at_start(night: Night, *, allow_red: bool) -> None:
    tip = night.destination.tip()
    with night.pool.take() as workspace:
        workspace.prepare(tip)
        if not night.settings.check:
            return
        with night.events.stage("check"):
            red = run(night, workspace, tip) and run(night, workspace, tip)  # twice, so that a flake costs no night
    with night.journal.edit() as pages:
        if red and not (allow_red or pages.check_awaits_green or not has_code(night, tip)):
            raise UserError(
                f"The project check is red before any task: `{red.command}` {red.problem}.\n"
                f"{excerpt(red.output, 2000).rstrip()}\n"
                f"{likely_cause(red.output, night.repo)}\n"
                "Fix that, or pass --allow-red to have it gate from its first green."
            )
        pages.check_awaits_green = bool(red)
    if red:
        night.notice("The project check is red. It will gate from its first green.")
