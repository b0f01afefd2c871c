"""Builds and describes events in the format of `codex exec --json`, into which every provider translates."""

import re
import shlex
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from nightloop.providers.call_types import Event, Usage
from nightloop.system.text import one_line, some

_SHELL = re.compile(r"\S*sh -l?c ")


def opening(thread: str) -> list[Event]:
    return [{"type": "thread.started", "thread_id": thread}, {"type": "turn.started"}]


def item(phase: str, number: int, kind: str, **fields: Any) -> Event:
    return {"type": f"item.{phase}", "item": {"id": f"item_{number}", "type": kind, **fields}}


def completed(usage: Usage) -> Event:
    counts = {
        "input_tokens": usage.input_tokens,
        "cached_input_tokens": usage.cached_tokens,
        "cache_write_input_tokens": 0,
        "output_tokens": usage.output_tokens,
        "reasoning_output_tokens": 0,
    }
    return {"type": "turn.completed", "usage": counts}


def failed(message: str) -> Event:
    return {"type": "turn.failed", "error": {"message": message}}


def activity(event: Event) -> str | None:
    """Describes in one line what the agent is doing. Returns None if the event says nothing new."""
    match event:
        case {"type": "item.started", "item": {"type": "command_execution", "command": str(command)}}:
            doing = f"running {unwrapped(command)}"
        case {"item": {"type": "file_change", "changes": list(changes)}}:
            doing = f"editing {some([PurePath(change['path']).name for change in changes], 3)}"
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": str(tool)}}:
            doing = f"using {tool}"
        case {"item": {"type": "reasoning"}}:
            doing = "thinking"
        case {"type": "error", "message": str(message)}:
            doing = message
        case _:
            return None
    return one_line(doing[:1000], 100)


def unwrapped(command: str) -> str:
    """Returns the command inside a wrapper such as `bash -lc 'make test'`."""
    with suppress(ValueError):
        if _SHELL.match(command):
            return shlex.split(command)[-1]
    return command
