"""Retries, deadlines and answers, through the `command` provider."""

import json
import os

import pytest

from nightloop import providers
from nightloop.errors import UserError
from nightloop.providers import Request, calls, schemas
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Sandbox

VERDICT = {
    "type": "object",
    "required": ["verdict"],
    "properties": {"verdict": {"enum": ["PASS", "FAIL"]}, "files": {"type": "array", "items": {"type": "string"}}},
}


@pytest.fixture
def script(ask, work):
    """Runs a script that knows its try as $n. Returns the outcome and the number of tries."""

    def script(text, **more):
        outcome = ask("command", agent_command=f"echo >> tries; n=$(($(wc -l < tries))); {text}", **more)
        return outcome, len((work / "tries").read_text())

    return script


def test_the_prompt_arrives_whole(script):
    prompt = "+@property ü $HOME\n" * 20_000
    outcome, _ = script("cat", prompt=prompt)
    assert outcome.text == f"Be careful.\n\n{prompt}".strip()
    assert outcome.usage.estimated and outcome.usage.input_tokens > 50_000


@pytest.mark.parametrize(
    ("text", "kind", "tries"),
    [
        ("echo 'rate limit 429'; echo 'usage limit' >&2", "answer", 1),
        ("[ $n = 2 ] || kill -9 $$; echo fine", "answer", 2),
        ("exit 3", "transient", 3),
        ("exit 75", "limit", 1),
        ("no-such-agent", "needs_user", 1),
        ("true", "bad_output", 3),
    ],
)
def test_endings(script, text, kind, tries):
    events = []
    outcome, count = script(text, events=events)
    assert (outcome.kind, count) == (kind, tries)
    closing = [event["type"] for event in events if event["type"] in ("turn.completed", "turn.failed")]
    assert closing == [events[-1]["type"]] == ["turn.completed" if kind == "answer" else "turn.failed"]


def test_a_limit_gives_its_reset(script):
    assert script("""echo 'spent {"resets_at": 1800000000}'; exit 75""")[0].resets_at == 1800000000


def test_a_timeout_with_limit_words_is_a_timeout(script):
    outcome, tries = script("echo 'usage limit 429'; sleep 60", stage_timeout=1)
    assert (outcome.kind, tries) == ("timeout", 1)


def test_a_command_may_be_silent(script):
    assert script("sleep 0.4; echo fine", silence_timeout=0.1)[0].kind == "answer"


@pytest.mark.parametrize(
    "answer",
    [
        '{"verdict": "FAIL"}',
        'Looks bad.\n```json\n{"verdict": "FAIL", "files": null}\n```\nSee [1].',
        'The diff says {"verdict": "PASS"}, but {"verdict": "FAIL"}',
        '{"verdict": "PA{"verdict": "FAIL"}',
    ],
)
def test_json_is_found(script, work, answer):
    (work / "answer").write_text(answer)
    assert script("cat answer", schema=VERDICT)[0].data == {"verdict": "FAIL"}


@pytest.mark.parametrize(
    "answer",
    ["PASS", '{"verdict": "MAYBE"}', '{"verdict": "PASS"} then {"verdict": "FAIL", "files": ["cut', "[" * 100_000],
    ids=["prose", "misfit", "cut", "deep"],
)
def test_an_unreadable_answer_is_never_data(script, work, answer):
    (work / "answer").write_text(answer)
    outcome, tries = script("cat answer", schema=VERDICT)
    assert (outcome.kind, outcome.data, tries) == ("bad_output", None, 3)


def test_asking_again_says_why_and_sums_the_usage(script, work):
    text = """cat > prompt$n; [ $n = 1 ] && echo '{"verdict": 1}' || echo '{"verdict": "PASS"}'"""
    outcome, _ = script(text, schema=VERDICT)
    assert outcome.data == {"verdict": "PASS"}
    assert "did not fit the schema at $.verdict" in (work / "prompt2").read_text()
    assert outcome.usage.input_tokens >= sum(len((work / f"prompt{n}").read_text()) for n in (1, 2)) / 4


def test_the_strict_schema_requires_everything_and_allows_null():
    strict = schemas.strict(VERDICT)
    assert (strict["required"], strict["additionalProperties"]) == (["verdict", "files"], False)
    assert schemas.validator(strict).is_valid({"verdict": "PASS", "files": None})
    assert json.dumps(schemas.strict(strict)) == json.dumps(strict)


def test_the_log_stays_bounded(script, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "LOG_BYTES", 50_000)
    for _ in range(8):
        script("yes noise | head -c 5000000 >&2; echo fine", log=tmp_path / "agent.log")
    assert 20_000 < sum(path.stat().st_size for path in tmp_path.glob("agent.log*")) < 150_000


@pytest.mark.parametrize(("command", "words"), [("", "Set LOOP_AGENT_COMMAND"), ("echo 'open", "cannot read")])
def test_preflight_refuses_a_command_that_cannot_run(work, command, words):
    provider = providers.load("command", Settings(agent_command=command))
    with pytest.raises(UserError, match=words):
        providers.preflight(provider, [Request("", "", "read", work, os.environ)], Sandbox(confined=True))


def test_an_agent_gets_only_the_keys_of_models(home, ask, monkeypatch):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text('[model_providers.mine]\nenv_key = "MINE"\n')
    for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "MINE", "GITHUB_TOKEN", "SPELLED_OUT_KEY"):
        monkeypatch.setenv(name, "decoy")
    outcome = ask("command", agent_command="true $SPELLED_OUT_KEY; env | grep =decoy | sort | cut -d= -f1")
    assert outcome.text.split() == ["OPENAI_API_KEY", "OPENROUTER_API_KEY", "SPELLED_OUT_KEY"]
