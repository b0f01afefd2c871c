"""Durable writes, cross-process locks, and reading the text files that people edit."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nightloop.errors import UserError

MAX_TEXT_BYTES = 20_000_000


def read_text(path: Path) -> str:
    """A person's file, with its line ends and byte-order mark as they are, so that an edit can keep them."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TEXT_BYTES // 1_000_000} MB. Split it into smaller files.")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def write_atomic(path: Path, text: str, *, sync: bool = True) -> None:
    """Readers and crashes see the old file or the new one. `sync=False` is for files that can be made again."""
    if path.is_symlink():
        path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb", opener=_private) as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            file.write(text.encode(errors="replace"))
            file.flush()
            if sync:
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if sync:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def append(path: Path, text: str, *, sync: bool = True) -> None:
    """Adds `text` on a line of its own, even after a line that a crash left torn."""
    with open(path, "a+b", opener=_private) as file:
        size = file.tell()
        torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * torn + text.encode(errors="replace"))
        file.flush()
        if sync:
            os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Removes a file, link or folder, even one that was made read-only. Links are never followed."""
    try:
        is_folder = stat.S_ISDIR(path.lstat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return
    if is_folder:
        path.chmod(0o700)
        for child in path.iterdir():
            remove(child)
        path.rmdir()
    else:
        path.unlink()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Excludes other threads and processes, and ends with its holder. With `wait=False`, raises BlockingIOError."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
