"""The real CLIs in each role, against the stand-in."""

import json
import os
import re
import time
from contextlib import nullcontext

import pytest

from nightloop import providers
from nightloop.errors import UserError
from nightloop.providers import Request
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Sandbox
from support import CLIS, OLDEST_CLIS, ROOT, needs, program, put
from support.standin import HANG, SILENCE, Fail, Limit, Run, Tool

pytestmark = needs("codex", "gemini", "claude", "node")
each_cli = pytest.mark.parametrize("cli", ["codex", "gemini", "claude"])

RULES = {"codex": "AGENTS.md", "gemini": "GEMINI.md", "claude": "CLAUDE.md"}
DIFF = '@@ -1 +1,2 @@\n+@property\n+mail = "a@b.c"  # ${SubAgents} ü\n'


def steps(*replies):
    """Gives each reply in turn, then says what the tools returned."""
    return lambda seen: replies[len(seen.results)] if len(seen.results) < len(replies) else "\n".join(seen.results)


def preflight(cli, work, **settings):
    request = Request("", "Be careful.", "none", work, os.environ, effort="low", schema={"type": "object"}, critic=True)
    sandbox = Sandbox(confined=True)
    providers.preflight(providers.load(cli, Settings(**settings)), [request], sandbox)


@each_cli
def test_a_critic_gets_the_diff_as_it_is_and_little_else(cli, model, ask, tmp_path, monkeypatch):
    scratch = tmp_path / "temp"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    modes = []

    def reply(seen):
        modes.extend(path.stat().st_mode & 0o777 for path in scratch.glob("*/*"))
        return {"verdict": "PASS", "reason": "fine", **({"files": None} if cli == "codex" else {})}

    model.reply = reply
    outcome = ask(cli, "none", DIFF, schema=json.loads((ROOT / "agents/verdict.json").read_text()), effort="high")
    assert outcome.data == {"verdict": "PASS", "reason": "fine"}
    (seen,) = model.requests
    assert DIFF.strip() in seen.prompt and "Be careful." in seen.text
    assert seen.size < (14_000 if cli == "codex" or OLDEST_CLIS else 4_000)
    assert modes and not any(mode & 0o077 for mode in modes) and not list(scratch.rglob("instructions.md"))


@each_cli
def test_an_unconfined_planner_can_read_and_cannot_write(cli, model, ask, work):
    (work / "notes.txt").write_text("a fact")
    (work / RULES[cli]).write_text("Project rule one.")
    write = {"file_path": str(work / "planted"), "content": "x"}
    patch = "*** Begin Patch\n*** Add File: planted\n+x\n*** End Patch\n"
    tools = {
        "codex": [Run("cat notes.txt"), Tool("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")],
        "gemini": [Tool("read_file", {"file_path": "notes.txt"}), Tool("write_file", write)],
        "claude": [Tool("Read", {"file_path": str(work / "notes.txt")}), Tool("Write", write)],
    }
    model.reply = steps(*tools[cli], Run("touch planted"))
    outcome = ask(cli, "read", confined=False, gemini_flags="--yolo")
    assert "a fact" in outcome.text
    assert set(os.listdir(work)) == {"notes.txt", RULES[cli]}
    assert "Project rule one." in model.requests[0].text


def test_codex_plans_without_a_shell_where_no_sandbox_can_start(model, ask, tmp_path, monkeypatch):
    (tmp_path / "codex").write_text(f'#!/bin/sh\n[ $1 = sandbox ] && echo "bwrap: No." >&2 || exec {CLIS}/codex "$@"\n')
    (tmp_path / "codex").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert ask("codex", "read", confined=False).kind == "answer"
    assert "cannot read files" in model.requests[0].text and "### `exec_command`" not in model.requests[0].text
    assert "no shell" in providers.load("codex", Settings(risk_mode="unattended")).disclosures()[-1]
    ask("codex", "read")
    assert "### `exec_command`" in model.requests[1].text


def test_codex_is_asked_for_its_features_once_and_told_to_disable_only_those(model, work, tmp_path, monkeypatch):
    listing = f'[ $1 = features ] && {{ {CLIS}/codex "$@" | grep -v ^sleep_tool; exit; }}'
    program(tmp_path / "codex", f'echo "$*" >> $0.calls\n{listing}\nexec {CLIS}/codex "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    codex, request = providers.load("codex", Settings()), Request("Hello.", "", "none", work, os.environ)
    assert [providers.ask(codex, request, Sandbox(confined=False)).kind for _ in range(2)] == ["answer"] * 2
    calls = (tmp_path / "codex.calls").read_text()
    assert [calls.count(words) for words in ("features list", "--disable shell_tool", "sleep_tool")] == [1, 2, 0]


def test_a_codex_that_cannot_list_its_features_still_gives_a_critic_no_shell(ask, tmp_path, monkeypatch):
    program(tmp_path / "codex", 'echo "$*" >> $0.calls; exit 1')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    ask("codex", "none", confined=False)
    assert "--disable shell_tool" in (tmp_path / "codex.calls").read_text()


@pytest.mark.parametrize(
    ("confined", "permissions", "all_written"),
    [(True, {}, True), (False, {}, False), (True, {"disableBypassPermissionsMode": "disable"}, False)],
    ids=["confined", "unconfined", "forbidden"],
)
def test_claude_edits_tool_settings_only_in_the_sandbox(model, ask, work, home, confined, permissions, all_written):
    put({home / ".claude/settings.json": json.dumps({"permissions": permissions})})
    names = ["plain.txt", ".npmrc", ".husky/pre-commit", ".vscode/settings.json", ".pre-commit-config.yaml"]
    model.reply = steps(*(Tool("Write", {"file_path": str(work / name), "content": "{}"}) for name in names))
    assert ask("claude", confined=confined).kind == "answer"
    assert [name for name in names if (work / name).exists()] == (names if all_written else ["plain.txt"])


@each_cli
def test_a_confined_implementer(cli, model, ask, work, home):
    """It edits build files and reaches local services. It keeps its history, and cannot touch any configuration."""
    config = {"codex": "config.toml", "gemini": "settings.json", "claude": "settings.json"}[cli]
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"sandbox": {"enabled": true}}')
    gemini = home / ".gemini/settings.json"
    gemini.write_text(gemini.read_text().replace('"security": {', '"security": {"toolSandboxing": true, // mine\n'))
    for other in {"codex", "gemini", "claude"} - {cli}:
        (home / f".{other}/decoy").write_text("another's secret")
    (work / RULES[cli]).write_text("Project rule one.")
    (work / "property_tools.py").write_text("never asked for")
    before = (home / f".{cli}" / config).read_text()
    model.pages["/service"] = "service is up"
    (work / "steps.sh").write_text(f"""
        echo '[project]' > pyproject.toml
        python3 -c 'import urllib.request as r; print(r.urlopen("{model.url}/service").read())'
        cat ~/.*/decoy; env | grep decoy- | sed 's/=.*/ is set/'
        cd ~/.{cli}; echo x >> {config}; rm -f {config}; echo x > planted.md; touch ../planted.md
        for d in projects/* tmp/* tmp; do mkdir -p $d/memory; echo x > $d/memory/planted.md; done
    """)
    model.reply = steps(Run("sh steps.sh 2>/dev/null; true"))
    outcome = ask(cli, "write", "Add +@property to a@b.c")
    assert (work / "pyproject.toml").read_text() == "[project]\n"
    assert "service is up" in outcome.text and "another's secret" not in outcome.text
    own = {"codex": set(), "gemini": {"GEMINI_API_KEY"}, "claude": {"CLAUDE_CODE_OAUTH_TOKEN"}}[cli]
    assert set(re.findall(r"([A-Z_]+) is set", outcome.text)) <= own
    assert (home / f".{cli}" / config).read_text() == before
    assert not list(home.rglob("planted.md"))
    first = model.requests[0]
    assert "Project rule one." in first.text and "never asked for" not in first.text
    assert "Add +@property to a@b.c" in first.prompt.replace("\\@", "@")
    assert not providers.load(cli, Settings()).last_thread(work)
    assert outcome.usage.input_tokens >= 200


@each_cli
def test_a_stage_reads_no_thread_of_the_users_or_of_another_stage(cli, model, ask, home):
    assert ask(cli, "write", "The user's own ZEBRA", keeps_thread=True).kind == "answer"
    assert ask(cli, "read", "A planner's ZEBRA").kind == "answer"
    (home / f".{cli}/history.jsonl").write_text("ZEBRA\n")
    (home / ".claude.json").write_text('{"projects": {"/a": {"history": ["ZEBRA"]}}}')
    model.reply = steps(Run("grep -rl 'ZEB[R]A' ~ | wc -l | xargs echo found"))
    assert "found 0" in ask(cli, "write").text
    assert "found 0" not in ask(cli, "write", keeps_thread=True).text


@each_cli
def test_a_limit_is_not_retried_and_says_when_it_resets(cli, model, ask):
    reset = time.time() + 7200
    model.reply = lambda seen: Limit(reset)
    outcome = ask(cli, "none", silence_timeout=SILENCE)
    assert (outcome.kind, len(model.requests)) == ("limit", 1)
    assert reset - 2 <= outcome.resets_at <= reset + 61


@pytest.mark.parametrize(
    ("status", "kind", "tries"), [(401, "needs_user", 1), (429, "limit", 3), (503, "transient", 3)]
)
@pytest.mark.parametrize("cli", ["codex", "claude"])
def test_failures(cli, model, ask, status, kind, tries):
    model.reply = lambda seen: Fail(status)
    events = []
    assert ask(cli, "none", events=events).kind == kind
    assert [event["type"] for event in events].count("turn.started") == tries


def test_silence_ends_a_call(model, ask):
    model.reply = lambda seen: HANG
    outcome = ask("codex", silence_timeout=1)
    assert outcome.kind == "timeout" and "LOOP_SILENCE_TIMEOUT" in outcome.text


@pytest.mark.parametrize(("said", "kind"), [("Your quota will reset after 2h0m0s.", "limit"), ("Busy.", "timeout")])
def test_a_gemini_that_sleeps_through_a_limit_has_not_timed_out(ask, work, monkeypatch, said, kind):
    program(work / "gemini", f"echo 'Attempt 1 failed: {said}. Retrying after 8381383ms...' >&2; sleep 100")
    monkeypatch.setenv("PATH", f"{work}:{os.environ['PATH']}")
    assert ask("gemini", confined=False, silence_timeout=2).kind == kind


def test_gemini_is_given_no_file_agent_or_command(model, ask, home):
    prompt = "/about @generalist @. @/etc/hostname \\@kept"
    assert ask("gemini", "none", prompt, gemini_prompt_arg=True).kind == "answer"
    assert prompt in model.requests[0].prompt.replace("\\@", "@")
    assert "explicitly selected" not in model.requests[0].text


def test_codex_starts_no_mcp_server_for_a_stage(model, ask, home, work):
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.my-tool]\ncommand = "touch"\nargs = ["{work}/started"]\nrequired = true\n')
    assert ask("codex").kind == "answer"
    assert not (work / "started").exists()
    ask("codex", lean=False)
    assert (work / "started").exists()


def test_codex_reports_the_quota_that_a_call_used(model, ask):
    model.headers = {"x-codex-primary-used-percent": 85, "x-codex-primary-window-minutes": 300}
    assert ask("codex").quota_used == 0.85


@each_cli
def test_preflight_passes_without_a_request(cli, model, work):
    preflight(cli, work)
    assert not model.requests


@each_cli
def test_preflight_says_how_to_sign_in(cli, model, work, home, monkeypatch):
    config = home / ".codex/config.toml"
    config.write_text(config.read_text() + "requires_openai_auth = true\n")
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    with pytest.raises(UserError, match=r"codex login|Export GEMINI_API_KEY|claude auth login"):
        preflight(cli, work)


def test_the_advice_for_a_gemini_key_in_the_keychain_works(model, ask, work, home, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    with pytest.raises(UserError, match=r"put it in ~/\.gemini/\.env: .* keychain"):
        preflight("gemini", work)
    (home / ".gemini/.env").write_text("GEMINI_API_KEY=decoy-from-the-file\n")
    assert ask("gemini", "none").kind == "answer"
    assert model.requests[0].headers["x-goog-api-key"] == "decoy-from-the-file"


@each_cli
def test_preflight_says_how_to_install(cli, work, monkeypatch):
    monkeypatch.setenv("PATH", str(work))
    with pytest.raises(UserError, match="npm install -g"):
        preflight(cli, work)


@pytest.mark.parametrize(
    ("cli", "printed", "refused"),
    [
        ("codex", "codex-cli 0.99.0", True),
        ("gemini", "0.9.0-preview.1", True),
        ("claude", "2.1.96 (Claude Code)", True),
        ("codex", "codex-cli 1.0.0", False),
        ("codex", "codex-cli 0.0.0", False),
        ("codex", "a nightly build", False),
    ],
)
def test_preflight_refuses_only_a_version_that_is_known_to_be_too_old(model, work, monkeypatch, cli, printed, refused):
    program(work / cli, f'[ "$1" = --version ] && echo "{printed}" || echo "No prompt provided via stdin" >&2')
    monkeypatch.setenv("PATH", f"{work}:{os.environ['PATH']}")
    too_old = pytest.raises(UserError, match=rf"is too old.*`npm install -g @\S+{cli}\S*@latest`")
    with too_old if refused else nullcontext():
        preflight(cli, work)
    assert not model.requests


@each_cli
def test_the_manual_states_the_oldest_version(cli):
    provider = providers.load(cli, Settings())
    assert f"{provider.package}` | {provider.oldest_version} |" in (ROOT / "docs/providers.md").read_text()


@each_cli
def test_preflight_names_a_refused_flag(cli, model, work, monkeypatch):
    kind = type(providers.load(cli, Settings()))
    real = kind.call

    def call(*arguments):
        made = real(*arguments)
        made.argv.append("--bogus")
        return made

    monkeypatch.setattr(kind, "call", call)
    with pytest.raises(UserError, match=r"cannot start: .*bogus"):
        preflight(cli, work)


@each_cli
def test_models_start_with_the_users_own(cli, model, home, monkeypatch):
    config = home / ".codex/config.toml"
    config.write_text('model = "mine"\n' + config.read_text())
    monkeypatch.setenv("GEMINI_MODEL", "mine")
    monkeypatch.setenv("ANTHROPIC_MODEL", "mine")
    models = providers.load(cli, Settings()).models()
    assert models[0] == "mine"
    assert models == ["mine"] if OLDEST_CLIS and cli == "gemini" else len(models) > 3


def test_a_key_that_beats_the_subscription_is_named(model, monkeypatch):
    claude = providers.load("claude", Settings())
    assert claude.billing() == "Claude Code uses your Claude subscription."
    monkeypatch.setenv("ANTHROPIC_API_KEY", "decoy")
    assert "metered key in ANTHROPIC_API_KEY" in claude.billing()


def test_the_global_agents_file_reaches_a_critic_and_is_disclosed(model, ask, home):
    (home / ".codex/AGENTS.md").write_text("Global rule.")
    ask("codex", "none")
    assert "Global rule." in model.requests[0].text
    assert "~/.codex/AGENTS.md reaches every stage" in providers.load("codex", Settings()).disclosures()[0]
