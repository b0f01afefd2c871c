"""The dashboard: on loopback, only for whoever has its address, and read-only unless the user says otherwise."""

import hashlib
import json
import secrets
import socketserver
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, unquote

import msgspec

from nightloop.errors import UserError
from nightloop.state import known_projects, run_lock
from nightloop.state.project import Project
from nightloop.system.text import plain
from nightloop.views import all_projects
from nightloop.views.json import status_json
from nightloop.views.summary import Summary
from nightloop.views.web import pages
lazy from nightloop.views.web import posts

MAX_BODY = 100_000  # Bytes. The longest note fits, in any script.
_FRESH_SECONDS = 15  # elapsed times move on even when no file does
_HEADERS = {
    "Content-Security-Policy": f"{pages.POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Refused(UserError):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Dashboard(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, port: int, *, allow_write: bool) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UserError(
                f"Cannot listen on port {port}: {error.strerror}. Leave out --port for a free one."
            ) from error
        port = self.server_address[1]
        self.allow_write = allow_write
        self.token = secrets.token_urlsafe(24)
        self.hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self.url = f"http://{self.hosts[0]}/?token={self.token}"


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 10

    def do_GET(self) -> None:
        self._answer(self._get, self._text)

    def do_POST(self) -> None:
        self._answer(self._post, lambda reason: self._json({"ok": False, "appended": False, "error": reason}))

    def log_message(self, format: str, *args: Any) -> None:
        """The token is in every request line."""

    def _answer(self, route: Callable[[str], None], refusal: Callable[[str], tuple[str, str]]) -> None:
        with suppress(ConnectionError):
            try:
                route(self._admit())
            except (UserError, OSError) as error:
                status = error.status if isinstance(error, Refused) else HTTPStatus.UNPROCESSABLE_ENTITY
                self._send(status, *refusal(plain(str(error))))

    def _admit(self) -> str:
        """The path. The Host check stops a web page that points its own name at this machine."""
        path, _, query = self.path.partition("?")
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        if host not in self.server.hosts or origin not in (None, f"http://{host}"):
            raise Refused(HTTPStatus.FORBIDDEN, "Use the address that the dashboard printed.")
        token = parse_qs(query).get("token", [""])[0]
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            raise Refused(
                HTTPStatus.FORBIDDEN, "The token is missing or old. Use the address that the dashboard printed."
            )
        return path

    def _get(self, path: str) -> None:
        asked = parse_qs(self.path.partition("?")[2], keep_blank_values=True).get("open")
        live = pages.Live(self.server.token, self.server.allow_write, set(asked[0].split()) if asked else None)
        if path == "/status.json":
            self._send(HTTPStatus.OK, *self._json(status_json.all_projects(all_projects.by_urgency())))
        elif path == "/":
            self._page(known_projects.projects(), lambda: pages.projects(all_projects.by_urgency(), live))
        else:
            project = _project(unquote(path.removeprefix("/project/")))
            self._page([project], lambda: pages.project(Summary(project), live))

    def _page(self, projects: Iterable[Project], render: Callable[[], str]) -> None:
        stamp = _stamp(projects, self.path)
        if self.headers.get("If-None-Match") == stamp:
            self._send(HTTPStatus.NOT_MODIFIED, "text/html", "", ETag=stamp)
        else:
            self._send(HTTPStatus.OK, "text/html", render(), ETag=stamp)

    def _post(self, path: str) -> None:
        if path != "/reward/dry-run" and not self.server.allow_write:
            how = "Copy the command instead, or start it with --allow-write."
            raise Refused(HTTPStatus.METHOD_NOT_ALLOWED, f"This dashboard changes nothing. {how}")
        form = self._form()
        project = _project(form.pop("project", ""))
        if path in ("/reward", "/reward/dry-run"):
            answer = posts.reward(project, form, record=path == "/reward")
        elif path.startswith("/decide/"):
            answer = posts.decide(project, path.removeprefix("/decide/"), form)
        else:
            raise Refused(HTTPStatus.NOT_FOUND, "Post to /decide/NAME, /reward or /reward/dry-run.")
        self._send(HTTPStatus.OK, *self._json({"ok": True, **answer}))

    def _form(self) -> dict[str, str]:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_BODY):
            raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send a Content-Length of at most {MAX_BODY:,}.")
        try:
            form = msgspec.json.decode(self.rfile.read(int(length)), type=dict[str, str | None])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Refused(HTTPStatus.BAD_REQUEST, f"Send a JSON object of strings: {error}") from error
        return {name: plain(value or "") for name, value in form.items()}

    def _text(self, text: str) -> tuple[str, str]:
        return "text/plain", f"{text}\n"

    def _json(self, data: Any) -> tuple[str, str]:
        return "application/json", json.dumps(data)

    def _send(self, status: HTTPStatus, kind: str, text: str, **more: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body)), **_HEADERS, **more}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _project(name: str) -> Project:
    """By id or by name. With only one project, neither is needed."""
    found = [
        it for it in known_projects.projects() if name in ("", it.private.name, it.root.name) and it.state.is_dir()
    ]
    if len(found) != 1:
        reason = "That names no single project, or its folder has gone. /status.json lists their ids."
        raise Refused(HTTPStatus.NOT_FOUND, reason)
    return found[0]


def _stamp(projects: Iterable[Project], request: str) -> str:
    marks: list[object] = [request, time.time() // _FRESH_SECONDS]
    for project in projects:
        with suppress(OSError):
            marks.append(run_lock.holder(project.state))  # A run that is killed changes no file.
        for path in (project.events_file, project.backlog_file, project.board_file):
            with suppress(OSError):
                marks.append(path.stat().st_mtime_ns)
    return f'"{hashlib.sha256(repr(marks).encode()).hexdigest()[:16]}"'
