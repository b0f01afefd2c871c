"""Without a sandbox, notices and undoes what an agent does to the state files.

Nightloop's own writes are repeated on trusted copies outside the project. While an unconfined command runs, any other
difference between a file and its copy is taken for that command's doing, since a person's edit would look the same.
"""

import filecmp
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from nightloop.backlog import Backlog
from nightloop.state import run_lock
from nightloop.system import files


class StateChanged(Exception):
    """A state file changed while an unconfined command ran."""


class TamperGuard:
    def __init__(
        self, backlog_file: Path, others: Sequence[Path], copies: Path, lock: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`lock` is the project's lock, which calls `check` each time that it is taken."""
        self._backlog_file, self._protected = backlog_file, (backlog_file, *others)
        self._copies, self._lock = copies, lock
        self._alarms = copies / "alarms"  # It exists while a command is watched, and has a line for each change seen.
        self._watchers = 0

    def reset(self) -> None:
        files.remove(self._copies)

    def unchecked_ticks(self) -> list[str]:
        """The tasks that were ticked after a run died with an unconfined command at work. Ask before `reset`."""
        copy = self._copies / self._backlog_file.name
        if not (self._alarms.exists() and copy.exists() and self._backlog_file.exists()):
            return []
        trusted, current = _backlog(copy), _backlog(self._backlog_file)
        return [task.id for task in current.tasks.values() if task.state == "done" and task.id not in trusted.done_ids]

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Wraps one unconfined command. Raises StateChanged if a state file changed while it ran."""
        with self._lock():
            if not self._watchers:
                self._start_watching()
            self._watchers += 1
            seen = len(self._alarms.read_text())
        try:
            yield
        finally:
            with self._lock():
                alarms = self._alarms.read_text()[seen:]
                self._watchers -= 1
                if not self._watchers:
                    self._alarms.unlink()
        if alarms:
            raise StateChanged(" ".join(alarms.splitlines()))

    def check(self) -> None:
        """Puts back the files that differ from their copies, if a command is being watched by any process."""
        if self._watchers and not self._alarms.exists():  # Someone deleted the copies, so start again from now.
            self._start_watching()
        if not self._watchers and not (self._alarms.exists() and run_lock.holder(self._backlog_file.parent)):
            return
        for path in filter(self._differs, self._protected):
            copy = self._copies / path.name
            alarm = f"{path.name} changed while a command ran without the sandbox."
            if path == self._backlog_file and _is_harmless_edit(copy, path):
                self.trust(path)
            else:
                if os.path.lexists(path):
                    aside = path.rename(path.with_name(f"{path.name}.changed-{time.time_ns()}"))
                    alarm += f" It was put back; the changed one is {aside.name}."
                if copy.exists():
                    files.update_copy(copy, path)
            files.append(self._alarms, alarm + "\n", sync=False)

    def trust(self, path: Path, appended: str = "") -> None:
        """Call it after Nightloop itself has written the file."""
        if path not in self._protected or not self._copies.exists():
            return
        if path.exists():
            files.update_copy(path, self._copies / path.name, appended)
        else:
            (self._copies / path.name).unlink(missing_ok=True)

    def _start_watching(self) -> None:
        self._copies.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in filter(self._differs, self._protected):
            self.trust(path)
        self._alarms.write_text("")

    def _differs(self, path: Path) -> bool:
        copy = self._copies / path.name
        with suppress(FileNotFoundError):
            return not filecmp.cmp(path, copy)
        return path.exists() or copy.exists()


def _backlog(path: Path) -> Backlog:
    return Backlog(path.read_text("utf-8", "replace"))


def _is_harmless_edit(before: Path, after: Path) -> bool:
    """New tasks and new wording may stay. A tick, a lost task, or a change to Files or Verify may not."""
    if not (before.is_file() and after.is_file()):
        return False
    old, new = _backlog(before), _backlog(after)
    rules = {task.id: (task.files, task.verify) for task in new.tasks.values()}
    same_rules = all(rules.get(task.id) == (task.files, task.verify) for task in old.tasks.values())
    return same_rules and old.done_ids == new.done_ids
