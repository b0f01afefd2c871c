"""`nightloop run` on each real CLI."""

import time

import pytest

from support import needs
from support.project import Project, task
from support.standin import SILENCE, Limit
from support.standin_stages import doing, stage_of

pytestmark = needs("codex", "gemini", "claude", "node")


@pytest.mark.parametrize("cli", ["codex", "gemini", "claude"])
def test_a_limit_exits_2_and_the_same_command_goes_on_to_land_the_task(cli, model, tmp_path):
    project = Project.create(tmp_path / "project", tmp_path / "scratch")
    project.backlog(task(1, files="pyproject.toml", verify="grep -q property pyproject.toml"))
    working = doing("echo '# @property' > pyproject.toml")
    model.reply = lambda seen: Limit(time.time() + 7200) if stage_of(seen) == "impl_critic" else working(seen)

    project.run("--cli", cli, "--no-wait", code=2, LOOP_SILENCE_TIMEOUT=SILENCE)
    assert list(map(stage_of, model.requests)) == ["planner", "plan_critic", *["implementer"] * 2, "impl_critic"]
    assert project.landed() == []

    model.requests.clear()
    model.reply = working
    project.run("--cli", cli, "--no-wait")
    assert list(map(stage_of, model.requests)) == ["impl_critic"]
    assert "+# @property" in model.requests[0].prompt
    assert project.landed() == ["1"] and project.read("pyproject.toml") == "# @property\n"
    assert project.git("status", "--porcelain") == ""
