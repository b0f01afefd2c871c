"""Notices failures that come from outside their tasks, and takes them back."""

import re

from nightloop.backlog import Backlog
from nightloop.model.exceptions import Halt
from nightloop.state.event_log import Events
from nightloop.state.journal import RETRIED, Ending, Record
from nightloop.state.project import Project
from nightloop.system.diagnosis import outside_cause
from nightloop.system.text import one_line, some

_TASKS_THAT_STOP_A_RUN = 3


def signature(output: str) -> str:
    """The output without its timings."""
    return re.sub(r"\d+\.\d+|\d+ ?ms", "", output)


class CommonCause:
    def __init__(self, project: Project, events: Events, max_attempts: int) -> None:
        self.aside: dict[str, str] = {}  # task -> why this run tries it no more
        self._project, self._events = project, events
        self._max_attempts = max_attempts
        self._in_a_row: dict[str, dict[str, list[int]]] = {}  # cause -> task -> its fail counts, since the last pass
        self._outside: dict[tuple[str, str], list[int]] = {}  # a known cause is not disproved by another task's pass

    def note(self, record: Record, ending: Ending) -> Halt | None:
        """Call with the project locked. Returns a Halt when task after task fails for one reason."""
        if ending.outcome == "PASS":
            self._in_a_row.clear()
        if ending.outcome not in RETRIED:  # it is done or waits for the user, and a refund would reopen it
            for tasks in self._in_a_row.values():
                tasks.pop(record.task.id, None)
        if ending.outcome != "FAIL" or not ending.output.strip() or not record.listed:
            return None
        known = outside_cause(ending.output)
        tasks = self._in_a_row.setdefault(known or signature(ending.output), {})
        earlier = self._outside.setdefault((known, record.task.id), []) if known else []
        tasks.setdefault(record.task.id, earlier).append(ending.fail_count)
        # One failure proves little: the repair may cure it.
        stuck = [it for it, counts in tasks.items() if len(counts) > 1 or counts[0] >= self._max_attempts]
        cause = known or one_line(ending.output[-200:])
        if len(stuck) >= _TASKS_THAT_STOP_A_RUN:
            self._refund(tasks, cause)
            return self.halt()
        if known and record.task.id in stuck:
            self._refund({record.task.id: tasks[record.task.id]}, cause)
        return None

    def halt(self) -> Halt:
        causes = "; ".join(dict.fromkeys(self.aside.values()))
        return Halt(f"No failure is charged to task {some([*self.aside])}, since {causes}. Fix that and run again.")

    def _refund(self, tasks: dict[str, list[int]], cause: str) -> None:
        def refund(backlog: Backlog) -> Backlog:
            for task_id, (first, *_) in tasks.items():
                if task_id in backlog.tasks and not backlog.tasks[task_id].skipped:
                    backlog = backlog.reopen(task_id)
                    backlog = backlog.fail(task_id, first - 1, cause) if first > 1 else backlog
            return backlog

        self.aside |= dict.fromkeys(tasks, cause)
        self._project.edit_backlog(refund)
        self._events.emit("refund", tasks=list(tasks), reason=cause)
