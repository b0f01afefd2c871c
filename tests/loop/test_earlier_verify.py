"""With no project check, a task must pass the verify of the night's earlier tasks whose files it touches."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from support.project import on_attempt, task

QUICK = ("-j1", "--skip", "plan,review")
EARLIER = "grep -q one shared.txt || ! echo ONE IS LOST"
BREAK = "echo two > shared.txt"


def two_tasks(project, second, *more, third="true"):
    """Task 1 writes shared.txt, and task 2 runs the script `second`."""
    project.backlog(task("1", files="*.txt", verify=EARLIER), task("2", files="*.txt"), *more)
    scripts = f"1) echo one > shared.txt;; 2) {second};; 3) {third};;"
    project.agent(implementer=f'case $LOOP_TASK_ID in {scripts} esac; touch "t$LOOP_TASK_ID.txt"; echo done')


def needs(project):
    return json.loads(project.cli("status", "--json").stdout)["needs"]


@pytest.mark.parametrize("commit", [1, 0])
@pytest.mark.parametrize("breakage", [BREAK, "rm shared.txt", "mv shared.txt moved.txt"])
def test_the_first_failure_is_repaired_even_in_a_later_run(project, commit, breakage):
    two_tasks(project, on_attempt(breakage, "echo one two > shared.txt"))
    project.run(*QUICK, i=1, COMMIT_ON_PASS=commit)
    project.run(*QUICK, COMMIT_ON_PASS=commit)
    assert project.outcomes("2") == ["FAIL", "PASS"] and project.read("shared.txt") == "one two\n"
    assert f"$ {EARLIER}\n" in (prompt := project.prompt("implementer", "2", 2)) and "\nONE IS LOST\n" in prompt


@pytest.mark.parametrize("commit", [1, 0])
def test_the_second_failure_asks_and_accept_lands_the_same_change(project, commit):
    two_tasks(project, BREAK, task("3", files="*.txt", depends="Task 2"), third="echo three >> shared.txt")
    project.run("-j1", code=1, COMMIT_ON_PASS=commit)
    assert project.outcomes("2") == ["FAIL", "BLOCKED"]
    status = project.cli("status").stdout
    assert "Needs you" in status and f"task 1's verify: {EARLIER}" in status and "accept 2" in status
    assert "verify of task 1" in project.cli("accept", "2").stdout
    calls = len(project.calls())
    assert "fails on the branch's tip already" in project.run("-j1", COMMIT_ON_PASS=commit).stdout
    assert [call for call in project.calls()[calls:] if " 2 " in call] == ["impl_critic 2 3"]
    assert project.outcomes("3") == ["PASS"] and project.read("shared.txt") == "two\nthree\n"


@pytest.mark.parametrize("decision", [("retry", "2"), ("answer", "2", "Keep it."), ("skip", "2")])
def test_the_other_decisions_waive_nothing(project, decision):
    two_tasks(project, BREAK)
    project.run(*QUICK, code=1)
    project.cli(*decision)
    project.cli("accept", "2", code=1)
    project.run(*QUICK, code=None)
    assert project.outcomes("2") == ["FAIL", "BLOCKED"] + ["BLOCKED"] * (decision[0] != "skip")
    assert project.landed() == ["1"]


def test_one_question_names_every_broken_task(project):
    project.backlog(*(task(n, files="app.py", verify=f"grep line{n} app.py") for n in "123"))
    project.agent(implementer="[ $LOOP_TASK_ID = 3 ] && rm app.py; echo line$LOOP_TASK_ID >> app.py; echo done")
    project.run(*QUICK, code=1)
    assert re.findall(r"Task (\d): `grep", needs(project)[0]["reason"]) == ["1", "2"]
    project.cli("accept", "3")
    project.run(*QUICK)
    assert project.landed() == ["1", "2", "3"]


def test_accepted_work_that_no_longer_applies_is_made_again(project):
    two_tasks(project, BREAK)
    project.run(*QUICK, code=1)
    project.cli("accept", "2")
    project.commit({"shared.txt": "one, by the user\n"})
    project.run(*QUICK)
    assert project.outcomes("2")[2:] == ["PASS"] and EARLIER not in project.prompt("implementer", "2", 3)


def test_a_file_is_followed_through_a_rename(project):
    project.backlog(task("1", files="*.txt", verify="grep one *.txt"), *(task(n, files="*.txt") for n in "23"))
    scripts = "1) echo one > a.txt;; 2) mv a.txt b.txt; touch t2.txt;; 3) echo three | tee b.txt t3.txt;;"
    project.agent(implementer=f"case $LOOP_TASK_ID in {scripts} esac; echo done")
    project.run(*QUICK, code=1)
    assert project.landed() == ["1", "2"] and project.outcomes("3") == ["FAIL", "BLOCKED"]


def test_a_task_is_still_guarded_after_its_commit_was_rewritten_and_collected(project):
    two_tasks(project, BREAK)
    project.run(*QUICK, i=1)
    project.git("commit", "-q", "--amend", "-m", "In my words")
    project.git("update-ref", "-d", "refs/nightloop/landing")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    project.run(*QUICK, code=1)
    assert project.outcomes("2") == ["FAIL", "BLOCKED"]


def test_two_tasks_of_one_batch_are_told_apart(project):
    """Both are held, and the user's commit has them stacked again together. Only then do they disagree."""
    two_tasks(project, "echo two >> shared.txt")
    verify = "grep one shared.txt && ! { test -f strict && grep two shared.txt; }"
    project.backlog(task("1", files="*.txt", verify=verify), task("2", files="*.txt"))
    project.write({"t1.txt": "mine\n"})
    project.run(*QUICK, code=1)
    assert project.landed("refs/nightloop/held") == ["1", "2"]
    (project.root / "t1.txt").unlink()
    project.commit({"strict": ""})
    project.run(*QUICK, code=1)
    assert project.landed() == ["1"] and project.outcomes("2") == ["CLASH", "BLOCKED"]
    project.cli("accept", "2")
    project.run(*QUICK)
    assert project.landed() == ["1", "2"]


def test_held_work_counts_as_an_earlier_task(project):
    two_tasks(project, BREAK)
    project.write({"t1.txt": "mine\n"})
    project.run(*QUICK, code=1)
    assert project.outcomes("2") == ["FAIL", "BLOCKED"]
    project.cli("accept", "2")
    project.run(*QUICK, code=1)
    assert project.landed("refs/nightloop/held") == ["1", "2"]


@pytest.mark.parametrize("why", ["project check", "other files", "another night"])
def test_an_earlier_verify_is_not_run_where_the_rule_does_not_apply(project, why):
    two_tasks(project, "true" if why == "other files" else BREAK)
    project.backlog(task("1", files="*.txt", verify='echo ran >> "$SCRATCH/ran"'), task("2", files="*.txt"))
    project.run(*QUICK, i=1)
    (project.scratch / "ran").unlink()
    if why == "another night":
        then = (datetime.now(UTC) - timedelta(hours=25)).isoformat()
        events = "".join(json.dumps(event | {"timestamp": then}) + "\n" for event in project.events())
        project.write({".loop-agent/events.jsonl": events})
    project.run(*QUICK, LOOP_CHECK="true" if why == "project check" else "")
    assert project.landed() == ["1", "2"] and not (project.scratch / "ran").exists()
