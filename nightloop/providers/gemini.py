"""Google's Gemini CLI, headless."""

import hashlib
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from nightloop.errors import UserError
from nightloop.providers import clouds, installed, json_answers
from nightloop.providers.base import Call, CallSite, Provider, Reader, Run
from nightloop.providers.call_types import Request
from nightloop.providers.gemini_stream import GeminiStream
from nightloop.providers.installed import dig
from nightloop.system import files
from nightloop.system.sandbox import Alias, Home, Policy

_READ_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
_UNUSED_TOOLS = """
    update_topic web_fetch google_web_search enter_plan_mode invoke_agent activate_skill
    list_background_processes read_background_output
"""
_FEWEST_TOOLS = ["list_directory"]  # The service refuses a request with no tools at all.
_BUILD_FILES = (
    "Your file tools refuse build files such as pyproject.toml, package.json and Makefile. "
    "Where your work needs a change to one, make it with a shell command."
)
_ESCAPED = "In the text above, \\@ stands for a plain at-sign: that one backslash was added in transit. Never write it."
_LONGEST_ARGUMENT = 130_000  # in bytes, just under Linux's limit; a longer prompt is sent on stdin instead
_OWN_AGENTS = ("codebase_investigator", "cli_help", "generalist", "browser_agent")
_SIGN_IN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "installation_id")
_SETTINGS = "settings.json trustedFolders.json state.json .env *.md policies extensions commands agents skills hooks"
_SCRATCH = ("projects.json*", ".oauth_creds.json.*")


class Gemini(Provider):
    name = "gemini"
    package = "@google/gemini-cli"
    oldest_version = "0.61.0"
    no_prompt = "No input provided via stdin"

    def call(self, request: Request, site: CallSite) -> Call:
        argv = ["gemini", "--output-format", "stream-json", "--skip-trust", *self._flags(request)]
        env = {"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_SANDBOX": "false", "NO_BROWSER": "true"}
        if request.access == "test":
            # A trusted project's settings can name a hook or a context file that the change has edited. Gemini reads
            # this variable for its settings, and only then does `--skip-trust` set it for its tools.
            env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
        # `--policy` replaces the user's own folder of policies, so that folder is passed too.
        if policy := _policy(request):
            argv += ["--policy", str(site.save("policy.toml", policy.encode())), "--policy", str(_home() / "policies")]
        instructions = request.instructions
        if instructions and request.access != "write":
            env["GEMINI_SYSTEM_MD"] = str(site.save("instructions.md", json_answers.encoded(instructions)))
            instructions = ""
        if request.access == "write":
            instructions = json_answers.joined(instructions, _BUILD_FILES)
        prompt = _escape_mentions(
            json_answers.joined(instructions, request.prompt, json_answers.schema_note(request)), request
        )
        for number, image in enumerate(request.images):
            copy = site.save(f"image-{number}{image.suffix}", image.read_bytes())
            argv += ["--include-directories", str(copy.parent)]
            # Gemini's `@path` syntax skips images.
            prompt += f"\nAn image is attached. First open it with read_file: {copy}"
        if self.settings.gemini_prompt_arg and request.prompt and len(json_answers.encoded(prompt)) < _LONGEST_ARGUMENT:
            argv, prompt = [*argv, f"--prompt={prompt}"], ""
        access = _without_tool_sandbox(site)
        if site.confined and not (site.can_mount or request.keeps_thread):
            # It must have a real folder for its thread. The stage before this one may have used the same.
            files.remove(_project_folder(request.cwd.resolve()))
            self.history(request)
            access |= Policy(writable=(_project_folder(request.cwd.resolve()),))
        elif not site.can_mount:  # It searches all of these folders for that of its project.
            access |= Policy(readable=(_home() / "tmp",))
        return Call(argv, prompt, env, access)

    def _flags(self, request: Request) -> list[str]:
        try:
            flags = shlex.split(self.settings.gemini_flags)
        except ValueError as error:
            raise UserError(f"Cannot read LOOP_GEMINI_FLAGS: {error}. Correct its quotes.") from error
        if request.changes_files and not any(re.match("-y$|--yolo|--approval-mode", flag) for flag in flags):
            flags += ["--approval-mode", "yolo"]
        if request.model:
            flags += [self.settings.gemini_model_flag, request.model]
        if request.lean or request.access != "write":
            flags += ["--extensions", "none", "--allowed-mcp-server-names", "none"]
        if request.root and request.root != request.cwd:
            flags += ["--include-directories", str(request.root)]
        if request.resume:
            flags += ["--resume", request.resume]
        return flags

    def reader(self, request: Request, threads: Path | None = None) -> Reader:
        return GeminiStream(request.cwd)

    def check(self, run: Run) -> None:
        """Has nothing to do, because the preflight's run without a prompt checks the sign-in."""

    def billing(self) -> str:
        return {
            "oauth-personal": "Gemini CLI uses the Code Assist subscription of your Google account.",
            "vertex-ai": "Gemini CLI bills your Vertex AI project, metered.",
            "compute-default-credentials": "Gemini CLI bills this machine's Google Cloud project, metered.",
        }.get(_sign_in_method(), "Gemini CLI bills a metered API key, and no subscription.")

    def models(self) -> list[str]:
        listed = installed.parse_json(installed.query(["gemini", "--list-models", "-o", "json"]).stdout) or []
        default = os.environ.get("GEMINI_MODEL") or dig(_settings(), "model", "name")
        return installed.unique_names(default, *(dig(entry, "id") for entry in listed))

    def disclosures(self) -> list[str]:
        notes = [
            "Personal Google accounts (free, AI Pro, AI Ultra) cannot sign in to Gemini CLI. "
            "An API key, Vertex AI or a Code Assist Standard or Enterprise licence can."
        ]
        if (_home() / "GEMINI.md").is_file():
            notes.append("Your global ~/.gemini/GEMINI.md reaches every stage, the critics included.")
        return notes

    def instruction_names(self) -> list[str]:
        chosen = dig(_settings(), "context", "fileName") or []
        return ["GEMINI.md", ".gemini", ".geminiignore", *([chosen] if isinstance(chosen, str) else chosen)]

    def model_addresses(self) -> list[str]:
        names = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
        saved = files.read_text(_home() / ".env").splitlines() if (_home() / ".env").is_file() else []
        return [*(os.environ.get(name, "") for name in names), *(it for it in saved if any(n in it for n in names))]

    def key_names(self) -> tuple[str, ...]:
        return ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN")

    def variables(self) -> list[str]:
        return [*self.key_names(), "GEMINI_*", *(clouds.GOOGLE.variables if _sign_in_method() == "vertex-ai" else ())]

    def homes(self) -> tuple[Home, ...]:
        return (Home(_home(), tuple(_SETTINGS.split()), _SIGN_IN_FILES, _SCRATCH, ("tmp", "history")),)

    def history(self, request: Request) -> Policy:
        cwd = request.cwd.resolve()
        chats = installed.ensure_folder(_project_folder(cwd) / "chats")
        marker = chats.with_name(".project_root")  # Gemini uses this file to find the project's folder again.
        if not marker.exists():
            files.write_atomic(marker, str(cwd), sync=False)
        return Policy(writable=(chats,), readable=(marker,))

    def last_thread(self, cwd: Path) -> str | None:
        chats = installed.newest_first(_project_folder(cwd).glob("chats/session-*.jsonl"))
        return next((dig(installed.first_line(chat), "sessionId") for chat in chats), None)

    def credentials(self) -> tuple[Path, ...]:
        return clouds.GOOGLE.paths() if _sign_in_method() == "vertex-ai" else ()


def _policy(request: Request) -> str:
    """Returns the TOML rules that limit the model's tools, or an empty string if none are needed.

    An approval mode cannot keep a stage read-only, because the model may leave plan mode by itself. It cannot leave a
    policy.
    """
    rule = '[[rule]]\ntoolName = {}\ndecision = "{}"\npriority = {}\n'
    if request.access == "write":
        return rule.format(json.dumps(_UNUSED_TOOLS.split()), "deny", 998) if request.lean else ""
    tools = {"test": ["run_shell_command"], "read": _READ_TOOLS, "none": _FEWEST_TOOLS}[request.access]
    return rule.format('"*"', "deny", 998) + rule.format(json.dumps(tools), "allow", 999)


def _without_tool_sandbox(site: CallSite) -> Policy:
    """Shows Gemini a copy of its settings with its tool sandbox turned off, if that is on.

    That sandbox cannot start inside Nightloop's, and no flag turns it off.
    """
    settings = _settings()
    if not site.confined or not dig(settings, "security", "toolSandboxing"):
        return Policy()
    if not site.can_mount:
        raise UserError("Sandboxes do not nest on macOS. Turn security.toolSandboxing off in Gemini's settings.json.")
    settings["security"]["toolSandboxing"] = False
    return Policy(
        aliases=(Alias(site.save("settings.json", json.dumps(settings).encode()), _home() / "settings.json"),)
    )


def _escape_mentions(prompt: str, request: Request) -> str:
    """Escapes at-signs, because Gemini replaces `@word` with a file or an agent that has a similar name.

    A backslash prevents that, but the model sees the backslash. So in an empty folder, such as a critic's, only the
    at-signs that could name an agent or a path outside the folder are escaped. Most of a diff then stays as it is.
    """
    risky = r"@"
    if request.access == "none" and not any(request.cwd.iterdir()):
        agents = [*_OWN_AGENTS, *(path.stem for path in _home().glob("agents/*.md"))]
        risky = rf"""(?<=\\)@|@(?=["./~\\]|\S{{0,255}}\.\.|(?:{"|".join(map(re.escape, agents))})\b)"""
    escaped, count = re.subn(risky, r"\\@", prompt)
    return json_answers.not_a_command(json_answers.joined(escaped, _ESCAPED if count else ""))


def _home() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


def _settings() -> dict[str, Any]:
    return installed.config(_home() / "settings.json")


def _sign_in_method() -> str:
    if saved := dig(_settings(), "security", "auth", "selectedType"):
        return str(saved)
    implied = {"GOOGLE_GENAI_USE_GCA": "oauth-personal", "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai"}
    return next((method for name, method in implied.items() if os.environ.get(name) == "true"), "")


def _project_folder(cwd: Path) -> Path:
    known = dig(installed.config(_home() / "projects.json"), "projects", str(cwd))
    return _home() / "tmp" / str(known or f"nightloop-{hashlib.sha256(bytes(cwd)).hexdigest()[:12]}")


PROVIDER = Gemini
