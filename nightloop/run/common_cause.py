"""Notices when task after task fails for one outside reason, and takes those failures back."""

import re

from nightloop.backlog import Backlog
from nightloop.run.stops import Halt
from nightloop.state.events import Events
from nightloop.state.journal import Ending, Record
from nightloop.state.project import Project
from nightloop.system.diagnosis import outside_cause
from nightloop.system.text import one_line


class CommonCause:
    def __init__(self, project: Project, events: Events, max_attempts: int) -> None:
        self._project, self._events = project, events
        self._max_attempts = max_attempts
        self._failed: dict[str, dict[str, list[int]]] = {}  # cause -> task -> its fail counts with that cause

    def note(self, record: Record, ending: Ending) -> Halt | None:
        """Call with the project locked."""
        if ending.outcome == "PASS":
            self._failed.clear()
        if ending.outcome != "FAIL" or not ending.output.strip() or not record.listed:
            return None
        known = outside_cause(ending.output)
        tasks = self._failed.setdefault(known or re.sub(r"\d+\.\d+", "", ending.output), {})
        tasks.setdefault(record.task.id, []).append(ending.fail_count)
        # One failure proves little: the repair may cure it.
        stuck = sum(len(counts) > 1 or counts[0] >= self._max_attempts for counts in tasks.values())
        if stuck < (2 if known else 3):
            return None
        cause = known or one_line(ending.output[-200:])

        def refund(backlog: Backlog) -> Backlog:
            for task_id, counts in tasks.items():
                if task_id in backlog.tasks:
                    count = counts[0] - 1
                    backlog = backlog.reopen(task_id)
                    backlog = backlog.fail(task_id, count, cause, "") if count else backlog
            return backlog

        self._project.edit_backlog(refund)
        self._events.emit("refund", tasks=list(tasks), reason=cause)
        return Halt(
            f"Tasks {', '.join(tasks)} fail for one reason, so none is charged: {cause}. Fix that and run again."
        )
