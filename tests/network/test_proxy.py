"""The proxy to the outside. Every host in these tests is a stand-in on the loopback."""

import base64
import socket
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from nightloop.system.network import loopback, proxy, proxy_settings
from support import needs

pytestmark = needs("bwrap", "curl")


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Answers in the place of DNS."""
    real = socket.getaddrinfo

    def getaddrinfo(host, port, **options):
        return real({"localhost": "127.0.0.1", "here.test": "127.0.0.1"}.get(host, host), port, **options, flags=flags)

    flags = socket.AI_NUMERICHOST
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


@pytest.fixture
def web(serve):
    """A web server and proxy, which notes each request and answers with its body, or "page"."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append((self.command, self.path, self.headers["Proxy-Authorization"]))
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)) or b"page"
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

        do_POST = do_GET

        def do_CONNECT(self):
            seen.append((self.command, self.path, self.headers["Proxy-Authorization"]))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    port = serve(lambda client: Handler(client, ("", 0), None))
    return SimpleNamespace(port=port, seen=seen, url=f"http://127.0.0.1:{port}")


def curl(*arguments):
    return ["curl", "-qsS", "--noproxy", "", *arguments]


def test_requests_go_through_the_users_proxy_with_their_credentials(confined, web):
    env = {"http_proxy": f"http://me:p%40ss@127.0.0.1:{web.port}", "HTTPS_PROXY": f"you:word@127.0.0.1:{web.port}"}
    me, you = (f"Basic {base64.b64encode(secret).decode()}" for secret in (b"me:p@ss", b"you:word"))
    plain = confined(curl("http://a.test/1?q", "http://b.test/2"), users_env=env)
    tunnel = confined(curl("--proxytunnel", "http://c.test:8443/3"), users_env=env)
    assert (plain.stdout, tunnel.stdout, plain.used + tunnel.used) == ("pagepage", "page", [])
    assert web.seen == [
        ("GET", "http://a.test/1?q", me),
        ("GET", "http://b.test/2", me),
        ("CONNECT", "c.test:8443", you),
        ("GET", "/3", None),
    ]


@pytest.mark.parametrize("how", [[], ["--proxytunnel"]], ids=["plain", "CONNECT"])
def test_a_host_in_the_users_no_proxy_is_reached_directly(confined, web, serve, monkeypatch, how):
    monkeypatch.setattr(proxy, "is_this_machine", lambda _: False)
    env = {"all_proxy": f"http://me:secret@127.0.0.1:{serve(print)}", "no_proxy": "x.example, .test"}
    result = confined(["curl", "-qsS", *how, f"http://here.test:{web.port}/a?b"], users_env=env)
    assert (result.stdout, result.used, web.seen) == ("page", [], [("GET", "/a?b", None)])


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]", "here.test"])
@pytest.mark.parametrize("how", [[], ["--proxytunnel"]], ids=["plain", "CONNECT"])
def test_this_machine_is_under_the_same_rule_as_the_relays(confined, web, start, checkout, host, how):
    urls = [f"http://{host}:{port}/" for port in (start(cwd=checkout).port, web.port)]
    result = confined(curl("--fail", *how, *urls), users_env={"all_proxy": web.url})
    assert "403" in result.stderr
    assert (result.stdout, web.seen) == ("page", [("GET", "/", None)])
    assert [server.port for server in result.used] == [web.port]


def test_an_upload_passes_and_the_connection_is_not_kept(confined, web, tmp_path):
    (tmp_path / "body").write_text("x" * 3_000_000)
    result = confined(curl("--include", "-H", "Expect: 100-continue", "--data-binary", "@body", web.url))
    interim, head, body = result.stdout.split("\n\n")
    assert (interim, len(body)) == ("HTTP/1.1 100 Continue", 3_000_000)
    assert head.endswith("Connection: close")


def test_failures_are_explained_without_the_password(confined):
    assert "cannot reach a.test:80: the name was not found" in confined(curl("http://a.test")).stdout
    for url in ("socks5://me:secret@127.0.0.1:1", "http://me:secret/@127.0.0.1:1"):
        answer = confined(curl("--include", "http://a.test"), users_env={"all_proxy": url}).stdout
        assert "502" in answer and "must have the form" in answer and "secret" not in answer


@pytest.mark.parametrize(
    "line", ["nonsense", "GET / HTTP/1.1", "CONNECT a.test:port HTTP/1.1", "GET http://[ HTTP/1.1"]
)
def test_a_malformed_request_is_refused(confined, line):
    result = confined(f"""
import os
proxy = create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2])))
proxy.sendall(b"{line}\\r\\n\\r\\n")
print(proxy.recv(12))""")
    assert result.stdout == "b'HTTP/1.1 400'\n"


def test_the_proxy_gives_way_to_a_service_on_its_port(confined, web, monkeypatch):
    monkeypatch.setattr(loopback, "PROXY_PORT", web.port)
    result = confined(["curl", "-qsS", f"{web.url}/1", "http://a.test/2"], users_env={"http_proxy": web.url})
    assert (result.stdout, [path for _, path, _ in web.seen]) == ("pagepage", ["/1", "http://a.test/2"])


@pytest.mark.parametrize(
    ("entry", "host", "direct"),
    [
        ("*", "a.test", True),
        ("A.test", "b.a.test", True),
        ("*.a.test", "b.a.test", True),
        ("a.test", "ba.test", False),
        ("a.test:443", "a.test", True),
        ("a.test:80", "a.test", False),
        ("192.0.2.0/24", "192.0.2.9", True),
        ("192.0.2.0/24", "198.51.100.9", False),
        ("[2001:db8::1]:443", "2001:db8::1", True),
    ],
)
def test_the_forms_of_no_proxy(entry, host, direct):
    env = {"https_proxy": "proxy.test:3128", "NO_PROXY": entry}
    assert (proxy_settings.upstream(env, "https", host, 443) is None) == direct


def test_the_users_java_options_are_kept():
    env = proxy_settings.for_command(61080, {"MAVEN_OPTS": "-Xmx1g"})
    assert env["MAVEN_OPTS"].startswith("-Xmx1g -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=61080 ")


@pytest.mark.parametrize(("version", "told"), [("v22.22.3", False), ("v24.16.0", True), ("broken", False)])
def test_node_is_told_to_use_the_proxy_only_if_it_does_so_quietly(tmp_path, version, told):
    (tmp_path / "node").write_text(f"#!/bin/sh\necho {version}")
    (tmp_path / "node").chmod(0o755)
    assert ("NODE_USE_ENV_PROXY" in proxy_settings.for_command(61080, {"PATH": str(tmp_path)})) == told
