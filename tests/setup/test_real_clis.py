"""From documents to a landed commit with each real CLI, against the loopback stand-in."""

import pytest

from support import needs
from support.project import task
from support.standin import Run


def reply(seen):
    if "You write tasks for a runner" in seen.text:
        assert "Write t1 and t2." in seen.text
        return f"The backlog:\n```markdown\nProject check: `test -f t1.txt`\n\n{task('1')}```"
    if "You have no tools" in seen.text:
        return {"verdict": "PASS", "reason": "fine"}
    return "Done." if seen.results else Run("echo 1 > t1.txt")


@pytest.mark.parametrize("cli", [pytest.param(cli, marks=needs(cli)) for cli in ("codex", "gemini", "claude")])
def test_from_docs_to_a_landed_commit(folder, model, cli):
    model.reply, folder.env = reply, {}
    folder.cli("init", "--yes", "--cli", cli)
    folder.run("--skip", "plan,review")
    assert folder.landed() == ["1"]
    assert folder.read("t1.txt") == "1\n"
    assert {seen.cli for seen in model.requests} == {cli}


@needs("codex")
def test_review(project, model):
    model.reply = lambda seen: {"verdict": "FAIL" if "+VALUE = 2" in seen.prompt else "PASS", "reason": "why"}
    project.write({"app.py": "VALUE = 2\n"})
    assert project.cli("review", "--cli", "codex", code=1).stdout == "FAIL: why\n"
