"""Finds the TUI that is really open on a project, and when it was last typed in. Unknown means no."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from nightloop.errors import UserError
from nightloop.providers.codex_server import AppServer, Thread
from nightloop.state.project import Project

# Linux moves a terminal's access time at most once in each eight seconds, to hide the rhythm of typing.
_BLUR_SECONDS = 8 if sys.platform == "linux" else 1


class Tui(NamedTuple):
    thread: Thread
    terminal: str
    suspended: bool

    def quiet_seconds(self) -> float:
        """At least this long has passed since the last key."""
        latest_key = (os.stat(self.terminal).st_atime // _BLUR_SECONDS + 1) * _BLUR_SECONDS
        return max(time.time() - latest_key, 0)


class Finder:
    def __init__(self, server: AppServer, project: Project, wanted: str) -> None:
        self._server, self._project, self._wanted = server, project, wanted
        self._listeners: dict[int, psutil.Process] = {}

    def find(self) -> Tui:
        """Raises UserError unless there is exactly one."""
        newest: dict[int, Tui] = {}
        for thread in sorted(self._server.threads(), key=lambda thread: (thread.used_at, thread.id)):
            if self._wanted in ("", thread.id) and self._is_here(thread):
                with suppress(psutil.Error):
                    process = self._listener(self._server.tui_port(thread.id))
                    if process and (terminal := process.terminal()):  # after /new, a TUI has several threads
                        newest[process.pid] = Tui(thread, terminal, process.status() == psutil.STATUS_STOPPED)
        if not newest:
            raise UserError(
                f"No Codex TUI is open on {self._project.root}. Run plain `codex` there, with no --no-daemon."
            )
        if len(newest) > 1:
            choices = ", ".join(f"--thread {tui.thread.id} ({tui.terminal})" for tui in newest.values())
            raise UserError(f"Several TUIs are open on this project. Choose one: {choices}.")
        return newest.popitem()[1]

    def _is_here(self, thread: Thread) -> bool:
        return Path(thread.cwd).resolve() == self._project.root

    def _listener(self, port: int | None) -> psutil.Process | None:
        if not port:
            return None
        known = [self._listeners[port]] if port in self._listeners else []
        for process in known or psutil.process_iter():
            with suppress(psutil.Error):
                if process.is_running() and process.name().startswith("codex"):
                    sockets = process.net_connections("tcp")
                    if any(it.status == psutil.CONN_LISTEN and it.laddr[1:] == (port,) for it in sockets):
                        self._listeners[port] = process
                        return process
        return None
