"""Tasks in parallel, and the landing queue."""

from support import wait_for
from support.project import DEFAULTS, PASS, gate, on_attempt, task

WRITE = DEFAULTS["implementer"]
HELD_BACK = gate("$LOOP_TASK_ID")


def started(project):
    return [event["task_id"] for event in project.events("task_selected")]


def test_tasks_start_as_soon_as_their_dependencies_land(project):
    project.backlog(task("1"), task("2"), task("3", depends="Task 2"))
    project.agent(implementer=f"{HELD_BACK}; {WRITE}")
    child = project.start("run", "-i", 9)
    project.reach("1")
    project.open("2")
    project.reach("3")
    assert sorted(started(project)) == ["1", "2", "3"]
    for name in "13":
        project.open(name)
    project.finish(child)
    assert project.git("rev-list", "--count", "--no-merges", "HEAD") == "4"


def test_the_longest_chain_goes_first_except_at_one_job(project):
    project.backlog(task("1"), task("2"), task("3"), task("4", depends="Task 3"))
    project.run("-j1", i=1)
    project.run("-j2", i=1)
    assert started(project) == ["1", "3"]


def test_two_tasks_that_break_together_never_both_land(project):
    project.backlog(task("1", verify="test -f t1.txt && ! grep -s bad t2.txt"), task("2"))
    loser = on_attempt(f"{gate('2')}; echo bad > t2.txt", "true", "echo good > t2.txt")
    project.agent(implementer=f"if [ $LOOP_TASK_ID = 1 ]; then touch t1.txt; else {loser}; fi; echo done")
    child = project.start("run", "-i", 9)
    project.reach("2")
    wait_for(project.landed)
    project.open("2")
    project.finish(child)
    assert project.outcomes("2") == ["CLASH", "FAIL", "PASS"]
    assert [event["fail_count"] for event in project.events("decision") if event["task_id"] == "2"][:2] == [0, 1]
    assert "grep -s bad" in project.prompt("implementer", "2", 2)
    assert project.read("t2.txt") == "good\n"


def test_a_tasks_own_verify_runs_again_on_a_moved_tip(project):
    project.backlog(task("1", verify="test -f t1.txt && grep 1 app.py"))
    with project.meanwhile():
        project.commit({"app.py": "VALUE = 2\n"})
    assert project.outcomes() == ["CLASH"] and project.landed() == []


def test_waiting_changes_are_checked_as_a_batch_and_bisected(project):
    project.backlog(*map(task, "12345"))
    project.agent(impl_critic=f"{HELD_BACK}; {PASS}")
    check = f'echo t?.txt >> "$SCRATCH/checked"; if test -f t1.txt; then {gate("check")}; fi; ! test -f t4.txt'
    child = project.start("run", "-i", 5, "-j5", LOOP_CHECK=check)
    for name in "12345":
        project.reach(name)
    project.open("1")
    project.reach("check")
    for name in "2345":
        project.open(name)
    wait_for(lambda: [event["stage"] for event in project.events("stage_start")].count("landing") == 5)
    project.open("check")
    project.finish(child)
    assert sorted(project.landed()) == ["1", "2", "3", "5"] and project.outcomes("4") == ["CLASH"]
    checked = (project.scratch / "checked").read_text().splitlines()
    assert checked[2] == "t1.txt t2.txt t3.txt t4.txt t5.txt"
    assert "t1.txt t2.txt t3.txt t5.txt" in checked


def test_a_task_that_is_being_checked_holds_no_slot_and_open_tasks_are_bounded(project):
    project.backlog(*(task(name, verify=f"test -f t{name}.txt && {{ {gate('verify')}; }}") for name in "123456"))
    busy = 'mkdir "$SCRATCH/a" 2>&- && s=a || { mkdir "$SCRATCH/b" && s=b || touch "$SCRATCH/third"; }; sleep 0.1'
    free = 'rmdir "$SCRATCH/$s"'
    project.agent(implementer=f"{busy}; {free}; {WRITE}", impl_critic=f"{busy}; {free}; {PASS}")
    child = project.start("run", "-i", 9, "-j2", LOOP_VERIFY_JOBS=8)
    wait_for(lambda: [event["stage"] for event in project.events("stage_start")].count("verify") == 4)
    assert started(project) == ["1", "2", "3", "4"]
    project.open("verify")
    project.finish(child)
    assert len(project.landed()) == 6 and not (project.scratch / "third").exists()


def test_at_one_job_nothing_overlaps(project):
    project.backlog(task("1"), task("2"))
    project.run("-j1", LOOP_CHECK="sleep 0.1")
    marks = [event["event"] for event in project.events("stage_")]
    assert marks == ["stage_start", "stage_end"] * (len(marks) // 2) and project.landed() == ["1", "2"]


def test_planning_goes_on_during_the_first_check_but_a_red_one_stops_every_implementer(project):
    project.backlog(task("1", verify="test -f t1.txt && test -f mended"))
    check = f"{gate('check')}; test -f mended"
    child = project.start("run", "-i", 9, LOOP_CHECK=check)
    wait_for(lambda: "plan_critic" in [event["stage"] for event in project.events("stage_end")])
    project.open("check")
    project.finish(child, 1)
    output = (project.scratch / "output").read_text()
    assert "red before any task" in output and "walk away" not in output and not project.calls("implementer")
    project.commit({"mended": ""})
    assert "safe to walk away" in project.run(LOOP_CHECK=check).stdout
    assert project.outcomes() == ["PASS"] and len(project.calls("planner")) == 1


def test_an_earlier_tasks_verify_that_the_user_broke_is_not_held_against_a_task(project):
    project.backlog(task("1"), task("2"))
    project.agent(implementer=f"{HELD_BACK}; {WRITE}")
    child = project.start("run", "-i", 2)
    project.reach("2")
    project.open("1")
    wait_for(lambda: project.outcomes("1"))
    project.git("mv", "t1.txt", "renamed.txt")
    project.git("commit", "-qm", "A better name")
    project.open("2")
    project.finish(child)
    assert project.outcomes("2") == ["PASS"]
