import os

import pytest

from nightloop import providers
from nightloop.agents.project_sandbox import make_secrets
from nightloop.providers import Request
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Sandbox
from support.standin import model as model


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def ask(work):
    """`providers.ask` in `work`. Keywords go to the Request or the Settings, whichever has them."""

    def ask(cli, access="write", prompt="Do the work.", *, confined=True, events=None, **more):
        chosen = {name: more.pop(name) for name in list(more) if hasattr(Settings(), name) and name != "model"}
        provider = providers.load(cli, Settings(**{"retry_delay": 0.001, "stage_timeout": 100, **chosen}))
        more.setdefault("critic", access == "none")
        request = Request(prompt, more.pop("instructions", "Be careful."), access, work, os.environ, **more)
        sandbox = Sandbox(confined=confined, secrets=make_secrets(Settings(), None))
        return providers.ask(provider, request, sandbox, ([] if events is None else events).append)

    return ask
