"""`logs/`: what agents ran and said, an entry a line.

An attempt's log is named by its id. The calls that belong to no attempt share a log that is named by their run's id.
A log is a row of files, `NAME.PART.jsonl`. Of a long one, only the first part and the last two are kept. No file is
ever rewritten or renamed, so a reader needs to remember only how far it has read.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from nightloop.state.project import Project
from nightloop.system import files

PART_BYTES = 500_000
MOST_BYTES, MOST_FILES = 50_000_000, 2000  # Of all the logs of a project together.
_FILE_NAME = re.compile(r"(.+)\.([0-9]{1,9})\.jsonl")

EntryKind = Literal["start", "message", "thinking", "command", "edit", "tool", "output", "problem", "gap"]


class LogEntry(msgspec.Struct, omit_defaults=True):
    time: float
    stage: str
    kind: EntryKind
    text: str
    task_id: str = ""
    attempt: int = 0  # Its number at its task.


class _Part(NamedTuple):
    log: str
    number: int
    file: os.DirEntry[str]


class LogWriter:
    """It takes no lock on the project, so a talkative agent holds nothing up. Its methods raise OSError."""

    def __init__(self, project: Project, name: str) -> None:
        self._project, self._name = project, name
        _folder(project).mkdir(mode=0o700, exist_ok=True)  # A state folder that was deleted is not made anew.
        parts = _parts(project)
        self._number = max((part.number for part in parts if part.log == name), default=0)
        if not self._path(self._number).exists():
            _make_room(parts)

    def add(self, entry: LogEntry) -> None:
        path = self._path(self._number)
        files.append(path, f"{msgspec.json.encode(entry).decode()}\n", sync=False)
        if path.stat().st_size >= PART_BYTES:
            self._number += 1
            self._path(self._number).touch(0o600)
            if self._number > 2:
                self._path(self._number - 2).unlink(missing_ok=True)
            _make_room(_parts(self._project))

    def _path(self, number: int) -> Path:
        return _folder(self._project) / f"{self._name}.{number}.jsonl"


class LogReader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._places: dict[str, tuple[int, int]] = {}  # By log: the part and the offset up to which it has been read.

    def read_on(self, names: Collection[str] | None = None) -> Iterator[LogEntry]:
        """The entries that are new since the last call, log by log. With no `names`, those of every log."""
        for part in _parts(self._project):
            number, offset = self._places.get(part.log, (0, 0))
            if part.number < number or (names is not None and part.log not in names):
                continue
            has_gap = part.number > number + (offset >= PART_BYTES)
            offset = offset if part.number == number else 0
            with suppress(FileNotFoundError):  # The writer has dropped it since.
                if part.file.stat().st_size > offset:
                    entries, offset = _entries(part.file, offset)
                    self._places[part.log] = part.number, offset
                    if has_gap and entries:
                        yield msgspec.structs.replace(entries[0], kind="gap", text="")
                    yield from entries


def writing(project: Project) -> AbstractContextManager[None]:
    """Held by a process that calls agents. Not all of those are runs: `add` is one too.

    It raises BlockingIOError in place of waiting, since a reader can be suspended in the instant that it looks.
    """
    return files.locked(_folder(project) / "writers.lock", shared=True, wait=False)


def has_writer(project: Project) -> bool:
    try:
        with suppress(FileNotFoundError), files.locked(_folder(project) / "writers.lock", wait=False):
            pass
    except BlockingIOError:
        return True
    return False


def remove(project: Project, names: Collection[str]) -> None:
    for part in _parts(project):
        if part.log in names:
            Path(part.file).unlink(missing_ok=True)


def _folder(project: Project) -> Path:
    return project.state / "logs"


def _parts(project: Project) -> list[_Part]:
    with suppress(FileNotFoundError), os.scandir(_folder(project)) as found:
        parts = [_Part(name[1], int(name[2]), file) for file in found if (name := _FILE_NAME.fullmatch(file.name))]
        return sorted(parts, key=lambda part: part[:2])
    return []


def _entries(path: os.PathLike[str], offset: int) -> tuple[list[LogEntry], int]:
    """Also returns the offset to go on from, which lies before a last line that is still being written."""
    with open(path, "rb") as file:
        file.seek(offset)
        *lines, unfinished = file.read().split(b"\n")
        offset = file.tell() - len(unfinished)
    entries = []
    for line in lines:
        with suppress(ValueError):  # A crash tore it.
            entries.append(msgspec.json.decode(line, type=LogEntry))
    return entries, offset


def _make_room(parts: list[_Part]) -> None:
    """Drops the oldest files, so that one more fits."""
    with suppress(FileNotFoundError):  # Another attempt is making room at this moment.
        size = PART_BYTES
        for count, part in enumerate(sorted(parts, key=lambda part: -part.file.stat().st_mtime_ns), 2):
            size += part.file.stat().st_size
            if size > MOST_BYTES or count > MOST_FILES:
                Path(part.file).unlink(missing_ok=True)
