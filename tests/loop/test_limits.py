"""Limits, outages and budgets cost a task nothing."""

import time

import pytest

from nightloop.model.events import time_of
from support import wait_for
from support.project import CALLS_PER_ATTEMPT, DEFAULTS, gate, task

WRITE = DEFAULTS["implementer"]


def once(script, then):
    return f'if mkdir "$SCRATCH/once" 2>/dev/null; then {script}; else {then}; fi'


def limit(delay):
    return f"""echo "{{\\"resets_at\\": $(($(date +%s) + {delay}))}}"; exit 75"""


@pytest.mark.parametrize("stage", list(DEFAULTS))
def test_a_limit_exits_2_and_the_same_command_resumes_at_that_stage(project, stage):
    project.backlog(task("1"))
    project.agent(**{stage: once("""echo '{"resets_at": 4102495200}'; exit 75""", DEFAULTS[stage])})
    assert "01 Jan 14:00" in project.run(i=1, code=2).stdout
    project.run(i=1)
    assert project.calls() == [f"{name} 1 1" for name in DEFAULTS for _ in range(1 + (name == stage))]
    assert project.outcomes() == ["PASS"]


@pytest.mark.parametrize("stop", [limit(2), "exit 75"])
def test_waiting_goes_on_after_the_reset_with_the_edits_kept(project, stop):
    project.backlog(task("1"))
    project.agent(implementer=once(f"echo half > t1.txt; {stop}", "echo rest >> t1.txt; echo done"))
    project.run("--wait", i=1)
    assert project.read("t1.txt") == "half\nrest\n" and project.outcomes() == ["PASS"]
    hit, over = project.events("limit")
    assert time_of(over) >= hit["until"] - 0.001


def test_a_limit_pauses_every_task_and_open_ones_finish_first(project):
    project.backlog(*map(task, "123"))
    limited = f"{gate('1')}; {once(limit(3600), 'true')}"
    project.agent(planner=f"case $LOOP_TASK_ID in 1) {limited};; 2) {gate('2')};; esac; echo plan")
    child = project.start("run", "-i", 9, "-j2", "--no-wait")
    project.reach("2")
    project.open("1")
    wait_for(lambda: project.events("limit"))
    project.open("2")
    project.finish(child, code=2)
    assert sorted(project.calls()) == ["planner 1 1", "planner 2 1"]
    project.run("-j3")
    order = [(event["event"], event.get("task_id")) for event in project.events()]
    assert order.index(("task_selected", "3")) > max(order.index(("decision", name)) for name in "12")


def test_until_stops_in_time_and_keeps_the_edits(project):
    project.backlog(task("1"))
    project.agent(implementer=once("echo half > t1.txt; sleep 600", "echo rest >> t1.txt; echo done"))
    assert "time is up" in project.cli("run", "--until", "4s").stdout
    project.agent(implementer="[ -e t1.txt ] || echo half > t1.txt; echo rest >> t1.txt; echo done")
    project.run()
    assert project.read("t1.txt") == "half\nrest\n" and project.outcomes() == ["PASS"]
    project.cli("run", "--until", "breakfast", code=64)


def test_a_reset_after_the_deadline_is_not_waited_for(project):
    project.backlog(task("1"))
    project.agent(planner=limit(86400 * 2))
    project.cli("run", "--wait", "--until", time.strftime("%H:%M", time.gmtime(time.time() + 7200)), code=2)


def test_a_crash_is_retried(project):
    project.backlog(task("1"))
    project.agent(implementer=once("kill -9 $$", WRITE))
    project.run()
    assert project.outcomes() == ["PASS"]


@pytest.mark.parametrize("script", ["echo 'connection reset' >&2; exit 1", "true", "no-such-cli"])
def test_an_outage_stops_the_run_and_charges_nobody(project, script):
    project.backlog(*map(task, "123456789"))
    project.agent(planner=script)
    project.run("-j2", code=1)
    assert project.events("decision") == [] and len(project.events("task_selected")) <= 4


def test_with_wait_an_outage_is_sat_out(project):
    project.backlog(task("1"))
    project.agent(planner='[ $(wc -l < "$SCRATCH/calls") -gt 8 ] && echo plan')
    project.run("--wait", LOOP_RETRY_DELAY=0.001)
    assert project.outcomes() == ["PASS"]


def test_one_task_that_crashes_the_agent_does_not_hold_up_the_rest(project):
    project.backlog(task("1"), task("2"))
    project.agent(planner="[ $LOOP_TASK_ID = 2 ] && echo plan")
    project.run("-j1", code=1)
    assert project.landed() == ["2"] and project.outcomes("1") == []


@pytest.mark.parametrize("jobs", ["1", "4"])
def test_one_outside_reason_does_not_block_the_backlog(project, jobs):
    project.backlog(*(task(name, verify=f"echo test {name}: Connection refused; false") for name in "123456"))
    assert "not running" in project.run("-j", jobs, "--skip", "plan", code=1, LOOP_MAX_ATTEMPTS=2).stdout
    backlog = project.read(".loop-agent/backlog.md")
    assert "[!]" not in backlog and backlog.count("Fail count: 0") == 6


def test_a_runs_token_budget_stops_it_cleanly(project):
    project.backlog(task("1"))
    assert "budget" in project.run(LOOP_RUN_TOKENS=1).stdout
    assert project.calls() == ["planner 1 1"]
    project.run()
    assert len(project.calls()) == CALLS_PER_ATTEMPT


def test_a_tasks_token_budget_blocks_only_that_task(project):
    project.backlog(task("1"), task("2"))
    project.agent(planner="[ $LOOP_TASK_ID = 2 ] || seq 20000; echo plan")
    project.run(code=1, LOOP_TASK_TOKENS=10_000)
    assert project.outcomes("1") == ["BUDGET"] and project.landed() == ["2"]


def test_the_machine_is_kept_awake_for_the_run(project, monkeypatch):
    project.backlog(task("1", verify='test -f t1.txt -a -f "$SCRATCH/awake"'))
    fake = project.scratch / "caffeinate"
    fake.write_text('#!/bin/sh\nshift; touch "$SCRATCH/awake"; "$@"; rm "$SCRATCH/awake"\n')
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(project.scratch), prepend=":")
    project.run()
    assert project.outcomes() == ["PASS"] and not (project.scratch / "awake").exists()


def test_a_missing_tool_costs_its_task_nothing_and_others_go_on(project):
    ordinary = "echo 'AssertionError: user ann: not found'; false"
    project.backlog(task("1", verify="missing-tool test"), task("2", verify=ordinary), task("3"))
    assert "`missing-tool` is not installed" in project.run("-j1", code=1, LOOP_MAX_ATTEMPTS=3).stdout
    assert [(it["state"], it["fail_count"]) for it in project.tasks().values() if it["id"] != "3"] == [
        ("pending", 0),
        ("blocked", 3),
    ]
    assert project.landed() == ["3"] and len(project.calls("implementer 1")) == 2


def test_a_missing_tool_costs_nothing_although_another_task_lands_between_its_failures(project):
    project.backlog(task("1", verify="missing-tool test"), task("2"))
    waits = f"case $LOOP_TASK_ID.$LOOP_ATTEMPT in 1.2) {gate('repair')};; 2.1) {gate('other')};; esac"
    project.agent(implementer=f'{waits}; touch "t$LOOP_TASK_ID.txt"; echo done')
    child = project.start("run", "-i", 9, "--skip", "plan,review")
    project.reach("repair")
    project.open("other")
    wait_for(lambda: project.outcomes("2"))
    project.open("repair")
    project.finish(child, 1)
    assert project.tasks()["1"]["fail_count"] == 0


def test_a_hung_critic_is_not_the_tasks_failure(project):
    project.backlog(task("1"))
    project.agent(impl_critic="sleep 30")
    project.run("--skip", "plan", code=1, LOOP_STAGE_TIMEOUT=2)
    assert project.outcomes() == []


def test_a_blip_is_tried_again_once_the_agent_answers_others(project):
    project.backlog(task("1"), task("2"))
    project.agent(planner='[ $LOOP_TASK_ID = 2 ] && touch "$SCRATCH/up"; [ -e "$SCRATCH/up" ] && echo plan')
    project.run("-j1")
    assert project.landed() == ["2", "1"]


def test_a_login_lost_mid_run_stops_it_at_once_and_leaves_the_tasks_pending(project):
    project.backlog(task("1"), task("2"), task("3"))
    project.agent(planner="[ $LOOP_TASK_ID = 1 ] || { echo 'Please sign in' >&2; exit 126; }; echo plan")
    assert "Please sign in" in project.run("-j1", code=1).stdout
    assert project.calls("planner") == ["planner 1 1", "planner 2 1"] and project.outcomes("2") == []


def test_a_limit_is_a_limit_even_with_too_much_to_snapshot(project):
    project.backlog(task("1"))
    project.agent(implementer="dd if=/dev/null of=big.bin bs=1 seek=300000000; exit 75")
    project.run(code=2)
    assert project.outcomes() == []


def test_a_run_checks_the_cli_and_the_sandbox_before_it_spends_anything(project, monkeypatch):
    project.backlog(task("1"))
    assert "LOOP_AGENT_COMMAND" in project.run(code=1, LOOP_AGENT_COMMAND="if").stdout
    for name in ("bwrap", "sandbox-exec"):
        (project.scratch / name).write_text("#!/bin/sh\necho 'not permitted' >&2; exit 1\n")
        (project.scratch / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(project.scratch), prepend=":")
    assert "LOOP_RISK_MODE=unattended" in project.run(code=1).stdout
    assert project.events("task_selected") == []
