"""What `status`, `show` and the written reports say, and what they keep back."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from nightloop.views.redaction import shareable
from support import NIGHTLOOP, ROOT, nightloop
from support.project import Project, task

QUICK = ("--skip", "plan,review")


def test_status_leads_with_what_needs_the_user_and_its_commands_settle_it(night):
    text = night.cli("status").stdout
    assert text.index("Needs you (4)") < text.index("Landed (1)") < text.index("Next: nightloop retry 2")
    assert "Which currency?" in text and "Add to Files: lib/helper.py" in text
    assert re.search(rf"{night.git('rev-parse', '--short=7', 'HEAD')} +1 file \+1 -0 +1 try +\d+s +[\d.]+k tok", text)
    shown = night.cli("show", "Task 2").stdout
    assert all(part in shown for part in ("Attempt 1 failed (verify)", "THE-PLAN", "+<img", "boom", "retry 2"))
    assert "\x1b" not in text + shown + night.output + night.read(".loop-agent/report.md")

    for command in re.findall(r"^ +nightloop (.+?)(?:   or: .*)?$", text, re.MULTILINE):
        filled_in = re.sub("your answer|how to do without", "In my words", command)
        if filled_in != command:
            assert "placeholder" in night.cli(*shlex.split(command), code=1).stderr
        night.cli(*shlex.split(filled_in))
    assert "Needs you" not in night.cli("status").stdout + night.read(".loop-agent/report.md")
    assert [event["task_id"] for name in ("retry", "answer", "accept") for event in night.events(name)] == list("2546")


def test_no_placeholder_is_taken_for_the_users_words(project):
    project.backlog(task("1", mark="!"))
    for command in (
        "retry 1 --note TEXT",
        "accept 1 --files PATH",
        "add 'what to do next'",
        "reward --decision keep --reward mixed --reason-summary 'your reason'",
    ):
        assert "only a placeholder" in project.cli(*shlex.split(command), code=1).stderr
    assert not project.events()


def test_exports_hold_no_transcript_secret_or_absolute_path(night):
    tasks = night.tasks()
    assert [it["state"] for it in tasks.values()] == ["done", "blocked", "pending", "blocked", "blocked", "blocked"]
    assert tasks["1"]["commit"] == night.git("rev-parse", "HEAD") and tasks["3"]["depends"] == ["1", "2"]
    assert tasks["2"]["fail_count"] == 1 and tasks["2"]["reason"].endswith("boom in …/x.py with [hidden]")
    assert tasks["3"]["title"] == "Serve /api/v1/users"
    body = night.cli("report", "--pr").stdout
    assert "Verified with `test -f t1.txt`" in body and "Task 2: Write t2 (blocked)" in body
    assert "@everyone" not in body
    assert not re.search(r"(?<!\\)<(?!/?(details|summary)>)", body + night.cli("report").stdout)
    for text in (night.cli("status", "--json").stdout, night.cli("status", "--all", "--json").stdout, body):
        assert not any(it in text for it in (night.secret, "/usr/", str(night.root), "THE-TRANSCRIPT", "THE-PLAN"))
    for text in (night.cli("show", "2").stdout, night.read(".loop-agent/report.md")):
        assert "hidden" in text and night.secret not in text


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("postgres://me:hunter2@db/x", "postgres://me:[hidden]@db/x"),
        ('DB_PASSWORD=letmeinplease "api_key": "opensesame"', 'DB_PASSWORD=[hidden] "api_key": "[hidden]"'),
        (
            "SECRET_KEY=opensesame --api-key=abcd1234 --token abcd1234",
            "SECRET_KEY=[hidden] --api-key=[hidden] --token [hidden]",
        ),
        ('API_TOKEN=os.environ.get("X") TOKEN=conf.token', 'API_TOKEN=os.environ.get("X") TOKEN=conf.token'),
        ("GPG_PASSPHRASE=opensesame", "GPG_PASSPHRASE=[hidden]"),
        ("password: hunter2222 in /srv/apple/a", "password: [hidden] in …/a"),
        (
            "a {0}BEGIN {1}\n{2}\n{2}\nQQ==\n{0}END {1} b".format("-----", "PRIVATE KEY-----", "Ab0+" * 16),
            "a [hidden] b",
        ),
        ('if "-----BEGIN PRIVATE KEY" in text:\n  run()', 'if "-----BEGIN PRIVATE KEY" in text:\n  run()'),
        ("connect(token=self.token) https://example.com/usr/a", "connect(token=self.token) https://example.com/usr/a"),
        ("/srv/app/a.py:3 file:///usr/lib/b.py PATH=x:/home/me/bin", "a.py:3 …/b.py PATH=x:…/bin"),
    ],
)
def test_what_leaves_the_machine_loses_secrets_and_paths_but_not_code(text, shared):
    assert shareable(text, Path("/srv/app")) == shared


def test_a_pr_body_lists_what_the_branch_adds_to_its_base(project):
    project.backlog(task("1"), task("2"))
    project.run("-j1", *QUICK, i=1)
    project.git("switch", "-qc", "night")
    assert "No task has landed" in project.cli("report", "--pr", code=1).stderr
    project.run(*QUICK)
    body = project.cli("report", "--pr").stdout
    assert "Task 2" in body and "Task 1" not in body and "No critic reviewed it" in body


def test_a_night_of_thirty_tasks_fits_the_screen(project):
    project.backlog(*(task(str(n), title=f"長い名前 {n} " * 9) for n in range(1, 30)), task("30", verify="false"))
    project.run(*QUICK, i=30, code=1, LOOP_MAX_ATTEMPTS=1)
    for columns, rows in ((80, 24), (40, 24), (120, 50)):
        lines = project.cli("status", COLUMNS=columns, LINES=rows).stdout.splitlines()
        assert len(lines) < rows and "    nightloop retry 30" in "\n".join(lines) and "Landed (29)" in lines
        assert max(len(line) + len(re.findall("[長い名前]", line)) for line in lines) <= columns
    assert project.cli("status", "--full", COLUMNS=80, LINES=24).stdout.count("+1 -0") == 29


def test_a_terminal_gets_colour_unless_no_color_is_set(project, monkeypatch):
    project.backlog(task("1", mark="!"))
    command = shlex.join([*NIGHTLOOP, "status"])
    assert b"\x1b[31m" in pexpect.run(command, cwd=project.root)
    monkeypatch.setenv("NO_COLOR", "1")
    assert b"\x1b" not in (text := pexpect.run(command, cwd=project.root)) and b"retry 1" in text


def test_a_task_is_running_only_while_its_run_lives(project):
    project.backlog(task("1"))
    with project.meanwhile(*QUICK, code=-9) as child:
        assert project.tasks()["1"]["state"] == "running"
        assert "1 implementing for" in project.cli("status").stdout
        child.kill()
    assert project.tasks()["1"]["state"] == "pending"
    assert "was killed with 1 task left" in project.cli("status").stdout
    assert "Nothing needs you" not in Path(project.cli("report", "--html").stdout.strip()).read_text()


def test_held_work_is_not_done_and_needs_the_user(project):
    project.backlog(task("1"))
    project.write({"t1.txt": "mine\n"})
    project.run(*QUICK, code=1)
    status = json.loads(project.cli("status", "--json").stdout)
    assert [(it["state"], it["commit"], it["held"]) for it in status["tasks"]] == [("pending", None, True)]
    assert [need["kind"] for need in status["needs"]] == ["held"] and "t1.txt" in status["needs"][0]["reason"]


def test_a_reused_id_and_old_or_torn_events_lend_a_task_nothing(project):
    project.backlog(task("1"))
    project.run(*QUICK)
    with (project.state / "events.jsonl").open("a") as file:
        file.write('{"timestamp":"2025-01-01T00:00:00Z","event":"decision","loop":"1","task_id":"1"}\n{"event": "dec')
    project.backlog(task("1", title="Another", mark="x"), task("2", depends="Task 9"))
    assert (project.tasks()["1"]["commit"], project.tasks()["1"]["attempts"]) == (None, 0)
    assert "unknown Task 9" in project.cli("status").stdout
    assert "no file changed" in project.cli("undo", "1").stdout and project.read("t1.txt") == "1\n"


def test_all_projects_make_one_queue_that_outlives_a_vanished_one(tmp_path):
    projects = {name: Project.create(tmp_path / name, tmp_path / f"{name}-s") for name in ("a", "b", "c d", "e", "f")}
    for name, project in projects.items():
        project.backlog(task("1", mark=" " if name == "b" else "!" if name == "c d" else "x"))
        project.agent(planner="""echo '{"resets_at": 4000000000}'; exit 75""")
        project.run(code=None)
    shutil.rmtree(projects["e"].root)
    projects["f"].write({".loop-agent/control.json": "{"})
    queue = json.loads(nightloop("status", "--all", "--json").stdout)["projects"]
    assert [(it["project"], it["waits_on"], it["severity"], it["health"]) for it in queue] == [
        ("c d", "user", "high", "needs_user"),
        ("f", "user", "high", "unreadable"),
        ("e", "user", "high", "missing"),
        ("b", "limit", "low", "limit"),
        ("a", "nobody", "none", "done"),
    ]
    nightloop(*shlex.split(re.search("  nightloop (.*)", nightloop("status", "--all").stdout)[1]))
    assert projects["c d"].tasks()["1"]["state"] == "pending"
    assert "has gone" not in nightloop("status", "--forget-missing").stdout


def test_status_imports_nothing_heavy(project):
    project.backlog(task("1"))
    command = [sys.executable, "-X", "importtime", *NIGHTLOOP[1:], "status"]
    imports = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr
    names = {line.split()[-1] for line in imports.splitlines()}
    assert "click" in names and not names & {"rich", "jinja2", "git", "psutil", "jsonschema", "dotenv", "apprise"}


def test_outside_a_project_nothing_is_made(tmp_path):
    for command in ("status", "pause", "report"):
        assert "init" in nightloop(command, code=1).stderr
    assert not (tmp_path / ".loop-agent").exists()


def test_advice_works_where_it_is_read(project, tmp_path):
    def shell(line, cwd):
        return subprocess.run(["bash", "-c", line], cwd=cwd, capture_output=True, text=True)

    project.backlog(*(task(n, mark="!") for n in "123"))
    (tmp_path / "loop.sh").symlink_to(ROOT / "loop.sh")
    start = "bash loop.sh --project project"
    said = shell(f"{start} skip 3", tmp_path).stdout
    assert shell(re.search("`(.*?)`", said)[1], tmp_path).returncode == 0
    page = html.unescape((tmp_path / shell(f"{start} report --html", tmp_path).stdout.strip()).read_text())
    for line in (
        re.search("<code>(.* retry 1)<", page),
        re.search("`(.* retry 2)`", project.read(".loop-agent/report.md")),
    ):
        assert shell(line[1], project.scratch).returncode == 0
    exported = json.loads(shell(f"{start} status --json", tmp_path).stdout)
    assert (exported["counts"]["pending"], exported["next_command"]) == (3, "./loop.sh run -i 30")

    project.backlog(task("1", depends="Task 9"))
    project.write({"lib/a": ""})
    edit = nightloop("status", cwd=project.root / "lib").stdout.rpartition("Next: ")[2].splitlines()[0]
    assert shell(f"editor() {{ test -f $2; }}; EDITOR=editor; {edit}", project.root / "lib").returncode == 0


def test_show_gives_a_failed_verifys_output_once(project):
    project.backlog(task("1", verify="seq 41 43; false"))
    project.run("--skip", "plan,review", code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.cli("show", "1").stdout.count("    42\n") == 1


def test_show_prints_any_markdown_that_a_step_left_as_evidence(project):
    project.backlog(task("1"))
    project.run()
    project.write({".loop-agent/evidence/loop-1/release_notes.md": "NOTED\n"})
    shown = project.cli("show", "1").stdout
    assert "Release notes" in shown and "NOTED" in shown
