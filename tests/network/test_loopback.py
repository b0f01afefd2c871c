"""What a command can reach from its private loopback, and that the prelude leaves no trace."""

import os
import queue
import resource
import socket
import threading
from ipaddress import ip_address

import pytest

from nightloop.system import reaper
from nightloop.system.network import loopback
from nightloop.system.network.servers import Server
from support import needs

pytestmark = needs("bwrap")


def greet(client):
    client.sendall(b"hello")


def read(port, address="127.0.0.1"):
    return f"print(create_connection(({address!r}, {port})).recv(9))\n"


def test_a_service_is_reached_and_named_only_if_it_was_used(confined, start):
    port, _ = start(NAME="postgres").port, start()
    result = confined(read(port) * 2)
    assert result.stdout == "b'hello'\n" * 2
    assert list(map(str, result.used)) == [f"postgres on port {port}"]


def test_a_project_server_is_out_of_reach_and_its_port_is_free(confined, start, checkout):
    port = start(cwd=checkout).port
    assert "ConnectionRefusedError" in confined(read(port)).stderr
    assert confined(f"create_server(('', {port}))").returncode == 0
    result = confined(read(port), relay_project_servers=True)
    assert (result.stdout, [server.from_project for server in result.used]) == ("b'hello'\n", [True])


def test_a_port_that_a_project_server_has_taken_over_is_not_relayed(confined, start, checkout):
    service = start()
    result = confined(
        read(service.port), meanwhile=lambda: (service.stop(), start(cwd=checkout, PORT=str(service.port)))
    )
    assert (result.stdout, result.used) == ("b''\n", [])


@pytest.mark.parametrize("address", ["::1", "127.0.0.2"])
def test_other_loopback_addresses_are_relayed(confined, serve, address):
    assert confined(read(serve(greet, address), address)).stdout == "b'hello'\n"


def test_more_services_than_one_message_holds(confined, serve):
    ports = [serve(greet) for _ in range(260)]
    result = confined("".join(map(read, ports)))
    assert result.stdout == "b'hello'\n" * 260
    assert [server.port for server in result.used] == ports


def test_a_port_that_cannot_be_bound_does_not_stop_the_command(confined, servers, serve, monkeypatch):
    port = serve(greet)
    listed = [Server(port, "", False, (ip_address("2001:db8::1"),)), *servers.listening()]
    monkeypatch.setattr(servers, "listening", lambda: listed)
    assert confined(read(port)).stdout == "b'hello'\n"


def test_a_low_port_is_bound_without_a_capability(confined, servers, monkeypatch):
    monkeypatch.setattr(servers, "listening", lambda: [Server(80, "", False, (ip_address("127.0.0.1"),))])
    lines = confined(["cat", "/proc/net/tcp", "/proc/self/status"]).stdout
    assert "0100007F:0050 " in lines
    assert "CapEff:\t0000000000000000" in lines


def test_a_large_answer_follows_a_half_close(confined, serve):
    port = serve(lambda client: client.sendall(client.makefile("rb").read()[::-1]))
    result = confined(f"""
import os
data, server = os.urandom(30_000_000), create_connection(("127.0.0.1", {port}))
server.sendall(data)
server.shutdown(SHUT_WR)
print(server.makefile("rb").read() == data[::-1])""")
    assert result.stdout == "True\n"


def test_many_connections_at_once(confined, serve):
    port = serve(lambda client: client.sendall(client.recv(9)))
    result = confined(f"""
servers = [create_connection(("127.0.0.1", {port})) for _ in range(200)]
for number, server in reversed(list(enumerate(servers))):
    server.sendall(b"%d" % number)
print([int(server.recv(9)) for server in servers])""")
    assert result.stdout == f"{list(range(200))}\n"


def test_connections_are_dropped_before_the_runner_runs_out_of_descriptors(confined, serve, monkeypatch):
    monkeypatch.setattr(loopback, "SPARE_DESCRIPTORS", resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    assert confined(read(serve(greet))).stdout == "b''\n"


def test_what_a_command_sends_as_it_ends_arrives(confined, serve):
    received = queue.Queue()
    port = serve(lambda client: received.put(client.makefile("rb").read()))
    result = confined(f"import os; s = create_connection(('127.0.0.1', {port})); s.sendall(b'x' * 99999); os._exit(0)")
    assert received.get(timeout=60) == b"x" * 99999
    assert [server.port for server in result.used] == [port]


@pytest.mark.parametrize("bwrap", [{}, {"bwrap": ["false"]}], ids=["ran", "never started"])
def test_no_thread_or_socket_is_left_though_the_service_keeps_its_end_open(confined, bwrap):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        reaper.watch()  # Asking a container engine would start the watcher, whose pipe stays open.
        threads, descriptors = set(threading.enumerate()), set(os.listdir("/proc/self/fd"))
        result = confined(f"create_connection({silent.getsockname()})", **bwrap)
        assert len(result.used) == (0 if bwrap else 1)
        assert set(threading.enumerate()) <= threads
        assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_the_command_starts_as_it_would_without_the_prelude(confined, tmp_path):
    env = {"PATH": "/usr/bin:/bin", "ODD": "a=b\n\udcff", "PYTHONHOME": "/nowhere", "PWD": str(tmp_path)}
    assert confined(["env", "-0"], env=env).stdout == "".join(f"{name}={value}\0" for name, value in env.items())
    assert confined(["printf", "%s|", "", "é\udcff", "-c"], env=env).stdout == "|é\udcff|-c|"
    assert confined(["ls", "/proc/self/fd"]).stdout.split() == ["0", "1", "2", "3"]
    ignored = int(confined(["grep", "SigIgn", "/proc/self/status"]).stdout.split()[1], 16)
    assert not ignored & (1 << 12 | 1 << 24)  # SIGPIPE and SIGXFSZ


def test_exit_codes_are_those_of_a_shell(confined, tmp_path):
    missing = confined(["no-such-program"])
    assert (missing.returncode, missing.stderr) == (127, "no-such-program: command not found\n")
    (tmp_path / "script").write_text("exit $1")
    assert confined(["./script", "7"]).returncode == 126
    (tmp_path / "script").chmod(0o755)
    assert confined(["./script", "7"]).returncode == 7


def test_the_prelude_needs_only_its_paths_and_the_systems(confined):
    paths = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", *loopback.PRELUDE_PATHS]
    mounts = [word for path in paths for word in ("--ro-bind-try", path, path)]
    result = confined(["echo", "ran"], bwrap=["bwrap", *mounts, "--unshare-pid", "--proc", "/proc"])
    assert (result.stdout, result.stderr) == ("ran\n", "")
