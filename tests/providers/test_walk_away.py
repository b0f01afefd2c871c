"""When `run` says that it is safe to walk away."""

import pytest

from support import needs, wait_for
from support.project import task
from support.standin import Fail, Run
from support.standin_stages import doing, stage_of

SAFE = "safe to walk away"
real_clis = needs("codex", "gemini", "claude", "node")


def said(project):
    return (project.state / "events.jsonl").read_text()


def test_it_is_said_once_after_a_commands_first_answer(project):
    project.backlog(task(1), task(2))
    result = project.run("-j", 2)
    assert (result.stdout + result.stderr).count(SAFE) == 1
    before = said(project).partition(SAFE)[0]
    assert '"planner"' in before and '"plan_critic"' not in before
    assert len(project.calls()) == 8


@pytest.mark.parametrize("script", ["echo Starting; exit 127", "exit 75", "true"])
def test_it_is_not_said_if_a_command_never_answers(project, script):
    project.backlog(task(1))
    project.agent(planner=script)
    project.run("--no-wait", code=None)
    assert project.calls("planner") and SAFE not in said(project)


def test_it_waits_for_a_stage_with_a_model_of_its_own(project):
    project.backlog(task(1))
    project.run(LOOP_IMPL_CRITIC_MODEL="strict")
    early, _, late = said(project).partition('"impl_critic"')
    assert early.count("Yet to answer: command (strict).") == 1
    assert (early.count(SAFE), late.count(SAFE)) == (0, 1)


def test_it_does_not_wait_for_a_skipped_stage(project):
    project.backlog(task(1))
    project.run("--skip", "review", LOOP_IMPL_CRITIC_MODEL="strict")
    assert SAFE in said(project)


@real_clis
@pytest.mark.parametrize("cli", ["codex", "gemini", "claude"])
def test_it_is_said_while_the_first_call_is_still_running(cli, model, project):
    project.backlog(task(1))
    working, before_any_answer = doing("touch t1.txt"), []

    def reply(seen):
        if len(model.requests) == 1:
            before_any_answer.append(said(project))
            return Run("touch t1.txt")
        wait_for(lambda: SAFE in said(project))
        return working(seen)

    model.reply = reply
    project.run("--cli", cli, "--skip", "plan")
    assert SAFE not in before_any_answer[0]
    assert said(project).count(SAFE) == 1 and len(model.requests) == 3


@real_clis
@pytest.mark.parametrize("refused", ["planner", "impl_critic"])
def test_it_is_not_said_if_one_of_two_clis_has_a_bad_key(refused, model, project):
    project.backlog(task(1))
    working = doing("touch t1.txt")
    model.reply = lambda seen: Fail(401) if stage_of(seen) == refused else working(seen)
    project.run("--cli", "codex", LOOP_IMPL_CRITIC_CLI="claude", code=1)
    assert stage_of(model.requests[-1]) == refused and SAFE not in said(project)


@real_clis
def test_the_fallbacks_answer_counts(model, project):
    project.backlog(task(1))
    model.reply = lambda seen: Fail(401)
    project.run("--cli", "claude", "--fallback", "command")
    assert said(project).count(SAFE) == 1
