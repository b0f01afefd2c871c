"""Durable writes, cross-process locks, and reading the text files that people edit."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nightloop.errors import UserError

MAX_TEXT_BYTES = 20_000_000
_DEEPEST_PATH = 250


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
    with draft_for(path, text, sync=sync) as draft:
        draft.replace(path)
    if sync:
        sync_folder(path.parent)


@contextmanager
def draft_for(path: Path, content: str | bytes, *, sync: bool = True) -> Iterator[Path]:
    """A finished file beside `path`, with its mode, for the caller to move into place. It is deleted afterwards."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb", opener=_private) as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    """Makes a rename in this folder survive a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def append(path: Path, text: str, *, sync: bool = True, create: bool = True) -> None:
    """Adds `text` on a line of its own, even after a line that a crash left torn."""
    unwanted = 0 if create else os.O_CREAT
    with open(path, "a+b", opener=lambda name, flags: _private(name, flags & ~unwanted)) as file:
        size = file.tell()
        torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * torn + text.encode(errors="replace"))
        file.flush()
        if sync:
            os.fsync(file.fileno())


def update_copy(path: Path, copy: Path, appended: str = "") -> None:
    """Gives `copy` the content, mode and time of `path`. If only `appended` was added, the rest is not copied again."""
    status = path.stat()
    if appended and copy.exists() and copy.stat().st_size + len(appended.encode(errors="replace")) == status.st_size:
        append(copy, appended, sync=False)
    else:
        with draft_for(copy, path.read_bytes(), sync=False) as draft:
            draft.chmod(stat.S_IMODE(status.st_mode))
            draft.replace(copy)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


def remove(path: Path) -> None:
    """Removes a file, link or folder, however deep or read-only it is. Links are never followed."""
    try:
        is_folder = stat.S_ISDIR(path.lstat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return
    if not is_folder:
        path.unlink()
        return
    top = os.fspath(path)
    os.chmod(top, 0o700)
    folders = [top]
    for folder in folders:  # The list grows as folders are found. Recursion would overflow on a deep tree.
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, 0o700)
            if len(entry.path) < len(top) + _DEEPEST_PATH:
                folders.append(entry.path)
            else:  # The system refuses a path that is too long, so the folder is moved to the top first.
                folders.append(os.path.join(top, os.urandom(8).hex()))
                os.rename(entry.path, folders[-1])
    for folder in reversed(folders):
        os.rmdir(folder)


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[None]:
    """Excludes other threads and processes, and ends with its holder. With `wait=False`, raises BlockingIOError."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def locked_or_refused(path: Path, refusal: str) -> Iterator[None]:
    """For a command of which only one may run. Raises UserError with `refusal` if another holds the lock."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path, wait=False))
        except BlockingIOError:
            raise UserError(refusal) from None
        yield


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
