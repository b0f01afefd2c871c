"""A project and its state folder. Every write to a state file goes through here, under one short lock."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO
lazy import hashlib

lazy import platformdirs

from nightloop.backlog import ARCHIVE_TITLE, Backlog
from nightloop.backlog.document import within_limits
from nightloop.errors import UserError, command
from nightloop.state.backup import EDITED_BY_HAND, Backup
from nightloop.system import files
lazy from nightloop.state import config
lazy from nightloop.state.settings import Settings
lazy from nightloop.state.tamper_guard import TamperGuard
lazy from nightloop.system.shared_file import SharedFile

FOLDER = ".loop-agent"
_CLOCK_TICK_NS = 20_000_000  # The times of files lag behind the clock by less than this.
_EDITOR_SECONDS = 0.2  # For an editor that is halfway through saving the backlog to finish.


class StateGone(UserError):
    """The state folder was deleted, as by `git clean -fdx` or `git stash --all`."""


def user_folder() -> Path:
    """Where Nightloop keeps what belongs to no one project's folder."""
    return platformdirs.user_data_path("nightloop")


class Project:
    def __init__(self, root: Path, *, backed_up: bool = True) -> None:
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
        self._lock_file = self.state / "state.lock"
        self._is_backed_up = backed_up
        self._threads = threading.RLock()
        self._is_locked = False
        # Kept open, since its inode shows whether the folder is still the one that we began with.
        self._opened_lock_file: BinaryIO | None = None
        # `git clean` deletes one file after another. Starting one of these anew would overwrite its backup too.
        self._records = (self.events_file, self.journal_file, self.archive_file)
        self._records_seen: set[Path] = set()
        self._is_being_deleted = False
        self._backlog: Backlog | None = None
        self._shared_backlog: SharedFile | None = None
        self.before_writing: Callable[[str], None] = lambda text: None

    @classmethod
    def find(cls, folder: str | None = None) -> Project:
        """The named folder. With none, looks upward for a state folder, a repository's top, or state that was lost."""
        if folder:
            if not os.path.isdir(folder):
                raise UserError(f"{folder} is not a folder. Give --project the project's folder.")
            return cls(Path(folder))
        here = Path.cwd()
        if FOLDER in here.parts:  # The workspaces of visible mode are repositories inside the state folder.
            return cls(Path(*here.parts[: here.parts.index(FOLDER)]))
        for place in (here, *here.parents):
            is_repository = (place / ".git/HEAD").exists() or (place / ".git").is_file()
            if (place / FOLDER).is_dir() or is_repository or cls(place).has_lost_state():
                return cls(place)
        return cls(here)

    @cached_property
    def private(self) -> Path:
        """This project's folder outside the project, for workspaces and the backup."""
        return user_folder() / "projects" / hashlib.sha256(bytes(self.root)).hexdigest()[:12]

    @cached_property
    def backup(self) -> Backup:
        return Backup(self.state, self.private / "backup")

    @cached_property
    def guard(self) -> TamperGuard:
        others = (self.config_file, self.archive_file, self.board_file, self.events_file, self.journal_file)
        return TamperGuard(self.backlog_file, others, self.private / "trusted", self.lock)

    def settings(self, **flags: object) -> Settings:
        return config.load(self.config_file, flags)

    # The folder as a whole.

    def has_lost_state(self) -> bool:
        """Whether the folder was deleted after the backup was made. The user may have written a new backlog since."""
        return not self._lock_file.exists() and self.backup.has_what_state_lacks()

    def back_up_hand_edits(self) -> None:
        """The user's editor does not tell us when it saves, so every command looks.

        Just finding the backup's folder would take a tenth of the time that `status` has. So the lock file's
        modification time records the last look, and nothing more is done if no file has changed since.
        """
        with suppress(OSError):
            edited = [self.state, *(path for pattern in EDITED_BY_HAND for path in self.state.glob(pattern))]
            if max(path.stat().st_ctime_ns for path in edited) < self._lock_file.stat().st_mtime_ns:
                return
        looked_at = time.time_ns() - _CLOCK_TICK_NS
        if self.state.is_dir() and self.backup.save_hand_edits(forget_deleted=True):
            with suppress(OSError):
                os.utime(self._lock_file, ns=(looked_at, looked_at))

    def create(self, *, recovering: bool = False) -> None:
        """Makes the state folder, private to the user and ignored by git.

        A process makes it only once. If it has been deleted since, this raises StateGone.
        """
        if self._opened_lock_file:
            self.require_state()
            return
        if not recovering and self.has_lost_state():
            self.backup.set_aside()
        ignore = self.state / ".gitignore"
        if not ignore.exists():
            self.state.mkdir(exist_ok=True)
            self.state.chmod(0o700)
            files.write_atomic(ignore, "*\n")
        self._opened_lock_file = self._lock_file.open("ab")
        self._records_seen = set(filter(Path.exists, self._records))
        os.utime(self._lock_file, ns=(0, 0))  # So that the next command looks for hand edits, even if this file is new.

    def require_state(self) -> None:
        """Raises StateGone if the folder that this process has been writing to was deleted, even if it is back."""
        if self._opened_lock_file:
            with suppress(FileNotFoundError, NotADirectoryError):
                is_same = os.path.samestat(os.fstat(self._opened_lock_file.fileno()), self._lock_file.stat())
                if is_same and not self._is_being_deleted:
                    return
            raise StateGone(f"{FOLDER}/ was deleted while Nightloop was at work, so it stopped. {how_to_recover()}")

    def _require_record(self, path: Path) -> None:
        if path in self._records_seen and not path.exists():
            self._is_being_deleted = True
            self.require_state()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold it to read, decide and write. It can be nested."""
        with self._threads, ExitStack() as stack:
            self.create()
            if not self._is_locked:
                stack.enter_context(files.locked(self._lock_file))
                self._is_locked = True
                stack.callback(setattr, self, "_is_locked", False)
                self.guard.check()  # Otherwise our next write would copy an agent's edit into the trusted copy.
            yield

    # Single files.

    def write(self, path: Path, text: str, *, sync: bool = True) -> None:
        with self.lock():
            self._require_record(path)
            self.before_writing(text)
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomic(path, text, sync=sync)
            self._update_copies(path)

    def append(self, path: Path, text: str, *, sync: bool = True) -> None:
        with self.lock():
            self.before_writing(text)
            try:
                files.append(path, text, sync=sync, create=path not in self._records_seen)
            except FileNotFoundError:
                self._require_record(path)
                raise
            self._update_copies(path, appended=text)

    def remove(self, path: Path) -> None:
        files.remove(path)
        self.backup.forget(path)

    def configure(self, values: dict[str, str]) -> None:
        with self.lock():
            config.update(self.config_file, values)
            self._update_copies(self.config_file)

    def _update_copies(self, path: Path, appended: str = "") -> None:
        if path in self._records:
            self._records_seen.add(path)
        self.guard.trust(path, appended)
        if self._is_backed_up:
            self.backup.save(path, appended)

    # The backlog.

    def backlog(self) -> Backlog:
        if self._shared_backlog and self._shared_backlog.has_late_writes():
            with self.lock():
                self._shared_backlog.collect_late_writes()
        if (
            self._backlog
            and self._backlog.text
            and not (self.backlog_file.exists() and self.backlog_file.stat().st_size)
        ):
            time.sleep(_EDITOR_SECONDS)
        if not self.backlog_file.exists():
            self.require_state()
            if (self.backup.folder / self.backlog_file.name).exists():
                raise UserError(f"{FOLDER}/backlog.md is gone. `{command('recover')}` puts Nightloop's copy back.")
            raise UserError(f"There is no {FOLDER}/backlog.md in {self.root.name}. Make one with `{command('init')}`.")
        text = files.read_text(self.backlog_file)
        backlog = self._backlog
        if backlog is None or backlog.text != text:
            backlog = self._backlog = within_limits(self.backlog_file, text)
        return backlog

    def backlog_or_empty(self) -> Backlog:
        """A project has none before `init`, or when it only runs experiments."""
        return self.backlog() if self._backlog or self.backlog_file.exists() else Backlog("")

    def archive(self) -> Backlog:
        return Backlog(self.archive_file.read_text("utf-8", "replace") if self.archive_file.exists() else "")

    def edit_backlog(self, edit: Callable[[Backlog], Backlog], *, compact: bool = False) -> Backlog:
        """Applies `edit` to the file as it is now, and again if the user saves the file at the same moment.

        With `compact`, done tasks then move to the archive.
        """
        with self.lock():
            self._shared_backlog = self._shared_backlog or SharedFile(self.backlog_file)
            in_archive = ""
            while True:
                before = self.backlog_or_empty()
                after, done = edit(before).compact() if compact else (edit(before), "")
                # The archive is written first, so that a crash repeats a task there and never loses one. A second pass
                # of this loop does not append the same tasks again.
                if done != in_archive:
                    self.append(self.archive_file, ("" if self.archive_file.exists() else ARCHIVE_TITLE) + done)
                    in_archive = done
                if after.text == before.text:
                    return after
                self.before_writing(after.text)
                if not (before.text or self.backlog_file.exists()):
                    files.write_atomic(self.backlog_file, after.text)
                elif not self._shared_backlog.replace(before.text, after.text):
                    continue
                self._backlog = after
                self._update_copies(self.backlog_file)
                return after


def how_to_recover() -> str:
    return (
        f"If you stashed it, run `git stash pop`. Otherwise `{command('recover')}` puts back Nightloop's copy of the "
        "backlog, the settings and the history."
    )
