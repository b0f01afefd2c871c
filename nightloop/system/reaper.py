"""Ends the processes that we started, even if we are killed first.

Each child has a mark in its environment. Its own children inherit the mark, even if they call `setsid`. A small watcher
shell reads a pipe from us, on which a normal exit writes "goodbye". If the pipe closes without that, the watcher runs
this module as a script, which kills every marked process.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

CHILD_MARK = "NIGHTLOOP_CHILD"
GIT_MARK = "NIGHTLOOP_GIT"
TOKEN = os.urandom(8).hex()

_starting = threading.Lock()
_watchers: list[subprocess.Popen[bytes]] = []


def watch() -> str:
    """Starts the watcher if need be, and returns this process's token."""
    with _starting:
        if not _watchers:
            watcher = subprocess.Popen(
                ["/bin/sh", "-c", 'read -r goodbye || exec "$@"', "sh", sys.executable, "-I", __file__, TOKEN],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            _watchers.append(watcher)
            atexit.register(watcher.communicate, b"goodbye\n")
    return TOKEN


@contextmanager
def scratch() -> Iterator[Path]:
    """A private temporary folder that goes away even if we are killed."""
    with tempfile.TemporaryDirectory(prefix=f"nightloop-{watch()}-", dir=_temp(), ignore_cleanup_errors=True) as name:
        yield Path(name)


def lasting_folder() -> Path:
    """A private temporary folder that lasts as long as this process."""
    return Path(tempfile.mkdtemp(dir=_own_folder()))


def lasting_file(text: str) -> Path:
    file = lasting_folder() / "file"
    file.write_bytes(os.fsencode(text))
    return file


@cache
def _own_folder() -> str:
    folder = tempfile.mkdtemp(prefix=f"nightloop-{watch()}-", dir=_temp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def kill_marked(mark: str, session: int | None = None) -> None:
    """Kills the processes that carry `mark`, and every other process in their sessions or in `session`.

    Sessions are included because a process may have cleared its environment, and so lost the mark.
    """
    import psutil

    for _ in range(20):  # a process can fork between the search and the kill
        found = _marked(CHILD_MARK, mark)
        sessions = {session, *(_session(process.pid) for process in found)} - {None, os.getsid(0)}
        doomed = [process for process in psutil.process_iter() if _session(process.pid) in sessions]
        alive = False
        for process in doomed:
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    alive = True
        if not alive:
            return


def clear_after(token: str) -> None:
    """Cleans up after a runner that died, given its token.

    Its children are killed. Its git commands are given time to finish, because a killed git leaves lock files and
    half-written trees.
    """
    import psutil

    _clear(token)
    for process in _marked(GIT_MARK, token):
        with suppress(psutil.Error):
            for _ in range(1200):
                if process.name() != "git" or process.status() == psutil.STATUS_ZOMBIE:
                    break
                with suppress(psutil.TimeoutExpired):
                    process.wait(0.05)


def _temp() -> str:
    """The usual folder of macOS has so long a path that no Unix socket could be made in one of ours."""
    return "/private/tmp" if sys.platform == "darwin" else tempfile.gettempdir()


def _clear(token: str) -> None:
    kill_marked(token)
    for folder in Path(_temp()).glob(f"nightloop-{token}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def _marked(variable: str, mark: str) -> list[psutil.Process]:
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(variable, "").startswith(mark):
                found.append(process)
    return found


def _session(pid: int) -> int | None:
    try:
        return os.getsid(pid) or None
    except OSError:
        return None


if __name__ == "__main__":
    _clear(sys.argv[1])
