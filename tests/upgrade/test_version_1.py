"""What the release with format version 1 stored opens whole, and its night can be finished."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from support.project import DEFAULTS, Project
from upgrade.freeze import ORIGIN


def folder_name(root):
    return hashlib.sha256(bytes(root)).hexdigest()[:12]


@pytest.fixture
def frozen(tmp_path, home):
    """The project that freeze.py made, as if it had been made in this test's folder."""
    subprocess.run(["tar", "xf", Path(__file__).with_name("version-1.tar.xz"), "--no-same-owner"], check=True)
    for path in tmp_path.rglob("*"):
        if path.is_file() and bytes(ORIGIN) in path.read_bytes():
            path.write_bytes(path.read_bytes().replace(bytes(ORIGIN), bytes(tmp_path)))
    old, new = folder_name(ORIGIN / "project"), folder_name(tmp_path / "project")
    for path in list(home.glob(f".local/share/nightloop/*/{old}*")):
        path.rename(path.with_stem(new))
    return Project(tmp_path / "project", tmp_path / "scratch")


def test_status_says_what_that_release_said(frozen, tmp_path):
    then, now = json.loads((tmp_path / "status.json").read_text()), json.loads(frozen.cli("status", "--json").stdout)
    for name in ("version", "health", "next_command", "counts", "runs", "rewards"):
        assert now[name] == then[name]
    assert {key: now["night"][key] for key in then["night"]} == then["night"]
    for name in ("tasks", "needs"):
        # The experiment's own need depends on the machine, which is part of what makes results comparable.
        old, new = ([it for it in status[name] if it.get("kind") != "experiment"] for status in (then, now))
        assert [{key: found[key] for key in known} for known, found in zip(old, new, strict=True)] == old
    assert "It needs a helper." in frozen.cli("show", "3").stdout
    assert "Verified with `test -f t1.txt`" in frozen.cli("report", "--pr").stdout
    assert json.loads(frozen.cli("status", "--all", "--json").stdout)["projects"][0]["project"] == "project"


def test_the_night_is_finished_and_no_stage_is_paid_for_twice(frozen):
    frozen.agent(implementer='[ -e "t$LOOP_TASK_ID.txt" ] || echo new > "t$LOOP_TASK_ID.txt"; echo done')
    (frozen.root / "t4.txt").unlink()
    frozen.cli("answer", "2", "Euros.")
    assert "helper.txt" in frozen.cli("accept", "3").stdout
    frozen.cli("resume")
    frozen.cli("submit", "--agent", "tui")
    frozen.run()

    assert sorted(frozen.landed()) == [*"12345678", "E1"]
    assert [frozen.read(f"t{n}.txt") for n in "3467"] == ["3\n", "4\n", "By the agent in the TUI.\n", "half\n"]
    calls = {n: [call.split()[0] for call in frozen.calls() if call.split()[1] == n] for n in "145678"}
    assert calls == {
        "1": [],
        "4": [],
        "5": [],
        "6": ["impl_critic"],
        "7": ["implementer", "impl_critic"],
        "8": list(DEFAULTS),
    }
    assert "Euros." in frozen.prompt("implementer", "2", 2) and "Too clever." in frozen.prompt("planner", "8")
    assert frozen.git("status", "--porcelain") == ""


def test_the_experiment_goes_on_with_the_route_that_was_waiting(frozen):
    (frozen.scratch / "ready").touch()
    (frozen.root / "t4.txt").unlink()
    frozen.cli("experiment", "run", "-i", 0)
    history = json.loads(frozen.cli("experiment", "status", "--json").stdout)["history"]
    assert [route["result"] for route in history] == ["kept", "regression", "stale", "kept"]
    assert history[0]["metric"]["candidate"] == 80 and frozen.read("cost.txt") == "70\n"
    assert frozen.calls() == ["impl_critic E4 1"]


def test_a_landed_task_can_be_undone_and_a_rejected_one_restored(frozen):
    frozen.cli("undo", "1")
    frozen.cli("restore", "3", "--branch", "rejected")
    assert not (frozen.root / "t1.txt").exists() and frozen.git("show", "rejected:t3.txt") == "3"
