"""An experiment among the other views."""

import json
import re
import subprocess
import sys
from pathlib import Path

from support import nightloop
from support.project import task


def test_the_views_show_an_experiment_and_take_a_reward(lab, project):
    lab.edits("echo 80 > cost.txt", "echo 90 > cost.txt", planner='echo "Route: <b>Idea</b> in /home/me/secret/x"')
    lab.board("conditions: [/home/me/data]")
    lab.run(2)
    [listed] = json.loads(project.cli("status", "--all", "--json").stdout)["projects"]
    assert (listed["waits_on"], listed["experiment"]["value"]) == ("user", 80)
    assert "reward E1" in listed["next_command"]
    lab.reward()  # the whole run
    status = lab.cli("status", "--json").stdout
    assert json.loads(status)["decision_advisor_ready"] and "/home/me" not in status
    assert "Experiment: cost is 80. Kept 1 of 2, for -20.0%" in project.cli("status", "--all").stdout
    assert "E2 worse" in project.read(".loop-agent/report.md")
    page = Path(project.cli("report", "--html").stdout.strip()).read_text()
    kept, worse = map(float, re.findall(r'<circle cx="[^"]*" cy="([^"]*)"', page))
    assert kept > worse  # lower down
    assert "you: positive" in page and "Can advise</dt><dd>yes" in page and "<b>Idea" not in page


def test_status_without_a_board_loads_no_experiment_code(project):
    project.backlog(task("1"))
    argv = [sys.executable, "-I", "-X", "importtime", "-m", "nightloop", "status"]
    imports = subprocess.run(argv, cwd=project.root, capture_output=True, text=True, check=True).stderr
    assert "nightloop.views.summary" in imports and not re.search(r"nightloop\S*experiment", imports)


def test_the_demo_speeds_the_function_up(tmp_path):
    output = nightloop("demo", "--experiment", "--keep", tmp_path / "toy").stdout
    assert "E3 off limits" in output
    status = json.loads(nightloop("experiment", "status", "--json", cwd=tmp_path / "toy").stdout)
    assert status["kept"] and all(it["metric"]["gain"] > it["metric"]["noise"] for it in status["kept"])


def test_a_reverted_gain_is_no_longer_progress(lab, project):
    project.git("switch", "-qc", "night")
    lab.edits("echo 80 > cost.txt", "echo 40 > cost.txt")
    lab.run(2)
    assert "git revert" in project.cli("undo", "E2", code=1).stderr
    project.git("revert", "--no-edit", "HEAD")
    assert "Kept 1 of 2, for -20.0%" in lab.cli("status").stdout
    page = Path(project.cli("report", "--html").stdout.strip()).read_text()
    assert page.count("<circle") == 2 and re.search('class="quiet facts">.*80 → 40', page) and "_ready" not in page
    body = project.cli("report", "--pr").stdout
    assert "Measured: cost 100 → 80" in body and "E2" not in body
    project.git("revert", "--no-edit", "HEAD")
    assert "Kept 2 of 2, for -60.0%" in lab.cli("status").stdout


def test_doctor_checks_the_board(lab, project):
    assert re.search(r"ok +board", project.cli("doctor").stdout)
    lab.board(direction="sideways")
    assert re.search(r"problem +board +.*line 5", project.cli("doctor", code=1).stdout)
    lab.board(repeats="3\n  files: bnech.sh")
    assert "bnech.sh, and there is no such file" in project.cli("doctor", code=1).stdout
