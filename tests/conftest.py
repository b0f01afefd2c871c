import os
import re
import sys
from pathlib import Path

import pytest

from support import CLIS
from support.engines import engines as engines
from support.project import Project

IN_CI = bool(os.environ.get("CI"))
# Package installers need these to reach their registries.
KEPT = re.compile(
    r"PATH|PYTEST_.*|.*_PROXY|.*CERT.*|.*CA_BUNDLE|PIP_.*INDEX_URL|UV_.*INDEX.*|NPM_CONFIG_REGISTRY", re.I
)


def pytest_addoption(parser):
    parser.addoption("--soak", type=int, default=6, help="how many random moments to kill the runner at")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A private HOME and a clean environment, for every test."""
    for name in list(os.environ):
        if not KEPT.fullmatch(name):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{CLIS}:{Path(sys.base_prefix) / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("LOOP_RETRY_DELAY", "0.01")
    monkeypatch.chdir(tmp_path)
    return home


@pytest.fixture
def project(tmp_path, home):
    """A repository with one commit, and an agent that passes the default `task`."""
    return Project.create(tmp_path / "project", tmp_path / "scratch")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if IN_CI and report.skipped:
        report.outcome, report.longrepr = "failed", f"A skipped test fails CI: {report.longrepr}"
    return report
