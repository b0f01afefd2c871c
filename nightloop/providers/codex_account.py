"""Codex's home folder, configuration and sign-in.

Codex saves a refreshed token by renaming a file. The sandbox cannot allow that, and by then the old token has been used
up. So a sandboxed Codex is kept from refreshing. Its app server refreshes the token instead, outside the sandbox, where
it runs no agent.
"""

import base64
import json
import math
import os
import threading
import time
from pathlib import Path
from typing import Any

from nightloop.providers import installed
from nightloop.providers.call_types import Quota
from nightloop.providers.codex_server import HANDSHAKE
from nightloop.providers.installed import dig, json_lines
from nightloop.system.process import Result

NOWHERE = "about:blank"
NO_REFRESH = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": NOWHERE}

_refreshing = threading.Lock()


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def config() -> dict[str, Any]:
    return installed.config(home() / "config.toml")


def model_provider() -> dict[str, Any]:
    """Returns the settings of the custom model provider that the user has chosen. They are empty if there is none."""
    settings = config()
    return dig(settings, "model_providers", settings.get("model_provider", "")) or {}


def uses_openai() -> bool:
    return config().get("model_provider", "openai") == "openai" or bool(model_provider().get("requires_openai_auth"))


def uses_login() -> bool:
    return uses_openai() and not os.environ.get("CODEX_API_KEY")


def query(*arguments: str) -> Result:
    """Even `features list` would refresh an expired token, and two at once would spend the same refresh token."""
    return installed.query(["codex", *arguments], env=NO_REFRESH)


def refresh(lasting: float = math.inf) -> bool:
    """Refreshes a ChatGPT token, unless it will last for `lasting` more seconds. Returns whether the token changed."""
    with _refreshing:
        token = _access_token()
        if not token or not uses_login() or _expiry(token) > time.time() + lasting:
            return False
        _ask_server("account/read", {"refreshToken": True})
        return _access_token() != token


def quota() -> Quota | None:
    refresh(lasting=60)  # An older app server drops its configuration if it has to refresh a token as it starts.
    limits = dig(_ask_server("account/rateLimits/read"), "rateLimits") if uses_login() else None
    windows = filter(None, (dig(limits, name) for name in ("primary", "secondary")))
    # Of two full windows, the one that resets later decides when work can go on.
    fullest = max(windows, key=lambda window: (window["usedPercent"], window.get("resetsAt") or 0), default=None)
    if fullest is None:
        return None
    return Quota(fullest["usedPercent"] / 100, fullest.get("resetsAt"))


def _ask_server(method: str, params: object = None) -> Any:
    messages = [*HANDSHAKE, {"id": 2, "method": method, "params": params}]
    result = installed.query(
        ["codex", "app-server"],
        "".join(f"{json.dumps(message)}\n" for message in messages),
        until=lambda line: dig(installed.parse_json(line), "id") == 2,
    )
    return next((reply.get("result") for reply in json_lines(result.stdout) if reply.get("id") == 2), None)


def _access_token() -> str:
    return dig(installed.config(home() / "auth.json"), "tokens", "access_token") or ""


def _expiry(token: str) -> float:
    """Returns the time at which a JWT expires, in epoch seconds."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except ValueError, LookupError, TypeError:
        return math.inf  # If the token has in fact expired, the call is refused, and that leads to a refresh.
