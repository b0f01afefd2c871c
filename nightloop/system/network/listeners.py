"""Lists this machine's listening TCP sockets, and finds the processes that hold them."""

import os
import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

lazy import psutil

Address = IPv4Address | IPv6Address

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, _TCP_LISTEN, _INET_DIAG_SKV6ONLY = 4, 20, 0x301, 10, 11


class Listener(NamedTuple):
    address: Address
    port: int
    inode: int = 0  # On Linux, this tells a socket from a later one on the same port.
    pid: int = 0  # Elsewhere, this does.
    ipv6_only: bool = False

    def answers(self, address: Address) -> bool:
        """Whether a connection to this address of the machine would arrive here."""
        if not self.address.is_unspecified:
            return address == self.address
        return address.version == self.address.version or (self.address.version == 6 and not self.ipv6_only)

    def loopback_addresses(self) -> list[Address]:
        if self.address.is_unspecified:
            return [address for address in map(parse_address, ("127.0.0.1", "::1")) if self.answers(address)]
        return [self.address] if self.address.is_loopback else []


def parse_address(value: str | bytes) -> Address:
    """Reads an address. An IPv4 address in IPv6's form becomes plain IPv4."""
    address = ip_address(value)
    return getattr(address, "ipv4_mapped", None) or address


def from_kernel() -> list[Listener]:
    """Linux's listeners. /proc comes second because it walks the table of all connections, which takes milliseconds."""
    try:
        return [*_from_netlink(socket.AF_INET), *_from_netlink(socket.AF_INET6)]
    except OSError:
        return from_proc()


def from_proc() -> list[Listener]:
    found = []
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            for fields in map(str.split, Path(table).read_text().splitlines()[1:]):
                if int(fields[3], 16) == _TCP_LISTEN:
                    words, port = fields[1].split(":")
                    packed = b"".join(struct.pack("=I", int(words[i : i + 8], 16)) for i in range(0, len(words), 8))
                    found.append(Listener(parse_address(packed), int(port, 16), inode=int(fields[9])))
    return found


def from_processes() -> list[Listener]:
    """The listeners of the processes that we may inspect. On macOS, only root may ask for all at once."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            for connection in psutil.Process(pid).net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    found.append(Listener(parse_address(connection.laddr.ip), connection.laddr.port, pid=pid))
    return found


def holders(listeners: Collection[Listener]) -> dict[Listener, set[int]]:
    """The ids of the processes that hold each listener. Those of other users cannot be seen."""
    found = {listener: {listener.pid} - {0} for listener in listeners}
    links = {f"socket:[{listener.inode}]": listener for listener in listeners if listener.inode}
    for pid in filter(str.isdigit, os.listdir("/proc") if links else ()):
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(FileNotFoundError):
                    if listener := links.get(os.readlink(f"/proc/{pid}/fd/{descriptor}")):
                        found[listener].add(int(pid))
    return found


def _from_netlink(family: int) -> Iterator[Listener]:
    query = struct.pack("=BBxxI48x", family, socket.IPPROTO_TCP, 1 << _TCP_LISTEN)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHH8x", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST) + query)
        while True:
            for kind, body in _records(kernel.recv(1 << 16), "=IH10x"):
                if kind != _SOCK_DIAG_BY_FAMILY:  # The list has ended, with an error number or zero.
                    if any(body[:4]):
                        raise OSError("The kernel does not list sockets over netlink.")
                    return
                yield Listener(
                    parse_address(body[8:12] if family == socket.AF_INET else body[8:24]),
                    port=int.from_bytes(body[4:6], "big"),
                    inode=struct.unpack_from("=I", body, 68)[0],
                    ipv6_only=(_INET_DIAG_SKV6ONLY, b"\1") in _records(body[72:], "=HH"),
                )


def _records(data: bytes, header: str) -> Iterator[tuple[int, bytes]]:
    """Splits netlink messages or attributes. Each starts with its length and kind, and is padded to four bytes."""
    offset = 0
    while offset < len(data):
        length, kind = struct.unpack_from(header, data, offset)
        yield kind, data[offset + struct.calcsize(header) : offset + length]
        offset += (length + 3) & ~3
