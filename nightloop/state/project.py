"""A project and its state folder. Every write to a state file goes through here, under one short lock."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nightloop.backlog import ARCHIVE_TITLE, Backlog
from nightloop.backlog.document import within_limits
from nightloop.errors import UserError, command
from nightloop.system import files

if TYPE_CHECKING:
    from nightloop.state.settings import Settings
    from nightloop.state.tamper_guard import TamperGuard

FOLDER = ".loop-agent"


def user_folder() -> Path:
    """Where Nightloop keeps what belongs to no one project's folder."""
    import platformdirs

    return platformdirs.user_data_path("nightloop")


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.state = self.root / FOLDER
        self.config_file = self.state / "config.env"
        self.backlog_file = self.state / "backlog.md"
        self.archive_file = self.state / "backlog_archive.md"
        self.board_file = self.state / "board.yaml"
        self.events_file = self.state / "events.jsonl"
        self.journal_file = self.state / "current_transaction.json"
        self.progress_file = self.state / "progress.txt"
        self.window_file = self.state / "progress_window.md"
        self.landing_lock_file = self.state / "landing.lock"
        self._threads = threading.RLock()
        self._locked = False
        self._backlog: Backlog | None = None

    @classmethod
    def find(cls, folder: str | None = None) -> "Project":
        """The named folder, or else the nearest one that has state or is a repository, or else this one."""
        if folder:
            if not os.path.isdir(folder):
                raise UserError(f"{folder} is not a folder. Give --project the project's folder.")
            return cls(Path(folder))
        here = Path.cwd()
        if FOLDER in here.parts:  # the workspaces of visible mode are repositories inside the state folder
            return cls(Path(*here.parts[: here.parts.index(FOLDER)]))
        for place in (here, *here.parents):
            if (place / FOLDER).is_dir() or (place / ".git/HEAD").exists() or (place / ".git").is_file():
                return cls(place)
        return cls(here)

    @cached_property
    def private(self) -> Path:
        """This project's folder outside the project, for workspaces."""
        import hashlib

        return user_folder() / "projects" / hashlib.sha256(bytes(self.root)).hexdigest()[:12]

    @cached_property
    def guard(self) -> "TamperGuard":
        from nightloop.state.tamper_guard import TamperGuard

        others = (self.config_file, self.archive_file, self.board_file, self.events_file, self.journal_file)
        return TamperGuard(self.backlog_file, others, self.private / "trusted", self.lock)

    def settings(self, **flags: object) -> "Settings":
        from nightloop.state import config

        return config.load(self.config_file, flags)

    def create(self) -> None:
        """Makes the state folder private to the user, and ignored by git."""
        ignore = self.state / ".gitignore"
        if not ignore.exists():
            self.state.mkdir(exist_ok=True)
            self.state.chmod(0o700)
            files.write_atomic(ignore, "*\n")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold it to read, decide and write. It can be nested."""
        with self._threads, ExitStack() as stack:
            if not self._locked:
                self.create()
                stack.enter_context(files.locked(self.state / "state.lock"))
                self._locked = True
                stack.callback(setattr, self, "_locked", False)
                self.guard.check()  # Otherwise our next write would copy an agent's edit into the trusted copy.
            yield

    def write(self, path: Path, text: str, *, sync: bool = True) -> None:
        with self.lock():
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomic(path, text, sync=sync)
            self.guard.trust(path)

    def remove(self, path: Path) -> None:
        files.remove(path)

    def append(self, path: Path, text: str, *, sync: bool = True) -> None:
        with self.lock():
            files.append(path, text, sync=sync)
            self.guard.trust(path, appended=text)

    def configure(self, values: dict[str, str]) -> None:
        from nightloop.state import config

        with self.lock():
            config.update(self.config_file, values)
            self.guard.trust(self.config_file)

    def backlog(self) -> Backlog:
        if self._backlog and not (self.backlog_file.exists() and self.backlog_file.stat().st_size):
            time.sleep(0.2)  # an editor may be halfway through saving it
        if not self.backlog_file.exists():
            raise UserError(f"There is no {FOLDER}/backlog.md in {self.root.name}. Make one with `{command('init')}`.")
        text = files.read_text(self.backlog_file)
        backlog = self._backlog
        if backlog is None or backlog.text != text:
            backlog = self._backlog = within_limits(self.backlog_file, text)
        return backlog

    def backlog_or_empty(self) -> Backlog:
        """A project has none before `init`, or when it only runs experiments."""
        return self.backlog() if self.backlog_file.exists() else Backlog("")

    def archive(self) -> Backlog:
        return Backlog(self.archive_file.read_text("utf-8", "replace") if self.archive_file.exists() else "")

    def edit_backlog(self, edit: Callable[[Backlog], Backlog], *, compact: bool = False) -> Backlog:
        """Applies `edit` to the file as it is now. With `compact`, done tasks then move to the archive."""
        with self.lock():
            before = self.backlog()
            after = edit(before)
            if compact:
                after, archived = after.compact()
                if archived:  # first, so that a crash repeats a task in the archive and never loses one
                    self.append(self.archive_file, ("" if self.archive_file.exists() else ARCHIVE_TITLE) + archived)
            if after.text != before.text:
                self.write(self.backlog_file, after.text)
                self._backlog = after
            return after
