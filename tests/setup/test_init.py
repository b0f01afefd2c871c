"""`init --yes`: what it does to the repository."""

import pytest

from support import nightloop
from support.planning import TWO_TASKS, on_disk, prompt, set_up
from support.project import task

TOKEN = "ghp_" + "a1B2" * 9


def init(project, *arguments, **more):
    return project.cli("init", "--yes", *arguments, **more)


def committed(project):
    return set(project.git("show", "--name-only", "--format=").splitlines())


def test_the_next_command_names_a_project_that_is_elsewhere(project):
    said = nightloop("init", "--yes", "--backlog-source", "user", "--project", project.root, env=project.env).stdout
    assert f"Then: nightloop --project {project.root} run -i 30" in said


def test_from_docs_alone_to_landed_commits(folder):
    folder.write({".env": "KEY=decoy\n"})
    extras = "Project check: `test -f t1.txt`\nIgnore: `out/`, `!.env`, `*`, `t2.txt`\n"
    set_up(folder, f"Here it is.\n\n{extras}\n```markdown\n# Backlog\n{TWO_TASKS}```\nGood luck!")
    assert "run -i 30" in init(folder, "--branch-prefix", "loop/").stdout
    assert folder.git("ls-files").split() == [".gitignore", "SPEC.md"]
    assert folder.git("status", "--porcelain", "--branch") == "## loop/work"
    assert folder.read(".gitignore") == "/.env\nout/\n"
    assert folder.read(".loop-agent/backlog.md") == f"# Backlog\n\n{TWO_TASKS}"
    assert "LOOP_CHECK='test -f t1.txt'" in folder.read(".loop-agent/config.env")
    assert "Write t1 and t2." in prompt(folder, "setup_agent")
    del folder.env["LOOP_CLI"], folder.env["LOOP_AGENT_COMMAND"]
    folder.run()
    assert folder.landed() == ["1", "2"]


def test_its_commit_leaves_the_users_work_and_secrets_out(project):
    mess = project.make_mess()
    project.write({"docs/plan.md": "Write t1.\n", "docs/design.md": f"Use {TOKEN}\n", "README.md": "Half a thought"})
    project.write({"notes.md": "Private.\n"})
    set_up(project)
    result = init(project)
    assert committed(project) == {".gitignore", "docs/plan.md"}
    assert "will not see your uncommitted changes" in result.stdout
    assert project.mess() == mess
    project.state.joinpath("backlog.md").unlink()
    assert "docs/design.md is not committed" in init(project, "--doc", "docs/design.md", code=1).stderr
    assert TOKEN not in project.git("log", "-p")


def test_a_document_with_a_secret_is_left_out_and_the_rest_is_planned(folder):
    folder.write({"design.md": f"Use {TOKEN}\n"})
    set_up(folder)
    assert "Left out, since they look secret or are over 5 MB: design.md" in init(folder).stdout
    assert TOKEN not in folder.git("log", "-p") + prompt(folder, "setup_agent")


def test_a_first_commit_takes_the_code_after_ignoring(folder):
    junk = ("node_modules/a/index.js", "__pycache__/a.pyc", ".env.local", "id_rsa", "credentials.json", ".idea/x")
    junk += ("server.key", "app.py~")
    folder.write(dict.fromkeys((*junk, "app.py", "package.json", ".env.example", "staged.py"), "{}"))
    folder.git("init", "-q")
    folder.git("add", "staged.py")
    init(folder, "--backlog-source", "user")
    assert committed(folder) == {".gitignore", "SPEC.md", "app.py", "package.json", ".env.example"}
    assert folder.git("diff", "--cached", "--name-only") == "staged.py"


def test_it_ignores_only_what_the_projects_own_languages_need(project):
    tracked = ("package.json", "dist/index.js", "test/key.pem", "vendor/lib/Cargo.toml", ".env.test")
    project.commit(dict.fromkeys(tracked, "{}"))
    project.write({".env.local": "A=1\n"})
    init(project, "--backlog-source", "user")
    assert project.read(".gitignore").split() == ["__pycache__/", "node_modules/", "/coverage/", "/.env.local"]
    assert project.git("ls-files", "--cached", "--ignored", "--exclude-standard") == ""


def test_again_it_keeps_the_backlog_and_the_settings(project):
    project.backlog(task("1", mark="x"), task("2"))
    project.write({".loop-agent/config.env": "# mine\nLOOP_JOBS=2\nLOOP_CHECK=true\n"})
    backlog = project.read(".loop-agent/backlog.md")
    init(project)
    before = on_disk(project.root)
    init(project, "--backlog-source", "generated")
    assert on_disk(project.root) == before
    assert project.read(".loop-agent/backlog.md") == backlog
    assert project.read(".loop-agent/config.env").startswith("# mine\nLOOP_JOBS=2\nLOOP_CHECK=true\n")
    assert not project.calls()


def test_it_refuses_the_home_directory_and_a_missing_terminal(home, project):
    assert "home directory" in nightloop("init", "--yes", cwd=home, code=1).stderr
    assert "--yes" in project.cli("init", code=64).stderr
    assert not (home / ".git").exists()
    assert not project.state.exists()


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--branch-prefix", "a b"], "No branch name"), (["--backlog-source", "nowhere.md"], "is no file")],
)
def test_a_bad_flag_saves_nothing(project, flags, said):
    assert said in init(project, *flags, code=1).stderr
    assert not project.state.exists()


def test_yes_never_switches_the_sandbox_off(folder, no_sandbox):
    assert "LOOP_RISK_MODE=unattended" in init(folder, code=1, PATH=no_sandbox).stderr
    assert "RISK" not in folder.read(".loop-agent/config.env")
    assert not folder.calls()


def test_yes_withholds_env_files_and_the_rehearsal_names_them(project):
    project.write({".env": "DATABASE_URL=postgres://decoy/db\n"})
    said = init(project, "--backlog-source", "user", "--check", "cat .env").stdout
    assert "rollback cannot undo writes there" in said
    assert "Likely cause: it needs .env" in said
    assert "LOOP_JOBS=1" in project.read(".loop-agent/config.env")
    assert not (project.root / ".worktreeinclude").exists()


def test_a_commit_that_cannot_be_signed_stages_nothing(project):
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", "false")
    assert "make the commit yourself" in init(project, code=1).stderr
    assert project.git("status", "--porcelain") == "?? .gitignore"


def test_a_project_in_a_subfolder(project):
    project.write({"api/SPEC.md": "Write t1.\n", "api/.env": "", "other.md": "Not ours.\n"})
    set_up(project)
    init(project, "--project", "api")
    assert committed(project) == {"api/.gitignore", "api/SPEC.md"}
    assert "Write t1." in prompt(project, "setup_critic")


@pytest.mark.parametrize(
    ("files", "added"),
    [
        (["a/package.json", "a/b/package.json", "c/Cargo.toml"], "node_modules/ /a/dist/ /a/coverage/ /c/target/"),
        (["testdata/package.json", "tests/fixtures/Cargo.toml", "tsconfig.package.json", "dev-setup.py"], ""),
    ],
)
def test_ignore_patterns_follow_the_projects_own_manifests(project, files, added):
    project.commit(dict.fromkeys(files, "{}"))
    project.backlog(task("1"))
    project.cli("init", "--yes", "--check", "true", LOOP_SETUP="true")
    assert project.read(".gitignore").split() == ["__pycache__/", *added.split()]
