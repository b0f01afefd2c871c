"""The three vendors' HTTP formats, as far as their CLIs need them. Each reply counts 100 tokens in and 20 out."""

import json
import time
import uuid
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    """Call the CLI's shell tool."""

    command: str


@dataclass(frozen=True)
class Tool:
    """Call a tool by the CLI's own name for it. Codex's `exec` takes JavaScript."""

    name: str
    arguments: object


@dataclass(frozen=True)
class Fail:
    status: int = 500
    message: str = "The stand-in failed."
    code: str = ""


@dataclass(frozen=True)
class Limit:
    """A spent subscription."""

    resets_at: float  # epoch seconds


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings(part)


def _last_turn(parts):
    """From ("said" | "result", text) pairs: the last thing said, and the results since."""
    said, results = "", []
    for kind, text in parts:
        said, results = (text, []) if kind == "said" else (said, [*results, text])
    return said, results


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _as_text(reply):
    return reply if isinstance(reply, str) else json.dumps(reply)


def _id():
    return uuid.uuid4().hex


class _Wire:
    def side_call(self, seen):
        """The reply to a call that the CLI makes for itself."""


class Codex(_Wire):
    cli, route = "codex", "/responses"

    def read(self, body):
        return _last_turn(
            ("result", _text(item["output"])) if "output" in item else ("said", _text(item["content"]))
            for item in body["input"]
            if "output" in item or item.get("role") == "user"
        )

    def respond(self, reply, seen):
        match reply:
            case Limit(resets_at):
                error = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(resets_at)}
                return 429, {}, {"error": error}
            case Fail(status, message, code):
                return status, {}, {"error": {"message": message, "type": code, "code": code}}
            case Run(command):
                script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
                return self.respond(Tool("exec", script), seen)
            case Tool(name, arguments):
                item = {"type": "custom_tool_call", "call_id": _id(), "name": name, "input": arguments}
            case _:
                content = [{"type": "output_text", "text": _as_text(reply)}]
                item = {"type": "message", "role": "assistant", "id": f"msg_{_id()}", "content": content}
        usage = {
            "input_tokens": 100,
            "output_tokens": 20,
            "total_tokens": 120,
            "input_tokens_details": {"cached_tokens": 40},
            "output_tokens_details": {"reasoning_tokens": 5},
        }
        events = [
            {"type": "response.created", "response": {"id": "r1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r1", "usage": usage}},
        ]
        return 200, {}, events


class Gemini(_Wire):
    cli, route = "gemini", "/models/"

    def read(self, body):
        def parts():
            for turn in body["contents"]:
                results = [part["functionResponse"]["response"] for part in turn["parts"] if "functionResponse" in part]
                yield from (("result", "\n".join(strings(result))) for result in results)
                if turn.get("role") == "user" and not results:
                    yield "said", _text(turn["parts"])

        return _last_turn(parts())

    def side_call(self, seen):
        return None if "stream" in seen.path else {"complexity_reasoning": "x", "complexity_score": 95}

    def respond(self, reply, seen):
        match reply:
            case Limit(resets_at):
                delay = f"{round(resets_at - time.time())}s"
                rpc, domain = "type.googleapis.com/google.rpc.", "cloudcode-pa.googleapis.com"
                details = [
                    {"@type": f"{rpc}ErrorInfo", "reason": "QUOTA_EXHAUSTED", "domain": domain},
                    {"@type": f"{rpc}RetryInfo", "retryDelay": delay},
                ]
                message = f"You have exhausted your capacity on this model. Your quota will reset after {delay}."
                return 429, {}, {"error": {"code": 429, "message": message, "details": details}}
            case Fail(status, message, code):
                return status, {}, {"error": {"code": status, "message": message, "status": code}}
            case Run(command):
                return self.respond(Tool("run_shell_command", {"command": command}), seen)
            case Tool(name, arguments):
                part = {"functionCall": {"name": name, "args": arguments}}
            case _:
                part = {"text": _as_text(reply)}
        usage = {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 40,
            "candidatesTokenCount": 15,
            "thoughtsTokenCount": 5,
            "totalTokenCount": 120,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        chunk = {"candidates": [candidate], "usageMetadata": usage}
        return 200, {}, [chunk] if "stream" in seen.path else chunk


class Claude(_Wire):
    cli, route = "claude", "/v1/messages"

    def read(self, body):
        def parts():
            for content in (turn["content"] for turn in body["messages"] if turn["role"] == "user"):
                results = [] if isinstance(content, str) else [b for b in content if b["type"] == "tool_result"]
                yield from (("result", _text(result.get("content", ""))) for result in results)
                if not results:
                    yield "said", _text(content)

        return _last_turn(parts())

    def respond(self, reply, seen):
        match reply:
            case Limit(resets_at):
                limit = {"status": "rejected", "reset": int(resets_at), "representative-claim": "five_hour"}
                headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
                return 429, headers, {"type": "error", "error": {"type": "rate_limit_error", "message": "Spent."}}
            case Fail(status, message, code):
                return status, {}, {"type": "error", "error": {"type": code or "api_error", "message": message}}
            case Run(command):
                return self.respond(Tool("Bash", {"command": command}), seen)
            case dict() if any(tool["name"] == "StructuredOutput" for tool in seen.body.get("tools", ())):
                return self.respond(Tool("StructuredOutput", reply), seen)
            case Tool(name, arguments):
                block = {"type": "tool_use", "id": f"toolu_{_id()}", "name": name, "input": arguments}
                empty, stop = {**block, "input": {}}, "tool_use"
                delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            case _:
                block = {"type": "text", "text": _as_text(reply)}
                empty, stop = {**block, "text": ""}, "end_turn"
                delta = {**block, "type": "text_delta"}
        usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20}
        message = {"id": _id(), "type": "message", "role": "assistant", "model": seen.body["model"], "usage": usage}
        if not seen.body.get("stream"):
            return 200, {}, {**message, "content": [block], "stop_reason": stop}
        events = [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}},
            {"type": "message_stop"},
        ]
        return 200, {}, events


WIRES = (Codex(), Gemini(), Claude())
