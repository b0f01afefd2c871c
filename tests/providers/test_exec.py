"""`exec` on every CLI, and held to the real `codex exec` line by line."""

import base64
import json
import re
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import click
import pytest

from nightloop.cli.exec import main
from support import NIGHTLOOP, needs, nightloop
from support.standin import Fail, Limit, Run, Tool

pytestmark = needs("codex", "gemini", "claude", "node")
each_cli = pytest.mark.parametrize("cli", ["codex", "gemini", "claude"])

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
SCHEMA = {"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}}
CODEX = ["codex", "exec", "--skip-git-repo-check", "-c", "allow_login_shell=false"]


def events(text):
    return [json.loads(line) for line in text.splitlines()]


def command(script, *arguments, work, **more):
    env = {"LOOP_CLI": "command", "LOOP_AGENT_COMMAND": script}
    return nightloop("exec", *arguments, cwd=work, env=env, **more)


@pytest.mark.parametrize("case", ["success", "failure", "limit", "interrupt"])
def test_the_same_lines_file_and_exit_code_as_codex(case, model, work, tmp_path):
    reset = time.time() + 200_000
    model.reply = {
        "success": lambda seen: "Dône.\n\nTwo lines." if seen.results else Run("echo one; exit 3"),
        "failure": lambda seen: Fail(400, "Refused.", "bad_request"),
        "limit": lambda seen: Limit(reset),
        "interrupt": lambda seen: Run("sleep 60"),
    }[case]

    def observe(argv, last):
        argv = [*argv, "--json", "-s", "workspace-write", "-o", last, "Do it."]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        lines = []
        with subprocess.Popen(argv, cwd=work, text=True, **pipes) as child:
            for line in child.stdout:
                lines.append(re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}", "ID", line))
                if case == "interrupt" and '"command_execution"' in line and "item.started" in line:
                    child.send_signal(signal.SIGINT)
        return lines, child.returncode, last.read_text() if last.exists() else None

    ours = observe([*NIGHTLOOP, "exec"], tmp_path / "ours")
    assert ours == observe(CODEX, tmp_path / "theirs")
    assert len(ours[0]) >= 3 and ours[1] == (case != "success")


@each_cli
def test_a_turn_with_an_image_then_a_resumed_one_with_a_schema(cli, model, work, tmp_path):
    (tmp_path / "a shot, 1.png").write_bytes(base64.b64decode(PNG))
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))

    def reply(seen):
        if "image/png" not in seen.text:
            return Tool("read_file", {"file_path": seen.prompt.split()[-1]})
        return "Made it." if (work / "made").exists() else Run("touch made")

    model.reply = reply
    flags = ["--cli", cli, "--json", "-s", "workspace-write", "-i", "../a shot, 1.png"]
    first = events(nightloop("exec", *flags, "/review tulips", cwd=work).stdout)
    tools = ["item.started", "item.completed"] * (2 if cli == "gemini" else 1)
    first = [it for it in first if it.get("item", {}).get("type") != "tool_call"]  # Newer Codex wraps each call in one.
    kinds = ["thread.started", "turn.started", *tools, "item.completed", "turn.completed"]
    assert [event["type"] for event in first] == kinds
    assert first[-2]["item"]["text"] == "Made it." and (work / "made").exists()
    assert "/review tulips" in model.requests[0].prompt

    model.reply = lambda seen: {"count": 3}
    thread = "--last" if cli == "claude" else first[0]["thread_id"]
    flags = ["--cli", cli, "--output-schema", "../schema.json"]
    assert nightloop("exec", "resume", thread, *flags, cwd=work, stdin="How many?").stdout == '{"count": 3}\n'
    assert "tulips" in model.requests[-1].text and "How many?" in model.requests[-1].prompt


def test_codex_is_read_only_by_default_and_resumes_the_last_thread(model, work):
    model.reply = lambda seen: "Tried." if seen.results else Run("touch made")
    assert nightloop("exec", "First.", cwd=work).stdout == "Tried.\n"
    nightloop("exec", "resume", "--last", "Second.", cwd=work)
    assert "First." in model.requests[-1].text and not (work / "made").exists()


def test_an_unknown_thread_is_named(model, work):
    thread = "01a2d688-19b9-7e70-9d09-8dbbbdf018eb"
    error = nightloop("exec", "resume", thread, "Go on.", cwd=work, code=1).stderr
    assert thread in error and "Check the thread's id" in error


def test_writing_spares_the_repository_and_the_settings(work):
    for name in (".git/hooks", ".loop-agent"):
        (work / name).mkdir(parents=True)
    command("touch made .git/hooks/made .loop-agent/made; echo done", "-s", "workspace-write", "Go.", work=work)
    assert list(work.rglob("made")) == [work / "made"]


def test_stdin_is_added_to_the_argument(work):
    assert command("cat", "Sum up.", stdin="a log\n", work=work).stdout == "Sum up.\n\n<stdin>\na log\n</stdin>\n"


def test_a_misfit_answer_fails_and_keeps_the_old_file(work):
    (work / "schema.json").write_text("\ufeff" + json.dumps(SCHEMA))
    (work / "last").write_text("old")
    flags = ["--json", "--output-schema", "schema.json", "-o", "last", "Count."]
    result = command("""echo '{"count": "x"}'""", *flags, work=work, code=1)
    assert "$.count" in events(result.stdout)[-1]["error"]["message"]
    assert (work / "last").read_text() == "old"


def test_only_the_nulls_that_the_schema_refuses_are_dropped(work):
    part = {"properties": {"kept": {"type": ["string", "null"]}, "dropped": {"type": "string"}}}
    (work / "schema.json").write_text(json.dumps({"items": {"$ref": "#/$defs/part"}, "$defs": {"part": part}}))
    agent, flags = """echo '[{"kept": null, "dropped": null}]'""", ["--output-schema", "schema.json", "Go."]
    assert command(agent, *flags, work=work).stdout == '[{"kept": null}]\n'
    (work / "schema.json").write_text('{"$ref": "other.json"}')
    assert "refers to other.json" in command(agent, *flags, work=work, code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 1, "no prompt"),
        (["two", "words"], 64, "in quotes"),
        (["resume"], 64, "needs the id"),
        (["resume", "--last", "Go."], 1, "no thread"),
        (["--output-schema", "notes.txt", "Go."], 1, "not JSON"),
        (["--output-schema", "wrong.json", "Go."], 1, "JSON Schema is wrong"),
        (["-i", "notes.txt", "Go."], 1, "not a PNG"),
        (["-o", "missing/last", "Go."], 1, "missing/last"),
    ],
)
def test_bad_input_is_refused_before_the_agent_starts(work, arguments, code, words):
    (work / "notes.txt").write_text("notes")
    (work / "wrong.json").write_text('{"type": "thing"}')
    assert words in command("touch started", "-s", "workspace-write", *arguments, work=work, code=code).stderr
    assert not (work / "started").exists()


def test_review_is_handed_its_own_flags(monkeypatch):
    got = []

    @click.command()
    @click.option("--cli")
    @click.option("--base")
    def review(**flags):
        got.append(flags)
        return 7

    monkeypatch.setitem(sys.modules, "nightloop.cli.review", SimpleNamespace(main=review))
    assert main(["--cli", "claude", "review", "--base", "main"], standalone_mode=False) == 7
    assert got == [{"cli": "claude", "base": "main"}]
