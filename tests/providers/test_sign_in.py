"""Subscriptions, with decoy tokens. A refreshed token must outlast the sandbox, since the old one is spent."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from nightloop import providers
from nightloop.providers import Quota
from nightloop.state.settings import Settings
from support import needs
from support.standin import Fail, Limit

pytestmark = needs("codex", "claude", "node", "openssl")


def token(expires):
    claims = {"exp": expires, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.decoy"


@pytest.fixture
def chatgpt(model, home, monkeypatch):
    config = home / ".codex/config.toml"
    config.write_text(
        f'chatgpt_base_url = "{model.url}/backend-api"\n'
        + config.read_text().replace("[features]\n", "[features]\nenable_request_compression = false\n")
        + "requires_openai_auth = true\n"
    )
    tokens = {"id_token": token(1), "access_token": token(1), "refresh_token": "old", "account_id": "a"}
    (home / ".codex/auth.json").write_text(json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}))
    for name in ("HTTPS_PROXY", "https_proxy"):  # An app server that drops its configuration must not get out.
        monkeypatch.setenv(name, model.url)
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{model.url}/token")
    model.pages["/token"] = {"id_token": token(2**32), "access_token": token(2**32), "refresh_token": "new"}


def test_codex_keeps_a_refreshed_token(chatgpt, model, ask, home):
    with ThreadPoolExecutor() as pool:
        assert {outcome.kind for outcome in pool.map(ask, ["codex"] * 3, ["none"] * 3)} == {"answer"}
    assert {seen.headers["authorization"] for seen in model.requests} == {f"Bearer {token(2**32)}"}
    assert json.loads((home / ".codex/auth.json").read_text())["tokens"]["refresh_token"] == "new"
    assert model.visits.count("/token") <= 2  # its app server refreshes an expired token as it starts, too


@pytest.mark.parametrize(("accepted", "kind"), [(token(2**32), "answer"), ("none", "needs_user")], ids=["new", "none"])
def test_codex_refreshes_a_refused_token_once(chatgpt, model, ask, home, accepted, kind):
    stored = home / ".codex/auth.json"
    stored.write_text(stored.read_text().replace(token(1), token(2**31)))
    model.reply = lambda seen: "Done." if seen.headers["authorization"] == f"Bearer {accepted}" else Fail(401)
    outcome = ask("codex", "none")
    assert outcome.kind == kind, outcome
    assert model.visits.count("/token") == 1


def usage_page(primary, secondary):
    def window(used, reset):
        return {"used_percent": used, "limit_window_seconds": 18000, "reset_after_seconds": 60, "reset_at": reset}

    limit = {"allowed": True, "limit_reached": False}
    limit |= {"primary_window": window(primary, 1900000000), "secondary_window": window(secondary, 1900000500)}
    return {"plan_type": "plus", "rate_limit": limit}


@pytest.mark.parametrize(
    ("used", "kind", "reset"),
    [((100, 42), "limit", 1900000000), ((100, 100), "limit", 1900000500), ((7, 42), "needs_user", None)],
)
def test_codex_out_of_credits_is_a_limit_if_a_window_is_spent(chatgpt, model, ask, used, kind, reset):
    model.pages["/usage"] = usage_page(*used)
    model.headers = {"x-codex-rate-limit-reached-type": "workspace_member_credits_depleted"}
    model.reply = lambda seen: Limit(1900000000)
    outcome = ask("codex", "none")
    assert "out of credits" in outcome.text
    assert (outcome.kind, outcome.resets_at, len(model.requests)) == (kind, reset, 1)


def test_codex_gives_its_billing_and_quota_for_free(chatgpt, model):
    model.pages["/usage"] = usage_page(7, 42)
    codex = providers.load("codex", Settings())
    assert codex.billing() == "Codex uses your ChatGPT subscription."
    assert codex.quota() == Quota(0.42, 1900000500), model.visits
    assert not model.requests


@pytest.fixture
def claude_token_file(answer_for, home, monkeypatch):
    """Where Claude Code keeps its token. The stand-in answers for the address at which that is refreshed."""
    answer_for("platform.claude.com", "api.anthropic.com")
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    (home / ".claude").mkdir()
    return home / ".claude/.credentials.json"


@pytest.mark.parametrize(
    ("refreshes", "accepted", "kind", "tries"),
    [(1, 1, "answer", 2), (0, 1, "needs_user", 1), (99, None, "needs_user", 3)],
    ids=["refreshed", "unchanged", "always_refused"],
)
def test_claude_tries_again_with_a_token_that_the_users_own_claude_refreshed(
    claude_token_file, model, ask, refreshes, accepted, kind, tries
):
    def access_token(number):
        return f"sk-ant-oat01-decoy-Zq8vK2mXw7Lp4Rt9-{number}"

    def store(number):
        tokens = {"accessToken": access_token(number), "refreshToken": "spent", "expiresAt": 2**42}
        new = claude_token_file.with_name("new")
        new.write_text(json.dumps({"claudeAiOauth": {**tokens, "scopes": ["user:inference"]}}))
        new.replace(claude_token_file)

    def reply(seen):
        if seen.headers["authorization"] == f"Bearer {access_token(accepted)}":
            return "Done."
        store(min(len(model.requests), refreshes))
        return Fail(401)

    store(0)
    model.reply, events = reply, []
    outcome = ask("claude", "none", events=events)
    assert (outcome.kind, [event["type"] for event in events].count("turn.started")) == (kind, tries), outcome


def test_claude_calls_at_once_share_one_refresh(claude_token_file, model, ask):
    fresh = {"access_token": "fresh", "refresh_token": "new", "expires_in": 36000, "scope": "user:inference"}
    model.pages["/oauth/token"] = fresh
    stored = claude_token_file
    old = {"accessToken": "stale", "refreshToken": "old", "expiresAt": 1, "scopes": ["user:inference"]}
    stored.write_text(json.dumps({"claudeAiOauth": old}))

    with ThreadPoolExecutor() as pool:
        assert {outcome.kind for outcome in pool.map(ask, ["claude"] * 3, ["none"] * 3)} == {"answer"}
    assert sum(path.endswith("/oauth/token") for path in model.visits) == 1
    assert {seen.headers["authorization"] for seen in model.requests} == {"Bearer fresh"}
    assert json.loads(stored.read_text())["claudeAiOauth"]["refreshToken"] == "new"
