"""A critic has no network but the runner's proxy, so each real CLI must reach its vendor through that."""

import pytest

from support import needs

pytestmark = needs("codex", "gemini", "claude", "node", "openssl")


@pytest.mark.parametrize("cli", ["codex", "gemini", "claude"])
def test_it_reaches_a_model_elsewhere_over_https_at_the_first_try(cli, model, home, ask, monkeypatch, answer_for):
    answer_for("model.invalid")
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, "https://model.invalid")
    config = home / ".codex/config.toml"
    config.write_text(config.read_text().replace(model.url, "https://model.invalid"))
    events = []
    outcome = ask(cli, "test", critic=True, own_ports=True, events=events)
    assert (outcome.kind, outcome.text) == ("answer", "Done.")
    assert not [event for event in events if "Trying again" in event.get("message", "")]
