"""Each decision, and what the next run makes of it."""

import json
import subprocess
import sys

import pytest

from support import ROOT, wait_for
from support.project import on_attempt, task, verdict

QUICK = ("--skip", "plan,review")
JUDGMENT = ("--decision", "keep", "--reward", "mixed", "--reason-summary", "TOO-CLEVER", "--follow-up", "SIMPLER")


def test_an_answer_reaches_the_next_prompts_and_the_question_no_critic(project):
    project.backlog(task("1"))
    project.agent(planner=on_attempt("echo 'BLOCKED: WHICH-ONE?'", "echo plan"))
    project.run(code=1)
    assert "empty" in project.cli("answer", "1", " ", code=1).stderr
    project.cli("answer", "1", "use", "EUROS $(x)")
    assert "asked nothing" in project.cli("answer", "1", "again", code=1).stderr
    project.run()
    assert all(
        "use EUROS $(x)" in project.prompt(stage, attempt=2) for stage in ("planner", "implementer", "impl_critic")
    )
    assert "WHICH-ONE" in project.prompt("planner", attempt=2)
    assert "WHICH-ONE" not in project.prompt("impl_critic", attempt=2)
    assert "undo 1" in project.cli("retry", "1", code=1).stderr
    assert "not in the backlog" in project.cli("retry", "../9", code=1).stderr


def test_a_retry_renews_the_token_budget_and_carries_its_note(project):
    project.backlog(task("1"))
    project.run(code=1, LOOP_TASK_TOKENS=1)
    project.cli("retry", "1", "--note", "BE-BRIEF")
    project.run(code=1, LOOP_TASK_TOKENS=1)
    assert "BE-BRIEF" in project.prompt("planner", attempt=2)


def test_an_accepted_scope_lets_the_change_land(project):
    project.backlog(task("1"))
    project.agent(implementer="touch t1.txt extra.txt; echo done")
    project.run(*QUICK, code=1)
    assert "extra.txt" in project.cli("accept", "1").stdout
    project.run(*QUICK)
    assert project.git("show", "--format=", "--name-only").split() == ["extra.txt", "t1.txt"]


def test_a_retry_of_a_scope_proposal_starts_without_the_stray_paths(project):
    project.backlog(task("1"))
    project.agent(implementer="touch t1.txt extra.txt; echo $LOOP_ATTEMPT > more$LOOP_ATTEMPT.txt; echo done")
    project.run(*QUICK, code=1)
    project.cli("retry", "1")
    project.agent(implementer="echo It is all there.")
    project.run(*QUICK)
    assert project.git("show", "--format=", "--name-only").split() == ["t1.txt"]


def test_an_accepted_split_is_shown_first_and_rewires_dependants(project):
    parts = [{"title": "One", "files": ["t1.1.txt"], "verify": "test -f t1.1.txt"}, {"title": "Two"}]
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.agent(plan_critic=verdict("SPLIT_TASK", tasks=parts))
    project.run(code=1)
    assert "Verify: test -f t1.1.txt" in project.cli("status").stdout
    project.cli("accept", "1")
    depends = {id: it["depends"] for id, it in project.tasks().items()}
    assert depends == {"1.1": [], "1.2": ["1.1"], "2": ["1.1", "1.2"]}


@pytest.mark.parametrize(
    ("critic", "words"),
    [
        (verdict("SCOPE_EXPAND", files=["../outside"]), "outside the project"),
        (verdict("SCOPE_EXPAND"), "--files"),
        (verdict("SPLIT_TASK", tasks=[{"title": "a", "verify": "sudo true"}]), "uses sudo"),
        (verdict("SPLIT_TASK"), "no parts"),
        (verdict("FAIL"), "no proposal"),
    ],
)
def test_an_unsafe_or_empty_proposal_changes_nothing(project, critic, words):
    project.backlog(task("1"))
    project.agent(plan_critic=critic)
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    before = project.read(".loop-agent/backlog.md")
    assert words in project.cli("accept", "1", code=1).stderr
    assert project.read(".loop-agent/backlog.md") == before


def test_already_done_is_the_users_to_confirm(project):
    project.backlog(task("1", verify="true"))
    project.agent(implementer="echo Nothing to do.")
    project.run(*QUICK, code=1)
    project.cli("accept", "1")
    assert [(it["state"], it["commit"]) for it in project.tasks().values()] == [("done", None)]


def test_a_task_skipped_in_flight_does_not_land_or_need_the_user(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    with project.meanwhile(*QUICK, code=1):
        assert "Task 2 cannot start" in project.cli("skip", "1").stdout
    assert project.landed() == []
    assert [need["task_id"] for need in json.loads(project.cli("status", "--json").stdout)["needs"]] == ["2"]


def test_pause_resume_and_stop_steer_a_run(project):
    project.backlog(task("1"), task("2"), task("3"))
    assert "No run" in project.cli("stop").stdout
    with project.meanwhile("-j1", *QUICK, i=9, then="touch t$LOOP_TASK_ID.txt; echo done"):
        project.cli("pause")
        project.open("meanwhile")
        wait_for(project.landed)
        assert "Next: nightloop resume" in project.cli("status").stdout and len(project.calls()) == 1
        (project.scratch / "open-meanwhile").unlink()
        project.cli("resume")
        wait_for(lambda: len(project.calls()) == 2)
        project.cli("stop")
    assert project.landed() == ["1", "2"]
    assert all(project.events(name) for name in ("pause", "resume", "stop"))


def test_resume_ends_the_wait_for_a_limit(project):
    project.backlog(task("1"))
    project.agent(implementer="""echo '{"resets_at": 4000000000}'; exit 75""")
    child = project.start("run", "-i1", "--wait", *QUICK)
    wait_for(lambda: "usage limit until" in project.cli("status").stdout)
    project.agent()
    project.cli("resume")
    project.finish(child)
    assert project.landed() == ["1"]
    project.cli("report", "--html", "-o", "night.html")
    assert "Waited: usage limit of command" in project.read("night.html")


def test_restore_makes_a_branch_and_leaves_the_checkout(project):
    project.backlog(task("1", verify="false"))
    project.agent(implementer="echo try $LOOP_ATTEMPT > t1.txt; echo done")
    mess = project.make_mess()
    project.run(*QUICK, code=1, LOOP_MAX_ATTEMPTS=2)
    project.cli("restore", "1", "--branch", "last")
    project.cli("restore", "1", "--attempt", "1", "--branch", "first")
    assert [project.git("show", f"{name}:t1.txt") for name in ("first", "last")] == ["try 1", "try 2"]
    assert "already exists" in project.cli("restore", "1", "--branch", "first", code=1).stderr
    assert project.mess() == mess and project.git("branch", "--show-current") == "main"


def test_undo_reverts_and_reopens_but_never_over_the_users_edits(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    mess = project.make_mess()
    project.run(*QUICK)
    tip = project.git("rev-parse", "HEAD")
    assert "Task 2 landed on top" in project.cli("undo", "1", code=1).stderr
    assert "`test -f t2.txt`" in project.cli("undo", "2", code=1, LOOP_CHECK="test -f t2.txt").stderr
    project.write({"t2.txt": "mine\n"})
    assert "t2.txt are in the way" in project.cli("undo", "2", code=1).stderr
    assert (project.read("t2.txt"), project.git("rev-parse", "HEAD")) == ("mine\n", tip)
    project.commit({"t2.txt": "mine\n"})
    assert "same lines" in project.cli("undo", "2", code=1).stderr
    project.commit({"t2.txt": "2\n"})
    assert "next run redoes it" in project.cli("undo", "2", "--note", "OTHERWISE").stdout
    assert not (project.root / "t2.txt").exists() and project.mess() == mess
    assert (project.tasks()["2"]["state"], project.tasks()["2"]["commit"]) == ("pending", None)
    project.run(*QUICK)
    assert "OTHERWISE" in project.prompt("implementer", "2")
    assert project.tasks()["2"]["commit"] == project.git("rev-parse", "HEAD")


def test_undo_during_a_run_finds_a_reworded_commit(project):
    project.backlog(task("1"), task("2"))
    project.run("-j1", *QUICK, i=1)
    project.git("commit", "--amend", "-qm", "Reworded " + project.git("log", "-1", "--format=%B"))
    with project.meanwhile(*QUICK, i=5):
        project.cli("undo", "1", "--skip")
    assert project.git("ls-files", "t*") == "t2.txt" and project.git("status", "--porcelain") == ""
    assert project.tasks()["1"]["skipped"]


@pytest.mark.parametrize("write", [2, 3, 4, 5])  # from just before the branch moves, to just after the task reopens
def test_a_killed_undo_is_asked_for_again_and_reverts_once(project, write):
    project.backlog(task("1"))
    project.run(*QUICK)
    dying = [sys.executable, ROOT / "tests/support/dying.py", str(write), "kill", "undo", "1"]
    assert subprocess.run(dying, cwd=project.root).returncode == -9
    if project.tasks()["1"]["state"] == "done":
        assert "Next: nightloop undo 1" in project.cli("status").stdout
        project.cli("undo", "1")
    assert project.git("rev-list", "--count", "HEAD") == "3" and not (project.root / "t1.txt").exists()
    status = json.loads(project.cli("status", "--json").stdout)
    assert (status["tasks"][0]["state"], status["night"]["landed"], status["needs"]) == ("pending", [], [])


def test_undo_does_not_pull_a_task_from_under_one_in_flight(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.run(*QUICK, i=1)
    with project.meanwhile(*QUICK):
        assert "nightloop skip 2" in project.cli("undo", "1", code=1).stderr
        project.cli("skip", "2")
        project.cli("undo", "1", "--skip")
    assert project.git("ls-files", "t*") == ""


def test_undo_of_uncommitted_work_commits_nothing(project):
    project.backlog(task("1"), task("2"))
    project.run(*QUICK, COMMIT_ON_PASS=0)
    project.cli("undo", "1")
    assert project.git("status", "--porcelain") == "?? t2.txt" and project.git("rev-list", "--count", "HEAD") == "1"


def test_a_reward_is_appended_shown_and_read_by_later_planners(project):
    project.backlog(task("1"), task("2"), task("3"))
    project.run("-j1", i=1)
    before = project.read(".loop-agent/events.jsonl")
    assert json.loads(project.cli("reward", "1", *JUDGMENT, "--dry-run", "--json").stdout)["appended"] is False
    assert "No run or attempted task" in project.cli("reward", "2", *JUDGMENT, code=1).stderr
    assert "500 characters" in project.cli("reward", *JUDGMENT, "--follow-up", "x" * 501, code=1).stderr
    assert project.read(".loop-agent/events.jsonl") == before
    run = project.events("run_start")[0]["run"]
    for target in (["1"], [run], []):
        project.cli("reward", *target, *JUDGMENT)
    assert project.read(".loop-agent/events.jsonl").startswith(before)
    status = project.cli("status").stdout
    assert "mixed on task 1, decision: keep. TOO-CLEVER Follow-up: SIMPLER" in status and status.count(run) == 2
    project.run("-j1")
    assert all("TOO-CLEVER" in project.prompt("planner", task_id) for task_id in "23")
