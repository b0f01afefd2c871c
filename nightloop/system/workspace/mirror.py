"""Copies a folder, notices later changes to it, and undoes them."""

import ctypes
import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nightloop.system import files

# A seal maps each entry of a folder to a mark that changes when the entry is written. The key is "" for the folder
# itself, and a path such as "/lib/a.js" for an entry inside it.
Seal = dict[str, str]

_TOOL_CACHES = ("__pycache__", ".cache", ".vite", ".vite-temp", ".tmp")
_FICLONE = 0x40049409
_CLONED_BYTES = 65_536  # below this, a copy costs no more than trying for a clone


def seal(top: Path) -> Seal:
    """Records the state of `top`, so that `sweep` can tell later what has changed."""
    return {name: _mark(status) for name, status in walk(top)}


def contents(top: Path) -> list[tuple[str, int, int]]:
    """Returns a value that changes whenever `mirror` would make a different copy of `top`."""
    files_only = ((name, status) for name, status in walk(top, _TOOL_CACHES) if not stat.S_ISDIR(status.st_mode))
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in files_only)


def sweep(top: Path, sealed: Seal) -> bool:
    """Removes what was added since the seal, such as tools' caches. Returns False if anything else has changed."""
    intact = 0
    for name, status in walk(top):
        if name not in sealed:
            files.remove(Path(f"{top}{name}"))
        elif sealed[name] != _mark(status):
            return False
        else:
            intact += 1
    return intact == len(sealed)


def mirror(source: Path, target: Path, since: int, link: Callable[[str, os.stat_result], str]) -> int:
    """Makes `target` a copy of `source`, without copying the files that are already the same.

    Returns the latest ctime among the copied files. Pass that as `since` to the next call: a copy with a later ctime
    has been changed, and is made again. `link` takes the path and status of a file or link. It returns what a link in
    its place should point to, or an empty string to have it copied.
    """
    wanted = dict(walk(source, _TOOL_CACHES))
    links = {name: link(f"{source}{name}", it) for name, it in wanted.items() if not stat.S_ISDIR(it.st_mode)}
    for name, status in walk(target):
        if links.get(name):
            is_right = stat.S_ISLNK(status.st_mode) and os.readlink(f"{target}{name}") == links[name]
        else:
            is_right = name in wanted and _same(wanted[name], status, since)
        if is_right:
            del wanted[name]
        else:
            files.remove(Path(f"{target}{name}"))
    for name, status in wanted.items():  # a folder comes before what is in it
        old, new = f"{source}{name}", f"{target}{name}"
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new)
        elif links[name]:
            os.symlink(links[name], new)
        elif stat.S_ISREG(status.st_mode) and os.access(old, os.F_OK):  # A tool may be pruning its cache.
            copy(old, new, status)
            since = max(since, os.lstat(new).st_ctime_ns)
    return since


def same_links(path: str, status: os.stat_result) -> str:
    return os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""


def update(source: Path, target: Path, record: Path, link: Callable[[str, os.stat_result], str] = same_links) -> None:
    """`mirror`, with `since` kept in the file `record`."""
    since = 0
    with suppress(FileNotFoundError, ValueError):
        since = int(record.read_text())
    for folder in (target.parent, record.parent):
        folder.mkdir(parents=True, exist_ok=True)
    if (latest := mirror(source, target, since, link)) != since:
        record.write_text(str(latest))


def put(source: Path, target: Path, names: Iterable[str] | None = None, *, link: bool = False) -> None:
    """Copies the named entries of `source`, or all, over `target`. It never writes through a link.

    `link` makes hard links instead, which is only for folders that nothing will write again.
    """
    wanted = {name for name, _ in walk(source)} if names is None else set(names)
    for name in list(wanted):
        while name and (name := name.rpartition("/")[0]) not in wanted:
            wanted.add(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    for name in sorted(wanted):  # A folder comes before what is in it.
        old, new = f"{source}{name}", Path(f"{target}{name}")
        status = os.lstat(old)
        if stat.S_ISDIR(status.st_mode) and not new.is_symlink() and new.is_dir():
            continue
        files.remove(new)
        if stat.S_ISDIR(status.st_mode):
            new.mkdir(stat.S_IMODE(status.st_mode) | 0o700)
        elif stat.S_ISLNK(status.st_mode):
            new.symlink_to(os.readlink(old))
        elif link:
            os.link(old, new)
        elif stat.S_ISREG(status.st_mode):
            copy(old, str(new), status)


def keep_only(top: Path, names: Collection[str]) -> None:
    for name, _ in walk(top):
        if name not in names:
            files.remove(Path(f"{top}{name}"))


def freeze(source: Path, target: Path, earlier: Path) -> None:
    """Makes a copy that nothing will write. It shares the files that are still as in an `earlier` such copy."""
    wanted, old = dict(walk(source)), dict(walk(earlier))
    same = {name for name in wanted.keys() & old.keys() if _same(wanted[name], old[name], sys.maxsize)}
    put(earlier, target, same, link=True)
    put(source, target, wanted.keys() - same)


def fits(top: Path, most_files: int, most_bytes: float) -> bool:
    size = 0
    for count, (_, status) in enumerate(walk(top, _TOOL_CACHES)):
        size += status.st_size
        if count > most_files or size > most_bytes:
            return False
    return True


def copy(old: str, new: str, status: os.stat_result) -> None:
    """Copies a file, sharing its blocks if the file system can. A hard link would not do, as it shares writes too."""
    if status.st_size < _CLONED_BYTES or not _clone(old, new):
        shutil.copyfile(old, new)
    os.chmod(new, stat.S_IMODE(status.st_mode))
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _clone(old: str, new: str) -> bool:
    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(os.fsencode(old), os.fsencode(new), 0) == 0)
    with suppress(OSError), open(old, "rb") as source, open(new, "wb") as target:
        return fcntl.ioctl(target, _FICLONE, source.fileno()) == 0
    return False


def _same(original: os.stat_result, copied: os.stat_result, since: int) -> bool:
    if stat.S_ISDIR(original.st_mode):
        return stat.S_ISDIR(copied.st_mode) and copied.st_mode & 0o700 == 0o700
    before, after = ((status.st_mode, status.st_size, status.st_mtime_ns) for status in (original, copied))
    return stat.S_ISREG(copied.st_mode) and before == after and copied.st_ctime_ns <= since


def _mark(status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return f"{status.st_mode:o}"
    # ctime is the safer mark, because no program can set it back. But a file that is hard-linked from a package cache
    # gets a new ctime with each new link to it, so mtime is used for such a file.
    return f"{status.st_size} {status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns}"


def walk(top: Path, skipped: tuple[str, ...] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Yields `top` and everything in it, without following links. The caller may delete an entry that it is given."""
    base, names = str(top), [""]
    while names:
        name = names.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(base + name)
            yield name, status
            if stat.S_ISDIR(status.st_mode):
                # Below the top level only the first name, `__pycache__`, is skipped. A folder such as `.cache` can be
                # part of a package there.
                unwanted = skipped[:1] if name else skipped
                names += [f"{name}/{child}" for child in os.listdir(base + name) if child not in unwanted]
