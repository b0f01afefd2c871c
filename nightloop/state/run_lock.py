"""Keeps out other runs, and says who is running."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nightloop.errors import UserError, command


@contextmanager
def hold(state: Path, token: str) -> Iterator[str]:
    """Yields the token of an earlier run that died holding the lock, or nothing."""
    with open(state / "run.lock", "a+") as file:
        for tries_left in reversed(range(10)):  # `holder` takes the lock for an instant
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not tries_left:
                    raise UserError(_held_by(holder(state) or {})) from None
                time.sleep(0.02)
        file.seek(0)
        earlier = _parse(file.read())
        file.truncate(0)
        since = time.strftime("%Y-%m-%d %H:%M")
        json.dump({"version": 1, "pid": os.getpid(), "host": os.uname().nodename, "since": since, "token": token}, file)
        file.flush()
        yield earlier.get("token", "")
        file.truncate(0)


def holder(state: Path) -> dict[str, Any] | None:
    """Who is running now, if anyone."""
    with suppress(FileNotFoundError), open(state / "run.lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return {"pid": None, **_parse(file.read())}
    return None


def require_free(state: Path, advice: str) -> None:
    if other := holder(state):
        raise UserError(f"{_held_by(other)} {advice}")


def _held_by(other: dict[str, Any]) -> str:
    return (
        f"Another run holds this project: process {other.get('pid')} on {other.get('host')}, since "
        f"{other.get('since')}. Watch it with `{command('status')}` or end it with `{command('stop')}`."
    )


def _parse(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        return dict(json.loads(text))
    return {}
