"""The state folder outlives the user's own git commands."""

import json
import shlex
import subprocess

import pytest

from support import nightloop
from support.project import Project, task, verdict

QUICK = ("--skip", "plan,review")


@pytest.fixture
def used(project):
    """Task 1 has landed, task 2 has a proposal, and the user has edited the backlog since."""
    project.backlog(task("1"), task("2"))
    project.write({".loop-agent/config.env": "LOOP_CHECK=true\n", ".loop-agent/agents/planner.md": "Be brief.\n"})
    project.agent(
        impl_critic=f"[ $LOOP_TASK_ID = 1 ] || {{ {verdict('SCOPE_EXPAND', files=['x'])}\nexit; }}\n{verdict('PASS')}"
    )
    project.run("-j1", code=1)
    project.write({".loop-agent/backlog.md": project.read(".loop-agent/backlog.md") + task("3")})
    return project


def test_after_git_clean_each_command_says_how_to_get_everything_back(used):
    before = used.cli("status", "--json").stdout, used.cli("show", "2").stdout
    used.git("clean", "-fdx")
    commands = ["status", "run -i 1", "doctor", "retry 2", "show 1", "report", "add --no-agent x", "claim", "snapshot"]
    for command in commands:
        assert "`nightloop recover`" in used.cli(*shlex.split(command), code=1).stderr
    assert "recover" in nightloop("status", "--all").stdout and not used.state.exists()
    used.cli("recover")
    assert (used.cli("status", "--json").stdout, used.cli("show", "2").stdout) == before
    assert used.read(".loop-agent/config.env") == "LOOP_CHECK=true\n" and used.read(".loop-agent/agents/planner.md")
    assert used.git("status", "--porcelain") == "" and used.state.stat().st_mode & 0o077 == 0


def test_a_backlog_that_was_only_looked_at_has_a_copy_too(project):
    project.backlog(task("1"))
    project.cli("status")
    project.git("clean", "-fdx")
    project.cli("recover")
    assert task("1") in project.read(".loop-agent/backlog.md")


def test_a_backlog_that_an_editor_saved_again_is_not_overwritten(used):
    open_in_editor = used.read(".loop-agent/backlog.md") + task("4")
    used.git("clean", "-fdx")
    used.write({".loop-agent/backlog.md": open_in_editor})
    assert "recover" in used.cli("status").stderr
    used.cli("recover")
    assert used.read(".loop-agent/backlog.md") == open_in_editor and used.tasks()["1"]["commit"]


def test_starting_afresh_keeps_the_old_copy(used):
    before = used.tasks()
    used.git("clean", "-fdx")
    used.backlog(task("9"))
    assert "recover --earlier" in used.run(*QUICK).stderr and list(used.tasks()) == ["9"]
    assert used.cli("status").stderr == ""
    used.cli("recover", "--earlier")
    assert used.tasks() == before
    used.cli("recover", "--earlier")
    assert list(used.tasks()) == ["9"]


def test_a_backlog_that_alone_was_deleted_comes_back(used):
    used.cli("status")
    (used.state / "backlog.md").unlink()
    assert "recover" in used.run(code=1).stderr
    used.cli("recover")
    assert list(used.tasks()) == ["1", "2", "3"]


def test_a_project_in_a_subfolder_is_still_found(project):
    project.commit({"sub/app.py": ""})
    sub = Project(project.root / "sub", project.scratch)
    sub.backlog(task("1"))
    sub.run(*QUICK)
    project.git("clean", "-fdx")
    sub.cli("recover")
    assert sub.tasks()["1"]["state"] == "done"
    project.git("clean", "-fdx")
    sub.cli("recover", "--discard")
    assert "init" in sub.cli("status", code=1).stderr


@pytest.mark.parametrize("mode", ["safe", "unattended"])
@pytest.mark.parametrize(
    ("remove", "bring_back"), [("stash --all", "git stash pop"), ("clean -fdx", "recover")], ids=["stash", "clean"]
)
def test_a_run_whose_state_vanishes_stops_and_writes_nothing(project, mode, remove, bring_back):
    project.backlog(task("1"), task("2"))
    project.run("-j1", i=1)
    project.agent(implementer='echo half > t2.txt; touch "$SCRATCH/at-work"; sleep 600')
    child = project.start("run", "-i", 5, LOOP_RISK_MODE=mode)
    project.reach("work")
    project.git(*remove.split())
    project.finish(child, code=1)
    output = (project.scratch / "output").read_text()
    assert not project.state.exists() and bring_back in output and "Traceback" not in output
    project.cli("recover") if bring_back == "recover" else project.git("stash", "pop")
    project.agent(implementer="echo rest >> t2.txt; echo done")
    project.run(i=0)
    assert project.landed() == ["1", "2"] and project.read("t2.txt") == "half\nrest\n"
    assert project.calls("planner") == ["planner 1 1", "planner 2 1"]


def test_a_journal_from_before_a_landing_does_not_land_it_again(project, tmp_path):
    project.backlog(task("1"))
    project.agent(impl_critic="exit 75")
    project.run(code=2)
    subprocess.run(["cp", "-a", project.state, tmp_path / "old"], check=True)
    project.agent()
    project.run()
    subprocess.run(f"rm -r {project.state}; cp -a {tmp_path}/old {project.state}", shell=True, check=True)
    project.run()
    assert project.landed() == ["1"] and project.outcomes() == ["PASS"]
    assert json.loads(project.cli("status", "--json").stdout)["counts"]["done"] == 1


@pytest.mark.parametrize("first", ["events.jsonl", "current_transaction.json", "backlog_archive.md"])
def test_a_clean_that_is_under_way_does_not_reach_the_backup(project, first):
    """git deletes one file after another, and the run may write in between."""
    project.backlog(task("1"), task("2"))
    project.write({".loop-agent/config.env": "LOOP_CHECK=true\n"})
    project.run(i=1)
    with project.meanwhile(code=1):
        before = project.read(f".loop-agent/{first}")
        for name in (first, "config.env"):
            (project.state / name).unlink()
    assert not (project.state / first).exists()
    project.git("clean", "-fdxq")
    project.cli("recover")
    assert len(project.read(f".loop-agent/{first}")) >= len(before) and "true" in project.read(".loop-agent/config.env")
    project.run()
    assert project.landed() == ["1", "2"]


def test_a_claims_edits_outlive_a_clean(project):
    project.backlog(task("1"))
    project.cli("claim", "1")
    project.write({".loop-agent/work/1/tree/t1.txt": "mine\n"})
    project.git("clean", "-fdxq")
    project.cli("recover")
    project.cli("submit")
    assert project.git("show", "--format=", "--name-only") == "t1.txt" and project.read("t1.txt") == "mine\n"
