"""What the machine, or a shortcut of the runner's, causes is not put down to a change."""

import json

import pytest

from support import wait_for
from support.project import DEFAULTS, PASS, gate, task, verdict

QUICK = ("--skip", "plan,review")
WRITE = DEFAULTS["implementer"]


@pytest.fixture
def night(project):
    project.takes_last_look = True
    project.env["LOOP_PROPOSALS"] = "apply"
    project.agent(night_critic=PASS)
    return project


def red_checks(project):
    return json.loads(project.cli("status", "--json").stdout)["last_look"]["red"]


def test_a_test_runner_that_only_the_user_ever_had_is_no_tasks_defect(night):
    night.commit({".gitignore": "node_modules/\n", "package.json": "{}"})
    night.write({"node_modules/runner/run.sh": 'test -f "$1"\n'})
    night.backlog(*(task(id, verify=f"sh node_modules/runner/run.sh t{id}.txt") for id in "12"))
    night.run(*QUICK)
    assert [red["commit"] for red in red_checks(night)] == [None, None] and len(night.tasks()) == 2


def test_a_service_that_went_down_after_the_last_landing_is_no_tasks_defect(night):
    service = '{ test ! -e "$SCRATCH/down" || { echo Connection refused; exit 1; }; }'
    night.backlog(task("1", verify=f"test -f t1.txt && {service}"), task("2", depends="Task 1"), task("3"))
    night.run(*QUICK, "-j1", i=2)
    night.cli("skip", "3")
    (night.scratch / "down").touch()
    night.run(*QUICK)
    assert [red["commit"] for red in red_checks(night)] == [None] and len(night.tasks()) == 3


def test_a_night_critic_without_a_shell_is_told_so(night):
    night.backlog(task("1"), task("2"))
    night.run(*QUICK, LOOP_REVIEW="diff")
    assert "You have no shell" in night.prompt("night_critic", "")


def test_words_about_a_full_disk_cost_only_their_task(project):
    project.commit({".gitattributes": "*.picky filter=picky\n"})
    project.git("config", "filter.picky.required", "true")
    project.git("config", "filter.picky.clean", "echo No space left on device >&2; false")
    project.backlog(task("1", files="t1.txt, *.picky"), task("2"))
    project.agent(implementer=f"{WRITE}; [ $LOOP_TASK_ID = 2 ] || touch x.picky")
    project.run("-j1", *QUICK, code=1)
    assert project.landed() == ["2"] and "No space left" in project.tasks()["1"]["reason"]


def test_leaving_out_a_leading_project_check_makes_no_proof(project):
    project.commit({"suite.sh": 'touch "${TMPDIR:-/tmp}/built"\n'})
    verify = 'sh suite.sh && test -f "${TMPDIR:-/tmp}/built" && sh tests/test_new.sh'
    project.backlog(task("1", files="app.py, tests/", verify=verify))
    project.agent(
        implementer="echo 'VALUE = 2' > app.py; mkdir tests; echo 'test_it() { true; }' > tests/test_new.sh; echo done"
    )
    project.run(*QUICK, LOOP_CHECK="sh suite.sh")
    assert project.tasks()["1"]["proof"] == ""


def test_tasks_that_conflict_outside_their_files_take_turns_and_are_not_charged(project):
    project.backlog(*map(task, "123"))
    project.agent(
        implementer=f'{gate("$LOOP_TASK_ID")}; echo "VALUE = 1$LOOP_TASK_ID" > app.py; {WRITE}',
        impl_critic=verdict("PASS", files=["app.py"]),
    )
    child = project.start("run", "-i", 9, "--skip", "plan", LOOP_PROPOSALS="apply")
    for name in "123":
        project.reach(name)
    project.open("1")
    wait_for(project.landed)
    project.open("2")
    project.open("3")
    project.finish(child)
    assert project.outcomes("2") == project.outcomes("3") == ["CLASH", "PASS"]
