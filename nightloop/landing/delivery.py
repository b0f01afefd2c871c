"""The commit point. Everything here holds the landing lock, which excludes other processes too."""

from collections.abc import Iterator
from contextlib import contextmanager

from nightloop.attempt.finish import settle
from nightloop.landing.destinations import Branch, WorkingTree
from nightloop.queries import held_work
from nightloop.run.runtime import Night
from nightloop.state import event_log
from nightloop.state.journal import Ending, Record
from nightloop.system import files, reaper


def deliver(night: Night, batch: list[Record], tip: str) -> bool:
    """Moves the destination to the batch's last commit, or holds the batch. False if `tip` is out of date."""
    with exclusive(night):
        old, waiting, _ = held_work.split(night)
        still_open = night.journal.read().records
        wanted = all(record.loop in still_open and not held_work.withdrawn(night, record) for record in batch)
        needed = {task_id for record in batch for task_id in record.task.depends}
        needed -= {record.task.id for record in (*waiting, *batch)}
        if needed and not needed <= night.project.backlog().done_ids:  # one was undone meanwhile
            return False
        if not wanted or tip != (waiting[-1].commit if waiting else old):
            return False
        records = [*waiting, *batch]
        if not records:
            return True
        obstacle = move(night, old, records[-1].commit, batch)
        if obstacle and night.destination.tip() != old:
            return False
        if obstacle:
            _hold(night, records, obstacle)
            return True
        for record in records:
            settle(night, record, Ending("PASS", stage="landing"))
        if any(record.held for record in records):
            night.repo.pin("held", "")
        return True


def move(night: Night, old: str, new: str, records: list[Record]) -> str:
    """`destination.move`, journalled. Call it inside `exclusive`."""
    if obstacle := night.destination.obstacle(old, new):
        return obstacle
    with night.journal.edit() as pages:
        pages.records |= {record.loop: record for record in records}
        kind = "branch" if night.settings.commit_on_pass else "files"
        pages.moving = {"kind": kind, "branch": night.branch, "old": old, "new": new, "token": reaper.TOKEN}
    return night.destination.move(old, new)


@contextmanager
def exclusive(night: Night) -> Iterator[None]:
    """Takes the landing lock, and first finishes what an earlier holder died in."""
    with files.locked(night.project.state / "landing.lock"):
        if night.journal.read().moving:
            _finish_move(night)
        yield
        if night.journal.read().moving:
            with night.journal.edit() as pages:
                pages.moving = {}


def settle_again(night: Night, record: Record, ending: Ending) -> None:
    """For an attempt that a dead process may have settled all but the last of."""
    if any(event["event"] == "decision" for event in event_log.read(night.project, containing=record.key)):
        night.journal.close(record)
    else:
        settle(night, record, ending)


def _finish_move(night: Night) -> None:
    moving = night.journal.read().moving
    if moving["token"] != reaper.TOKEN:
        reaper.clear_after(moving["token"])
    destination = (Branch if moving["kind"] == "branch" else WorkingTree)(night.repo, moving["branch"])
    if night.repo.resolve(destination.ref):
        destination.finish(moving["old"], moving["new"])
    for record in sorted(night.journal.records(), key=lambda record: record.commit == moving["new"]):
        if record.commit and (commit := destination.find(record.key, moving["old"])):
            record.commit = commit
            settle_again(night, record, Ending("PASS", stage="landing"))
    with night.journal.edit() as pages:
        pages.moving = {}


def _hold(night: Night, records: list[Record], obstacle: str) -> None:
    night.repo.pin("held", records[-1].commit)
    reason = f"It passed, and waits on {night.repo.refs}held: {obstacle}."
    news = [record for record in records if record.held != reason]
    for record in records:
        record.held = reason
    night.journal.save(*records)
    for record in news:
        night.events.emit("held", **record.labels, reason=reason)
