"""Ends the claims of visible mode whose lease has run out, so that they hold no task back."""

import time
from contextlib import suppress
from pathlib import Path

from nightloop.attempt.context import Work
from nightloop.attempt.finish import settle
from nightloop.errors import UserError
from nightloop.landing import delivery
from nightloop.run.runtime import Night
from nightloop.state.journal import Ending, Record
from nightloop.system import files
from nightloop.system.git import GitError
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.tree import TooLarge

FIRST_WORKER = 100  # clear of the pool's numbers, which name ports and databases


def desk(night: Night, number: int) -> Path:
    """A claim's folder. It is inside the project, where the TUI's sandbox lets the agent write."""
    folder = night.project.state.resolve() / "work" / str(int(number))
    if any(path.is_symlink() for path in (folder.parent, folder.with_suffix(".lock"), folder, *folder.glob("*"))):
        raise UserError(f"{folder} is or holds a link, which could lead a reset to other files. Remove the link.")
    folder.parent.mkdir(exist_ok=True)
    return folder


def at_desk(night: Night, record: Record) -> Work:
    """Call it with the desk's lock held."""
    number = record.extra["desk"]
    return Work(night, record, Workspace(night.pool.site, desk(night, number), FIRST_WORKER + number))


def release_expired(night: Night) -> None:
    """Their edits are kept for the next attempt. One that is being submitted holds its lock, and is left alone."""
    with night.project.lock():
        pages = night.journal.read()
        for record in pages.records.values():
            landing = record.held or (record.commit and pages.moving)
            if record.owner == "claim" and not landing and record.extra["lease_until"] <= time.time():
                lock = desk(night, record.extra["desk"]).with_suffix(".lock")
                with suppress(BlockingIOError), files.locked(lock, wait=False):
                    _release(night, record)


def _release(night: Night, record: Record) -> None:
    if record.ending:
        delivery.settle_again(night, record, record.ending)
        return
    work = at_desk(night, record)
    if work.holds_edits():
        with suppress(TooLarge, GitError):
            work.save_edits()
    question = record.extra.get("question")
    reason = f"The agent asked: {question}" if question else "The claim expired."
    settle(night, record, Ending("VOID", reason, "claim", repair=record.snapshot if record.base else work.past.repair))
