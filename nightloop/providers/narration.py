"""Retells a call's events for the log: each command and tool call, what came of it, and each message."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nightloop.providers import events
from nightloop.providers.call_types import Event
from nightloop.providers.installed import dig
from nightloop.state.agent_logs import EntryKind

Told = Iterator[tuple[EntryKind, str]]


class Narrator:
    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._started: set[str] = set()  # The ids of the tool calls that have not ended.
        self._last: str | None = None  # The one that was told last, if nothing has been told since.

    def tell(self, event: Event) -> Told:
        match event:
            case {"type": "error", "message": str(text)} | {"item": {"type": "error", "message": str(text)}}:
                self._last = None
                yield "problem", text
            case {"type": "item.completed", "item": {"type": "agent_message" | "reasoning" as kind, "text": str(text)}}:
                self._last = None
                yield "thinking" if kind == "reasoning" else "message", text
            case {"item": {"type": "agent_message" | "reasoning"}}:
                pass
            # Codex wraps its tools' calls in such an item, which adds nothing unless it fails.
            case {"item": {"type": "tool_call"} as item} if item.get("status") != "failed":
                pass
            case {"type": "item.started", "item": {"id": str(key)} as item}:
                self._started.add(key)
                self._last = key
                yield self._action(item)
            case {"type": "item.completed", "item": {"id": str(key)} as item}:
                results = list(_results(item))
                # Tool calls can overlap, and some report no start. Each result must stand under its own call.
                if key not in self._started or (results and key != self._last):
                    yield self._action(item)
                self._started.discard(key)
                self._last = None
                yield from results

    def _action(self, item: dict[str, Any]) -> tuple[EntryKind, str]:
        match item:
            case {"type": "command_execution", "command": str(command)}:
                return "command", events.unwrapped(command)
            case {"type": "file_change", "changes": list(changes)}:
                paths = (str(dig(change, "path")).removeprefix(f"{self._cwd}/") for change in changes)
                return "edit", ", ".join(paths)
            case {"type": "mcp_tool_call", "tool": str(tool)}:
                return "tool", f"{tool} {json.dumps(item.get('arguments'), ensure_ascii=False)}"
        details = {key: value for key, value in item.items() if key not in ("id", "type", "status")}
        return "tool", f"{item.get('type')} {json.dumps(details, ensure_ascii=False)}"


def _results(item: dict[str, Any]) -> Told:
    blocks = dig(item, "result", "content") or ()
    if output := item.get("aggregated_output") or "\n".join(str(dig(block, "text") or "") for block in blocks):
        yield "output", str(output)
    if item.get("exit_code"):
        yield "problem", f"exit code {item['exit_code']}"
    elif item.get("status") in ("failed", "declined"):
        yield "problem", str(dig(item, "error", "message") or item["status"])
