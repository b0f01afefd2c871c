"""Every call counts, in the budgets and in `status` alike."""

import json

import pytest

from support.project import DEFAULTS, task


def night_tokens(project):
    return json.loads(project.cli("status", "--json").stdout)["night"]["tokens"]


def logged_tokens(project):
    return sum(event.get("input_tokens", 0) + event.get("output_tokens", 0) for event in project.events("stage_end"))


@pytest.mark.parametrize("script", ["echo 'No verdict here.'", "echo 'Half an answer'; exit 1"])
def test_calls_with_no_usable_answer_count_against_the_tasks_budget(project, script):
    project.backlog(task("1"))
    project.agent(plan_critic=script)
    project.run(code=1)
    spent = project.tasks()["1"]["tokens"]
    planned = next(event for event in project.events("stage_end") if event["stage"] == "planner")["input_tokens"]
    assert spent == logged_tokens(project) > 2 * planned
    project.agent()
    project.run(code=1, LOOP_TASK_TOKENS=spent)
    assert project.outcomes() == ["BUDGET"] and project.tasks()["1"]["tokens"] == spent


def test_a_call_that_timed_out_is_not_free(project):
    project.backlog(task("1"))
    project.agent(implementer="sleep 60")
    project.run("--skip", "plan", code=1, LOOP_STAGE_TIMEOUT=1, LOOP_TASK_TOKENS=10)
    assert project.outcomes() == ["FAIL", "BUDGET"]


def test_the_setup_stages_tokens_are_part_of_the_night(project):
    project.agent(setup_agent=f"cat <<'END'\n{task('1')}END", setup_critic=DEFAULTS["plan_critic"])
    project.cli("add", "Write a file", "--yes")
    planning = night_tokens(project)
    assert planning == logged_tokens(project) > 0 and "tokens for planning" in project.cli("status").stdout
    project.run()
    assert night_tokens(project) == logged_tokens(project) == planning + project.tasks()["1"]["tokens"]
