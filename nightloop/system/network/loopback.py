"""Gives a command a loopback of its own, with relays to the user's services and a proxy to the outside. Linux only."""

import itertools
import math
import resource
import select
import socket
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address
from typing import Self

from nightloop.errors import Interrupted
from nightloop.system.network import prelude, proxy_settings
from nightloop.system.network.listeners import Address
from nightloop.system.network.prelude import PRELUDE_PATHS, Endpoint
from nightloop.system.network.proxy import HttpProxy
from nightloop.system.network.relay import Relay
from nightloop.system.network.servers import Server, Servers

__all__ = ["PRELUDE_PATHS", "PrivateLoopback"]

PROXY_PORT = 61080  # Linux hands out ports up to 60999.
SPARE_DESCRIPTORS = 128  # A flood of connections must leave the runner some for its own files.


class PrivateLoopback:
    """Serves one command, which must run inside the `with` block. `env` has the user's own proxy settings."""

    def __init__(
        self,
        servers: Servers,
        env: Mapping[str, str],
        *,
        relay_project_servers: bool = False,
        only_ports: Collection[int] | None = None,
    ) -> None:
        self._only_ports = only_ports
        self._servers, self._env, self._relay_project_servers = servers, env, relay_project_servers
        listening = servers.listening()
        taken = {server.port for server in listening}
        proxy_port = next(port for port in itertools.count(PROXY_PORT) if port not in taken)
        self._proxy_endpoint: Endpoint = (IPv4Address("127.0.0.1"), proxy_port)
        relayed = [(address, one.port) for one in listening if self._allows(one) for address in one.addresses]
        self._endpoints = [self._proxy_endpoint, *dict.fromkeys(relayed)]
        self._used: dict[Server, None] = {}
        self._threads: list[threading.Thread] = []
        self.environment = proxy_settings.for_command(proxy_port, env)
        self._channel, self._commands_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.may_connect: Callable[[], bool] = lambda: True  # A connection to a service waits until this says yes.
        self.bwrap_arguments = ["--unshare-net"]
        self.prelude = prelude.command(self._commands_channel, self._endpoints)
        self.pass_fds: tuple[int, ...] = (self._commands_channel.fileno(),)

    @property
    def used(self) -> list[Server]:
        """The servers that the command connected to. The list is complete after the `with` block."""
        return list(self._used)

    def __enter__(self) -> Self:
        self._relay = Relay()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._relay.stop()
        self._channel.shutdown(socket.SHUT_RDWR)  # The prelude may never have run.
        self._acceptor.join()
        for thread in self._threads:
            thread.join()
        for opened in (self._channel, self._commands_channel, self._relay):
            opened.close()

    def _allows(self, server: Server) -> bool:
        if self._only_ports is not None:
            return server.port in self._only_ports
        return self._relay_project_servers or not server.from_project

    def _accept(self) -> None:
        with ExitStack() as stack, suppress(TimeoutError):
            listeners = prelude.receive(self._channel, self._endpoints)
            for listener in listeners:
                stack.enter_context(listener).setblocking(False)
            waits = [(listener, select.POLLIN) for listener in listeners]
            # A command may end before its last connections are accepted, so those that wait are still served.
            while True:
                stopped = self._relay.stopped
                ready = self._relay.wait(waits, 0 if stopped else math.inf)
                if stopped and not ready:
                    return
                for listener, endpoint in listeners.items():
                    if listener.fileno() in ready:
                        self._start(listener, endpoint)

    def _start(self, listener: socket.socket, endpoint: Endpoint) -> None:
        try:
            client, _ = listener.accept()
        except OSError:  # Descriptors have run out, and trying again at once would only spin.
            time.sleep(0.01)
            return
        # The kernel hands out the lowest free number, so the number says how many are in use.
        if client.fileno() >= resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS:
            client.close()
            return
        thread = threading.Thread(target=self._serve, args=(client, endpoint), daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _serve(self, client: socket.socket, endpoint: Endpoint) -> None:
        with client, suppress(OSError, Interrupted):
            if endpoint == self._proxy_endpoint:
                HttpProxy(self._relay, self._env, self._connect).serve(client)
            else:
                with self._connect(*endpoint) as server:
                    self._relay.join(client, server)

    def _connect(self, address: Address, port: int) -> socket.socket:
        """The port's owner is looked up for each connection, because it may have changed since the command began."""
        server = self._servers.at(address, port)
        if not server:
            raise ConnectionRefusedError("nothing listens there")
        if self._only_ports is not None and not self._allows(server):
            raise PermissionError(f"{server} is not this command's own, so start one for it")
        if not self._allows(server):
            raise PermissionError(f"{server} runs from the checkout or a workspace, so it is not the code under test")
        while not self.may_connect():
            self._relay.wait([], 0.05)
        connection = self._relay.connect(address, port)
        self._used[server] = None
        return connection
