"""A client for Codex's app-server, which its TUI runs on. It keeps only ids and states, never a message."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

lazy from websockets.exceptions import WebSocketException
lazy from websockets.sync.client import ClientConnection, unix_connect

from nightloop.errors import UserError
from nightloop.providers import installed
from nightloop.providers.installed import dig
from nightloop.system.text import one_line

HANDSHAKE: tuple[dict[str, Any], ...] = (
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "nightloop", "version": "0"}}},
    {"method": "initialized"},
)
_REPLY_SECONDS = 60


class AppServerError(UserError):
    """The server answered with an error."""


class Thread(NamedTuple):
    id: str
    cwd: str
    idle: bool
    used_at: float


class Turn(NamedTuple):
    id: str
    status: str  # inProgress, completed, interrupted or failed
    at_limit: bool


class AppServer:
    def __init__(self, socket: ClientConnection, version: str) -> None:
        self.version = version
        self._socket = socket
        self._ids = itertools.count(2)
        self._exchange(HANDSHAKE[0])
        socket.send(json.dumps(HANDSHAKE[1]))

    def threads(self) -> list[Thread]:
        """The loaded threads that people started. One stays loaded after its TUI has quit."""
        found = []
        for thread_id in self._call("thread/loaded/list")["data"]:
            try:
                thread = self._call("thread/read", threadId=thread_id)["thread"]
            except AppServerError:  # The thread has been unloaded since it was listed.
                continue
            if thread.get("threadSource") == "user" and not thread["ephemeral"]:
                idle = thread["status"]["type"] in ("idle", "systemError")
                found.append(Thread(thread_id, thread["cwd"], idle, thread.get("recencyAt") or thread["createdAt"]))
        return found

    def tui_port(self, thread_id: str) -> int | None:
        """Returns the loopback port through which a TUI gives this thread its tools.

        The process that listens on that port is the thread's TUI.
        """
        for server in self._call("mcpServerStatus/list", threadId=thread_id, detail="toolsAndAuthOnly")["data"]:
            if server["name"] == "codex_tui":
                return urlsplit(server.get("httpOrigin") or "").port
        return None

    def turns(self, thread_id: str) -> list[Turn]:
        """Returns the thread's last five turns, newest first, without their messages."""
        try:
            turns = self._call("thread/turns/list", threadId=thread_id, limit=5, itemsView="notLoaded")["data"]
        except AppServerError as error:
            if "before first user message" in str(error):
                return []
            raise
        return [
            Turn(turn["id"], turn["status"], dig(turn, "error", "codexErrorInfo") == "usageLimitExceeded")
            for turn in turns
        ]

    def goal_is_active(self, thread_id: str) -> bool:
        try:
            return bool(dig(self._call("thread/goal/get", threadId=thread_id), "goal", "status") == "active")
        except AppServerError as error:
            if "disabled" in str(error):
                return False
            raise

    def start_turn(self, thread_id: str, text: str) -> str:
        """Starts a turn and returns its id. It passes no settings, because they would stay on the user's thread."""
        return str(self._call("turn/start", threadId=thread_id, input=[{"type": "text", "text": text}])["turn"]["id"])

    def _call(self, method: str, **params: Any) -> Any:
        return self._exchange({"id": next(self._ids), "method": method, "params": params})

    def _exchange(self, request: dict[str, Any]) -> Any:
        self._socket.send(json.dumps(request))
        while True:  # Skip notifications, and also the server's own requests, which are for the user to answer.
            reply = json.loads(self._socket.recv(_REPLY_SECONDS))
            if "method" not in reply and reply.get("id") == request["id"]:
                break
        if "error" in reply:
            raise AppServerError(
                f"Codex {self.version} refused {request['method']}: {one_line(reply['error']['message'])}"
            )
        return reply["result"]


@contextmanager
def connect() -> Iterator[AppServer]:
    """Connects to the server that is already running. Raises UserError if that fails, or if the connection is lost."""
    installed.require("codex", "@openai/codex")
    daemon = installed.parse_json(installed.query(["codex", "app-server", "daemon", "version"]).stdout)
    if not dig(daemon, "socketPath"):
        version = one_line(installed.query(["codex", "--version"]).stdout)
        raise UserError(
            f"No shared app-server of {version} is running. Open the TUI with plain `codex`, "
            "without --no-daemon or --remote, and with the same CODEX_HOME as here."
        )
    with ExitStack() as stack:
        try:
            # The reported path is a link, and can be longer than the path of a socket is allowed to be.
            path = os.path.realpath(daemon["socketPath"])
            socket = stack.enter_context(unix_connect(path, compression=None, max_size=None, max_queue=None))
            yield AppServer(socket, daemon.get("appServerVersion", ""))
        except (WebSocketException, ConnectionError, TimeoutError) as error:
            raise UserError(f"Codex's app-server does not answer ({one_line(str(error))}).") from error
