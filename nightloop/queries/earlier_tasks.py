"""Which of the night's earlier tasks changed the files that a new change touches."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nightloop.model.attempt import Attempt
from nightloop.model.events import time_of
from nightloop.queries.attempt_log import NIGHT_LENGTH, AttemptLog
from nightloop.state import task_history
from nightloop.state.project import Project
from nightloop.system.git import Repo


class EarlierTask(NamedTuple):
    id: str
    verify: tuple[str, ...]
    commit: str


def of_the_night(project: Project, repo: Repo, log: AttemptLog, held: Sequence[Attempt]) -> list[EarlierTask]:
    """What has landed, and then the held work, oldest first. A night can span runs, so it is told by the clock."""
    since, tasks = time.time() - NIGHT_LENGTH, []
    for landing in log.refresh().landings:
        if time_of(landing.end) < since or landing.superseded:
            continue
        history = task_history.load(project, landing.task_id)
        # After a rebase, git may have collected the commit. The attempt's snapshot holds the same change.
        commit = repo.resolve(f"{landing.end['commit_hash']}^0") or repo.pinned(f"attempts/{landing.id}")
        if commit:
            verify = history.verify if history.last_key == landing.key else []  # Another task may have the id now.
            tasks.append(EarlierTask(landing.task_id, tuple(verify), commit))
    return [*tasks, *(EarlierTask(attempt.task.id, attempt.task.verify, attempt.commit) for attempt in held)]


def touched_by(repo: Repo, commits: Collection[str], earlier: Sequence[EarlierTask]) -> list[EarlierTask]:
    """Those that changed a file that `commits` change, under whatever name it had then."""
    if not earlier:
        return []
    changes = _changed_files(repo, {*commits, *(task.commit for task in earlier)})
    paths = {path for commit in commits for names in changes[commit] for path in names}
    found = []
    for task in reversed(earlier):
        if shared := [names for names in changes[task.commit] if paths.intersection(names)]:
            paths.update(*shared)
            found.append(task)
    return found[::-1]


def _changed_files(repo: Repo, commits: Collection[str]) -> dict[str, list[list[str]]]:
    """By commit: the name of each file that it changed, or both names of one that it renamed."""
    changes: dict[str, list[list[str]]] = {commit: [] for commit in commits}
    options = ("--stdin", "-r", "-z", "-M", "--name-status", "--ignore-submodules=none")
    fields = iter(repo.bare.names("diff-tree", *options, stdin="".join(f"{commit}\n" for commit in commits)))
    for field in fields:
        if field in changes:
            files = changes[field]
        else:
            files.append([next(fields), next(fields)] if field.startswith("R") else [next(fields)])
    return changes
