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
from nightloop.providers import clouds, installed, json_answers
from nightloop.providers.base import Call, CallSite, Provider, Reader, Run
from nightloop.providers.call_types import Request
from nightloop.providers.claude_stream import ClaudeStream
from nightloop.providers.installed import dig, json_lines
from nightloop.system.sandbox import Alias, Home, Policy, grants, toolchains

_PRINT = ["claude", "--print", "--output-format", "stream-json", "--verbose"]
_TOOLS = {
    # The tools are allowed by name too, because the user's settings can forbid the mode that skips permission checks.
    "write": ["--allowedTools", "Bash,Edit,Write,Read"],
    "test": ["--allowedTools", "Bash", "--tools", "Bash", "--strict-mcp-config"],
    "read": ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob", "--strict-mcp-config"],
    "none": ["--tools", "", "--strict-mcp-config"],
}
_CRITIC, _NO_THREAD = "--safe-mode", "--no-session-persistence"
_LEAN_WRITER = ["--tools", "Read,Grep,Glob,Edit,Write,Bash", "--strict-mcp-config"]
_ENV = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Otherwise `@word` in a prompt would attach a file.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_TOKEN_FILE = ".credentials.json"
_SHARED_SIGN_IN_FOLDER = "nightloop-sign-in"
_SETTINGS = """
    settings.json settings.local.json remote-settings.json policy-limits.json *.md rules agents commands skills plugins
    hooks output-styles local
"""
_SCRATCH = """
    sessions session-env shell-snapshots rm-guard cache statsig telemetry .credentials.json.* .*.lock* .claude.json*
"""
_THREADS = ("projects", "backups", "file-history", "debug", "todos", "tasks")
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": clouds.AWS,
    "CLAUDE_CODE_USE_VERTEX": clouds.GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": clouds.AZURE,
}


class Claude(Provider):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    oldest_version = "2.1.281"
    no_prompt = "Input must be provided"

    def call(self, request: Request, site: CallSite) -> Call:
        # Inside Nightloop's sandbox, Claude Code's own would only block package registries and local services.
        settings: dict[str, Any] = {"sandbox": {"enabled": False}} if site.confined else {}
        if request.access != "write":
            settings["disableAllHooks"] = True  # A project's hooks could write files during a read-only stage.
        argv = [*_PRINT, *_TOOLS[request.access], "--settings", json.dumps(settings), *_flags(request)]
        env = dict(_ENV)
        if request.changes_files:
            # `acceptEdits` refuses files such as `.npmrc` and `.husky/*`. Nightloop's sandbox makes that needless.
            argv += ["--permission-mode", "bypassPermissions" if site.confined else "acceptEdits"]
            if site.confined and os.geteuid() == 0:
                env["IS_SANDBOX"] = "1"  # Without this, Claude Code refuses that mode to root.
        if request.critic:
            argv.append(_CRITIC)
        if not request.keeps_thread:
            argv.append(_NO_THREAD)
        instructions = request.instructions
        if instructions and request.access != "write":
            argv += ["--system-prompt-file", str(site.save("instructions.md", json_answers.encoded(instructions)))]
            instructions = ""
        note = json_answers.schema_note(request)
        # Claude Code turns the schema into a tool, and the input of a tool must be an object.
        if request.schema and request.schema.get("type") == "object":
            argv += ["--json-schema", json.dumps({k: v for k, v in request.schema.items() if k != "$schema"})]
            note = ""
        prompt = json_answers.not_a_command(json_answers.joined(instructions, request.prompt, note))
        if request.images:
            content = [*map(_image, request.images), {"type": "text", "text": prompt}]
            prompt = json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"
            argv += ["--input-format", "stream-json"]
        if not site.confined:
            return Call(argv, prompt, env)
        policy = _state_file(request, site)
        if not _shares_sign_in():
            return Call(argv, prompt, env, policy)
        shared = _home() / _SHARED_SIGN_IN_FOLDER
        policy |= Policy(aliases=(Alias(_home() / _TOKEN_FILE, shared / _TOKEN_FILE, writable=True),))
        return Call(argv, prompt, {**env, "CLAUDE_SECURESTORAGE_CONFIG_DIR": str(shared)}, policy)

    def reader(self, request: Request, threads: Path | None = None) -> Reader:
        return ClaudeStream(request.cwd)

    def check(self, run: Run) -> None:
        if not run(["claude", "auth", "status"]).ok:
            raise UserError(f"Claude Code is not signed in. {ClaudeStream.sign_in}")

    def billing(self) -> str:
        status = installed.parse_json(installed.query(["claude", "auth", "status"]).stdout)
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
        argv = [*_PRINT, *_TOOLS["none"], _CRITIC, _NO_THREAD, "--input-format", "stream-json"]
        replies = json_lines(installed.query(argv, f"{json.dumps(hello)}\n").stdout)
        listed = [entry["value"] for reply in replies for entry in dig(reply, "response", "response", "models") or ()]
        return installed.unique_names(_variable("ANTHROPIC_MODEL") or _settings().get("model"), *listed)

    def instruction_names(self) -> tuple[str, ...]:
        return ("CLAUDE.md", "CLAUDE.local.md", ".claude", ".mcp.json")

    def model_addresses(self) -> list[str]:
        names = [*os.environ, *(dig(_settings(), "env") or ())]
        return [str(_variable(name)) for name in names if re.fullmatch(r"ANTHROPIC_\w*URL", name)]

    def key_names(self) -> tuple[str, ...]:
        tokens = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
        return ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", *tokens)

    def variables(self) -> list[str]:
        return [*self.key_names(), "ANTHROPIC_*", "CLAUDE_CODE_*", *(name for it in _clouds() for name in it.variables)]

    def homes(self) -> tuple[Home, ...]:
        writable = (_TOKEN_FILE, f"{_SHARED_SIGN_IN_FOLDER}/") if _shares_sign_in() else (_TOKEN_FILE,)
        own = Home(_home(), tuple(_SETTINGS.split()), writable, tuple(_SCRATCH.split()), _THREADS)
        return (own, Home(Path.home() / "Library/Keychains", scratch=("*",))) if sys.platform == "darwin" else (own,)

    def history(self, request: Request) -> Policy:
        # The project's memory stays read-only, because the user's own Claude Code sessions load it.
        memory = installed.ensure_folder(_project_folder(request.cwd.resolve()) / "memory")
        return Policy(writable=(memory.parent,), readable=(memory,))

    def last_thread(self, cwd: Path) -> str | None:
        return next((path.stem for path in installed.newest_first(_project_folder(cwd).glob("*.jsonl"))), None)

    def credentials(self) -> tuple[Path, ...]:
        helper = grants.paths_in(str(_settings().get("apiKeyHelper", "")), _home())
        files = [path for path in helper if path.is_file()]
        return (*files, *toolchains.behind(files), *(path for cloud in _clouds() for path in cloud.paths()))


def _clouds() -> list[clouds.Cloud]:
    return [cloud for name, cloud in _CLOUDS.items() if _variable(name)]


def _state_file(request: Request, site: CallSite) -> Policy:
    """Shows `.claude.json`, which names the account. A stage's copy lacks the user's projects, prompts and MCP keys."""
    file = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
    if request.keeps_thread or not file.is_file():
        return Policy(readable=(file,))
    private = ("projects", "mcpServers", "githubRepoPaths")
    state = {key: value for key, value in installed.config(file).items() if key not in private}
    return Policy(aliases=(Alias(site.save("claude.json", json.dumps(state).encode()), file, writable=True),))


def _flags(request: Request) -> list[str]:
    flags = ["--disable-slash-commands"] if request.lean else []
    if request.lean and request.access == "write":
        flags += _LEAN_WRITER
    checkout_root = request.root if request.root != request.cwd else None
    options = {
        "--model": request.model,
        "--effort": request.effort,
        "--resume": request.resume,
        "--add-dir": checkout_root,
    }
    return flags + [f"{flag}={value}" for flag, value in options.items() if value]


def _image(path: Path) -> dict[str, Any]:
    data = base64.b64encode(path.read_bytes()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": mimetypes.guess_type(path)[0], "data": data}}


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _shares_sign_in() -> bool:
    """Whether sandboxed calls get the token file through a folder that they all share.

    A refresh token works only once, so Claude Code takes a lock beside the token file before it refreshes. Under
    bubblewrap each call would see a lock of its own. The token file is therefore mounted in a shared folder that holds
    nothing else.
    """
    return sys.platform == "linux" and (_home() / _TOKEN_FILE).is_file()


def _settings() -> dict[str, Any]:
    return installed.config(_home() / "settings.json")


def _variable(name: str) -> str | None:
    """Returns an environment variable as Claude Code sees it: the `env` of its settings wins over the real one."""
    return dig(_settings(), "env", name) or os.environ.get(name)


def _project_folder(cwd: Path) -> Path:
    return _home() / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(cwd))[:200]


PROVIDER = Claude
