import os
import subprocess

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


@pytest.fixture
def answer_for(model, home, monkeypatch):
    """Makes the stand-in the user's HTTPS proxy, with a certificate for the given hosts that every CLI trusts."""

    def answer_for(*hosts):
        key, certificate = home / "key.pem", home / "certificate.pem"
        names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in hosts)
        make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=decoy", "-addext", names]
        make += ["-addext", "basicConstraints=CA:FALSE"]
        subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        model.tls.load_cert_chain(certificate, key)
        for name in ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"):
            monkeypatch.setenv(name, str(certificate))
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, model.url)

    return answer_for
