"""Puts right what a killed run left behind. Called with the run lock held."""

from contextlib import suppress
from functools import reduce
from pathlib import Path

from nightloop.attempt.context import Work
from nightloop.backlog import Backlog
from nightloop.landing import delivery
from nightloop.run.runtime import Night
from nightloop.state.journal import Record
from nightloop.system import files, reaper
from nightloop.system.git import GitError
from nightloop.system.text import some
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.pool import unsaved
from nightloop.system.workspace.tree import TooLarge


def recover(night: Night, dead_token: str, unchecked_ticks: list[str]) -> None:
    if unchecked_ticks:
        night.project.edit_backlog(lambda backlog: reduce(Backlog.reopen, unchecked_ticks, backlog))
        night.notice(f"Reopened task {some(unchecked_ticks)}: the tick may be an agent's. If it was yours, tick again.")
    if dead_token:
        reaper.clear_after(dead_token)
        night.notice("The last run did not end cleanly. Going on from its journal.")
        with night.project.lock():
            for path in (
                *night.project.state.glob(".*.tmp"),
                *night.project.state.glob("*/.*.tmp"),  # no deeper: the workspaces of claims are there
                *(night.repo.common_dir / night.repo.refs).rglob("*.lock"),
            ):
                path.unlink()
    with delivery.exclusive(night):
        for record in night.journal.records():
            if record.ending:
                delivery.settle_again(night, record, record.ending)
            elif record.owner != "claim":  # that agent may be at work now
                _salvage(night, record)
    for folder in night.pool.folder.glob("w*/"):
        unsaved(folder).unlink(missing_ok=True)


def _salvage(night: Night, record: Record) -> None:
    """Takes an interrupted implementer's edits from its workspace. Without them, the implementer runs again."""
    if not all(night.repo.resolve(f"{commit}^0") for commit in (record.base, record.snapshot) if commit):
        night.journal.close(record)  # git has lost its commits, so the task starts afresh
        return
    if not record.workspace:
        return
    folder = Path(record.workspace)
    if unsaved(folder).exists() and (folder / "tree").is_dir() and (folder / "index").exists():
        with files.locked(folder.with_suffix(".lock")), suppress(TooLarge, GitError):
            work = Work(night, record, Workspace(night.pool.site, folder, 0))
            if work.holds_edits():
                work.save_edits()
                return
    record.finished = [step for step in record.finished if step != "implement"]
    record.workspace = ""
    night.journal.save(record)
