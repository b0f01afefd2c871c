"""An HTTP proxy, which is a command's only way from its private loopback to other machines."""

import re
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from nightloop.system.network import proxy_settings
from nightloop.system.network.listeners import Address, parse_address
from nightloop.system.network.relay import Relay

MAX_HEAD_BYTES = 1 << 18
_END_OF_HEAD = b"\r\n\r\n"

Connect = Callable[[Address, int], socket.socket]


class HttpProxy:
    """`connect_here` connects to a server on this machine, or raises PermissionError."""

    def __init__(self, relay: Relay, env: Mapping[str, str], connect_here: Connect) -> None:
        self._relay, self._env, self._connect_here = relay, env, connect_here

    def serve(self, client: socket.socket) -> None:
        data = b""
        while _END_OF_HEAD not in data and len(data) < MAX_HEAD_BYTES:
            if not (more := self._relay.receive(client)):
                return
            data += more
        try:
            request = _Request(data)
        except ValueError:
            _refuse(client, "400 Bad Request", "expected CONNECT, or a request for a whole http:// URL")
            return
        try:
            server, upstream = self._open(request)
        except OSError as error:
            status = "403 Forbidden" if isinstance(error, PermissionError) else "502 Bad Gateway"
            _refuse(client, status, f"cannot reach {request.host}:{request.port}: {error}")
            return
        with server:
            if not request.tunnel:
                self._relay.join(client, server, to_server=request.passed_on(upstream), edit_reply=_LastReply().edit)
            elif upstream:
                self._relay.join(client, server, to_server=request.passed_on(upstream))
            else:
                self._relay.join(client, server, to_server=request.body, to_client=b"HTTP/1.1 200 OK" + _END_OF_HEAD)

    def _open(self, request: _Request) -> tuple[socket.socket, proxy_settings.UpstreamProxy | None]:
        # The name is resolved even if the user has a proxy, since that may run on this machine and lead back to it.
        addresses = _resolve(request.host)
        if here := list(filter(is_this_machine, addresses)):
            return _first(self._connect_here, here, request.port), None
        upstream = proxy_settings.upstream(self._env, "https" if request.tunnel else "http", request.host, request.port)
        if upstream:
            return _first(self._relay.connect, _resolve(upstream.host), upstream.port), upstream
        return _first(self._relay.connect, addresses, request.port), None


def is_this_machine(address: Address) -> bool:
    if address.is_loopback:
        return True
    # The route to one of our own addresses starts at that address. Connecting a UDP socket sends nothing.
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 9))
        return parse_address(probe.getsockname()[0]).packed == address.packed
    return False


class _Request:
    def __init__(self, data: bytes) -> None:
        head, self.body = data.split(_END_OF_HEAD, 1)
        line, *self._headers = head.decode("latin-1").split("\r\n")
        self._method, self._target, self._version = line.split(" ")
        self.tunnel = self._method == "CONNECT"
        url = urlsplit(f"http://{self._target}" if self.tunnel else self._target)
        if url.scheme != "http" or not url.hostname:
            raise ValueError(self._target)
        self.host = url.hostname
        self.port = url.port or (443 if self.tunnel else 80)
        self._path = "/" + self._target.partition(f"//{url.netloc}")[2].removeprefix("/")

    def passed_on(self, upstream: proxy_settings.UpstreamProxy | None) -> bytes:
        headers = _without(self._headers, "proxy-authorization", "proxy-connection")
        if not self.tunnel and headers == _without(headers, "upgrade"):
            headers = _closing(headers)
        line = f"{self._method} {self._target if upstream else self._path} {self._version}"
        return _head([line, *headers, *(upstream.headers if upstream else ())]) + self.body


class _LastReply:
    """Tells the client not to use the connection again, since its next request may be for another host."""

    def __init__(self) -> None:
        self._held = b""
        self._done = False

    def edit(self, data: bytes) -> bytes:
        passed, data = b"", self._held + data
        while not self._done and _END_OF_HEAD in data:
            head, data = data.split(_END_OF_HEAD, 1)
            lines = head.decode("latin-1").split("\r\n")
            informational = re.match(r"\S+ (1\d\d)", lines[0])
            passed += _head(lines if informational else _closing(lines))
            self._done = not informational or informational[1] == "101"
        self._done = self._done or len(data) > MAX_HEAD_BYTES
        self._held = b"" if self._done else data
        return passed + data if self._done else passed


def _without(headers: list[str], *names: str) -> list[str]:
    return [header for header in headers if header.partition(":")[0].lower() not in names]


def _closing(headers: list[str]) -> list[str]:
    return [*_without(headers, "connection", "keep-alive", "proxy-connection"), "Connection: close"]


def _head(lines: list[str]) -> bytes:
    return "\r\n".join(lines).encode("latin-1") + _END_OF_HEAD


def _refuse(client: socket.socket, status: str, reason: str) -> None:
    body = f"nightloop: {reason}\n".encode()
    client.sendall(_head(_closing([f"HTTP/1.1 {status}", f"Content-Length: {len(body)}"])) + body)


def _resolve(host: str) -> list[Address]:
    """A connection to 0.0.0.0 or :: arrives at the loopback, so that is returned in their place."""
    try:
        found = [parse_address(str(entry[4][0])) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except OSError, ValueError:
        return []
    loopback = {4: "127.0.0.1", 6: "::1"}
    return [parse_address(loopback[address.version]) if address.is_unspecified else address for address in found]


def _first(connect: Connect, addresses: Sequence[Address], port: int) -> socket.socket:
    error = OSError("the name was not found")
    for address in addresses:
        try:
            return connect(address, port)
        except PermissionError:
            raise
        except OSError as failure:
            error = failure
    raise error
