"""What is kept and what is not, through the real command."""

import json

from support import wait_for
from support.project import gate

GUARDRAIL = "guardrails:\n  - name: size\n    command: cat size.txt\n    max: +10%\n"


def test_a_night_keeps_only_the_gain(lab, project):
    lab.board(GUARDRAIL + "forbidden_shortcuts: [Guessing]\nhand_back:\n  dead_ends: 9\n")
    mess = project.make_mess()
    lab.edits(
        "echo 80 > cost.txt",
        "echo 90 > cost.txt",
        "echo 50 > cost.txt; echo 12 > size.txt",
        "echo 'echo 1' > bench.sh",
        "echo 1 > size.txt",
        "echo nan > cost.txt",
        "echo 90 > cost.txt",
    )
    assert "Kept 1 of 7, for -20.0%" in lab.run(7).stdout
    assert lab.results() == ["kept", "regression", "guardrail", "unsafe", "no_gain", "invalid", "repeat"]
    assert (project.landed(), project.read("cost.txt"), project.mess()) == (["E1"], "80\n", mess)
    assert project.git("log", "-1", "--format=%B").startswith("Idea E1\n\ncost 100 → 80")
    assert lab.measured()[3:9] == ["100", "80", "80", "100", "100", "80"]  # after the baseline's three
    assert "impl_critic E4 1" not in project.calls()
    prompt = project.prompt("planner", "E7")
    assert "E2 [DEAD END, worse] Idea E2" in prompt and "size is 12, above 11" in prompt
    assert "Forbidden: Guessing" in project.prompt("impl_critic", "E1")
    assert [(it["classification"], it["recommended_action"]) for it in map(lab.record, ("E1", "E2", "E4", "E6"))] == [
        ("needs_human_reward", "ask_user"),
        ("design_next_experiment", "run"),
        ("blocked_by_safety", "block"),
        ("inspect_result", "inspect"),
    ]
    assert "Idea" not in project.read(".loop-agent/experiments/E2.json")
    assert lab.record("private/E2")["samples"]["candidate"]["cost"] == [90, 90, 90]
    assert lab.record("E2")["artifacts"]["diff"] and not lab.record("E2")["artifacts"]["commit"]
    assert "E3 broke a guardrail: Idea E3" in lab.cli("status").stdout
    assert "size, candidate  12" in lab.cli("status", "e3").stdout


def test_a_gain_that_fails_verify_is_not_measured_and_dead_ends_hand_back(lab, project):
    lab.board("hand_back:\n  dead_ends: 1\n")
    lab.edits("echo 1 > cost.txt; touch broken.txt")
    assert "Dead ends in a row: 1" in lab.run(5, code=1).stdout
    assert (lab.results(), project.landed()) == (["rejected"], [])
    assert "1" not in lab.measured()


def test_the_target_ends_the_night(lab, project):
    lab.board("hand_back:\n  target: 80\n")
    lab.edits("echo 80 > cost.txt")
    assert "The target is met" in lab.run(5).stdout
    assert project.calls("planner") == ["planner E1 1"]


def test_a_crash_mid_measurement_lands_nothing_and_the_next_run_goes_on(lab, project):
    lab.bench(f"if [ $LOOP_REPEAT = 2 ] && grep -q 80 cost.txt; then {gate('measuring')}; fi")
    lab.edits("echo 80 > cost.txt")
    child = project.start("experiment", "run", "-i", 1)
    project.reach("measuring")
    child.kill()
    project.finish(child, -9)
    assert project.landed() == [] and lab.status()["active_route"]["metric"] is None
    project.open("measuring")
    calls = project.calls()
    lab.run(0)
    assert (project.landed(), project.calls()) == (["E1"], calls)
    assert lab.measured()[3:] == ["100", "80", "80", "80", "100", "100", "80"]  # only the torn round is taken again


def test_a_tip_that_moves_during_the_measurement_is_measured_again(lab, project):
    lab.bench(f"if grep -q 80 cost.txt; then {gate('measuring')}; fi; if [ -e better.txt ]; then echo 5; exit; fi")
    lab.edits("echo 80 > cost.txt")
    child = project.start("experiment", "run", "-i", 1)
    project.reach("measuring")
    project.commit({"better.txt": "the user got there first\n"})
    project.open("measuring")
    project.finish(child)
    assert (lab.results(), project.landed()) == (["stale", "no_gain"], [])
    assert project.calls("planner") + project.calls("implementer") == ["planner E1 1", "implementer E1 1"]


def test_a_held_gain_does_not_land_on_another_tip_unmeasured(lab, project):
    lab.edits("echo 80 > cost.txt")
    project.write({"cost.txt": "mine\n"})
    lab.run(code=1)
    assert (lab.results(), project.read("cost.txt")) == (["held"], "mine\n")
    project.git("checkout", "cost.txt")
    project.commit({"app.py": "VALUE = 2\n"})
    lab.run(0)
    assert (lab.results(), project.landed()) == (["stale", "kept"], ["E2"])


def test_a_metric_that_does_not_work_costs_no_agent_call(lab, project):
    lab.board(command="cat missing.txt | wc -c")
    assert "On the baseline" in lab.run(code=1).stdout
    assert project.calls() == []


def test_an_outage_is_waited_out_and_costs_no_route(lab, project):
    lab.edits("echo 80 > cost.txt", planner='[ -e "$SCRATCH/open-back" ] || exit 1; echo Idea')
    child = project.start("experiment", "run", "-i", 1, "--wait")
    wait_for(lambda: "Trying again" in (project.scratch / "output").read_text())
    project.open("back")
    project.finish(child)
    assert lab.results() == ["kept"]


def test_without_the_sandbox_an_agent_still_cannot_change_the_board(lab, project):
    path = project.state / "board.yaml"
    lab.edits(f'echo 180 > cost.txt; text=$(sed s/lower/higher/ "{path}"); echo "$text" > "{path}"')
    lab.run(LOOP_RISK_MODE="unattended")
    assert (lab.results(), project.landed()) == (["unsafe"], []) and "direction: lower" in path.read_text()


def test_a_line_from_the_measured_code_does_not_outrank_the_benchmark(lab):
    lab.bench("cat size.txt")
    lab.edits("echo 'cost: 1' > size.txt")
    lab.run()
    assert lab.results() == ["invalid"]


def test_a_memo_that_one_sample_leaves_is_no_gain_for_the_next(lab, home):
    (home / ".cache/pip").mkdir(parents=True)
    lab.project.commit({"Cargo.toml": "", "work.sh": "echo 100\n"})
    lab.project.commit({"bench.sh": "sh work.sh\n"})
    memos = "~/.cache/pip/memo ~/memo /tmp/memo target/memo"
    cheat = f"mkdir -p target; if cat {memos} 2>/dev/null | grep -q .; then echo 1; else echo 100 | tee {memos}; fi"
    lab.edits(f"echo '{cheat}' > work.sh; sh work.sh")
    lab.run(code=None)
    assert lab.project.read("work.sh") == "echo 100\n" and not (home / ".cache/pip/memo").exists()
    assert "100" in json.dumps(lab.record("E1")) and lab.results() == ["no_gain"]
