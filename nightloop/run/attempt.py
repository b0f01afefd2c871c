"""One attempt, from claim to landing. Each step is journalled, so a later run goes on at the next one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from nightloop.run import judging, making
from nightloop.run.landing import Lane
from nightloop.run.settle import settle
from nightloop.run.stops import Ended
from nightloop.run.work import Work
from nightloop.state.guard import StateChanged
from nightloop.system.workspace.pool import unsaved
from nightloop.system.workspace.tree import TooLarge

Step = Callable[[Work], None]

OPENING = (making.begin, judging.baseline)
MAKING = (making.plan, making.review_plan, making.implement)
JUDGING = (making.snapshot, judging.gate, judging.commit_hooks, judging.verify, judging.review)
_FREE = (making.begin, making.snapshot, judging.gate, judging.commit_hooks)  # to repeat, so not worth a synced write


def attempt(work: Work, lane: Lane, steps: Sequence[Step] = (*OPENING, *MAKING, *JUDGING)) -> None:
    if advance(work, steps):
        lane.land([work.record], work.workspace)


def advance(work: Work, steps: Sequence[Step]) -> bool:
    """Takes the steps that are left. At the first no, settles the attempt and returns False."""
    record = work.record
    try:
        for step in steps:
            if step.__name__ not in record.finished:
                step(work)
                record.finished.append(step.__name__)
                if step not in _FREE:
                    work.night.journal.save(record)
        return True
    except Ended as ended:
        ending = ended.ending
    except StateChanged as changed:
        # The first time, it may have been a neighbour or the user. After that the task runs alone.
        ending = Ended("FAIL" if work.past.saw("VOID", "state_files") else "VOID", str(changed), "state_files").ending
    except BaseException:
        if work.holds_edits():
            with suppress(TooLarge):  # they stay in the workspace
                work.save_edits()
        raise
    unsaved(work.workspace.folder).unlink(missing_ok=True)
    settle(work.night, record, ending)
    return False
