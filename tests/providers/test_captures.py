"""Output that the real CLIs gave against a stand-in. Each line of captures/*.jsonl is one finished call."""

import json
import time
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from nightloop import providers
from nightloop.providers import Request, Usage, json_answers
from nightloop.providers.claude_stream import ClaudeStream
from nightloop.providers.codex_account import NOWHERE
from nightloop.providers.narration import Narrator
from nightloop.state.settings import Settings
from nightloop.system.process import Result

CAPTURES = {
    f"{path.stem}/{capture['case']}": capture
    for path in sorted(Path(__file__).with_name("captures").iterdir())
    for capture in map(json.loads, path.read_text().splitlines())
}
KINDS = {
    "answer": "ok ok_no_change ok_but_wrote ok_text_garbled truncated_undetectable",
    "limit": "usage_limit rate_limit",
    "transient": "transient interrupted",
    "needs_user": "auth billing config_error environment_error budget session_lost session_busy",
    "timeout": "max_turns",
    "too_large": "context_overflow",
    "bad_output": "bad_output truncated refused loop",
}


def replay(name):
    cli, capture = name.partition("/")[0], CAPTURES[name]
    reader = providers.load(cli, Settings()).reader(Request("", "", "write", Path("/project"), {}))
    events = [event for line in capture["stdout"].splitlines() for event in reader.feed(line)]
    outcome = reader.outcome(Result(capture["code"], capture["stdout"], capture["stderr"], "exit", 0))
    with_schema = "schema" in name or name.endswith("retry_duplicates")
    return json_answers.checked(outcome, {"type": "object"} if with_schema else None), events


@pytest.mark.parametrize("name", CAPTURES)
def test_each_capture_is_classified_rightly(name):
    outcome, _ = replay(name)
    assert CAPTURES[name]["label"] in KINDS[outcome.kind].split(), outcome
    assert outcome.text.strip()
    assert (CAPTURES[name]["label"] == "rate_limit") == (outcome.retry_after is not None and outcome.retry_after < 90)


@pytest.mark.parametrize("name", [name for name in CAPTURES if CAPTURES[name]["label"] in ("auth", "billing")])
def test_a_clis_own_words_are_not_taken_for_the_models(name):
    reader = providers.load(name.partition("/")[0], Settings()).reader(Request("", "", "write", Path("/project"), {}))
    for line in CAPTURES[name]["stdout"].splitlines():
        list(reader.feed(line))
    assert not reader.model_answered


@pytest.fixture
def zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    set_zone("UTC")


def test_codex_reset_is_read_in_the_local_zone(zone):
    zone("Asia/Tokyo")
    today = date.today()
    expected = datetime(today.year, today.month, today.day, 23, 4, tzinfo=ZoneInfo("Asia/Tokyo"))
    assert replay("codex/usage_limit_tokyo")[0].resets_at == expected.timestamp()
    zone("UTC")
    assert 0 < replay("codex/usage_limit_later_day")[0].resets_at - 1799150546 <= 60


def test_other_resets():
    assert replay("codex/usage_limit_no_reset")[0].resets_at is None
    assert replay("claude/quota_session")[0].resets_at == 1798903800
    assert replay("gemini/quota_subscription")[0].resets_at == pytest.approx(time.time() + 31447, abs=30)
    daily = datetime.fromtimestamp(replay("gemini/quota_daily")[0].resets_at, ZoneInfo("America/Los_Angeles"))
    assert (daily.hour, daily.minute) == (0, 0)
    assert 0 < daily.timestamp() - time.time() <= 25 * 3600


def test_usage_counts_cached_input_and_thinking():
    assert replay("codex/edit")[0].usage == Usage(400, 160, 80)
    assert replay("gemini/tools_yolo")[0].usage == Usage(4000, 1600, 280)
    assert replay("claude/tools_allowed")[0].usage == Usage(4400, 1600, 200)
    assert replay("claude/quota_warning")[0].quota_used == 0.92


@pytest.mark.parametrize(
    ("name", "doing"),
    [
        ("codex/edit", ["running echo one > a.txt; cat README.md", "editing b.txt", "running echo bad >&2; exit 3"]),
        ("gemini/tools_yolo", ["editing a.txt", "running echo out; exit 3"]),
        ("claude/tools_allowed", ["editing a.txt", "running echo out; exit 3"]),
    ],
)
def test_tools_become_the_shared_events(name, doing):
    outcome, events = replay(name)
    assert outcome.text == "Done."
    assert [event["type"] for event in events[:2]] == ["thread.started", "turn.started"]
    assert list(dict.fromkeys(filter(None, map(providers.activity, events)))) == doing
    commands = [event["item"] for event in events if event.get("item", {}).get("type") == "command_execution"]
    assert list(commands[-1]) == ["id", "type", "command", "aggregated_output", "exit_code", "status"]
    assert commands[-1]["exit_code"] == (None if "gemini" in name else 3)


@pytest.mark.parametrize(
    ("name", "old", "new", "kind"),
    [
        ("codex/context_exceeded", "ran out of room", "was flagged under the usage policy", "bad_output"),
        ("codex/dropped_always", "stream disconnected", f"could not reach {NOWHERE}", "needs_user"),
        ("claude/credit_low", "billing_error", "invalid_request", "needs_user"),
    ],
)
def test_failures_with_no_capture_of_their_own(monkeypatch, name, old, new, kind):
    monkeypatch.setitem(CAPTURES[name], "stdout", CAPTURES[name]["stdout"].replace(old, new))
    assert replay(name)[0].kind == kind


def test_a_spent_window_that_an_older_claude_reports_only_as_a_429(monkeypatch):
    capture = CAPTURES["claude/quota_session"]
    monkeypatch.setitem(capture, "stdout", capture["stdout"].replace("usage_limit_reached", ""))
    outcome, _ = replay("claude/quota_session")
    assert (outcome.kind, outcome.resets_at, outcome.retry_after) == ("limit", 1798903800, None)


def test_in_the_log_each_output_of_every_capture_stands_under_its_own_call():
    kinds = set()
    for name in CAPTURES:
        narrator, events = Narrator(Path("/project")), replay(name)[1]
        told = [entry for event in events for entry in narrator.tell(event)]
        kinds |= {kind for kind, _ in told}
        above = [before[0] for before, entry in pairwise(told) if entry[0] == "output"]
        assert set(above) <= {"command", "tool"}, name
    assert kinds >= {"message", "command", "edit", "tool", "output", "problem"}


def test_in_the_log_commands_that_overlap_are_named_again_with_their_output():
    stream, narrator = ClaudeStream(Path("/project")), Narrator(Path("/project"))
    events = [stream.start_command("a", "make"), stream.start_command("b", "ls")]
    events += [*stream.finish_item("a", True, "made", 0), *stream.finish_item("b", True, "listed", 0)]
    told = [text for event in events for _, text in narrator.tell(event)]
    assert told == ["make", "ls", "make", "made", "ls", "listed"]
