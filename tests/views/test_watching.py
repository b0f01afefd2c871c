"""What a run shows and sends while it works."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect

from nightloop.views.terminal import event_lines
from support import NIGHTLOOP, wait_for
from support.project import DEFAULTS, gate, task

QUICK = ("--skip", "plan,review")
RECORD = '{ echo "$LOOP_NOTIFY_EVENT|$LOOP_NOTIFY_TITLE"; cat; } >> "$SCRATCH/told"'


def on_terminal(project, *arguments):
    env = {**os.environ, **project.env, "TERM": "xterm", "LOOP_WAIT": "0", "LOOP_PROPOSALS": "wait"}
    return pexpect.spawn(NIGHTLOOP[0], [*NIGHTLOOP[1:], *arguments], cwd=project.root, env=env, encoding="utf-8")


def test_the_live_view_watch_and_report_follow_a_run(project):
    project.backlog(task("1", title="[bold]Greet[/]"), task("2", mark="x"))
    project.agent(implementer=f"{gate('work')}; {DEFAULTS['implementer']}")
    run, watch = on_terminal(project, "run", "-i1", *QUICK), on_terminal(project, "status", "--watch")
    run.expect(r"1 \[bold\]Greet\[/\] +\S*implementing")
    run.expect("1/2 done")
    watch.expect("1 implementing for")
    report = project.state / "report.md"
    wait_for(lambda: report.exists() and "## Running" in report.read_text())
    project.open("work")
    run.expect("All tasks are done")
    watch.expect(r"Landed \(1\)")
    watch.sendintr()
    for child in (run, watch):
        child.expect(pexpect.EOF)
        assert child.wait() == 0
    assert "## Landed" in report.read_text() and "## Running" not in report.read_text()


def test_a_log_has_a_line_only_for_a_stage_that_took_a_while():
    end = {"event": "stage_end", "task_id": "1", "stage": "verify"}
    assert [event_lines.describe(end | {"seconds": it}) for it in (1, 90)] == ["", "Task 1 verifying took 1m30s"]


def test_a_reader_that_has_gone_harms_no_run(project):
    project.backlog(task("1"))
    env = {**os.environ, **project.env}
    with subprocess.Popen([*NIGHTLOOP, "run", "-i1"], cwd=project.root, env=env, stdout=subprocess.PIPE) as child:
        child.stdout.close()
    assert child.returncode == 0 and project.landed() == ["1"]


def test_the_command_hears_of_a_question_a_limit_and_the_end(project):
    project.backlog(task("1"), task("2"))
    question = "echo 'BLOCKED: @here $(touch pwned) in /usr/a/b?'"
    project.agent(planner=f"[ $LOOP_TASK_ID = 1 ] || exit 75; {question}")
    project.run("-j1", code=2, LOOP_NOTIFY_COMMAND=RECORD)
    project.backlog(task("1", depends="Task 9"))
    project.run(code=1, LOOP_NOTIFY_COMMAND=RECORD)
    told = (project.scratch / "told").read_text()
    kinds = [line.partition("|")[0] for line in told.splitlines() if "|" in line]
    assert kinds == ["needs_user", "limit", "run_complete", "needs_user"]
    assert "@\u200bhere $(touch pwned) in …/b?\nnightloop answer 1" in told and "unknown Task 9" in told
    assert not (project.root / "pwned").exists()


def test_a_run_that_is_cut_off_still_notifies(project):
    project.backlog(task("1"))
    with project.meanwhile(*QUICK, code=130, LOOP_NOTIFY_COMMAND=RECORD) as child:
        child.terminate()
        child.wait()
    assert "Interrupted" in (project.scratch / "told").read_text()


def test_apprise_delivers_and_failures_harm_no_run(project):
    got = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if self.path == "/good" else 500)
            self.end_headers()

    project.backlog(task("1"))
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"json://127.0.0.1:{server.server_port}"
        try:
            urls = f"nonsense://PASSWORD {url}/PASSWORD {url}/good"
            result = project.run(*QUICK, LOOP_NOTIFY_URLS=urls, LOOP_NOTIFY_COMMAND="exit 3", no_proxy="127.0.0.1")
        finally:
            server.shutdown()
    assert (
        got[-1]["title"] == "Nightloop, project: the run ended" and "Next: nightloop report --pr" in got[-1]["message"]
    )
    assert result.stdout.count("No notification was sent") == 3 and "PASSWORD" not in result.stdout + result.stderr
