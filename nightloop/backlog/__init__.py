"""The task list and its edits. Standard library only, since `backlog_manager.py` runs from a fresh clone."""

from nightloop.backlog.compaction import ARCHIVE_TITLE
from nightloop.backlog.document import Backlog, load
from nightloop.backlog.lint_rules import Problem, lint
from nightloop.backlog.task import NewTask, Task

__all__ = ["ARCHIVE_TITLE", "Backlog", "NewTask", "Problem", "Task", "lint", "load"]
