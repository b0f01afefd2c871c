"""Finds out where a process runs from."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

lazy import psutil

from nightloop.system import reaper
from nightloop.system.network.origin import Origin, is_database
from nightloop.system.python_editables import editables

_VIRTUAL_MACHINES = ("java", "beam.smp")  # Their arguments name the real program.


class _Mount(NamedTuple):
    device: str
    source: Path  # from the root of the device's file system
    target: Path


def inspect(pid: int, folders: Sequence[Path]) -> Origin | None:
    """Returns None if the process has gone."""

    def ask[T](question: Callable[[], T], default: T) -> T:
        try:
            return question()
        except psutil.Error, OSError:
            return default

    try:
        process = psutil.Process(pid)
        name = process.name()
    except psutil.Error:
        return None
    cwd, program = ask(process.cwd, ""), ask(process.exe, "")
    arguments: list[str] = ask(process.cmdline, [])
    # The value of an option, as in --root=PATH, or an entry of a list, as in a class path, may be the path.
    words = {word for argument in arguments for word in (argument, *re.split("[=:]", argument))}
    named = filter(os.path.exists, (os.path.join(cwd or "/", word) for word in words if word))
    # A tool that was installed with `-e` runs the checkout's code wherever it is started.
    pythons = (Path(word).parent.parent for word in arguments[:2] if word.startswith("/"))
    imported = [str(path) for prefix in pythons if (prefix / "pyvenv.cfg").exists() for path in editables(prefix)]
    # Only our own mark counts. If we are the child of another runner, everything around us has that one's.
    mark = ask(lambda: process.environ().get(reaper.CHILD_MARK, ""), "")
    return Origin(
        name,
        paths=[
            *(Path(os.path.realpath(path)) for path in (cwd, program, *named, *imported) if path),
            *_mounted(pid, folders),
        ],
        database=is_database([name, os.path.basename(program), *(arguments if name in _VIRTUAL_MACHINES else ())]),
        our_child=mark.startswith(reaper.TOKEN),
    )


def _mounted(pid: int, folders: Sequence[Path]) -> Iterator[Path]:
    """The folders of which the process has a bind mount of its own, in whole or in part."""
    ours = _mounts("self")
    # A new namespace starts with copies of our mounts, and a mount of the whole root repeats them under a prefix.
    inherited: dict[tuple[str, Path], tuple[str, ...]] = {}
    for mount in ours:
        inherited[mount[:2]] = (*inherited.get(mount[:2], ()), str(mount.target))
    added = [mount for mount in _mounts(str(pid)) if not str(mount.target).endswith(inherited.get(mount[:2], ()))]
    for folder in folders if added else ():
        above = [mount for mount in reversed(ours) if folder.is_relative_to(mount.target)]
        if disk := max(above, key=lambda mount: len(mount.target.parts), default=None):
            source = disk.source / folder.relative_to(disk.target)
            if any(mount.device == disk.device and mount.source.is_relative_to(source) for mount in added):
                yield folder


def _mounts(pid: str) -> list[_Mount]:
    def path(field: bytes) -> Path:
        return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)))

    with suppress(OSError):
        lines = Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines()
        return [_Mount(fields[2].decode(), path(fields[3]), path(fields[4])) for fields in map(bytes.split, lines)]
    return []
