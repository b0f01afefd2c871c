import os
import shutil
import subprocess

import pytest

from nightloop.errors import UserError
from nightloop.system import machine_failures
from nightloop.system.git import Repo
from nightloop.system.workspace import differences, worktreeinclude
from nightloop.system.workspace.dependencies import SetupFailed
from support.project import Project

SETUP = 'echo ran >> "$SCRATCH/set-ups"; mkdir -p made && echo good > made/tool'


def set_ups(project):
    return len((project.scratch / "set-ups").read_text().split())


def test_set_up_runs_only_when_it_has_to(bench, project):
    project.commit({"go.mod": "one\n"})
    bench.start(setup=SETUP)
    assert bench.change("echo 2 > app.py; mkdir made/.cache; echo x > made/.cache/x") == ["app.py"]
    assert bench.start(setup=SETUP).sh("ls -A made") == "tool"
    assert set_ups(project) == 1
    bench.change("echo two > go.mod")
    assert set_ups(project) == 2
    assert bench.change("echo evil > made/tool") == []
    assert (bench.sh("cat made/tool"), set_ups(project)) == ("good", 2)


def test_a_set_up_that_did_not_end_runs_again(bench, project):
    project.write({"node_modules/a.js": "good"})
    command = 'test "$(cat node_modules/a.js)" = good && echo half > node_modules/a.js && test -e "$SCRATCH/go"'
    with pytest.raises(SetupFailed):
        bench.start(setup=command)
    (project.scratch / "go").touch()
    assert bench.start(setup=command).sh("cat node_modules/a.js") == "half"


def test_a_lock_file_that_set_up_writes_can_still_be_part_of_a_change(bench):
    assert bench.start(setup="echo 1 > uv.lock").change("echo 1 > uv.lock") == ["uv.lock"]


def test_a_salvaged_workspace_knows_what_was_provided_even_after_a_move(bench, project, tmp_path):
    bench.start(setup=SETUP).sh("echo 2 > app.py")
    bench.folder, project.root = bench.folder.rename(tmp_path / "moved"), project.root.rename(tmp_path / "also moved")
    tree = bench.open(setup=SETUP).workspace.snapshot()
    assert project.git("diff-tree", "-r", "--name-only", "HEAD", tree) == "app.py"
    bench.workspace.prepare(bench.commit)
    assert set_ups(project) == 2


def test_a_workspace_inside_the_state_folder(bench, project):
    project.write({".loop-agent/.gitignore": "*\n", ".env": "A=1", ".worktreeinclude": ".env", "node_modules/a": ""})
    (project.root / "node_modules/app").symlink_to("../app.py")
    bench.folder = project.state / "visible/w1"
    bench.start().start().change("echo 2 > app.py")
    assert bench.sh("cat .env node_modules/app && test ! -e .loop-agent") == "A=12"


def test_with_nothing_to_provide_no_process_starts(bench, project, monkeypatch):
    bench.start().change("echo 2 > app.py")
    project.commit({"app.py": "3"})
    commit = project.git("rev-parse", "HEAD")
    bench.workspace.restore(commit)
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **k: pytest.fail(f"started {a}"))
    bench.workspace.prepare(commit)


def test_only_what_the_base_built_outlasts_a_restore(bench, project):
    project.commit({"Cargo.toml": ""})
    bench.start().sh("mkdir target __pycache__ && echo base > target/a && touch __pycache__/a")
    bench.workspace.save_builds(bench.commit)
    assert bench.change("cp -p target/a old; echo evil > target/a; touch -r old target/a target/b; rm old") == []
    assert bench.sh("test ! -e __pycache__ && ls target && cat target/a") == "a\nbase"


def test_an_ignored_vendor_folder_is_provided_and_work_in_progress_is_not(bench, project):
    project.write({"vendor/a.go": "a"})
    bench.start().sh("test ! -e vendor")
    project.commit({".gitignore": "/vendor\n"})
    bench.start().sh("test -e vendor/a.go")


def test_nothing_is_written_through_a_link_that_an_agent_made(bench, project):
    project.commit({"web/index.js": ""})
    project.write({"web/node_modules/a.js": "", ".worktreeinclude": ".env", "web/.env": ""})
    decoy = project.scratch / "node_modules/decoy"
    decoy.parent.mkdir()
    decoy.touch()
    bench.start().change('rm -r web && ln -s "$SCRATCH" web')
    assert os.listdir(decoy.parent) == ["decoy"]
    assert not (project.scratch / ".env").exists()


@pytest.fixture
def submodule(bench, project, tmp_path):
    inner, outer = (Project.create(tmp_path / name, project.scratch) for name in ("inner", "outer"))
    local = ("-c", "protocol.file.allow=always", "submodule")
    for parent, child, path in ((outer, inner, "deep"), (project, outer, "libs/out er")):
        parent.git(*local, "add", "-q", str(child.root), path)
        parent.git("commit", "-qm", "submodule")
    project.git(*local, "update", "-q", "--init", "--recursive")
    return project.root / "libs/out er"


def test_submodules_are_plain_files_at_the_recorded_commit(bench, submodule):
    (submodule / "app.py").write_text("the user's edit")
    show = "cd libs/out* && cat app.py deep/app.py && test ! -e .git && test ! -e new"
    assert bench.start().sh(show) == "VALUE = 1\nVALUE = 1"
    assert bench.change("cd libs/out* && echo 2 > app.py && touch new && git init -q && rm -r deep") == []
    assert bench.sh(show) == "VALUE = 1\nVALUE = 1"
    assert bench.sh("git status --porcelain") == ""
    assert (submodule / "app.py").read_text() == "the user's edit"


def test_a_submodule_that_is_behind_names_the_fix(bench, project, submodule):
    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},libs/out er")
    project.git("commit", "-qm", "bump")
    with pytest.raises(UserError, match="git submodule update"):
        bench.start()


def test_only_listed_files_are_given(bench, project):
    project.commit({".gitignore": ".env*\ndata/\n*.key\n"})
    project.write({".env": "A=1", ".env.prod": "", "data/a/b": "", "data/c": "", "certs/dev.key": ""})
    (project.root / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf.env\r\n# why\r\ndata/a/\r\n*.key\r\n")
    assert bench.start().change("echo A=2 > .env; touch certs/new.py") == ["certs/new.py"]
    assert bench.sh("cat .env; ls .env* data/*/* certs/*").split() == [
        "A=1.env",
        "certs/dev.key",
        "certs/new.py",
        "data/a/b",
    ]
    (project.root / ".worktreeinclude").unlink()
    bench.start().sh("test ! -e .env && test ! -e data")


def test_secret_files_are_found_and_can_be_given_or_substituted(bench, project):
    project.commit({".gitignore": ".env\n.env.local\nnode_modules\n", ".env.example": "KEY=sample\n"})
    project.write({".env": "DATABASE_URL=postgres://db/prod", "a b/.env.local": "KEY=1\n# DB_HOST=x\nDB_NAME="})
    project.write({"node_modules/x/.env": ""})
    repo = Repo(project.root)
    main, local = worktreeinclude.ignored_secret_files(repo)
    assert main == worktreeinclude.SecretFile(".env", False, True, ".env.example", False)
    assert local == worktreeinclude.SecretFile("a b/.env.local", False, False, "", False)
    worktreeinclude.include_substitute(repo, main)
    worktreeinclude.include(repo, local)
    assert [(s.included, s.substituted) for s in worktreeinclude.ignored_secret_files(repo)] == [
        (False, True),
        (True, False),
    ]
    assert bench.start().sh("cat .env; head -1 'a b/.env.local'") == "KEY=sample\nKEY=1"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("cat config/local.json", "needs config/local.json"),
        ("python3 -c 'import local_settings'", "needs local_settings.py"),
        ("python3 -c 'import absent'", "`absent` is not installed"),
        ("""python3 -c 'import os; os.environ["API_KEY"]'""", "settings from .env"),
        ("absent-tool", "not on PATH"),
        ("touch /usr/decoy", "LOOP_SANDBOX_PATHS"),
        ("echo \"EROFS: read-only file system, open '/opt/tool/log'\"", "outside its workspace"),
        ("grep -q edited app.py", "uncommitted edits to app.py"),
    ],
)
def test_a_failure_gets_its_likely_cause(bench, project, command, advice):
    project.commit({".gitignore": "local*\n.env\n", "config/base.json": ""})
    project.write({"config/local.json": "", "local_settings.py": "", ".env": "API_KEY=1", "app.py": "edited"})
    output = bench.start().workspace.shell(command, 60).stdout
    assert advice in machine_failures.likely_cause(output, bench.repo)


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("core.hooksPath", ".husky/_", ".husky/_"),
        ("remote.a.promisor", "true", "partial"),
        ("core.sparseCheckout", "1", "sparse"),
    ],
)
def test_what_a_workspace_cannot_imitate_is_reported(project, setting, value, words):
    assert not differences.of(Repo(project.root))
    project.git("config", setting, value)
    assert words in differences.of(Repo(project.root))[0]


def test_filters_work_and_cannot_run_an_agents_code_unconfined(bench, project, home):
    project.git("config", "filter.case.clean", "sh tools/clean.sh %f 100%%")
    project.git("config", "filter.case.smudge", "tr A-Z a-z")
    clean = 'test -f "$1" && test "$2" = 100% && tr a-z A-Z\n'
    project.commit({".gitattributes": "*.txt filter=case\n", "tools/clean.sh": clean, "it's.txt": "one\n"})
    assert bench.start().sh("cat it*.txt") == "one"
    bench.change("echo 'touch ~/decoy' >> tools/clean.sh; echo true >> tools/clean.sh; echo two > it*.txt")
    assert project.git("show", f"{bench.commit}:it's.txt") == "TWO"
    assert not (home / "decoy").exists()


def test_a_deleted_workspace_is_provided_again(bench, project):
    project.write({"node_modules/a.js": "a"})
    shutil.rmtree(bench.start().root)
    bench.workspace.prepare(bench.commit)
    assert bench.sh("cat node_modules/a.js") == "a"


def test_files_hidden_in_a_nested_git_folder_do_not_reach_verify(bench, project):
    project.commit({"src/a.py": ""})
    assert bench.start().change("mkdir src/.git && touch src/.git/helper.py src/b.py") == ["src/b.py"]
    bench.sh("test ! -e src/.git")
