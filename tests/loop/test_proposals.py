"""LOOP_PROPOSALS: what the runner decides by itself, and what always waits for the owner."""

import os

import pytest

from nightloop.attempt.reserved_paths import ReservedPaths
from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.workspace.config import WorkspaceConfig
from support.project import DEFAULTS, PASS, task, verdict

WRITE = DEFAULTS["implementer"]
WRITE_BOTH = f"echo 'VALUE = 2' > app.py; {WRITE}"
PARTS = [{"title": f"Part {n}", "files": [f"t1.{n}.txt"], "verify": f"test -f t1.{n}.txt"} for n in (1, 2)]


def at_first(script):
    """A critic that says this once, and then approves."""
    return f'if mkdir "$SCRATCH/said-$LOOP_STAGE" 2>&-; then\n{script}\nelse {PASS}; fi'


def stages(project):
    return [call.split()[0] for call in project.calls()]


@pytest.fixture
def night(project):
    project.env["LOOP_PROPOSALS"] = "apply"
    project.backlog(task("1"))
    return project


def test_the_plan_critics_paths_are_added_and_the_same_attempt_goes_on(night):
    night.agent(plan_critic=verdict("SCOPE_EXPAND", "the caller", files=["./app.py"]), implementer=WRITE_BOTH)
    night.run()
    assert night.outcomes() == ["PASS"] and len(night.calls()) == 4 and night.read("app.py") == "VALUE = 2\n"
    assert "`t1.txt`, `app.py`" in night.read(".loop-agent/backlog_archive.md")
    for view in (["status"], ["report"], ["report", "--pr"], ["show", "1"], ["status", "--json"]):
        assert "added to its Files: app.py. the caller" in night.cli(*view).stdout


def test_the_critics_paths_are_added_and_the_implementer_goes_on_from_its_edits(night):
    more = f"if test -f t1.txt; then echo 'VALUE = 2' > app.py; else {WRITE}; fi; echo done"
    night.agent(impl_critic=at_first(verdict("SCOPE_EXPAND", "mend the caller", files=["app.py"])), implementer=more)
    night.run()
    assert stages(night) == ["planner", "plan_critic", *["implementer", "impl_critic"] * 2]
    assert night.outcomes() == ["PASS"] and night.git("show", "--name-only", "--format=") == "app.py\nt1.txt"
    assert "mend the caller" in night.prompt("implementer")


def test_a_path_outside_files_lands_when_the_approval_lists_it(night):
    night.agent(
        implementer=f"{WRITE_BOTH}; echo 'NOTE: SECRET-WHY'", impl_critic=verdict("PASS", files=["app.py", "x"])
    )
    night.run()
    assert night.outcomes() == ["PASS"] and len(night.calls()) == 4
    assert night.events("applied")[0]["paths"] == ["app.py"]
    assert "outside the task's Files" in night.prompt("impl_critic") and "SECRET-WHY" not in night.prompt("impl_critic")


@pytest.mark.parametrize(("files", "flags"), [([], []), (["**", "."], []), (["app.py"], ["--skip", "review"])], ids=str)
def test_an_approval_that_does_not_name_the_path_widens_nothing(night, files, flags):
    night.agent(implementer=WRITE_BOTH, impl_critic=verdict("PASS", files=files))
    night.run(*flags, code=1)
    assert night.outcomes() == ["FAIL", "SCOPE_EXPAND"] and not night.events("applied")


@pytest.mark.parametrize(
    "files", [[".github/"], ["app.py", "Makefile"], ["**"], [f"m/{n}" for n in range(11)]], ids=str
)
def test_a_proposal_that_is_the_owners_waits_whole(night, files):
    night.agent(plan_critic=verdict("SCOPE_EXPAND", files=files))
    night.run(code=1)
    assert "Only you can add" in night.tasks()["1"]["reason"] and not night.calls("implementer")
    assert "  - Files: t1.txt\n" in night.read(".loop-agent/backlog.md")


def test_a_reserved_path_does_not_get_in_through_an_added_folder_or_an_approval(night):
    writes = f"mkdir -p tests; echo x > tests/conftest.py; echo x > tests/test_a.py; {WRITE}"
    night.agent(
        plan_critic=verdict("SCOPE_EXPAND", files=["tests/"]),
        implementer=writes,
        impl_critic=verdict("PASS", files=["tests/conftest.py"]),
    )
    night.run(code=1)
    assert night.outcomes() == ["FAIL", "SCOPE_EXPAND"]
    night.cli("accept", "1")
    night.run()
    assert len(night.calls("implementer")) == 2 and night.read("tests/conftest.py") == "x\n"


def test_a_critic_cannot_widen_for_ever(night):
    endless = """echo '{"verdict": "SCOPE_EXPAND", "reason": "more", "files": ["'$(wc -l < "$SCRATCH/calls")'.py"]}'"""
    night.agent(impl_critic=endless)
    night.run(code=1)
    assert night.outcomes() == ["SCOPE_EXPAND"] and len(night.events("applied")) == 3


def test_a_split_runs_that_night_and_dependants_wait_for_every_part(night):
    night.backlog(task("1", files="t1*.txt", verify="test -f t1.2.txt"), task("2", depends="Task 1"))
    night.agent(plan_critic=at_first(verdict("SPLIT_TASK", "two things", tasks=PARTS)))
    night.run(LOOP_NOTIFY_COMMAND='cat >> "$SCRATCH/notified"; env >> "$SCRATCH/notified"')
    assert night.landed() == ["1.1", "1.2", "2"] and "needs you" not in (night.scratch / "notified").read_text()
    for view in (["status"], ["report"], ["report", "--pr"]):
        assert "split into 1.1, 1.2" in night.cli(*view).stdout


def test_a_part_is_not_split_again(night):
    night.agent(plan_critic=verdict("SPLIT_TASK", tasks=PARTS))
    night.run(code=1)
    assert {id: it["state"] for id, it in night.tasks().items()} == {"1.1": "blocked", "1.2": "pending"}


@pytest.mark.parametrize(
    "flaw", [{"files": ["CLAUDE.md"]}, {"verify": "sh DECOY/run.sh"}, {"verify": "two\nlines"}], ids=str
)
def test_a_split_that_reaches_too_far_or_fails_lint_waits(night, tmp_path, flaw):
    (tmp_path / "decoy").mkdir()
    (tmp_path / "decoy/run.sh").write_text("true\n")
    flaw = {key: it.replace("DECOY", str(tmp_path / "decoy")) if key == "verify" else it for key, it in flaw.items()}
    night.agent(plan_critic=verdict("SPLIT_TASK", tasks=[PARTS[0] | flaw, PARTS[1]]))
    night.run(code=1)
    assert list(night.tasks()) == ["1"] and not night.events("applied")


def test_without_the_setting_a_proposal_waits_and_accept_keeps_the_plan(project):
    project.backlog(task("1"))
    project.agent(plan_critic=verdict("SCOPE_EXPAND", files=["app.py"]), implementer=WRITE_BOTH)
    project.run(code=1)
    project.cli("accept", "1")
    project.run()
    assert stages(project) == ["planner", "plan_critic", "implementer", "impl_critic"]
    assert "Write the file." in project.prompt("implementer", attempt=2)


def test_notes_reach_the_owner_and_no_critic(project):
    project.backlog(task("1"))
    project.agent(
        planner="echo plan; echo 'NOTE: I took UTC.'", implementer=f"{WRITE}; echo '**NOTE:** Is it untried?'"
    )
    project.run()
    for view in (["status"], ["report"], ["report", "--pr"], ["show", "1"]):
        assert all(note in project.cli(*view).stdout for note in ("I took UTC.", "Is it untried?"))
    assert "UTC" in project.prompt("implementer")
    assert "UTC" not in project.prompt("plan_critic") + project.prompt("impl_critic")


def test_which_paths_are_reserved(project):
    ordinary = ["app.py", "docs/api.md", "tests/test_app.py", "tests/data.json", "src/config.py", ".gitignore"]
    ordinary += ["scripts/release_notes.py", "tests/test_cli.sh", "config.yaml"]
    followed = {
        "gate": "cd web && sh inner.sh; python3 app.py\n",
        "web/inner.sh": "pytest -c qa/custom.ini tests/test_app.py\n",
        "qa/custom.ini": "",
        "Makefile": "test:\n\t@python3 -m tools.suite\n",
        "tools/suite.py": "",
        "prove.py": "",
        "scripts/before_commit.sh": "",
        "AGENTS.md": "Follow @docs/style.md.\n",
        "docs/style.md": "",
    }
    by_name = [".github/workflows/new.yml", "Jenkinsfile", ".husky/pre-push", "sub/claude.md", ".codex/config.toml"]
    by_name += ["tests/conftest.py", "web/package.json", "vitest.config.ts", "mypy.ini", ".env", "../other", "/etc/x"]
    project.commit(dict.fromkeys(ordinary, "") | followed)
    project.hook("pre-commit", "sh scripts/before_commit.sh")
    config = WorkspaceConfig(Repo(project.root), "main", Sandbox(confined=False), os.environ, "", 1, ["bash ./gate"])
    reserved = ReservedPaths(config, "HEAD", ["python3 prove.py", "grep x docs/api.md && sh tests/test_cli.sh"])
    assert [path for path in (*ordinary, *followed, *by_name) if path in reserved] == [*followed, *by_name]
