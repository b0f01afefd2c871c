"""The GitHub issue that a task was imported from."""

import re

from nightloop.backlog import Backlog, Task
from nightloop.system.git import Repo

_SOURCE = re.compile(r"https?://[^/\s]+/(?P<repository>[\w.-]+/[\w.-]+)/issues/(?P<number>[0-9]+)")
_HOSTED = re.compile(r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]+:)(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/?")


def number(task: Task) -> str:
    """Empty if the task came from anywhere else."""
    source = _SOURCE.fullmatch(task.source)
    return source["number"] if source else ""


def closing_line(repo: Repo, task: Task, backlog: Backlog) -> str:
    """Empty if there is no issue. Of the parts of a task that was split, only the last closes it."""
    source = _SOURCE.fullmatch(task.source)
    parts = [other.id for other in backlog.tasks.values() if other.source == task.source]
    if not source or task.id in parts[:-1]:
        return ""
    urls = (url for name, url in repo.config.items() if re.fullmatch(r"remote\..+\.url", name))
    remotes = {match["repository"].lower() for match in map(_HOSTED.fullmatch, urls) if match}
    # A bare number would close this repository's issue of that number.
    is_elsewhere = remotes and source["repository"].lower() not in remotes
    return f"Closes {source['repository'] if is_elsewhere else ''}#{source['number']}"
