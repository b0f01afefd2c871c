"""Without a sandbox, notices and undoes what an agent does to the state files.

Nightloop's own writes are mirrored to copies outside the project. While an unconfined command runs, any other
difference counts as that command's doing: there is no telling it from a person's edit.
"""

import filecmp
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nightloop.backlog import Backlog
from nightloop.state import run_lock
from nightloop.system import files

if TYPE_CHECKING:
    from nightloop.state.project import Project


class StateChanged(Exception):
    """A state file changed while an unconfined command ran."""


class Guard:
    def __init__(self, project: "Project") -> None:
        self._project = project
        self._copies = project.private / "trusted"
        self._alarms = self._copies / "alarms"  # exists while a command is watched; a line for each change seen
        self._protected = (
            project.config_file,
            project.backlog_file,
            project.archive_file,
            project.board_file,
            project.events_file,
            project.journal_file,
        )
        self._watchers = 0

    def reset(self) -> None:
        files.remove(self._copies)

    def unchecked_ticks(self) -> list[str]:
        """The tasks ticked since a run died with an unconfined command at work. Ask before `reset`."""
        copy = self._copies / self._project.backlog_file.name
        if not (self._alarms.exists() and copy.exists() and self._project.backlog_file.exists()):
            return []
        trusted = Backlog(copy.read_text("utf-8", "replace")).done_ids
        return [it.id for it in self._project.backlog().tasks.values() if it.state == "done" and it.id not in trusted]

    @contextmanager
    def watch(self) -> Iterator[None]:
        with self._project.lock():
            if not self._watchers:
                self._arm()
            self._watchers += 1
            seen = len(self._alarms.read_text())
        try:
            yield
        finally:
            with self._project.lock():  # which checks
                alarms = self._alarms.read_text()[seen:]
                self._watchers -= 1
                if not self._watchers:
                    self._alarms.unlink()
        if alarms:
            raise StateChanged(" ".join(alarms.splitlines()))

    def check(self) -> None:
        if self._watchers and not self._alarms.exists():  # the copies were deleted, so there is nothing to go by
            self._arm()
        if not self._watchers and not (self._alarms.exists() and run_lock.holder(self._project.state)):
            return
        for path in filter(self._differs, self._protected):
            copy = self._copies / path.name
            alarm = f"{path.name} changed while a command ran without the sandbox."
            if path == self._project.backlog_file and _keeps_the_rules(copy, path):
                self.trust(path)
            else:
                if os.path.lexists(path):
                    aside = path.rename(path.with_name(f"{path.name}.changed-{time.time_ns()}"))
                    alarm += f" It was put back; the changed one is {aside.name}."
                if copy.exists():
                    shutil.copy2(copy, path)
            files.append(self._alarms, alarm + "\n", sync=False)

    def trust(self, path: Path, appended: str = "") -> None:
        if path not in self._protected or not self._copies.exists():
            return
        copy = self._copies / path.name
        if not path.exists():
            copy.unlink(missing_ok=True)
        elif appended and copy.exists() and copy.stat().st_size + len(appended.encode()) == path.stat().st_size:
            files.append(copy, appended, sync=False)
            shutil.copystat(path, copy)
        else:
            shutil.copy2(path, copy)

    def _arm(self) -> None:
        self._copies.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in filter(self._differs, self._protected):
            self.trust(path)
        self._alarms.write_text("")

    def _differs(self, path: Path) -> bool:
        copy = self._copies / path.name
        with suppress(FileNotFoundError):
            return not filecmp.cmp(path, copy)
        return path.exists() or copy.exists()


def _keeps_the_rules(before: Path, after: Path) -> bool:
    """New tasks and new wording may stay. A tick, a lost task or a changed check may not."""
    if not (before.is_file() and after.is_file()):
        return False
    old, new = (Backlog(path.read_text("utf-8", "replace")) for path in (before, after))
    rules = {task.id: (task.files, task.verify) for task in new.tasks.values()}
    return old.done_ids == new.done_ids and all(rules.get(t.id) == (t.files, t.verify) for t in old.tasks.values())
