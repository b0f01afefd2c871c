import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import NIGHTLOOP, ROOT, needs
from support.project import PASS, gate, on_attempt, task, verdict


def claim(project, *arguments, write=None, **env):
    """The workspace, in which the agent has written `write`."""
    workspace = Path(json.loads(project.cli("claim", "--json", *arguments, **env).stdout)["workspace"])
    for name, text in (write or {}).items():
        (workspace / name).write_text(text)
    return workspace


def should_run(project, *arguments, **env):
    result = project.cli("should-run", "--json", *arguments, code=None, **env)
    answer = json.loads(result.stdout)
    assert result.returncode == {"ready": 0, "limit": 2}.get(answer["reason"], 1)
    return answer["reason"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_task_lands_and_only_then_spends_a_slot(project):
    project.backlog(task(1, verify="grep -x right t1.txt"), task(2, depends="Task 1"))
    project.env["LOOP_DAILY_SLOTS"] = "1"
    mess = project.make_mess()
    workspace = claim(project, write={"t1.txt": "wrong\n"})
    assert workspace.is_relative_to(project.state) and not (project.root / "t1.txt").exists()

    failed = project.cli("submit", code=1).stdout
    assert "FAIL: task 1, at verify" in failed and "grep -x right" in failed
    assert (workspace / "t1.txt").read_text() == "wrong\n" and project.calls() == []

    (workspace / "t1.txt").write_text("right\n")
    passed = project.cli("submit").stdout
    assert "can alter neither" in passed and project.git("rev-parse", "HEAD")[:10] in passed
    assert project.landed() == ["1"] and project.calls() == ["impl_critic 1 2"] and project.mess() == mess
    assert "PASS" in project.cli("submit", "1").stdout
    assert "The last work was in visible mode" in project.cli("status").stdout
    assert should_run(project) == "budget" and "slots are spent" in project.cli("claim", code=1).stderr

    log = project.state / "events.jsonl"
    edit(log, f'"timestamp": "{project.events()[-1]["timestamp"][:4]}', '"timestamp": "2001')
    assert should_run(project) == "ready"


def test_the_gates_and_the_critic_apply(project):
    project.backlog(task(1))
    project.agent(impl_critic=on_attempt(PASS, verdict("FAIL", "It is rude."), verdict("SPLIT_TASK", "Too much.")))
    workspace = claim(project, write={"t1.txt": "1", "stray.txt": "x"})
    assert "stray.txt" in project.cli("submit", code=1).stdout and not (workspace / "stray.txt").exists()
    assert "It is rude." in project.cli("submit", code=1).stdout
    assert "waits for the user" in project.cli("submit", code=1).stdout
    assert project.landed() == [] and should_run(project) == "decision"


def test_submit_judges_by_the_task_as_claimed(project):
    project.backlog(task(1, verify="grep -x right t1.txt"))
    claim(project, write={"t1.txt": "wrong\n"})
    for path in (project.state / "backlog.md", project.state / "current_transaction.json"):
        edit(path, "grep -x right t1.txt", "true")
    edit(path, '"begin"]', '"begin", "snapshot", "gate", "commit_hooks", "verify", "review"]')
    edit(project.state / "backlog.md", "- [ ]", "- [x]")
    for _ in range(2):
        assert "grep -x right" in project.cli("submit", code=1).stdout
    assert project.landed() == [] and project.tasks()["1"]["state"] != "done"

    project.cli("ask", "May I?")
    edit(project.state / "backlog.md", "- [!]", "- [ ]")
    assert "Files or Verify of task 1 changed" in project.cli("claim", code=1).stderr
    project.cli("snapshot", "--accept-edits")
    assert should_run(project) == "ready"


def test_a_named_check_is_told_and_gates(project):
    project.backlog(task(1))
    project.env["LOOP_CHECK_LINT"] = "! grep -H BAD *.txt"
    claimed = json.loads(project.cli("claim", "--json").stdout)
    assert "! grep -H BAD" in claimed["briefing"]
    Path(claimed["workspace"], "t1.txt").write_text("BAD\n")
    assert "t1.txt:BAD" in project.cli("submit", code=1).stdout
    Path(claimed["workspace"], "t1.txt").write_text("good\n")
    project.cli("submit")
    assert project.landed() == ["1"]


def test_edited_settings_and_prompts_wait_for_the_user(project):
    project.backlog(task(1))
    project.write({".loop-agent/config.env": "LOOP_CHECK='test ! -f t1.txt'\n"})
    claim(project, write={"t1.txt": "1"})
    project.write({".loop-agent/config.env": ""})
    assert "config.env changed" in project.cli("submit", code=1).stderr and should_run(project) == "decision"

    project.write({".loop-agent/config.env": "LOOP_CHECK='test ! -f t1.txt'\nLOOP_DAILY_SLOTS=5\n"})
    edit(project.state / "current_transaction.json", '"check_awaits_green": false', '"check_awaits_green": true')
    assert "at landing" in project.cli("submit", code=1).stdout

    project.write({".loop-agent/config.env": "", ".loop-agent/agents/impl_critic.md": "Be kind."})
    assert "impl_critic.md changed" in project.cli("submit", code=1).stderr
    project.cli("snapshot", "--accept-edits")
    project.cli("submit")
    assert project.landed() == ["1"]


def test_agents_at_once_get_different_tasks_and_a_run_leaves_them_alone(project):
    project.backlog(task(1), task(2), task(3, files="t1.txt"), task(4))
    with ThreadPoolExecutor() as threads:
        desks = list(threads.map(lambda name: claim(project, "--agent", name), "ab"))
    assert len(set(desks)) == 2 and claim(project, "--agent", "a") == desks[0]
    assert "shares Files with task 1" in project.cli("claim", "3", code=1).stderr
    assert "Name the one" in project.cli("submit", code=1).stderr
    assert "another agent" in project.cli("submit", "1", "--agent", "c", code=1).stderr
    project.run(code=None)
    assert project.landed() == ["4"]
    assert (should_run(project, "--agent", "c"), should_run(project, "--agent", "b")) == ("nothing_runnable", "ready")


def test_an_expired_claim_gives_its_task_and_edits_to_a_run(project):
    project.backlog(task(1))
    claim(project, write={"t1.txt": "by the TUI's agent"}, LOOP_LEASE_SECONDS=1)
    time.sleep(1)
    project.agent(implementer="echo done")
    project.run()
    assert project.read("t1.txt") == "by the TUI's agent" and project.outcomes() == ["VOID", "PASS"]


def test_a_question_waits_for_the_user_and_costs_nothing(project):
    project.backlog(task(1, title="Paint it"))
    project.write({".loop-agent/backlog.md": project.read(".loop-agent/backlog.md").replace("Backlog", "A shed")})
    claim(project, write={"t1.txt": "begun"})
    project.cli("ask", "Red\nor \x1b[31mblue?")
    lines = project.cli("snapshot").stdout.splitlines()
    assert lines[:2] == ["Goal: A shed (0 of 1 tasks done)", "Question: Task 1: Red or blue?"] and len(lines) == 5
    assert "answer 1" in lines[2] and lines[3] == "Agent todo: none" and "Stop (decision)" in lines[4]
    assert "Its edits are kept" in project.cli("submit", "1", code=1).stderr

    project.cli("answer", "1", "Blue.")
    claimed = json.loads(project.cli("claim", "--json").stdout)
    assert "Blue." in claimed["briefing"] and Path(claimed["workspace"], "t1.txt").read_text() == "begun"
    assert project.tasks()["1"]["fail_count"] == 0


def test_a_limit_or_a_pause_is_a_no_and_charges_nothing(project):
    project.commit({".gitattributes": "* text=auto\n"})  # with which a snapshot takes files out of the workspace
    project.backlog(task(1))
    claim(project, "--agent", "a", write={"t1.txt": "1"})
    project.agent(impl_critic=f"""echo '{{"resets_at": {int(time.time()) + 3600}}}'; exit 75""")
    project.cli("submit", code=2, LOOP_WAIT=1)
    assert should_run(project) == "limit"
    project.cli("pause")
    assert should_run(project) == "paused"
    project.agent()
    project.cli("submit")
    assert project.outcomes() == ["PASS"]


def test_passed_work_waits_while_the_users_edit_is_in_the_way(project):
    project.backlog(task(1))
    claim(project, write={"t1.txt": "agent"})
    project.write({"t1.txt": "user"})
    assert "HELD" in project.cli("submit", code=1).stdout and project.read("t1.txt") == "user"
    assert should_run(project) == "decision"
    (project.root / "t1.txt").unlink()
    project.cli("submit")
    assert project.landed() == ["1"] and len(project.calls()) == 1


def test_edits_after_a_killed_submit_are_judged_afresh(project):
    project.backlog(task(1, verify="grep -x right t1.txt"))
    workspace = claim(project, write={"t1.txt": "right\n"})
    project.agent(impl_critic=gate("critic"))
    child = project.start("submit")
    project.reach("critic")
    assert "still running" in project.cli("submit", code=1).stderr
    os.kill(child.pid, signal.SIGKILL)
    project.finish(child, -signal.SIGKILL)
    (workspace / "t1.txt").write_text("wrong\n")
    assert "at verify" in project.cli("submit", code=1).stdout


@pytest.mark.parametrize("write", range(2, 19, 4))
def test_a_submit_killed_at_any_write_can_be_repeated(project, write):
    project.backlog(task(1))
    claim(project, write={"t1.txt": "1"})
    dying = [sys.executable, "-I", ROOT / "tests/support/dying.py", str(write), "kill", "submit"]
    assert subprocess.run(dying, cwd=project.root, env=os.environ | project.env).returncode == -signal.SIGKILL
    project.cli("submit", "1")
    assert project.landed() == ["1"] and project.outcomes() == ["PASS"] and should_run(project) == "done"


def test_a_link_in_place_of_the_workspace_is_refused(project, tmp_path):
    project.backlog(task(1))
    decoy = tmp_path / "decoy"
    decoy.mkdir()
    (decoy / "mine.txt").touch()
    (project.state / "work/1").mkdir(parents=True)
    (project.state / "work/1/tree").symlink_to(decoy)
    assert "Remove the link" in project.cli("claim", code=1).stderr and (decoy / "mine.txt").exists()


def test_the_instant_commands_load_neither_git_nor_rich(project):
    project.backlog(task(1))
    for name in ("should-run", "snapshot", "heartbeat"):
        argv = [sys.executable, "-I", "-X", "importtime", "-m", "nightloop", name]
        result = subprocess.run(argv, cwd=project.root, capture_output=True, text=True, check=True)
        loaded = {line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()}
        assert "click" in loaded and not loaded & {"git", "rich"}
    heartbeat = project.cli("heartbeat", NIGHTLOOP_COMMAND="/" + "long/" * 100 + "loop.sh").stdout
    assert len(heartbeat) < 1900 and 'update_goal with status "complete"' in heartbeat


@needs("codex")
def test_in_the_tuis_sandbox_only_claim_and_submit_need_approval(project, model):
    def confined(*arguments):
        closed = [f"sandbox_workspace_write.{key}=true" for key in ("exclude_slash_tmp", "exclude_tmpdir_env_var")]
        options = [f"--config={setting}" for setting in ('sandbox_mode="workspace-write"', *closed)]
        argv = ["codex", "sandbox", *options, "--", *NIGHTLOOP, *arguments]
        return subprocess.run(argv, cwd=project.root, env=os.environ | project.env, capture_output=True, text=True)

    project.backlog(task(1))
    assert "escalated" in confined("claim").stderr and not (project.state / "events.jsonl").exists()
    claim(project)
    assert "escalated" in confined("submit").stderr and "escalated" in confined("snapshot", "--accept-edits").stderr
    assert confined("ask", "Which?").returncode == 0
    assert confined("should-run").stdout == "no (decision): Task 1 waits for the user: Which?\n"


def test_the_agents_python_imports_the_workspace(project):
    project.commit({"src/mine.py": ""})
    project.backlog(task(1))
    project.env["PYTHONPATH"] = str(project.root / "src")
    workspace = claim(project)
    script = ". ../env.sh; python3 -c 'import mine; print(mine.__file__)'"
    found = subprocess.run(["sh", "-c", script], cwd=workspace, env=os.environ | project.env, capture_output=True)
    assert found.stdout.decode().strip() == str(workspace / "src/mine.py")
