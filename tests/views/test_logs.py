"""`logs`: what agents do, live and afterwards."""

import os
import subprocess

import pytest

from nightloop.state import agent_logs
from nightloop.state.agent_logs import LogEntry, LogReader, LogWriter
from nightloop.state.project import Project
from support import NIGHTLOOP, needs
from support.project import DEFAULTS, PASS, gate, on_attempt, task
from support.standin import model as model
from support.standin_stages import doing

QUICK = ("--skip", "plan,review")
WRITE = DEFAULTS["implementer"]
SECRET, TOKEN = "decoy-value-1234567890", "ghp_" + "a1B2" * 9


def follow(project, *arguments):
    command = [*NIGHTLOOP, "logs", "-f", *arguments]
    return subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def read_to(child, text):
    return next(line for line in child.stdout if text in line)


def stored(project):
    return "".join(path.read_text() for path in project.state.glob("logs/*"))


def test_following_outlasts_an_attempt_and_ends_with_the_task_the_run_or_the_pipe(project):
    project.backlog(task("1"), task("2"))
    first = on_attempt(f"echo FIRST-TRY >&2; {gate('one')}; echo done", f"echo SECOND-TRY; {WRITE}")
    project.agent(implementer=f"case $LOOP_TASK_ID in 1) {first};; *) echo OTHER; {gate('two')}; {WRITE};; esac")
    run = project.start("run", "-i", 5, "-j2", *QUICK)
    try:
        project.reach("one")
        project.reach("two")
        with follow(project, "1") as one, follow(project) as every, follow(project, "2") as closed:
            read_to(one, "FIRST-TRY")
            assert read_to(every, "OTHER").split()[1] == "2"
            read_to(closed, "OTHER")
            closed.stdout.close()
            assert closed.wait(60) == 0 and closed.stderr.read() == ""
            project.open("one")
            rest = one.stdout.read()
            assert all(it in rest for it in ("Task 1 failed", "attempt 2", "SECOND-TRY", "Task 1 landed"))
            assert one.wait(60) == 0 and "OTHER" not in rest and every.poll() is None
            project.open("two")
            assert "Task 2 landed" in every.stdout.read() and every.wait(60) == 0
    finally:
        project.open("one")
        project.open("two")
    project.finish(run)
    later = project.cli("logs", "1", "--attempt", 2).stdout
    assert later.count("SECOND-TRY") == 1 and "FIRST-TRY" not in later
    assert "There is no task 7" in project.cli("logs", "7", code=1).stderr


def test_the_setup_agent_can_be_followed_though_no_run_is_going(project):
    project.backlog(task("1"))
    project.agent(setup_agent=f"echo READING; {gate('setup')}; echo GIVING-UP; exit 127")
    adding = project.start("add", "Do more")
    try:
        project.reach("setup")
        with follow(project, "--stage", "setup_agent") as child:
            read_to(child, "READING")
            assert agent_logs.has_writer(Project(project.root))
            project.open("setup")
            assert "GIVING-UP" in child.stdout.read()
    finally:
        project.open("setup")
    project.finish(adding, code=1)
    assert not agent_logs.has_writer(Project(project.root))


def test_every_stage_is_logged_without_secrets_or_escapes_and_no_critic_can_read_it(project):
    project.backlog(task("1"), task("2"))
    project.takes_last_look = True
    broken = r"""printf '%s\033[0m%s\n' "${MY_TOKEN%%1*}" 1234567890"""
    says = rf"""echo "PRIVATE-WORDS $MY_TOKEN {TOKEN}"; {broken}; printf '\033]0;title\007\033[2Jplain\n'"""
    logs = f"{project.state}/logs/*"
    looks = f'cat {logs} /run/nightloop{logs} .loop-agent/logs/* >> "$SCRATCH/seen" 2>&1; {PASS}'
    project.agent(implementer=f"{says}; {WRITE}", plan_critic=looks, impl_critic=looks, night_critic=looks)
    project.run(MY_TOKEN=SECRET, LOOP_PASS_ENV="MY_TOKEN")
    shown = project.cli("logs", "1").stdout
    assert all(f"attempt 1: {it} with" in shown for it in ("planning", "plan review", "implementing", "reviewing"))
    assert "PRIVATE-WORDS [hidden] [hidden]" in shown and "  plain\n" in shown and "\x1b" not in shown
    assert SECRET not in stored(project) and TOKEN not in stored(project)
    assert "Last look with command" in project.cli("logs", "--stage", "night_critic").stdout
    seen = (project.scratch / "seen").read_text()
    assert "No such file" in seen and '"stage"' not in seen


def test_a_flood_keeps_its_start_and_end_and_old_logs_go_with_their_evidence(project):
    project.backlog(task("1"), task("2"))
    project.agent(implementer=f"echo START >&2; seq 2000000 >&2; {WRITE}")
    project.run(*QUICK, i=1)
    shown = project.cli("logs", "1").stdout
    assert all(it in shown for it in ("START", "a part is left out", " 2000000\n"))
    assert len(stored(project)) < 3.2 * agent_logs.PART_BYTES
    head = subprocess.run(
        ["sh", "-c", '"$@" logs 1 | head -1', "sh", *NIGHTLOOP], cwd=project.root, capture_output=True, text=True
    )
    assert "implementing" in head.stdout and head.stderr == ""
    project.agent()
    project.run(*QUICK, LOOP_EVIDENCE_KEEP_RUNS=1)
    assert "pruned" in project.cli("logs", "1").stderr and "done" in project.cli("logs", "2").stdout


@pytest.mark.parametrize("limit", [("MOST_FILES", 3), ("MOST_BYTES", agent_logs.PART_BYTES + 2500)], ids=str)
def test_the_oldest_logs_make_room(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(agent_logs, *limit)
    project = Project(tmp_path)
    project.create()
    for number in range(1, 7):
        LogWriter(project, str(number)).add(LogEntry(number, "planner", "message", "x" * 1000))
        os.utime(project.state / f"logs/{number}.0.jsonl", (number, number))
    assert [entry.time for entry in LogReader(project).read_on()] == [4, 5, 6]


@needs("codex", "gemini", "claude", "node")
@pytest.mark.parametrize("cli", ["codex", "gemini", "claude"])
def test_a_real_clis_commands_output_and_messages(cli, model, project):
    project.backlog(task("1"))
    model.reply = doing("echo 1 > t1.txt; echo saw-$((6 * 7)); seq 3000; exit 3")
    project.run("--cli", cli, *QUICK)
    shown = project.cli("logs", "1").stdout
    assert f"implementing with {cli}" in shown and shown.count("  $ echo 1 > t1.txt; echo saw-$((6 * 7))") == 1
    assert all(it in shown for it in ("| saw-42", "characters left out", "  Done.\n", "Task 1 landed"))
    assert "  uses " not in shown
    assert ("! exit code 3" in shown) == (cli != "gemini")  # Gemini does not report it.
