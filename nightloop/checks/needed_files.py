"""Tests whether a verify that complains of an uncommitted file really needs it.

The user's own file may hold secrets, and is never used. An empty one takes its place.
"""

import os

from nightloop.backlog.scope import covers
from nightloop.backlog.task import Task
from nightloop.checks.result import failure, without_timings
from nightloop.checks.runner import CheckRunner
from nightloop.system import reaper
from nightloop.system.change import in_project
from nightloop.system.git import Git, Repo
from nightloop.system.machine_failures import missing_file
from nightloop.system.workspace import Workspace


def of(task: Task, commit: str, output: str, workspace: Workspace, runner: CheckRunner, *, must_pass: bool) -> str:
    """The file for want of which the task's verify printed `output` on `commit`, or else an empty string.

    Without `must_pass`, it is enough that verify fails in another way once the file is there.
    """
    repo = workspace.repo
    path = missing_file(output, repo)
    if not path or not (repo.top / path).is_file() or covers(task.files, in_project(repo, path)):
        return ""
    failed = failure(runner.run(workspace, _with_empty_file(repo, commit, path), [task.verify]))
    # A mere warning goes away, and leaves the rest as it was.
    is_otherwise = failed and _apart_from(path, failed.output) != _apart_from(path, output)
    return path if not failed or (is_otherwise and not must_pass) else ""


def _with_empty_file(repo: Repo, commit: str, path: str) -> str:
    with reaper.scratch() as folder:
        git = Git(repo.top, {"GIT_INDEX_FILE": str(folder / "index")}, ("core.splitIndex=false",))
        git("read-tree", commit)
        git("update-index", "--add", "--replace", "--cacheinfo", "100644", git("hash-object", "-w", os.devnull), path)
        return repo.commit(git("write-tree"), commit, "Probe")


def _apart_from(path: str, output: str) -> list[str]:
    return [line for line in without_timings(output).splitlines() if line and os.path.basename(path) not in line]
