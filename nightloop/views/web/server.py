"""The dashboard: read-only, on loopback, and only for whoever has its address."""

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
from urllib.parse import parse_qs

from nightloop.errors import UserError
from nightloop.model.actions import invoke
from nightloop.state import known_projects, rewards
from nightloop.state.project import Project
from nightloop.system.text import plain
from nightloop.views import all_projects, command_lines
from nightloop.views.json import status_json
from nightloop.views.summary import Summary
from nightloop.views.web import pages

MAX_BODY = 20_000
_FRESH_SECONDS = 15  # elapsed times move on even when no file does
_FIELDS = ("decision", "reward", "reason_summary", "follow_up")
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

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UserError(
                f"Cannot listen on port {port}: {error.strerror}. Leave out --port for a free one."
            ) from error
        port = self.server_address[1]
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
        token = self.server.token
        if path == "/status.json":
            self._send(HTTPStatus.OK, *self._json(status_json.all_projects(all_projects.by_urgency())))
        elif path == "/":
            self._page(known_projects.projects(), lambda: pages.projects(all_projects.by_urgency(), token))
        else:
            project = _project(path.removeprefix("/project/"))
            self._page([project], lambda: pages.project(Summary(project), token))

    def _page(self, projects: Iterable[Project], render: Callable[[], str]) -> None:
        stamp = _stamp(projects)
        if self.headers.get("If-None-Match") == stamp:
            self._send(HTTPStatus.NOT_MODIFIED, "text/html", "", ETag=stamp)
        else:
            self._send(HTTPStatus.OK, "text/html", render(), ETag=stamp)

    def _post(self, path: str) -> None:
        if path != "/reward/dry-run":
            raise Refused(HTTPStatus.METHOD_NOT_ALLOWED, "The dashboard changes nothing. Copy the command instead.")
        form = self._form()
        project = _project(form.get("project", ""))
        target = form.get("target") or form.get("task_id") or form.get("run", "")
        reward = rewards.draft(project, target, **{name: form.get(name, "") for name in _FIELDS})
        flags = [f"--{name.replace('_', '-')}={text}" for name in _FIELDS if (text := getattr(reward, name))]
        action = invoke("reward", reward.task_id or reward.run, *flags)
        answer = {
            "ok": True,
            **status_json.reward(project, reward, appended=False),
            "command": command_lines.from_anywhere(action, project),
        }
        self._send(HTTPStatus.OK, *self._json(answer))

    def _form(self) -> dict[str, str]:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_BODY):
            raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send a Content-Length of at most {MAX_BODY:,}.")
        with suppress(ValueError, RecursionError):
            form = json.loads(self.rfile.read(int(length)))
            if isinstance(form, dict) and all(isinstance(value, str | None) for value in form.values()):
                return {name: value or "" for name, value in form.items()}
        raise Refused(HTTPStatus.BAD_REQUEST, f"Send a JSON object of strings: project, target, {', '.join(_FIELDS)}.")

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
        raise Refused(HTTPStatus.NOT_FOUND, "That names no single project. /status.json lists their ids.")
    return found[0]


def _stamp(projects: Iterable[Project]) -> str:
    marks: list[object] = [time.time() // _FRESH_SECONDS]
    for path in (
        path for project in projects for path in (project.events_file, project.backlog_file, project.board_file)
    ):
        with suppress(OSError):
            marks.append(path.stat().st_mtime_ns)
    return f'"{hashlib.sha256(repr(marks).encode()).hexdigest()[:16]}"'
