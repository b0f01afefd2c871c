import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from nightloop.system.network.loopback import PrivateLoopback
from nightloop.system.network.servers import Servers

PYTHON = os.path.realpath(sys.executable)
BWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid", "--die-with-parent"]
# It greets each client, and ends with its input.
SERVER = """
import os, socket, sys, threading
if name := os.environ.get("NAME"):
    open("/proc/self/comm", "w").write(name)
listener = socket.create_server(("127.0.0.1", int(os.environ.get("PORT", 0))))
print(listener.getsockname()[1], flush=True)
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
while True:
    with listener.accept()[0] as client:
        client.sendall(b"hello")
"""


@pytest.fixture
def checkout(tmp_path):
    for name in (".git", "src"):
        (tmp_path / "my project" / name).mkdir(parents=True)
    return tmp_path / "my project"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspaces/1").mkdir(parents=True)
    return tmp_path / "workspaces/1"


@pytest.fixture
def servers(checkout, workspace):
    return Servers([checkout, workspace.parent])


@pytest.fixture
def start(tmp_path):
    """Starts a server in a process of its own. `mounts` puts it in a new mount namespace."""
    with ExitStack() as stack:

        def start(*arguments, cwd=tmp_path, mounts=None, **env):
            argv = [*([] if mounts is None else [*BWRAP, *mounts]), PYTHON, "-ISc", SERVER, *arguments]
            child = subprocess.Popen(argv, cwd=cwd, env=os.environ | env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(child)
            return SimpleNamespace(port=int(child.stdout.readline()), stop=child.communicate)

        yield start


@pytest.fixture
def serve():
    """Starts a service in this process, which calls `handle` with each connection. Returns its port."""
    with ExitStack() as stack:

        def serve(handle, address="127.0.0.1", port=0):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            listener = stack.enter_context(socket.create_server((address, port), family=family, backlog=512))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)

            def answer(client):
                with client:
                    handle(client)

            def accept():
                with suppress(OSError):
                    while True:
                        threading.Thread(target=answer, args=listener.accept()[:1], daemon=True).start()

            threading.Thread(target=accept, daemon=True).start()
            return listener.getsockname()[1]

        yield serve


@pytest.fixture
def confined(servers):
    """Runs a command, or Python source, with a private loopback. The result also has `used`."""

    def confined(command, *, users_env=None, env=None, meanwhile=lambda: None, bwrap=BWRAP, **options):
        if isinstance(command, str):
            command = [PYTHON, "-ISc", f"from socket import *\n{command}"]
        with PrivateLoopback(servers, users_env or {}, **options) as loopback:
            meanwhile()
            result = subprocess.run(
                [*bwrap, "--cap-drop", "ALL", *loopback.bwrap_arguments, "--", *loopback.prelude, *command],
                env={"PATH": os.environ["PATH"], **loopback.environment} if env is None else env,
                pass_fds=loopback.pass_fds,
                capture_output=True,
                text=True,
                errors="surrogateescape",
                timeout=120,
            )
        result.used = loopback.used
        return result

    return confined
