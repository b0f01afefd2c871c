"""Socket operations for the threads that serve one command. Each of them ends soon after `stop`."""

import errno
import math
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from nightloop.system.network.listeners import Address

CONNECT_SECONDS = 20.0
DRAIN_SECONDS = 1.0  # how long the last data of a command that has ended gets to reach its server


class Relay:
    def __init__(self) -> None:
        self._stop_event = os.eventfd(0)
        self._deadline = 0.0
        self._woken: set[threading.Thread] = set()  # `stop` wakes each thread once, even one that was not yet waiting.

    @property
    def stopped(self) -> bool:
        return bool(self._deadline)

    def stop(self) -> None:
        self._deadline = time.monotonic() + DRAIN_SECONDS
        os.eventfd_write(self._stop_event, 1)

    def close(self) -> None:
        os.close(self._stop_event)

    def wait(self, waits: Iterable[tuple[socket.socket, int]], seconds: float = math.inf) -> set[int]:
        """Returns the descriptors that are ready, if any. Raises TimeoutError once the time to drain is over."""
        events: dict[int, int] = {}
        for one, event in waits:
            events[one.fileno()] = events.get(one.fileno(), 0) | event
        thread = threading.current_thread()
        if thread not in self._woken:
            events[self._stop_event] = select.POLLIN
        elif (left := self._deadline - time.monotonic()) > 0:
            seconds = min(seconds, left)
        else:
            raise TimeoutError("the command has ended")
        poll = select.poll()
        for descriptor, event in events.items():
            poll.register(descriptor, event)
        ready = {descriptor for descriptor, _ in poll.poll(None if seconds == math.inf else max(seconds, 0) * 1000)}
        if self._stop_event in ready:
            self._woken.add(thread)
        return ready - {self._stop_event}

    def connect(self, address: Address, port: int) -> socket.socket:
        server = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
        try:
            server.setblocking(False)
            code = server.connect_ex((str(address), port))
            deadline = time.monotonic() + CONNECT_SECONDS
            while code == errno.EINPROGRESS:
                if self.wait([(server, select.POLLOUT)], deadline - time.monotonic()):
                    code = server.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                elif time.monotonic() >= deadline:
                    code = errno.ETIMEDOUT
            if code:
                raise OSError(code, os.strerror(code))
        except OSError:
            server.close()
            raise
        return server

    def receive(self, source: socket.socket) -> bytes:
        while not self.wait([(source, select.POLLIN)]):
            pass
        return source.recv(1 << 16)

    def join(
        self,
        client: socket.socket,
        server: socket.socket,
        *,
        to_server: bytes = b"",
        to_client: bytes = b"",
        edit_reply: Callable[[bytes], bytes] = bytes,
    ) -> None:
        """Copies data both ways, after the given first bytes, until both directions have ended."""
        for one in (client, server):
            one.setblocking(False)
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # The sender has already chosen when to send.
        up, down = _Direction(client, server, to_server, bytes), _Direction(server, client, to_client, edit_reply)
        while up.open or (down.open and not self.stopped):
            waits = {direction: direction.waits_for() for direction in (up, down) if direction.open}
            ready = self.wait(waits.values())
            for direction, (one, _) in waits.items():
                if one.fileno() in ready:
                    direction.advance()


class _Direction:
    def __init__(
        self, source: socket.socket, sink: socket.socket, first: bytes, edit: Callable[[bytes], bytes]
    ) -> None:
        self.open = True
        self._source, self._sink, self._unsent, self._edit = source, sink, first, edit

    def waits_for(self) -> tuple[socket.socket, int]:
        return (self._sink, select.POLLOUT) if self._unsent else (self._source, select.POLLIN)

    def advance(self) -> None:
        try:
            if not self._unsent:
                data = self._source.recv(1 << 18)
                if not data:
                    raise EOFError
                self._unsent = self._edit(data)
            self._unsent = self._unsent[self._sink.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError, EOFError:  # The other direction goes on, since an answer may still be on its way.
            self.open = False
            with suppress(OSError):
                self._sink.shutdown(socket.SHUT_WR)
