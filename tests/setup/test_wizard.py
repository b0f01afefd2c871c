"""The questions, on a real pseudo-terminal."""

from support import needs
from support.planning import TWO_TASKS, drafts, prompt, set_up
from support.project import task, verdict


def test_enter_at_every_question(folder, terminal):
    set_up(folder)
    with terminal(folder, "init") as child:
        for question in ("Agent CLI", "Branch to work on", "Backlog source"):
            child.reply(question)
        assert "SPEC.md" in child.reply("Accept / change / reject")
        assert "verify  test -f t2.txt" in child.reply("Accept / edit / reject")
    assert folder.read(".loop-agent/backlog.md").endswith(TWO_TASKS)
    assert folder.git("status", "--porcelain", "--branch") == "## main"


def test_a_rejected_summary_leaves_no_repository(folder, terminal):
    with terminal(folder, "init", "--cli=command", "--here", "--backlog-source=user", code=1) as child:
        child.reply("Accept / change / reject", "n")
    assert not (folder.root / ".git").exists()


def test_all_beyond_the_questions_is_on_one_summary(project, terminal):
    project.commit({"app.py": "SHOP_TOKEN\n"})
    project.write({".env": "MODE=decoy\n"})
    main = project.git("rev-parse", "main")
    set_up(project, "Project check: `ls` (tests)\nProject check: `pwd` (lint)")
    with terminal(project, "init", "--cli=command", "--backlog-source=user", SHOP_TOKEN="decoy") as child:
        child.reply("Branch to work on")
        child.expect_exact("The rest of the set-up")
        assert project.git("status", "--porcelain", "--branch") == "## main\n?? .env"
        shown = child.reply("Accept / change / reject")
    assert all(it in shown for it in ("loop/work", ".gitignore", ".env", "ls (passes)", "pwd", "SHOP_TOKEN"))
    assert project.git("status", "--porcelain", "--branch") == "## loop/work"
    assert project.git("rev-parse", "main") == main
    saved = set(project.read(".loop-agent/config.env").split())
    assert {"LOOP_CHECK=ls", "LOOP_CHECK_LINT=pwd", "LOOP_WITHHOLD_ENV=SHOP_TOKEN"} <= saved


@needs("codex")
def test_own_answers(project, terminal, model, home):
    config = home / ".codex/config.toml"
    config.write_text('model = "my-own"\n' + config.read_text())
    (home / ".codex/AGENTS.md").write_text("Be brief.")
    project.commit({"Makefile": "test:\n\tfalse\n"})
    project.env = {}
    with terminal(project, "init", "--no-agent") as child:
        child.reply("Agent CLI", "9")
        child.reply("Agent CLI", "1")
        assert "1. my-own" in child.reply("Model", "another-model")
        child.reply("Branch to work on", "night/")
        child.reply("Backlog source", "user")
        assert "make test (fails here)" in child.reply("Accept / change / reject", "change")
        child.reply("Commit .gitignore?", "n")
        assert "make test" in child.reply("Project check")
        assert "in a workspace" in child.reply("Go on", "n")
        child.reply("Project check", "true")
        child.expect_exact("AGENTS.md reaches every stage")
    assert set(project.read(".loop-agent/config.env").split()) == {
        *("LOOP_CLI=codex", "CODEX_MODEL=another-model", "LOOP_REQUIRE_BRANCH_PREFIX=night/"),
        *("LOOP_BACKLOG_SOURCE=user", "LOOP_CHECK='true'", "LOOP_PROPOSALS=apply"),
    }
    assert project.git("status", "--porcelain", "--branch") == "## night/work\n?? .gitignore"
    assert not model.requests


def test_reject_then_edit(project, terminal):
    set_up(project, task("1"), critic=[verdict("FAIL", "too vague")])
    with terminal(project, "add", "Write t1", code=1) as child:
        assert "too vague" in child.reply("Accept / edit / reject", "r")
    assert "Task 1: Write t1" in drafts(project)
    assert not (project.state / "backlog.md").exists()
    set_up(project, task("1"))
    editor = project.scratch / "editor"
    editor.write_text(
        'if grep -q sudo "$1"; then a=sudo b=env; else a=test b="sudo test"; fi\nsed -i.old "s/$a/$b/" "$1"'
    )
    with terminal(project, "add", "Write t1", EDITOR=f"sh {editor}") as child:
        child.reply("Accept / edit / reject", "e")
        assert "uses sudo" in child.reply("Edit / reject")
        child.reply("Accept / edit / reject", "a")
    assert "The owner rejected" in prompt(project, "setup_agent", 4)
    assert "`env test -f t1.txt`" in project.read(".loop-agent/backlog.md")


def test_env_files_and_a_sandbox_that_cannot_start(project, terminal, no_sandbox):
    project.commit({".env.example": "MODE=sample\n"})
    project.write({".env": "DATABASE_URL=postgres://decoy/db\n", "api/.env.local": "MODE=local\n"})
    flags = ["--cli=command", "--branch-prefix=", "--backlog-source=user"]
    flags += ["--check=grep sample .env && grep local api/.env.local"]
    with terminal(project, "init", *flags, code=1, PATH=no_sandbox) as child:
        child.reply("Run without a sandbox")
    assert "RISK" not in project.read(".loop-agent/config.env")
    with terminal(project, "init", *flags, PATH=no_sandbox) as child:
        assert "no user namespaces" in child.reply("Run without a sandbox", "y")
        child.reply("Accept / change / reject", "change")
        child.reply("Commit .gitignore?")
        assert "rollback cannot undo" in child.reply("get for .env?", "substitute")
        child.reply("get for api/.env.local?", "include")
        child.reply("Commit .worktreeinclude?")
        child.expect_exact("passes in a workspace")
    assert {"LOOP_RISK_MODE=unattended", "LOOP_JOBS=1"} <= set(project.read(".loop-agent/config.env").split())


def test_a_task_file_is_offered_and_its_commands_are_shown(project, terminal):
    plan = "# Plan\n\n## Validation Commands\n- `make lint`\n\n### Task 1: Write t1\n- [ ] write it\n"
    project.commit({"docs/plans/first.md": plan})
    set_up(project, task("1"))
    with terminal(project, "init", "--cli=command", "--branch-prefix=", "--check=") as child:
        assert "1. docs/plans/first.md" in child.reply("Backlog source")
        child.reply("Accept / change / reject")
        assert "make lint" in child.reply("Run them", "n")
        child.reply("Accept / edit / reject")
    backlog = project.read(".loop-agent/backlog.md")
    assert "`test -f t1.txt`" in backlog
    assert "Verify: `make lint`" not in backlog


def test_ctrl_c_exits_130(project, terminal):
    with terminal(project, "init", code=130) as child:
        child.expect_exact("Agent CLI")
        child.sendintr()
    assert not project.state.exists()
