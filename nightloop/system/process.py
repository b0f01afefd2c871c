"""Runs child processes with deadlines and bounded output, and leaves none of their descendants running."""

import itertools
import os
import select
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nightloop.errors import Interrupted
from nightloop.system import reaper

KEPT_BYTES = 1_000_000  # This much is kept from the start of each stream, and as much again from its end.
MAX_LINE_BYTES = 16_000_000
GRACE_SECONDS = 2.0  # how long a process gets to exit after its final answer, or after SIGTERM

StopReason = Literal["exit", "timeout", "silence", "answered"]

_cancel_read, _cancel_write = os.pipe()
_numbers = itertools.count()


class _Thread(threading.local):
    cancel_pipes: tuple[int, ...] = (_cancel_read,)


_thread = _Thread()


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str
    ending: StopReason
    seconds: float

    @property
    def ok(self) -> bool:
        return self.code == 0 and self.ending == "exit"


def cancel() -> None:
    """Makes every current and future `run` and `sleep` raise Interrupted. It is safe to call in a signal handler."""
    os.write(_cancel_write, b"x")


def outlast_cancel() -> None:
    """Exempts the calling thread from `cancel`."""
    _thread.cancel_pipes = ()


def cancel_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Under nohup, SIGHUP stays ignored.
            signal.signal(number, lambda *_: cancel())


def check_interrupted() -> None:
    """Raises Interrupted if a signal has come."""
    sleep(0)


def sleep(seconds: float) -> None:
    if select.select(_thread.cancel_pipes, [], [], max(seconds, 0))[0]:
        raise Interrupted


def run(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float,
    silence: float | None = None,
    merge_stderr: bool = False,
    on_line: Callable[[str], bool | None] | None = None,
    on_output: Callable[[str], None] | None = None,
    on_start: Callable[[int], None] | None = None,
    hold_stdin: bool = False,
    own_namespace: bool = False,
    pass_fds: Sequence[int] = (),
    leaves_daemons: bool = False,
) -> Result:
    """Runs `argv` to its end, then ends whatever it started.

    `on_line` gets each line of stdout, and returns True once it has the final answer: a process that lingers
    after that is ended. `hold_stdin` keeps stdin open until then, for a server that stops at the end of its input.
    `on_output` gets both stdout and stderr as they come, in batches of whole lines.
    `own_namespace` says that the kernel ends the descendants, so no search for them is needed. `leaves_daemons` spares
    those that start a session of their own, such as the user's gpg-agent, which would otherwise forget its passphrase.
    """
    check_interrupted()
    started = time.monotonic()
    mark = f"{reaper.watch()}:{next(_numbers)}:"
    try:
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**(os.environ if env is None else env), reaper.CHILD_MARK: "" if leaves_daemons else mark},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            start_new_session=True,
            pass_fds=pass_fds,
        )
    except (FileNotFoundError, PermissionError) as error:
        message = f"{error.filename}: {error.strerror}"
        code = 1 if error.filename == cwd else 127  # As in a shell, 127 means that the program is missing.
        return Result(code, message if merge_stderr else "", message, "exit", 0.0)
    stdout, stderr = _Stream(on_line, on_output), _Stream(None, on_output)
    with child:
        try:
            if on_start:
                on_start(child.pid)
            ending = _pump(
                child, stdin.encode(errors="replace"), hold_stdin, stdout, stderr, started + timeout, silence
            )
        finally:
            _end(child)
            if not own_namespace:
                reaper.kill_marked(mark, session=child.pid)
    return Result(child.returncode, stdout.text(), stderr.text(), ending, time.monotonic() - started)


class _Stream:
    """Keeps the start and the end of a stream, so that a flood costs no memory."""

    def __init__(self, on_line: Callable[[str], bool | None] | None, on_output: Callable[[str], None] | None) -> None:
        self.answered = False
        self._on_line, self._on_output = on_line, on_output
        self._kept = bytearray()
        self._dropped = 0
        self._line = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > 3 * KEPT_BYTES:
            self._dropped += len(self._kept) - 2 * KEPT_BYTES
            del self._kept[KEPT_BYTES:-KEPT_BYTES]
        if self._on_line or self._on_output:
            whole, newline, rest = (chunk or b"\n").rpartition(b"\n")
            if newline:
                self._report((self._line + whole).decode(errors="replace"))
                self._line.clear()
            if len(self._line) < MAX_LINE_BYTES:
                self._line += rest

    def _report(self, lines: str) -> None:
        if self._on_output:
            self._on_output(lines)
        if self._on_line:
            for line in lines.split("\n"):
                if line and self._on_line(line):
                    self.answered = True

    def text(self) -> str:
        gap = f"\n[… {self._dropped:,} bytes left out …]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT_BYTES] + gap + self._kept[KEPT_BYTES:]).decode(errors="replace")


def _pump(
    child: subprocess.Popen[bytes],
    data: bytes,
    hold_stdin: bool,
    stdout: _Stream,
    stderr: _Stream,
    deadline: float,
    silence: float | None,
) -> StopReason:
    assert child.stdin
    unsent = memoryview(data)
    limits: dict[StopReason, float] = {"timeout": deadline}
    with selectors.PollSelector() as selector:
        for cancel_pipe in _thread.cancel_pipes:
            selector.register(cancel_pipe, selectors.EVENT_READ)
        os.set_blocking(child.stdin.fileno(), False)
        selector.register(child.stdin, selectors.EVENT_WRITE)
        for pipe, stream in ((child.stdout, stdout), (child.stderr, stderr)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, stream)
        heard = time.monotonic()
        pause = 0.0001
        while True:
            exited = child.poll() is not None
            open_pipes = len(selector.get_map()) > len(_thread.cancel_pipes)
            if exited and not open_pipes:
                return "exit"
            now = time.monotonic()
            if exited:  # A grandchild still holds the pipes open, so the remaining output is read only briefly.
                limits.setdefault("exit", now + 0.1)
            if stdout.answered:
                limits.setdefault("answered", now + GRACE_SECONDS)
                if not unsent:
                    child.stdin.close()
            if silence:
                limits["silence"] = heard + silence
            ending = min(limits, key=limits.__getitem__)
            if now >= limits[ending]:
                return "exit" if exited else "answered" if stdout.answered else ending
            pause = 0.0001 if open_pipes else min(pause * 1.5, 0.2)
            # The exit is usually microseconds away, and the selector would round a wait up to a millisecond.
            if not open_pipes:
                sleep(pause)
                continue
            for key, _ in selector.select(min(limits[ending] - now, 0.2)):
                if key.fd == _cancel_read:
                    raise Interrupted
                if key.data:
                    chunk = os.read(key.fd, 1 << 16)
                    key.data.feed(chunk)
                    heard = time.monotonic()
                    if not chunk:
                        selector.unregister(key.fileobj)
                    continue
                try:
                    unsent = unsent[os.write(key.fd, unsent[: 1 << 16]) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    selector.unregister(child.stdin)
                    if not hold_stdin:
                        child.stdin.close()


def _end(child: subprocess.Popen[bytes]) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
