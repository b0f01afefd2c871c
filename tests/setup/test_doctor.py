import re

from providers.test_sign_in import chatgpt as chatgpt

from support import needs
from support.planning import on_disk
from support.project import task


def lines(result, level):
    return dict(re.findall(rf"^{level} +(\w+) +(.*)", result.stdout, re.M))


def test_a_sound_project_with_its_settings_and_no_secret(project):
    project.backlog(task("1"))
    check = "API_KEY=hush MY_PASSWD=hush DB=pg://me:hush@decoy test -f app.py"
    secrets = f"LOOP_NOTIFY_URLS=json://decoy/hush\nLOOP_CHECK='{check}'\n"
    project.write({".loop-agent/config.env": f"LOOP_JOBS=2\n{secrets}"})
    before = on_disk(project.root)
    result = project.cli("doctor", "--cli", "command", LOOP_MAX_ATTEMPTS=3)
    assert set(lines(result, "ok")) == {"settings", "git", "sandbox", "command", "backlog", "workspace"}
    for row in ("JOBS=2 +config.env", "MAX_ATTEMPTS=3 +environment", "CLI=command +flag", "WAIT=0 +default"):
        assert re.search(f"LOOP_{row}", result.stdout)
    assert "hush" not in result.stdout
    assert on_disk(project.root) == before
    assert not project.calls()


def test_it_goes_on_after_each_problem(project, no_sandbox):
    project.backlog(task("1", depends="Task 5"))
    project.write({".loop-agent/config.env": "LOOP_JOBS=many\n"})
    result = project.cli("doctor", code=1, PATH=no_sandbox, LOOP_AGENT_COMMAND="", LOOP_REQUIRE_BRANCH_PREFIX="loop/")
    problems = lines(result, "problem")
    assert "line 1" in problems["settings"]
    assert "git switch -c loop/work" in problems["git"]
    assert "LOOP_RISK_MODE" in problems["sandbox"]
    assert "Set LOOP_AGENT_COMMAND" in problems["command"]
    assert "unknown Task 5" in result.stdout


def test_the_rehearsal_names_the_cause(project):
    project.write({"data.csv": "1\n"})
    assert (
        "it needs data.csv, which is not committed" in project.cli("doctor", code=1, LOOP_CHECK="cat data.csv").stdout
    )
    assert "`no-such-tool` is not installed" in project.cli("doctor", code=1, LOOP_SETUP="no-such-tool").stdout
    assert not project.state.exists()


@needs("codex")
def test_outside_a_repository_with_the_real_codex(folder, model):
    result = folder.cli("doctor", "--cli", "codex", code=1)
    assert set(lines(result, "problem")) == {"git", "backlog"}
    assert "model provider `standin`" in lines(result, "ok")["codex"]
    assert "AGENTS.md" in lines(result, "note")["codex"]
    assert [path.name for path in folder.root.iterdir()] == ["SPEC.md"]
    assert not model.requests


@needs("codex")
def test_a_subscription_its_quota_and_a_lost_sign_in(project, chatgpt, model, home):
    project.backlog(task("1"))
    window = {"used_percent": 42, "limit_window_seconds": 18000, "reset_after_seconds": 60, "reset_at": 1900000000}
    limit = {"allowed": True, "limit_reached": False, "primary_window": window}
    model.pages["/usage"] = {"plan_type": "plus", "rate_limit": limit}
    said = project.cli("doctor", LOOP_IMPL_CRITIC_CLI="codex").stdout
    assert "ChatGPT subscription" in said
    assert "58% of the quota is left. It resets at Sun 17 Mar" in said
    (home / ".codex/auth.json").unlink()
    assert "not signed in" in lines(project.cli("doctor", code=1, LOOP_FALLBACK="codex"), "problem")["codex"]
    assert not model.requests
