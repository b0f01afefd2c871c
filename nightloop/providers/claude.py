"""Anthropic's Claude Code, through `claude --print`."""

import base64
import json
import mimetypes
import os
import re
import sys
from pathlib import Path
from typing import Any

from nightloop.errors import UserError
from nightloop.providers import answers, installed
from nightloop.providers.base import Call, CallSite, Provider, Reader, Run
from nightloop.providers.claude_stream import ClaudeStream
from nightloop.providers.installed import dig, objects
from nightloop.providers.turn import Request
from nightloop.system.sandbox import Home, Policy, paths

_PRINT = ["claude", "--print", "--output-format", "stream-json", "--verbose"]
_TOOLS = {
    # Root may not skip permissions, so the tools are allowed by name.
    "write": ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Edit,Write,Read"],
    "read": ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob", "--strict-mcp-config"],
    "none": ["--tools", "", "--strict-mcp-config"],
}
_CRITIC = ["--safe-mode", "--no-session-persistence"]
_LEAN_WRITER = ["--tools", "Read,Grep,Glob,Edit,Write,Bash", "--strict-mcp-config"]
_ENV = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or `@word` in a prompt pulls in a file
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_TOKENS = ".credentials.json"
_SIGN_IN = "nightloop-sign-in"
_SCRATCH = """
    projects backups sessions session-env shell-snapshots rm-guard file-history debug todos tasks cache statsig
    telemetry ide .credentials.json.* .*.lock* .claude.json.*
"""
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ".aws",
    "CLAUDE_CODE_USE_VERTEX": ".config/gcloud",
    "CLAUDE_CODE_USE_FOUNDRY": ".azure",
}


class Claude(Provider):
    name = "claude"
    no_prompt = "Input must be provided"

    def call(self, request: Request, site: CallSite) -> Call:
        # Its own sandbox would block registries and local services. A project's hooks could write for a planner.
        settings: dict[str, Any] = {"sandbox": {"enabled": False}} if site.confined else {}
        if request.access != "write":
            settings["disableAllHooks"] = True
        argv = [*_PRINT, *_TOOLS[request.access], "--settings", json.dumps(settings), *_flags(request)]
        if request.critic:
            argv += _CRITIC
        instructions = request.instructions
        if instructions and request.access != "write":
            argv += ["--system-prompt-file", str(site.save("instructions.md", answers.encoded(instructions)))]
            instructions = ""
        note = answers.schema_note(request)
        if request.schema and request.schema.get("type") == "object":  # it becomes a tool, which takes an object
            argv += ["--json-schema", json.dumps({k: v for k, v in request.schema.items() if k != "$schema"})]
            note = ""
        prompt = answers.not_a_command(answers.joined(instructions, request.prompt, note))
        if request.images:
            content = [*map(_image, request.images), {"type": "text", "text": prompt}]
            prompt = json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"
            argv += ["--input-format", "stream-json"]
        if not (site.confined and _shares_sign_in()):
            return Call(argv, prompt, _ENV)
        shared = _home() / _SIGN_IN
        env = {**_ENV, "CLAUDE_SECURESTORAGE_CONFIG_DIR": str(shared)}
        return Call(argv, prompt, env, aliases=((_home() / _TOKENS, shared / _TOKENS),))

    def reader(self, request: Request) -> Reader:
        return ClaudeStream(request.cwd)

    def check(self, run: Run) -> None:
        installed.require("claude", "@anthropic-ai/claude-code")
        if not run(["claude", "auth", "status"]).ok:
            raise UserError(f"Claude Code is not signed in. {ClaudeStream.sign_in}")

    def billing(self) -> str:
        status = installed.parsed(installed.query(["claude", "auth", "status"]).stdout)
        if not dig(status, "loggedIn"):
            return "Claude Code is not signed in."
        if status.get("apiProvider", "firstParty") != "firstParty":
            return f"Claude Code bills your {status['apiProvider']} account, metered."
        for key in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
            if _variable(key):
                return f"Claude Code bills the metered key in {key}. Unset it to use a subscription."
        if status.get("apiKeySource") or status.get("authMethod") not in ("oauth_token", "claude.ai"):
            return "Claude Code bills a metered API key, and no subscription."
        return "Claude Code uses your Claude subscription."

    def models(self) -> list[str]:
        hello = {"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}}
        argv = [*_PRINT, *_TOOLS["none"], *_CRITIC, "--input-format", "stream-json"]
        replies = objects(installed.query(argv, f"{json.dumps(hello)}\n").stdout)
        listed = [entry["value"] for reply in replies for entry in dig(reply, "response", "response", "models") or ()]
        return installed.names(_variable("ANTHROPIC_MODEL") or _settings().get("model"), *listed)

    def key_names(self) -> tuple[str, ...]:
        tokens = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
        return ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", *tokens)

    def homes(self) -> tuple[Home, ...]:
        writable = (_TOKENS, f"{_SIGN_IN}/") if _shares_sign_in() else (_TOKENS,)
        own = Home(_home(), writable, scratch=tuple(_SCRATCH.split()))
        return (own, Home(Path.home() / "Library/Keychains", scratch=("*",))) if sys.platform == "darwin" else (own,)

    def history(self, request: Request) -> Policy:
        memory = installed.made(_project_folder(request.cwd.resolve()) / "memory")  # the user's sessions read it
        return Policy(writable=(memory.parent,), readable=(memory,))

    def last_thread(self, cwd: Path) -> str | None:
        return next((path.stem for path in installed.newest_first(_project_folder(cwd).glob("*.jsonl"))), None)

    def credentials(self) -> tuple[Path, ...]:
        clouds = [folder for name, folder in _CLOUDS.items() if _variable(name)]
        return tuple(path for name in (".claude.json", *clouds) for path in paths.secret(name))


def _flags(request: Request) -> list[str]:
    flags = ["--disable-slash-commands"] if request.lean else []
    if request.lean and request.access == "write":
        flags += _LEAN_WRITER
    outer = request.root if request.root != request.cwd else None
    chosen = {"--model": request.model, "--effort": request.effort, "--resume": request.resume, "--add-dir": outer}
    return flags + [f"{flag}={value}" for flag, value in chosen.items() if value]


def _image(path: Path) -> dict[str, Any]:
    data = base64.b64encode(path.read_bytes()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": mimetypes.guess_type(path)[0], "data": data}}


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _shares_sign_in() -> bool:
    """A refresh token works once, so Claude Code takes a lock beside it. Each bubblewrap would have a lock of its own.

    The tokens are therefore shown in a folder that all the calls share, and that holds nothing else.
    """
    return sys.platform == "linux" and (_home() / _TOKENS).is_file()


def _settings() -> dict[str, Any]:
    return installed.config(_home() / "settings.json")


def _variable(name: str) -> str | None:
    return dig(_settings(), "env", name) or os.environ.get(name)


def _project_folder(cwd: Path) -> Path:
    return _home() / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(cwd))[:200]


PROVIDER = Claude
