"""OpenAI's Codex CLI, through `codex exec --json`."""

import json
import os
import re
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from nightloop.errors import UserError
from nightloop.providers import clouds, installed, json_answers, schemas
from nightloop.providers import codex_account as account
from nightloop.providers.base import Call, CallSite, Provider, Reader, Run
from nightloop.providers.call_types import Quota, Request
from nightloop.providers.codex_stream import CodexStream
from nightloop.providers.installed import dig
from nightloop.providers.local_models import LOCAL_MODEL_SERVERS
from nightloop.system.sandbox import Alias, Home, Policy, grants, toolchains

_KEYS = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY")
_TOKEN_MARGIN = 600  # seconds
_ALWAYS = {
    "approval_policy": "never",
    "allow_login_shell": False,  # A login profile could replace PATH, and so lose the project's environment.
    "features.unbounded_connection_retries": False,
}
_UNUSED_FEATURES = """
    goals sleep_tool apps plugins image_generation memories shell_snapshot model_catalog_lookup model_catalog_in_context
"""
_LEAN = {
    "include_permissions_instructions": False,
    "skills.include_instructions": False,
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "web_search": "disabled",
    "notify": [],
    **{f"features.{name}": False for name in _UNUSED_FEATURES.split()},
}
_READ_ONLY = {
    "features.hooks": False,  # A hook would run outside Codex's own sandbox.
    "include_permissions_instructions": False,  # Inside Nightloop's sandbox, they would promise full access.
}
_CRITIC = {
    "include_environment_context": False,
    "project_doc_max_bytes": 0,
    "developer_instructions": "",
}
_ONLY_A_SHELL = {"features.view_image": False}
_NO_TOOLS = {"features.shell_tool": False, **_ONLY_A_SHELL}
_NO_SHELL = "On this machine you cannot read files. Work from the text you are given, and say what you assume."
_SETTINGS = """
    config.toml *.config.toml managed_config.toml requirements.toml auth.json .env *.md rules skills prompts plugins
    agents hooks hooks.json
"""
_SCRATCH = ("tmp", ".tmp", "cache", "*_cache.json", "shell_snapshots", "*lock*")


class Codex(Provider):
    name = "codex"
    package = "@openai/codex"
    oldest_version = "0.160.0"
    no_prompt = "No prompt provided via stdin"

    def call(self, request: Request, site: CallSite) -> Call:
        # Inside Nightloop's sandbox, Codex's own would only block package registries and local services.
        full_access = request.changes_files or (site.confined and request.access == "read")
        sandbox_mode = "danger-full-access" if full_access else "read-only"
        argv = ["codex", "exec", "--json", "--skip-git-repo-check", "-s", sandbox_mode]
        options = self._options(request)
        instructions = request.instructions
        if request.access == "read" and not full_access and request.lean and not self._own_sandbox_works:
            options["features.shell_tool"] = False
            instructions = json_answers.joined(instructions, _NO_SHELL)
        # A stage that makes no change replaces Codex's own system prompt, which is 18 KB about editing.
        if instructions and request.access != "write":
            options["model_instructions_file"] = str(site.save("instructions.md", json_answers.encoded(instructions)))
            instructions = ""
        for key, value in options.items():
            feature = key.removeprefix("features.")
            if feature == key:
                argv += ["-c", f"{key}={_toml(value)}"]
            elif self._has_feature(feature):  # `-c` does not know every feature. All those named here are turned off.
                argv += ["--disable", feature]
        if request.access != "write":
            argv.append("--ignore-rules")  # an "allow" rule runs its command outside Codex's own sandbox
        env, policy, threads = {}, Policy(), None
        if site.confined:
            # Its databases hold the user's threads and memories, and messages that their own Codex would act on.
            own = installed.ensure_folder(site.folder() / "databases")
            env, policy = {**account.NO_REFRESH, "CODEX_SQLITE_HOME": str(own)}, Policy(writable=(own,))
        if site.can_mount and not (request.critic or request.keeps_thread):  # Only its thread says what quota is left.
            threads = installed.ensure_folder(site.folder() / "sessions")
            policy |= Policy(aliases=(Alias(threads, account.home() / "sessions", writable=True),))
        elif not request.keeps_thread:
            argv.append("--ephemeral")
        if request.model:
            argv.append(f"--model={request.model}")
        if request.schema is not None:
            schema = site.save("schema.json", json.dumps(schemas.strict(request.schema)).encode())
            argv.append(f"--output-schema={schema}")
        if request.resume:
            argv += ["resume", request.resume]
        for number, image in enumerate(request.images):  # Each image is copied, because Codex splits a path at commas.
            argv.append(f"--image={site.save(f'image-{number}{image.suffix}', image.read_bytes())}")
        if site.confined:
            account.refresh(lasting=self.settings.stage_timeout + _TOKEN_MARGIN)
        return Call([*argv, "-"], json_answers.joined(instructions, request.prompt), env, policy, threads)

    def _options(self, request: Request) -> dict[str, Any]:
        options: dict[str, Any] = dict(_ALWAYS)
        if request.lean:
            options |= _LEAN
            if servers := account.config().get("mcp_servers"):
                options["mcp_servers"] = {name: {"enabled": False} for name in servers}
        if request.access != "write":
            options |= _READ_ONLY
        if request.critic:
            options |= _CRITIC
        if request.access == "test":
            options |= _ONLY_A_SHELL
            # A trusted project's settings can name a server or a file that the change has edited.
            folders = (
                it for it in (request.cwd, *request.cwd.parents) if it.is_relative_to(request.root or request.cwd)
            )
            options["projects"] = {str(folder): {"trust_level": "untrusted"} for folder in folders}
        if request.access == "none":
            options |= _NO_TOOLS
        if request.effort:
            options["model_reasoning_effort"] = request.effort
        return options

    def _has_feature(self, name: str) -> bool:
        """Features come and go between versions, and an unknown name after `--disable` is fatal.

        If Codex cannot list them, it is taken to have them all, so that a critic never gets a shell by accident.
        """
        return name in self._features or not self._features

    @cached_property
    def _features(self) -> set[str]:
        listing = account.query("features", "list")
        return set(re.findall(r"^(\S+) .* (?:true|false)$", listing.stdout, re.M)) if listing.ok else set()

    @cached_property
    def _own_sandbox_works(self) -> bool:
        """Whether Codex's own sandbox can start here. If it cannot, every command of a read-only turn would fail."""
        return "bwrap: " not in account.query("sandbox", "--", "true").stderr

    def reader(self, request: Request, threads: Path | None = None) -> Reader:
        return CodexStream(request.cwd, threads or account.home() / "sessions")

    def check(self, run: Run) -> None:
        key = account.model_provider().get("env_key")
        if key and not os.environ.get(key):
            raise UserError(f"Codex's model provider takes its key from {key}, which is not set. Export it.")
        if account.uses_login() and not run(["codex", "login", "status"]).ok:
            in_keyring = account.config().get("cli_auth_credentials_store") in ("keyring", "auto")
            keyring_advice = (
                'The sandbox hides the keyring: set cli_auth_credentials_store = "file" in its config.toml. '
            )
            raise UserError(f"Codex is not signed in. {keyring_advice if in_keyring else ''}{CodexStream.sign_in}")

    def billing(self) -> str:
        if not account.uses_openai():
            return f"Codex uses your model provider `{account.config()['model_provider']}`, on that provider's terms."
        if os.environ.get("CODEX_API_KEY"):
            return "Codex bills the metered API key in CODEX_API_KEY, and no subscription."
        status = account.query("login", "status")
        if not status.ok:
            return "Codex is not signed in."
        if "ChatGPT" in status.stderr:
            return "Codex uses your ChatGPT subscription."
        return "Codex bills the metered API key that it has stored, and no subscription."

    def models(self) -> list[str]:
        account.refresh(lasting=60)  # Only a live token gets the account's own list.
        catalog = dig(installed.parse_json(account.query("debug", "models").stdout), "models") or []
        listed = sorted((entry for entry in catalog if entry["visibility"] == "list"), key=lambda e: e["priority"])
        return installed.unique_names(account.config().get("model"), *(entry["slug"] for entry in listed))

    def quota(self) -> Quota | None:
        return account.quota()

    def refresh_sign_in(self) -> bool:
        return account.refresh()

    def disclosures(self) -> list[str]:
        found = [name for name in ("AGENTS.override.md", "AGENTS.md") if (account.home() / name).is_file()]
        folder = "$CODEX_HOME" if os.environ.get("CODEX_HOME") else "~/.codex"
        notes = [f"A global {folder}/AGENTS.md would reach every stage, the critics included. You have none."]
        if found:
            notes = [f"Your global {folder}/{found[0]} reaches every stage, the critics included."]
        if self.settings.risk_mode != "safe" and not self._own_sandbox_works:
            notes.append("Codex's own sandbox cannot start here, so its planner gets no shell and reads no files.")
        return notes

    def instruction_names(self) -> tuple[str, ...]:
        return ("AGENTS.md", "AGENTS.override.md", ".codex", ".agents")

    def model_addresses(self) -> list[str]:
        config = account.config()
        named = [str(value) for key, value in (config | account.model_provider()).items() if key.endswith("base_url")]
        built_in = LOCAL_MODEL_SERVERS.get(config.get("model_provider", ""), "")
        return [*named, built_in, *(os.environ.get(name, "") for name in ("OPENAI_BASE_URL", "CODEX_OSS_BASE_URL"))]

    def key_names(self) -> list[str]:
        custom_keys: list[str | None] = []
        for provider in (account.config().get("model_providers") or {}).values():
            custom_keys.append(dig(provider, "env_key"))
            custom_keys += (dig(provider, "env_http_headers") or {}).values()
        return installed.unique_names(*_KEYS, *custom_keys)

    def variables(self) -> list[str]:
        return [*self.key_names(), *(clouds.AWS.variables if _uses_bedrock() else ())]

    def homes(self) -> tuple[Home, ...]:
        return (Home(account.home(), tuple(_SETTINGS.split()), ("installation_id",), _SCRATCH, ("log",)),)

    def history(self, request: Request) -> Policy:
        # Each call starts with a new database, which indexes every thread that it can see. So a call sees only today's
        # folder, unless it has to find a thread to resume.
        day = "" if request.resume else f"{date.today():%Y/%m/%d}"
        return Policy(writable=(installed.ensure_folder(account.home() / "sessions" / day),))

    def last_thread(self, cwd: Path) -> str | None:
        for path in installed.newest_first(account.home().glob("sessions/*/*/*/rollout-*.jsonl")):
            metadata = dig(installed.first_line(path), "payload")
            if dig(metadata, "cwd") == str(cwd) and dig(metadata, "source") == "exec":
                return str(metadata["id"])
        return None

    def credentials(self) -> tuple[Path, ...]:
        named = [str(value) for key, value in account.config().items() if key.endswith(("_file", "_json"))]
        files = [account.home() / os.path.expanduser(name) for name in named]
        files += grants.paths_in(str(account.model_provider().get("auth", "")), account.home())
        files = [path for path in files if path.is_file()]
        return (*files, *toolchains.behind(files), *(clouds.AWS.paths() if _uses_bedrock() else ()))


def _uses_bedrock() -> bool:
    return "bedrock" in str(account.config().get("model_provider"))


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


PROVIDER = Codex
