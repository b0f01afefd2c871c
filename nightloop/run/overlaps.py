"""Whether a task may start beside others that have some of the same Files.

Most such changes merge by themselves. One that does not costs model calls, so a run takes that risk only while it pays.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from nightloop.backlog.scope import covers, overlap
from nightloop.backlog.task import Task
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import Ending, Outcome
from nightloop.state import task_history
from nightloop.state.project import Project
from nightloop.system import merging
from nightloop.system.check_files import CommitFiles
from nightloop.system.git import Repo

_LANDINGS_PER_CLASH = 5  # A clash repeats at most two of a task's four calls, so this keeps the extra calls to a tenth.
_NUMBERED = re.compile(r"(^|/)([A-Za-z]{0,4}[-_]?\d{3,}|[A-Z]?\d+(?=_))[-_.]")  # 0007_users.sql, V2__a, adr-003-b
_SUGGESTS_NUMBERS = re.compile(r"migrat|alembic|\[0-9\]|(^|/)V?\d*[*?]+_", re.I)


class Overlaps:
    def __init__(self, project: Project, repo: Repo, tip: Callable[[], str], jobs: int) -> None:
        self._project, self._repo, self._tip, self._jobs = project, repo, tip, jobs
        self._landings = self._clashes = 0
        self._contested: dict[str, frozenset[str]] = {}  # By task id: the paths in which it conflicted in this run.
        self._numbered_files = lru_cache(maxsize=1)(self._list_numbered_files)

    def note(self, attempt: Attempt, ending: Ending) -> None:
        self._landings += ending.outcome is Outcome.PASS
        self._clashes += ending.outcome is Outcome.CLASH or bool(ending.conflicts)
        if ending.conflicts:
            self._contested[attempt.task.id] = self._contested.get(attempt.task.id, frozenset()).union(ending.conflicts)

    def paths_of(self, task: Task) -> list[str]:
        """Its change may reach beyond its Files, for the critic to allow. A conflict shows where."""
        return [*task.files, *self._contested.get(task.id, ())]

    def allow(self, task: Task, others: Sequence[Task]) -> bool:
        """`others` are the open tasks whose Files overlap its own."""
        contested = [path for paths in self._contested.values() for path in paths if covers(self.paths_of(task), path)]
        if any(covers(self.paths_of(other), path) for path in contested for other in others):
            return False
        risky = [other for other in others if overlap(_without_lists(task), _without_lists(other))]
        if not risky:
            return True
        if len(risky) >= self._jobs or self._clashes * _LANDINGS_PER_CLASH > self._landings:
            return False
        if any(self._could_take_one_number(task, other) for other in risky):
            return False
        # A second clash would be charged.
        return not any(task_history.of(self._project, it).ended(Outcome.CLASH) for it in (task, *risky))

    def _could_take_one_number(self, task: Task, other: Task) -> bool:
        """Two new migrations with the same number merge cleanly, and are still wrong."""
        shared = [entry for entry in task.files if overlap([entry], other.files)]
        shared += [entry for entry in other.files if overlap([entry], task.files)]
        wide = [entry for entry in shared if re.search(r"[*?{]|(^|/)[^./]*$", entry)]  # Globs and folders.
        if any(map(_SUGGESTS_NUMBERS.search, wide)):
            return True
        numbered = self._numbered_files(self._tip()) if wide else []
        folders = {posixpath.dirname(path) for path in numbered if covers(wide, path)}
        return any(overlap([folder], task.files) and overlap([folder], other.files) for folder in folders)

    def _list_numbered_files(self, tip: str) -> list[str]:
        return list(filter(_NUMBERED.search, CommitFiles(self._repo, tip).modes))


def _without_lists(task: Task) -> list[str]:
    return [entry for entry in task.files if not merging.is_list(entry)]
