"""One attempt, from claim to landing. Each step is journalled, so a later run goes on at the next one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from nightloop.attempt import agent_steps, check_steps
from nightloop.attempt.context import Work
from nightloop.attempt.finish import settle
from nightloop.landing.queue import MergeQueue
from nightloop.model.exceptions import Ended
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.workspace.pool import unsaved
from nightloop.system.workspace.tree import TooLarge

Step = Callable[[Work], None]

OPENING = (agent_steps.begin, check_steps.baseline)
MAKING = (agent_steps.plan, agent_steps.review_plan, agent_steps.implement)
JUDGING = (agent_steps.snapshot, check_steps.gate, check_steps.commit_hooks, check_steps.verify, check_steps.review)
_FREE = (
    agent_steps.begin,
    agent_steps.snapshot,
    check_steps.gate,
    check_steps.commit_hooks,
)


def attempt(work: Work, lane: MergeQueue, steps: Sequence[Step] = (*OPENING, *MAKING, *JUDGING)) -> None:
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
