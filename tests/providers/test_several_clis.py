"""One run on two real CLIs."""

import time

from support import needs
from support.project import task
from support.standin import Limit
from support.standin_stages import doing, stage_of

pytestmark = needs("codex", "claude", "node")
WORKING = doing("touch t1.txt")


def test_each_stage_can_have_its_own_cli_model_and_effort(model, project):
    project.backlog(task(1))
    model.reply = WORKING
    stages = {"LOOP_IMPL_CRITIC_CLI": "claude", "LOOP_IMPL_CRITIC_MODEL": "haiku", "LOOP_IMPLEMENTER_EFFORT": "low"}
    project.run("--cli", "codex", "--skip", "plan", CODEX_MODEL="gpt-6-sol", **stages)
    seen = {stage_of(request): request for request in model.requests}
    assert seen["implementer"].body["model"] == "gpt-6-sol" and seen["implementer"].body["reasoning"]["effort"] == "low"
    assert seen["impl_critic"].cli == "claude" and "haiku" in seen["impl_critic"].body["model"]
    assert project.landed() == ["1"]


def test_the_fallback_serves_during_a_limit_and_the_first_cli_returns_after_it(model, project):
    project.backlog(task(1))
    resets = []

    def reply(seen):
        if not resets:
            resets.append(int(time.time()) + 8)
            return Limit(resets[0])
        if stage_of(seen) == "planner":
            time.sleep(max(0, resets[0] + 0.1 - time.time()))
        return WORKING(seen)

    model.reply = reply
    project.run("--cli", "claude", "--fallback", "codex")
    calls = [(stage_of(seen), seen.cli) for seen in model.requests]
    assert calls[:3] == [("planner", "claude"), ("planner", "codex"), ("plan_critic", "claude")]
    assert project.outcomes() == ["PASS"]


def test_the_last_attempt_is_implemented_by_the_fallback_and_judged_by_the_usual_critic(model, project):
    project.backlog(task(1, files="t1.txt, app.py"))
    project.agent(implementer="echo $LOOP_ATTEMPT > app.py; echo done")
    model.reply = WORKING
    project.run("--fallback", "claude", "--skip", "plan", LOOP_MAX_ATTEMPTS=3)
    assert project.outcomes() == ["FAIL", "FAIL", "PASS"]
    assert project.calls() == ["implementer 1 1", "implementer 1 2", "impl_critic 1 3"]
