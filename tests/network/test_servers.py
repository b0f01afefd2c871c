"""Which servers listen on this machine, and which of them are the project's."""

import socket
from ipaddress import ip_address

import pytest

from nightloop.system import reaper
from nightloop.system.network import containers, listeners, processes
from nightloop.system.network.servers import Server, Servers
from support import needs, wait_for


def on(servers, port):
    (server,) = [server for server in servers.listening() if server.port == port]
    return server


@pytest.mark.parametrize("per_process", [False, True], ids=["Linux", "macOS"])
def test_a_server_is_the_projects_if_it_runs_from_its_folders(start, checkout, workspace, tmp_path, per_process):
    (tmp_path / "link").symlink_to(checkout)
    (tmp_path / "my project 2").mkdir()
    projects = [
        start(cwd=checkout / "src"),
        start(cwd=workspace),
        start(checkout / "src"),
        start("my project/src"),
        start(f"--root={tmp_path}/link"),
        start(NIGHTLOOP_CHILD=f"{reaper.TOKEN}:1:"),
        start(cwd=workspace, NAME="postgres"),
        start(cwd=checkout, NAME="postgres-api"),
    ]
    services = [
        start(cwd=tmp_path / "my project 2"),
        start(tmp_path),
        start(NIGHTLOOP_CHILD="another runner:1:"),
        start(cwd=checkout, NAME="postgres"),
        start("kafka.Kafka", cwd=checkout, NAME="java"),
    ]
    servers = Servers([tmp_path / "link", workspace.parent], per_process=per_process)
    found = {server.port: server.from_project for server in servers.listening()}
    assert [found[one.port] for one in projects] == [True] * len(projects)
    assert [found[one.port] for one in services] == [False] * len(services)


@needs("bwrap")
def test_a_mount_of_the_project_counts_but_one_of_a_folder_above_it_does_not(start, servers, checkout, workspace, home):
    assert on(servers, start(mounts=["--bind", checkout / "src", home]).port).from_project
    assert on(servers, start(mounts=["--bind", workspace, checkout], cwd=checkout, NAME="postgres").port).from_project
    assert not on(servers, start(mounts=["--bind", checkout / "src", home], NAME="postgres").port).from_project
    assert not on(servers, start(mounts=["--bind", checkout.parent, home]).port).from_project
    assert not on(servers, start(mounts=[]).port).from_project


def test_the_runners_own_listener_is_a_service_with_all_its_addresses(servers, serve, checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    port = serve(print, "::1")
    serve(print, "127.0.0.2", port)
    assert not servers.at(ip_address("::1"), port).from_project
    assert set(map(str, on(servers, port).addresses)) == {"::1", "127.0.0.2"}


def test_a_name_is_safe_to_print(start, servers):
    port = start(NAME="a\nb\x1b[2Jc").port
    assert str(on(servers, port)) == f"a bc on port {port}"
    assert str(Server(5432, "", False)) == "port 5432"


def test_an_owner_is_looked_up_once_for_each_socket(start, servers, checkout, monkeypatch):
    first = start()
    assert not on(servers, first.port).from_project
    with monkeypatch.context() as patch:
        patch.delattr(processes, "inspect")
        assert not servers.at(ip_address("127.0.0.1"), first.port).from_project
    first.stop()
    start(cwd=checkout, PORT=str(first.port))
    assert on(servers, first.port).from_project


def test_proc_lists_the_same_sockets_where_netlink_is_missing(serve, monkeypatch):
    made = {(ip_address(address), serve(print, address)) for address in ("127.0.0.3", "::1")}
    before = {one[:3] for one in listeners.from_kernel() if one[:2] in made}
    monkeypatch.setattr(socket, "AF_NETLINK", 255)
    assert len(before) == 2
    assert {one[:3] for one in listeners.from_kernel() if one[:2] in made} == before


@pytest.mark.parametrize(
    ("address", "ipv6_only", "expected"),
    [
        ("0.0.0.0", False, ["127.0.0.1"]),
        ("::", False, ["127.0.0.1", "::1"]),
        ("::", True, ["::1"]),
        ("::ffff:127.0.0.1", False, ["127.0.0.1"]),
        ("192.0.2.77", False, []),
    ],
)
def test_where_a_listener_answers_on_the_loopback(address, ipv6_only, expected):
    listener = listeners.Listener(listeners.parse_address(address), 80, ipv6_only=ipv6_only)
    assert list(map(str, listener.loopback_addresses())) == expected


def container(port, image, *, mount=None, compose=None, command=None):
    labels = {"project": "shop", "service": "web", "project.working_dir": str(compose)} if compose else {}
    return {
        "Image": "sha256:59788edf1f3e",
        "Config": {"Image": image, "Cmd": command, "Labels": {f"com.docker.compose.{k}": v for k, v in labels.items()}},
        "HostConfig": {"NetworkMode": "bridge"},
        "Mounts": [{"Type": "bind", "Source": str(mount), "Destination": "/app"}] if mount else [],
        "NetworkSettings": {"Ports": {"80/tcp": [{"HostIp": "0.0.0.0", "HostPort": str(port)}], "81/tcp": None}},
    }


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_published_port_is_judged_by_its_container(start, servers, engines, checkout, workspace, tmp_path, engine):
    cases = [
        (True, "node:22", {"mount": checkout}),
        (True, "nginx", {"mount": f"/host_mnt{checkout}/src"}),
        (True, "shop-web", {"compose": checkout}),
        (True, "localhost/shop_web:latest", {"compose": checkout}),
        (True, "postgres:16", {"mount": workspace / "data"}),
        (False, "docker.io/library/postgres:16", {"mount": checkout / "init.sql", "compose": checkout}),
        (False, "pgvector/pgvector:pg16", {"mount": checkout / "data", "command": ["postgres"]}),
        (False, "axllent/mailpit", {"compose": checkout}),
        (False, "shop-web", {"compose": tmp_path / "other", "mount": tmp_path}),
    ]
    ports = {start(cwd=checkout, NAME="rootlessport").port: case for case in cases}
    engines.show(["odd", *(container(port, image, **how) for port, (_, image, how) in ports.items())], engine=engine)
    assert [on(servers, port) for port in ports] == [
        Server(port, name, ours) for port, (ours, name, _) in ports.items()
    ]


def test_an_image_that_compose_built_under_another_name_is_the_projects(start, servers, engines, checkout):
    port = start(NAME="docker-proxy").port
    image = {"Config": {"Labels": {"com.docker.compose.project": "shop"}}}
    engines.show([container(port, "acme/api:dev", compose=checkout)], [image])
    assert on(servers, port).from_project


def test_a_hidden_owner_may_be_a_container_on_the_hosts_network(start, servers, engines, checkout, monkeypatch):
    port = start().port
    monkeypatch.setattr(processes, "inspect", lambda *_: None)
    entry = container(0, "node", mount=checkout) | {"HostConfig": {"NetworkMode": "host"}}
    entry["Config"]["ExposedPorts"] = {f"{port}/tcp": {}}
    engines.show([entry])
    assert on(servers, port) == Server(port, "node", True)


def test_the_engine_is_asked_only_about_a_forwarder_and_only_once(start, servers, engines):
    plain, published = start().port, start(NAME="docker-proxy").port
    engines.show([container(published, "redis")])
    assert servers.at(ip_address("127.0.0.1"), plain)
    assert not (engines.folder / "docker.calls").exists()
    assert [servers.at(ip_address("127.0.0.1"), published).name for _ in range(3)] == ["redis"] * 3
    assert (engines.folder / "docker.calls").read_text() == "ps --quiet\ncontainer inspect 4c01db0b339c\n"


def test_an_engine_that_hung_is_asked_again(start, servers, engines, checkout, monkeypatch):
    port = start(NAME="docker-proxy").port
    script = (engines.folder / "docker").read_text()
    (engines.folder / "docker").write_text("#!/bin/sh\nexec sleep 600")
    with monkeypatch.context() as patch:
        patch.setattr(containers, "TIMEOUT_SECONDS", 0.1)
        assert on(servers, port) == Server(port, "docker-proxy", False)
    (engines.folder / "docker").write_text(script)
    engines.show([container(port, "node", mount=checkout)])
    assert wait_for(lambda: on(servers, port).from_project)
