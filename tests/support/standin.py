"""A model on the loopback interface, for the real Codex, Gemini CLI and Claude Code to talk to.

    def reply(seen):
        return "Done." if seen.results else Run("echo hi > a.txt")

    with StandIn(reply) as model:
        env = model.install(home)  # sets all three CLIs up in a private HOME; add `env` to their environment

The `model` fixture does that for a test: put `from support.standin import model as model` in a conftest.py.
"""

import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import OLDEST_CLIS
from support.standin_wire import WIRES, Fail, Limit, Run, Tool, strings

__all__ = ["HANG", "SILENCE", "Fail", "Limit", "Run", "Seen", "StandIn", "Tool", "model"]

HANG = object()  # a reply that never comes
SILENCE = 20 if OLDEST_CLIS else 100  # seconds to allow at a limit, which the oldest Gemini sleeps through

_CODEX_CONFIG = """\
model_provider = "standin"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
plugins = false
apps = false
daemon_auto_start = false
daemon_updates = false
[model_providers.standin]
name = "standin"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
}


@dataclass(frozen=True)
class Seen:
    """One request to the model."""

    cli: str
    prompt: str  # the last thing that the user said
    results: list[str]  # of the tools called since then
    text: str  # every string in the request: instructions, history, tools
    size: int  # in bytes
    body: dict
    headers: dict
    path: str


class StandIn:
    """`reply(seen)` returns text, a dict (a JSON answer), Run, Tool, Fail, Limit or HANG. It runs on any thread."""

    def __init__(self, reply=lambda seen: "Done."):
        self.reply = reply
        self.requests = []
        self.headers = {}  # added to every response, such as quota figures
        self.pages = {}  # the end of a path -> the JSON to answer with
        self.visits = []  # the paths of the requests for pages
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # load a certificate, to serve as HTTPS_PROXY
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def install(self, home):
        """Points each CLI here, without telemetry, updates or retries of its own. Returns the variables to set."""
        for name, text in {
            ".codex/config.toml": _CODEX_CONFIG.format(url=self.url),
            ".gemini/settings.json": json.dumps(_GEMINI_SETTINGS),
        }.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        return {
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": "decoy-gemini-key",
            "ANTHROPIC_BASE_URL": self.url,
            "CLAUDE_CODE_OAUTH_TOKEN": "decoy-claude-token",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }


@pytest.fixture
def model(home, monkeypatch):
    """A stand-in, with every real CLI pointed at it."""
    with StandIn() as standin:
        for name, value in standin.install(home).items():
            monkeypatch.setenv(name, value)
        yield standin


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.model.visits.append(self.path)
        pages = [page for end, page in self.server.model.pages.items() if self.path.endswith(end)]
        upgrade = "upgrade" in self.headers  # Codex falls back from WebSocket at once on a 426
        self._send(200 if pages else 426 if upgrade else 404, {}, pages[0] if pages else {})

    def do_CONNECT(self):
        """As a proxy, it answers for every host itself."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = True
        with suppress(OSError), self.server.model.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        model = self.server.model
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        wire = next((wire for wire in WIRES if wire.route in self.path), None)
        if not wire:
            return self.do_GET()
        body = json.loads(raw)
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(wire.cli, *wire.read(body), "\n".join(strings(body)), len(raw), body, headers, self.path)
        reply = wire.side_call(seen)
        if reply is None:
            model.requests.append(seen)
            reply = model.reply(seen)
        if reply is HANG:
            return model.closed.wait()
        return self._send(*wire.respond(reply, seen))

    def _send(self, status, headers, content):
        """A list is a stream of events."""
        stream = isinstance(content, list)
        data = ("".join(map(_event, content)) if stream else json.dumps(content)).encode()
        kind = "text/event-stream" if stream else "application/json"
        headers = {**self.server.model.headers, **headers, "content-type": kind, "content-length": len(data)}
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "connection": "close"}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def _event(event):
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
