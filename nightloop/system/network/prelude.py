"""Gets listening sockets in a command's network namespace to the runner, which is outside it.

A few lines of Python run before the command. They create sockets and pass them out, and the runner binds them. The
runner owns the sandbox's user namespace, so it may bind a port below 1024, and the command needs no capability.
"""

import _socket
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from nightloop.system.network.listeners import Address

Endpoint = tuple[Address, int]

_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
# The folder above the standard library also has the shared libraries that Python came with.
_LIBRARIES = (Path(os.__file__).parents[1], Path(getattr(_socket, "__file__", os.__file__)).parent)
PRELUDE_PATHS = (Path(_PYTHON), *dict.fromkeys(folder.resolve() for folder in _LIBRARIES))

# It imports only C modules, since `os` and `socket` would double its time. One socket goes in each message, because a
# message holds at most 253. The environment is read from /proc, because Python may have added LC_CTYPE to its own.
_SOURCE = """
import _signal, _socket, errno, posix, sys
_, descriptor, versions, *command = sys.argv
channel = _socket.socket(fileno=int(descriptor))
for index, version in enumerate(versions):
    try:
        new = _socket.socket(_socket.AF_INET if version == "4" else _socket.AF_INET6)
    except OSError:
        continue
    rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, new.fileno().to_bytes(4, sys.byteorder)
    channel.sendmsg([b"%d" % index], [rights])
    new.close()
channel.shutdown(_socket.SHUT_WR)
with open("/proc/self/environ", "rb") as file:
    env = dict(entry.split(b"=", 1) for entry in file.read().split(b"\\0") if entry.find(b"=") > 0)
channel.recv(1)
channel.close()
for number in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(number, _signal.SIG_DFL)
name = command[0].encode(sys.getfilesystemencoding(), "surrogateescape")
folders = env.get(b"PATH", b"/bin:/usr/bin").split(b":")
code, problem = 127, b"command not found"
for path in [name] if b"/" in name else [(folder or b".") + b"/" + name for folder in folders]:
    try:
        posix.execve(path, command, env)
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            posix.execve("/bin/sh", ["sh", path, *command[1:]], env)
        if posix.access(path, posix.F_OK):
            code, problem = 126, error.strerror.encode()
posix.write(2, name + b": " + problem + b"\\n")
posix._exit(code)
"""


def command(channel: socket.socket, endpoints: Sequence[Endpoint]) -> list[str]:
    """The arguments to put before a command. `channel` is the end of a socket pair that it inherits."""
    versions = "".join(str(address.version) for address, _ in endpoints)
    return [_PYTHON, "-I", "-S", "-c", _SOURCE, str(channel.fileno()), versions]


def receive(channel: socket.socket, endpoints: Sequence[Endpoint]) -> dict[socket.socket, Endpoint]:
    """Binds the prelude's sockets, then lets the command start."""
    listeners: dict[socket.socket, Endpoint] = {}
    try:
        while True:
            index, rights, _, _ = channel.recvmsg(16, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
            if not index:
                return listeners
            for _, _, descriptor in rights:
                listener = socket.socket(fileno=int.from_bytes(descriptor, sys.byteorder))
                address, port = endpoints[int(index)]
                try:
                    listener.bind((str(address), port))
                    listener.listen(socket.SOMAXCONN)
                except OSError:  # The command may well not need this port.
                    listener.close()
                else:
                    listeners[listener] = (address, port)
    finally:
        channel.shutdown(socket.SHUT_RDWR)
