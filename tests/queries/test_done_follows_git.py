"""A task is done while git holds its change, whatever the user does to the branch after a night."""

import json
import os
import subprocess

import pytest

from support import wait_for
from support.project import task

QUICK = ("-j1", "--skip", "plan,review")
# Task 2 rewrites a line that task 1 added, as consecutive tasks often do.
WORK = """case $LOOP_TASK_ID in
1) echo 'first draft of the feature' > t1.txt ;;
2) echo 'second thoughts, all new' > t1.txt; echo 2 > t2.txt ;;
*) echo "$LOOP_TASK_ID" > "t$LOOP_TASK_ID.txt" ;;
esac; echo done"""


def shell(project, script):
    subprocess.run(["bash", "-ec", script], cwd=project.root, check=True, env=os.environ | {"GIT_EDITOR": "true"})


def states(project):
    return {task_id: row["state"] for task_id, row in project.tasks().items()}


def needs(project):
    return {need["task_id"]: need for need in json.loads(project.cli("status", "--json").stdout)["needs"]}


@pytest.fixture
def night(project):
    """Tasks 1 and 2 have landed on the branch `night`. Task 3 waits for task 2, and task 4 for nothing."""
    project.git("switch", "-qc", "night")
    second = task("2", files="t1.txt, t2.txt", depends="Task 1")
    project.backlog(task("1"), second, task("3", depends="Task 2"), task("4"))
    project.agent(implementer=WORK)
    project.run(*QUICK, i=2)
    assert states(project) == {"1": "done", "2": "done", "3": "pending", "4": "pending"}
    return project


ON_MAIN = "git switch -q main; echo x > other; git add other; git commit -qm Other"
FORGET = "git reflog expire --expire=now --all; git gc -q --prune=now"
KEPT = {
    "merged": f"{ON_MAIN}; git merge -q night; git branch -qD night",
    "rebased": f"{ON_MAIN}; git rebase -q main night",
    "cherry-picked": f"{ON_MAIN}; git cherry-pick main..night; git branch -qD night",
    "squashed with its trailers": f"{ON_MAIN}; git merge -q --squash night; git commit -q; git branch -qD night",
    "squashed": f"{ON_MAIN}; git merge -q --squash night; git commit -qm 'The night (#7)'; git branch -qD night",
    "squashed, collected": f"{ON_MAIN}; git merge --squash night; git commit -m N; git branch -D night; {FORGET}",
    "squashed, then edited": "git reset --soft main; git commit -qm Night; echo mine > t1.txt; git commit -qam Mine",
    "fixed up": "git reset -q --soft HEAD~; git commit -q --amend --no-edit",
    "reworded": "git commit -q --amend -m 'In my own words'",
    "split": "git reset -q HEAD~; git commit -qm One t1.txt; git add t2.txt; git commit -qm Two",
    "reverted twice": "git revert HEAD; git revert HEAD",
    "reverted, and made again by hand": "git revert HEAD; git revert -n HEAD; git commit -qm Again",
    "reverted twice, then squashed": (
        f"git revert HEAD; git revert HEAD; {ON_MAIN}; git merge -q --squash night; git commit -q; git branch -qD night"
    ),
    "squashed, then merged": f"{ON_MAIN}; git merge --squash night; git commit -m N; git merge -s ours night",
    "moved on from": "git rm -q t2.txt; git mv t1.txt feature.txt; git commit -qm Tidy",
}


@pytest.mark.parametrize("how", KEPT)
def test_work_that_the_branch_still_holds_stays_done(night, how):
    shell(night, KEPT[how])
    assert states(night) == {"1": "done", "2": "done", "3": "pending", "4": "pending"} and not needs(night)
    assert night.tasks()["2"]["commit"] in night.git("rev-list", "HEAD").split()
    night.run(*QUICK)
    assert night.calls() == [f"implementer {number} 1" for number in "1234"]


LOST = {
    "reset": ("git reset -q --hard HEAD~", "2"),
    "reset, and collected": (f"git reset -q --hard HEAD~; {FORGET}", "2"),
    "reset after a push": ("git update-ref refs/remotes/origin/night HEAD; git reset -q --hard HEAD~", "2"),
    "reset, and the file written anew": (
        "git reset --hard HEAD~; echo mine > t2.txt; git add .; git commit -m My",
        "2",
    ),
    "its branch deleted": ("git switch -q main; git branch -qD night", "12"),
    "reverted": ("git revert HEAD", "2"),
    "reverted by reference": ("git revert --reference HEAD", "2"),
    "reverted, then rebased": (f"git revert HEAD; {ON_MAIN}; git rebase -q main night", "2"),
    "reverted by hand": ("git revert -n HEAD; git commit -qm 'Back it out'", "2"),
    "both reverted by hand": ("git revert -n HEAD HEAD~; git commit -qm 'Back them out'", "12"),
    "both reverted, and one named": ("git revert -n HEAD HEAD~; git commit -q", "12"),
    "its merge reverted": (f"{ON_MAIN}; git merge -q night; git revert -m1 HEAD", "12"),
    "its squash reverted": (f"{ON_MAIN}; git merge -q --squash night; git commit -qm Night; git revert HEAD", "12"),
    "backed out with a commit of the user's": (
        "echo fix >> t2.txt; git commit -qam Fix; git revert -n main..HEAD; git commit -qm 'Back it all out'",
        "12",
    ),
    "reverted, then squashed with every trailer": (
        f"git revert -n HEAD; git commit -qm Out; {ON_MAIN}; git merge --squash night; git commit; git branch -D night",
        "2",
    ),
    "discarded by a merge": (f"{ON_MAIN}; git merge -q -s ours night; git branch -qd night", "12"),
    "reverted amid other edits": ("git revert -n HEAD; echo more >> app.py; git commit -qa", "2"),
}


@pytest.mark.parametrize("how", LOST)
def test_work_that_was_taken_away_waits_with_its_dependants_and_the_rest_runs(night, how):
    script, lost = LOST[how]
    shell(night, script)
    assert [task_id for task_id, state in states(night).items() if state == "blocked"] == list(lost)
    status = json.loads(night.cli("status", "--json").stdout)
    assert status["night"]["landed"] == [task_id for task_id in "12" if task_id not in lost]
    assert [need["kind"] for need in status["needs"]] == ["lost"] * len(lost)
    assert "Tasks that need you" in night.run(*QUICK, code=1).stdout
    assert night.calls()[2:] == ["implementer 4 1"]


@pytest.mark.parametrize(
    ("decision", "then_runs", "state"),
    [("retry", "23", "done"), ("undo", "23", "done"), ("accept", "3", "done"), ("skip", "", "blocked")],
)
@pytest.mark.parametrize("how", ["reset", "reverted"])
def test_each_decision_settles_a_lost_task(night, how, decision, then_runs, state):
    night.cli("skip", "4")
    shell(night, LOST[how][0])
    night.cli(decision, "2")
    assert "2" not in needs(night)
    night.run(*QUICK, code=0 if then_runs else 1)
    assert [call.split()[1] for call in night.calls()[2:]] == list(then_runs)
    assert states(night)["2"] == state
    if decision == "retry":
        assert night.cli("report", "--pr").stdout.count("**Write t2**") == 1


def test_a_reset_that_is_taken_back_needs_no_decision(night):
    shell(night, "git reset -q --hard HEAD~")
    assert states(night)["2"] == "blocked"
    shell(night, "git reset -q --hard HEAD@{1}")
    assert states(night)["2"] == "done"


@pytest.mark.parametrize("where", ["night", "origin/night"])
def test_work_on_another_branch_stays_done_and_only_its_dependants_wait(night, where):
    shell(night, "git switch -q main")
    if where != "night":
        shell(night, "git update-ref refs/remotes/origin/night night; git branch -qD night")
    night.run(*QUICK, code=1)
    assert night.landed() == ["4"] and states(night) == {"1": "done", "2": "done", "3": "pending", "4": "done"}
    assert list(needs(night)) == ["2"] and f"done on {where}" in needs(night)["2"]["reason"]
    shell(night, f"git merge -q {where}")
    night.run(*QUICK)
    assert night.landed()[-1] == "3"


def test_a_task_waits_for_what_its_dependency_was_built_on(project):
    project.backlog(task("1"), task("2", depends="Task 1"), task("3", depends="Task 2"))
    project.run(*QUICK, i=2)
    shell(project, "git revert HEAD~")
    project.run(*QUICK, code=1)
    assert states(project) == {"1": "blocked", "2": "done", "3": "pending"}


def test_a_dependency_that_is_reset_away_mid_run_takes_its_dependant_with_it(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.run(*QUICK, i=1)
    with project.meanwhile(*QUICK, i=5, code=1):
        project.git("reset", "-q", "--hard", "HEAD~")
    assert project.landed() == [] and project.outcomes("2") == ["VOID"]


def test_a_tick_of_the_users_and_uncommitted_work_stay_done(project):
    project.backlog(task("1", mark="x"), task("2", depends="Task 1"), task("3", depends="Task 2"))
    project.run(*QUICK, i=1, COMMIT_ON_PASS=0)
    project.git("switch", "-qc", "other")
    assert states(project) == {"1": "done", "2": "done", "3": "pending"}


def test_a_task_may_take_out_what_an_earlier_one_added(project):
    project.backlog(task("1"), task("2", files="t1.txt", verify="test ! -e t1.txt", depends="Task 1"))
    project.agent(implementer="if [ -e t1.txt ]; then rm t1.txt; else echo 1 > t1.txt; fi; echo done")
    project.run(*QUICK, LOOP_CHECK="true")
    shell(project, "git rebase -q --force-rebase --signoff HEAD~2")
    assert states(project) == {"1": "done", "2": "done"}


def test_a_shallow_clone_that_has_none_of_the_commits_takes_the_backlogs_word(night, tmp_path):
    shell(night, "git reset -q --soft main; git commit -qm Night")
    shell(night, f"git clone -q --depth 1 file://{night.root} {tmp_path}/clone; cp -a .loop-agent {tmp_path}/clone")
    rows = json.loads(night.cli("status", "--json", "--project", tmp_path / "clone").stdout)["tasks"]
    assert [row["state"] for row in rows] == ["done", "done", "pending", "pending"]


def test_undo_leaves_a_squash_alone(night):
    shell(night, KEPT["squashed"])
    assert "may hold other changes" in night.cli("undo", "2", code=1).stderr and night.read("t2.txt") == "2\n"


def test_visible_mode_claims_nothing_that_is_built_on_lost_work(night):
    night.cli("skip", "4")
    shell(night, LOST["reverted"][0])
    assert "Task 2 waits for the user" in night.cli("should-run", code=1).stdout
    assert "waits on task 2" in night.cli("claim", "3", code=1).stderr


def test_status_and_the_scheduler_agree_on_what_waits_behind_held_work(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.write({"t1.txt": "mine\n"})
    project.run(*QUICK, i=1)
    assert "Ready (1): 2" in project.cli("status").stdout and project.tasks()["2"]["reason"] == ""
    project.git("switch", "-qc", "other")
    assert project.tasks()["2"]["reason"] == "It waits on task 1."
    project.run(*QUICK, code=1)
    project.git("switch", "-q", "main")
    project.run(*QUICK, code=1)
    assert project.calls() == ["implementer 1 1", "implementer 2 1"]


def test_status_watch_does_not_keep_an_old_answer(night):
    child = night.start("status", "--watch")
    try:
        wait_for(lambda: "2 of 4 tasks done" in (night.scratch / "output").read_text())
        shell(night, "git reset -q --hard HEAD~")
        wait_for(lambda: "1 of 4 tasks done" in (night.scratch / "output").read_text())
    finally:
        child.terminate()
        child.communicate()


def three_tasks(project, first, second):
    """Tasks 1 and 2 have landed on the branch `night` with these scripts, and task 3 waits for both."""
    project.git("switch", "-qc", "night")
    anywhere = {"files": "**", "verify": "true"}
    project.backlog(task("1", **anywhere), task("2", **anywhere), task("3", depends="Task 1, Task 2"))
    project.agent(implementer=f"case $LOOP_TASK_ID in 1) {first} ;; 2) {second} ;; esac; echo done")
    project.run(*QUICK, i=2)


PAIRS = {
    "the same line twice": (r"printf '\ndef one(): pass\n' >> app.py", r"printf '\ndef two(): pass\n' >> app.py"),
    "a file that is then moved": ("echo feature > new.py", "mkdir lib; mv new.py lib"),
    "lines that are then mostly cut": ("seq 100 > list", "seq 10 > list"),
    "lines that are then reordered": ("seq 9 > list", "sort -ro list list"),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_tasks_that_build_on_each_other_are_squashed_and_backed_out_together(project, pair):
    three_tasks(project, *PAIRS[pair])
    shell(
        project, "echo mine > mine; git add mine; git commit -qm Mine; git revert -n HEAD~ HEAD~2; git commit -qm Out"
    )
    assert list(needs(project)) == ["1", "2"]
    shell(project, f"git reset -q --hard HEAD~; {KEPT['squashed']}")
    assert states(project) == {"1": "done", "2": "done", "3": "pending"} and not needs(project)


def test_one_common_line_does_not_bring_a_large_deletion_back(project):
    project.commit({"old.py": "".join(f"obsolete_{number} = 1\n" for number in range(50))})
    three_tasks(project, "touch t1.txt", "echo '    pass' > old.py")
    shell(project, r"git revert HEAD; printf 'def stub():\n    pass\n' >> old.py; git commit -qam Stub")
    assert list(needs(project)) == ["2"]


def test_work_that_was_merged_upstream_and_not_pulled_is_not_lost(night):
    shell(night, "git update-ref refs/remotes/origin/main night; git switch -q main; git branch -qD night")
    assert states(night)["2"] == "done" and "done on origin/main" in needs(night)["2"]["reason"]


def test_undo_reverts_nothing_but_its_task_and_only_where_it_landed(night):
    shell(night, "git branch backup; git reset -q --hard HEAD~")
    backup = night.git("rev-parse", "backup")
    assert "retry 2" in night.cli("undo", "2", code=1).stderr and night.git("rev-parse", "backup") == backup
    shell(night, f"git reset -q --hard backup; {KEPT['fixed up']}")
    assert "may hold other changes" in night.cli("undo", "1", "--force", code=1).stderr


def test_a_task_accepted_on_another_branch_can_be_undone_once_it_is_merged(night):
    shell(night, "git switch -q main")
    night.cli("accept", "1")
    night.cli("accept", "2")
    assert night.tasks()["3"]["reason"] == "" and not needs(night)
    shell(night, "git merge -q night")
    assert "is reverted" in night.cli("undo", "2").stdout and not (night.root / "t2.txt").exists()


@pytest.mark.parametrize(("decision", "then_runs"), [("retry", "23"), ("accept", "3")])
def test_an_old_editor_buffer_does_not_take_an_undo_back(night, decision, then_runs):
    night.cli("skip", "4")
    before = night.read(".loop-agent/backlog.md")
    night.cli("undo", "2")
    night.write({".loop-agent/backlog.md": before})
    night.run(*QUICK, code=1)
    assert "older copy" in needs(night)["2"]["reason"] and not night.calls()[2:]
    night.cli(decision, "2")
    night.run(*QUICK)
    assert [call.split()[1] for call in night.calls()[2:]] == list(then_runs)


def test_a_tick_of_the_users_stands_after_an_undo(night):
    night.cli("undo", "2")
    night.write({".loop-agent/backlog.md": night.read(".loop-agent/backlog.md").replace("[ ] Task 2", "[x] Task 2")})
    night.run(*QUICK)
    assert set(states(night).values()) == {"done"} and not needs(night)


def test_a_claim_whose_dependency_is_reverted_waits_without_paying_a_critic(night):
    night.cli("claim", "3", "--agent", "me")
    night.write({".loop-agent/work/1/tree/t3.txt": "mine\n"})
    shell(night, "git revert HEAD")
    assert "task 2 is no longer done" in night.cli("should-run", "--agent", "me", code=1).stdout
    assert "edits are kept" in night.cli("submit", "3", code=1).stderr and not night.calls("impl_critic")
    night.cli("accept", "2")
    night.cli("submit", "3")
    assert night.read("t3.txt") == "mine\n"


def test_held_work_is_no_foundation_once_its_own_dependency_is_skipped(project):
    project.backlog(task("1"), task("2", depends="Task 1"), task("3", depends="Task 2"))
    project.write({"t1.txt": "mine\n"})
    project.run(*QUICK, i=2)
    project.cli("skip", "1")
    assert project.tasks()["3"]["reason"] == "It waits on task 2."


@pytest.mark.parametrize(
    "meanwhile",
    [
        "git branch -m renamed",
        f"git update-ref -d refs/nightloop/held; {FORGET}",
        f"git update-ref -d refs/nightloop/held; git update-ref -d refs/nightloop/passed/1; {FORGET}",
    ],
    ids=["its branch is renamed", "other held work takes its pin", "git loses its commit"],
)
def test_held_work_is_delivered_whatever_happens_meanwhile(project, meanwhile):
    project.backlog(task("1"))
    project.write({"t1.txt": "mine\n"})
    project.run(*QUICK, code=1)
    shell(project, f"rm t1.txt; {meanwhile}")
    project.run(*QUICK)
    assert project.landed() == ["1"] and len(project.calls()) == 1
    assert project.git("for-each-ref", "refs/nightloop/passed") == ""
