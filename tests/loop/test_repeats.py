"""A task's attempts must differ from each other."""

from support import wait_for
from support.project import DEFAULTS, gate, task, verdict

WRITE = DEFAULTS["implementer"]


def test_an_unchanged_change_waits_uncharged_for_the_fix_that_is_in_flight(project):
    project.backlog(task("1", verify="test -f t1.txt && test -f t2.txt"), task("2"))
    project.agent(implementer=f"if [ $LOOP_TASK_ID = 2 ]; then {gate('fix')}; fi; {WRITE}")
    child = project.start("run", "-i", 3, LOOP_MAX_ATTEMPTS=2)
    wait_for(lambda: len(project.outcomes("1")) == 2)
    project.open("fix")
    project.finish(child)
    assert project.outcomes("1") == ["FAIL", "VOID", "PASS"] and len(project.calls("planner 1")) == 1


def test_with_nothing_in_flight_it_is_not_judged_again_but_planned_afresh(project):
    project.backlog(task("1"))
    project.agent(implementer=f'ls >> "$SCRATCH/saw.$LOOP_ATTEMPT"; {WRITE}', impl_critic=verdict("FAIL", "no good"))
    project.run(i=3)
    assert project.outcomes() == ["FAIL"] * 3 and len(project.calls("impl_critic")) == 1
    assert project.calls("planner") == ["planner 1 1", "planner 1 3"] and "no good" in project.prompt("planner", "1", 3)
    assert ["t1.txt" in (project.scratch / f"saw.{n}").read_text() for n in (1, 2, 3)] == [False, True, False]


def test_after_a_retry_the_same_change_is_judged_again(project):
    project.backlog(task("1"))
    project.agent(impl_critic=verdict("FAIL"))
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    project.agent()
    project.cli("retry", "1")
    project.run()
    assert project.outcomes() == ["FAIL", "PASS"]


def test_the_last_two_attempts_begin_again_from_a_clean_start(project):
    project.backlog(task("1", verify='cat t1.txt | xargs >> "$SCRATCH/tried"; false'))
    project.agent(implementer="echo $LOOP_ATTEMPT >> t1.txt; echo done")
    project.run("-j1", code=1)
    assert [line for line in (project.scratch / "tried").read_text().splitlines() if line] == [
        "1", "1 2", "1 2 3", "4", "4 5"
    ]  # fmt: skip
