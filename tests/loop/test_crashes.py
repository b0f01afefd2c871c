"""Kill it anywhere. `./loop.sh test tests/loop/test_crashes.py --soak 200` tries many more moments."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pexpect
import psutil
import pytest

from support import NIGHTLOOP, ROOT, needs, wait_for
from support.project import AGENT_STEPS, CALLS_PER_ATTEMPT, DEFAULTS, Project, gate, on_attempt, task

WRITE = DEFAULTS["implementer"]
STUBBORN = "(trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &)"
STEPS = {step.id: step.stage for step in AGENT_STEPS}
HALF = f"echo half > t1.txt; {STUBBORN}; {gate('a')}"
HALF_THEN_REST = f"if [ -e t1.txt ]; then echo rest >> t1.txt; else {HALF}; fi; echo ok"


def survivors(project):
    """Processes that carry this test's own environment."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SCRATCH") == str(project.scratch):
                found.append(process)
    return found


def paid_for(project):
    """The calls that the journal has as finished."""
    path = project.state / "current_transaction.json"
    records = json.loads(path.read_text())["records"].values() if path.exists() else ()
    return {
        f"{STEPS[step]} {record['task']['id']} {record['number']}"
        for record in records
        for step in record["finished"]
        if step in STEPS
    }


def run_again_and_check(project, mess, outcomes, **env):
    finished, calls = paid_for(project), len(project.calls())
    project.commit({"later.txt": "After the crash\n"})
    project.run(**env)
    assert sorted(project.landed()) == sorted(outcomes)
    assert {task_id: project.outcomes(task_id) for task_id in outcomes} == outcomes
    assert not finished & set(project.calls()[calls:])
    assert project.mess() == mess and project.git("show", "HEAD:later.txt") == "After the crash"
    assert project.git("status", "--porcelain", "--", "t*.txt") == ""
    assert "] Task" not in project.read(".loop-agent/backlog.md")
    wait_for(lambda: not survivors(project), 10)


def die_at(project, number, how):
    command = [sys.executable, "-I", ROOT / "tests/support/dying.py", str(number), how, "run", "-i", "9"]
    return subprocess.run(command, cwd=project.root, env=os.environ | project.env, capture_output=True, text=True)


@pytest.mark.parametrize(("how", "first", "stride"), [*(("kill", first, 4) for first in (1, 2, 3, 4)), ("full", 1, 5)])
def test_a_death_or_a_full_disk_at_every_durable_write(tmp_path, how, first, stride):
    for number in itertools.count(first, stride):
        project = Project.create(tmp_path / f"project{number}", tmp_path / f"scratch{number}")
        project.commit({".gitattributes": "* text=auto\n"})  # so that files are written again from their blobs
        project.backlog(task("1", verify="grep good t1.txt"))
        project.agent(implementer=on_attempt("echo bad > t1.txt; echo done", "echo good >> t1.txt; echo done"))
        mess = project.make_mess()
        result = die_at(project, number, how)
        if result.returncode == 0:
            break
        assert "Traceback" not in result.stderr
        assert result.returncode == (-signal.SIGKILL if how == "kill" else 1)
        run_again_and_check(project, mess, {"1": ["FAIL", "PASS"]})
        assert project.read("t1.txt").startswith("bad\ngood\n")
        assert "Fail count: 1" in project.read(".loop-agent/backlog_archive.md")
    assert number > 25


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--soak")))


def test_a_kill_at_a_random_moment_with_four_jobs(project, seed):
    chance, mode = random.Random(seed), ("safe", "unattended")[seed % 2]
    project.backlog(*map(task, "1234"), task("5", depends="Task 1"), task("6", depends="Task 5, Task 2"))
    project.agent(implementer=f"{STUBBORN}; sleep 0.0$LOOP_TASK_ID; {WRITE}")
    mess = project.make_mess()
    child = project.start("run", "-i", 9, LOOP_RISK_MODE=mode, LOOP_CHECK="true")
    events, lines = project.state / "events.jsonl", chance.randint(1, 100)
    wait_for(lambda: child.poll() is not None or (events.exists() and events.read_text().count("\n") >= lines))
    time.sleep(chance.random() * 0.03)
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.communicate()
    wait_for(lambda: not survivors(project), 20)
    run_again_and_check(project, mess, {name: ["PASS"] for name in "123456"}, LOOP_RISK_MODE=mode)


@pytest.mark.parametrize("victim", ["runner", "git too", "git too, then an edit"])
def test_a_kill_in_the_middle_of_a_fast_forward(project, victim):
    # git calls the filter as it writes t2.txt, which is after t1.txt.
    pause = f'[ "$PWD" != "{project.root}" ] || {{ {gate("ff")}; }}; cat'
    project.commit({".gitattributes": "t2.txt filter=pause\n"})
    project.git("config", "filter.pause.smudge", pause)
    project.backlog(task("1", files="t*.txt"))
    project.agent(implementer="for n in 1 2 3; do echo $n > t$n.txt; done; echo done")
    mess = project.make_mess()
    child = project.start("run", "-i", 1)
    project.reach("ff")
    (merge,) = (
        process
        for process in psutil.Process(child.pid).children()
        if "merge" in (process.as_dict(["cmdline"])["cmdline"] or ())
    )
    child.kill()
    child.communicate()
    if victim != "runner":
        merge.kill()
        assert (project.root / "t1.txt").exists() and not (project.root / "t3.txt").exists()
    project.open("ff")
    if victim == "git too, then an edit":
        with subprocess.Popen(["git", "cat-file", "--batch"], cwd=project.root, stdin=subprocess.PIPE):
            assert "git command of yours" in project.run(code=1).stdout
        project.write({"t3.txt": "mine\n"})
        assert "t3.txt" in project.run(code=1).stdout
        assert project.read("t3.txt") == "mine\n"
        (project.root / "t3.txt").unlink()
    project.run()
    assert project.landed() == ["1"] and project.outcomes() == ["PASS"] and len(project.calls()) == CALLS_PER_ATTEMPT
    assert project.git("status", "--porcelain", "--", "t*.txt") == "" and project.mess() == mess


@pytest.mark.parametrize(
    ("how", "mode", "code"),
    [("SIGINT", "safe", 130), ("SIGTERM", "unattended", 130), ("SIGKILL", "safe", -9), ("SIGKILL", "unattended", -9)],
)
def test_an_interrupted_implementer_keeps_its_edits_and_leaves_no_process(project, how, mode, code):
    project.backlog(task("1"))
    project.agent(implementer=HALF_THEN_REST)
    child = project.start("run", "-i", 1, LOOP_RISK_MODE=mode)
    project.reach("a")
    os.killpg(child.pid, signal.Signals[how])
    project.finish(child, code)
    wait_for(lambda: not survivors(project), 20)
    project.run(i=0)
    assert project.read("t1.txt") == "half\nrest\n" and project.outcomes() == ["PASS"]
    assert project.calls("plan") == ["planner 1 1", "plan_critic 1 1"]


def test_a_tick_forged_just_before_a_kill_does_not_count(project):
    project.backlog(task("1"), task("2"))
    tick = f"cd {project.state}; sed 's/\\[ \\]/[x]/' backlog.md > new; mv new backlog.md"
    project.agent(implementer=f"{tick}; {gate('a')}")
    child = project.start("run", "-i", 1, LOOP_RISK_MODE="unattended")
    project.reach("a")
    child.kill()
    child.communicate()
    project.agent()
    project.run()
    assert sorted(project.landed()) == ["1", "2"]


def test_a_closed_terminal_ends_the_run_cleanly(project):
    project.backlog(task("1"))
    project.agent(implementer=HALF_THEN_REST)
    arguments = [*NIGHTLOOP[1:], "run", "-i", "1", "--no-wait"]
    project.env["LOOP_PROPOSALS"] = "wait"
    terminal = pexpect.spawn(NIGHTLOOP[0], arguments, cwd=project.root, env=os.environ | project.env)
    while not (project.scratch / "at-a").exists():
        terminal.expect([pexpect.TIMEOUT, ".+"], timeout=0.05)
    terminal.ptyproc.fileobj.close()
    wait_for(lambda: not survivors(project), 20)
    assert project.events("run_complete")[0]["status"] == "interrupted"


@pytest.mark.parametrize("mishap", ["torn events", "deleted workspace", "moved project"])
def test_the_next_run_goes_on_after(project, home, mishap):
    project.backlog(task("1"))
    project.agent(implementer=HALF_THEN_REST)
    child = project.start("run", "-i", 1)
    project.reach("a")
    child.kill()
    child.communicate()
    project.open("a")
    if mishap == "torn events":
        with (project.state / "events.jsonl").open("a") as file:
            file.write('{"version": 1, "event": "deci')
    elif mishap == "deleted workspace":
        shutil.rmtree(home / ".local")
    else:
        project = Project(project.root.rename(project.root.with_name("moved here")), project.scratch)
        project.agent(implementer=HALF_THEN_REST)
    project.run()
    assert project.read("t1.txt") == ("half\n" if mishap == "deleted workspace" else "half\nrest\n")
    assert project.landed() == ["1"] and project.outcomes() == ["PASS"]


def test_recovery_sweeps_its_own_drafts_and_leaves_a_claims_files(project):
    project.backlog(task("1"))
    ours, theirs = ".loop-agent/.backlog.md.0123abcd.tmp", ".loop-agent/work/1/tree/.notes.tmp"
    assert die_at(project, 3, "kill").returncode == -signal.SIGKILL
    project.write({ours: "half", theirs: "the agent's"})
    project.run()
    assert not (project.root / ours).exists() and project.read(theirs) == "the agent's"


@pytest.mark.parametrize(("mode", "what"), [("safe", "projects/*/w1/tree"), ("unattended", "projects")])
def test_a_workspace_deleted_under_the_implementer_costs_nothing(project, home, mode, what):
    project.backlog(task("1"))
    with project.meanwhile(i=2, LOOP_RISK_MODE=mode):
        shutil.rmtree(next(home.glob(f"**/nightloop/{what}")))
    assert project.outcomes() == ["VOID", "PASS"]


@needs("bwrap")
def test_a_really_full_disk_loses_nothing(project, tmp_path):
    project.backlog(task("1"))
    project.agent(implementer=f"{gate('a')}; {WRITE}")
    small = tmp_path / "small"
    small.mkdir()
    script = f"""
        cp -a {project.root} {small}/project && cd {small}/project
        "$@" & until [ -e "$SCRATCH/at-a" ]; do sleep 0.02; done
        cat /dev/zero > ../filler 2>/dev/null; touch "$SCRATCH/open-a"; wait $!; echo "first: $?"
        rm ../filler; "$@"; echo "second: $?"; git log --format=%s; git fsck --no-dangling
    """
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", small]
    env = os.environ | project.env | {"LOOP_RISK_MODE": "unattended"}
    command = [*mount, "sh", "-c", script, "sh", *NIGHTLOOP, "run", "-i", "1"]
    result = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    assert "first: 1" in result.stdout and "No space left" in result.stdout and "Traceback" not in result.stdout
    assert result.stdout.endswith("second: 0\nWrite t1\nBy the user\n"), result.stdout
