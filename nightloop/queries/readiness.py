"""Is it done, and is it ready? The one answer, from the backlog, the events, the journal and git together.

The backlog alone cannot tell. It goes on saying "done" after the user has reverted the commit, and it says "pending"
again when an editor saves a copy from before the task landed.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from nightloop.backlog import Backlog, Task
from nightloop.errors import UserError
from nightloop.model.attempt import Attempt
from nightloop.model.identity import TaskEdit
from nightloop.model.landed_location import Location, Place
from nightloop.queries import attempt_matching, held_work
from nightloop.queries.attempt_log import AttemptLog, LoggedAttempt
from nightloop.queries.landed import LandedChanges, Whereabouts
from nightloop.state import run_lock
from nightloop.state.journal import Journal
from nightloop.state.project import Project
lazy from nightloop.system.git import Repo

_HERE = Location(Place.HERE)


class Doubt(Struct):
    """A task that landed and is not done all the same. It waits for the user's `retry`, `skip` or `accept`."""

    landing: LoggedAttempt
    location: Location
    was_reopened: bool = False

    @property
    def reason(self) -> str:
        landed = f"It landed as {self.landing.commit[:7]}" if self.landing.commit else "It landed"
        if self.was_reopened:
            return f"{landed}, and you took that back. An older copy of backlog.md now lists it as done again."
        if self.location.place is Place.REVERTED:
            return f"{landed}, and {self.location.commit[:7]} reverted it."
        if self.location.place is Place.GONE:
            return f"{landed}, and no branch has that change any more."
        return f"{landed}, but the backlog now lists it as open, with different wording."


class Readiness:
    """The state of every task at one moment."""

    def __init__(self, project: Project, log: AttemptLog, found: Whereabouts, open_attempts: list[Attempt]) -> None:
        self._project, self._locations = project, found.locations
        self.log = log
        self.branch = found.branch
        self.open_attempts = open_attempts
        self.backlog = project.backlog_or_empty()
        self.doubts: dict[str, Doubt] = {}
        self.elsewhere: dict[str, str] = {}  # Done tasks whose change only another branch has, with that branch.
        self.unticked: list[str] = []  # Done tasks that the backlog lists as open.
        self._follow_git()
        self._notice_stale_ticks()
        self.done = self.backlog.done_ids.union(self.unticked).difference(self.doubts)

    def location(self, landing: LoggedAttempt) -> Location:
        """Work that landed uncommitted is in the user's files, where git cannot follow it."""
        return self._locations.get(landing.key, _HERE)

    def task(self, task_id: str) -> Task | None:
        """From the backlog, or from the archive once it has been ticked."""
        if task_id in self.backlog.tasks:
            return self.backlog.tasks[task_id]
        return self.archive.tasks.get(task_id) if task_id in self.backlog.indexed else None

    def landing(self, task_id: str) -> LoggedAttempt | None:
        """The attempt that landed this task, as opposed to an earlier task that had its id."""
        landing = self.log.landing(task_id)
        if not landing or not (task_id in self.backlog.tasks or task_id in self.backlog.indexed):
            return None
        task = self.task(task_id)
        return landing if not task or attempt_matching.belongs_to(self._project, landing, task) else None

    @cached_property
    def archive(self) -> Backlog:
        return self._project.archive()

    @cached_property
    def available(self) -> frozenset[str]:
        """The tasks that others may build on: the branch holds their changes, or will once held work is delivered."""
        held = [it.task for it in held_work.deliverable(self._project, self.open_attempts, self.branch)]
        candidates = self.done.union(task.id for task in held)
        missing = {*self.doubts, *self.elsewhere, *self.log.unfinished_undos}
        missing |= {task.id for task in held if not candidates.issuperset(task.depends)}
        if not missing:
            return candidates
        # Whatever was built on a missing change is no foundation either, however many tasks lie between.
        dependants = defaultdict(list)
        for task in filter(None, map(self.task, candidates)):
            for dependency in task.depends:
                dependants[dependency].append(task.id)
        queue = list(missing)
        while queue:
            new = set(dependants[queue.pop()]) - missing
            missing |= new
            queue += new
        return candidates - missing

    def waits_on(self, task: Task) -> list[str]:
        return [dependency for dependency in task.depends if dependency not in self.available]

    def ready(self, *, longest_chain_first: bool = False) -> list[Task]:
        """The pending tasks that wait for nothing, in file order. Some may have an open attempt already."""
        not_pending = {*self.done, *self.doubts, *(it.task.id for it in self.open_attempts if it.held)}
        tasks = [task for task in self.backlog.runnable(self.available) if task.id not in not_pending]
        if longest_chain_first:
            pending = {task.id: task for task in self.backlog.tasks.values() if task.state == "pending"}
            if len(tasks) < len(pending):
                lengths = _chain_lengths(pending)
                tasks.sort(key=lambda task: -lengths[task.id])
        return tasks

    def unfinished(self) -> list[str]:
        """The ids of the tasks that are neither done nor skipped."""
        listed = [task.id for task in self.backlog.tasks.values() if task.id not in self.done and not task.skipped]
        return list(dict.fromkeys([*self.doubts, *listed]))

    def _follow_git(self) -> None:
        """Finds the landed tasks about which the backlog and git disagree."""
        for landing in self.log.landings:
            task_id, location = landing.task_id, self.location(landing)
            is_ticked = task_id in self.backlog.done_ids
            if (is_ticked and (location.is_here or landing.waived)) or self.landing(task_id) is not landing:
                continue
            if location.is_lost or not (is_ticked or self._reads_as_it_landed(landing)):
                self.doubts[task_id] = Doubt(landing, location)
                continue
            if not is_ticked:
                self.unticked.append(task_id)
            if location.place is Place.ELSEWHERE:
                self.elsewhere[task_id] = location.branch

    def _reads_as_it_landed(self, landing: LoggedAttempt) -> bool:
        """The title must be one that the task has had. One letter tells a GET handler from a SET handler."""
        task = self.backlog.tasks[landing.task_id]
        titles = {title for it in self.log.by_task[task.id] for title in (it.title, it.first.get("task_name"))}
        edit = attempt_matching.edit_since(self._project, landing, task)
        return edit is TaskEdit.NONE or (edit is TaskEdit.MINOR and task.title in titles)

    def _notice_stale_ticks(self) -> None:
        """Finds the tasks that an editor has listed as done again, by saving a copy from before they were undone.

        The user may also have ticked one by hand. Then it has gone to the archive once more than it has landed.
        """
        for task_id, landing in self.log.reopened.items():
            if task_id in self.backlog.indexed and task_id not in self.backlog.tasks:
                times_landed = sum(other.task_id == task_id for other in self.log.landings)
                times_archived = sum(task.id == task_id for _, _, task in self.archive.blocks if task)
                if times_archived <= times_landed:
                    self.doubts[task_id] = Doubt(landing, Location(Place.GONE), was_reopened=True)


class TaskTracker:
    """Gives the current Readiness. It remembers what it has read, so that a run can ask again and again."""

    def __init__(
        self, project: Project, branch: str = "", repo: Repo | None = None, *, stage_starts: bool = False
    ) -> None:
        """With no `branch`, it looks from the branch of the run that is going, or else from the checked-out one."""
        self._project, self._branch = project, branch
        self.log = AttemptLog(project, stage_starts=stage_starts)
        self.landed = LandedChanges(project, repo)

    def readiness(self) -> Readiness:
        open_attempts = Journal(self._project).attempts()
        self.log.refresh()
        found = Whereabouts(self._branch or self._branch_of_live_run())
        if self.log.landings or any(attempt.held for attempt in open_attempts):
            try:
                found = self.landed.locate(self.log.landings, found.branch)
            except UserError:
                if self._branch:
                    raise
                # A view of a folder that git cannot read still shows what the backlog says.
        return Readiness(self._project, self.log, found, open_attempts)

    def _branch_of_live_run(self) -> str:
        run = self.log.last_run
        return run.branch if run and not run.end and run_lock.holder(self._project.state) else ""


def _chain_lengths(pending: Mapping[str, Task]) -> dict[str, int]:
    """For each task, the length of the longest chain of tasks that wait on it."""
    dependants_left: dict[str, int] = defaultdict(int)
    for task in pending.values():
        for dependency in task.depends:
            dependants_left[dependency] += 1
    lengths: dict[str, int] = defaultdict(int)
    queue = [task_id for task_id in pending if not dependants_left[task_id]]
    while queue:
        task_id = queue.pop()
        for dependency in pending[task_id].depends:
            lengths[dependency] = max(lengths[dependency], lengths[task_id] + 1)
            dependants_left[dependency] -= 1
            if not dependants_left[dependency] and dependency in pending:
                queue.append(dependency)
    return lengths
