"""What a night may read outside its workspace, and who can grant that."""

import json
import re
from pathlib import Path

import pytest

from support import program, put
from support.project import task


def test_the_checkouts_ignored_files_and_other_projects_are_hidden(project, home, tmp_path, each_machine):
    project.commit({".gitignore": "local/\n*~\n"})
    project.git("remote", "add", "origin", "https://me:decoy-password@forge.test/a.git")
    project.write({"local/deep/notes": "decoy\n", ".env~": "decoy\n"})
    put({tmp_path / "other/main.py": "decoy\n", home / "code/other/.env": "decoy\n"})
    project.backlog(task(1))
    project.night(
        "{ git remote get-url origin; grep -rh 'deco[y]' . ~ ../other /run/nightloop; } > /tmp/a; cp /tmp/a t1.txt"
    )
    assert project.read("t1.txt") == "https://forge.test/a.git\n"


def test_a_folder_that_the_manifest_depends_on_is_readable_less_its_secrets(project, tmp_path):
    kit = {"package.json": '{"dependencies": {"deep": "file:../deep"}}', "index.js": "kit\n", ".env": "A=decoy\n"}
    put({tmp_path / "my kit" / name: text for name, text in kit.items()})
    put({tmp_path / "deep/package.json": "{}", tmp_path / "deep/index.js": "deep\n", tmp_path / "papers/a": "decoy\n"})
    project.commit({"package.json": json.dumps({"peerDependencies": {"kit": "file:../my kit", "a": "../papers"}})})
    project.backlog(task(1))
    project.night("cat ../my*kit/index.js ../my*kit/.env ../deep/index.js ../papers/a > t1.txt; touch ../deep/new")
    assert project.read("t1.txt") == "kit\ndeep\n" and not (tmp_path / "deep/new").exists()


def test_nothing_that_a_model_writes_in_the_night_grants_a_path(project, tmp_path):
    put({tmp_path / "other/package.json": "{}", tmp_path / "other/index.js": "decoy\n"})
    project.commit({"package.json": "{}"})
    project.backlog(task(1, files="package.json", verify="true"), task(2, depends="Task 1"))
    manifest = json.dumps({"peerDependencies": {"other": "file:../other"}})
    project.night(f"[ $LOOP_TASK_ID = 1 ] && echo '{manifest}' > package.json || cat ../other/index.js > t2.txt")
    assert project.landed() == ["1", "2"] and project.read("t2.txt") == ""


def test_a_verify_command_may_read_what_it_names_but_never_home_or_a_credential(project, home):
    put({home / "my data/a": "data\n", home / ".ssh/known": "decoy\n", home / "notes": "decoy\n"})
    program(home / "tools/check", "true")
    names = f"'{home}/my data' ~ ~/.local $HOME/.ssh/known"
    project.backlog(task(1, verify=f"~/tools/check {names} && grep -q data t1.txt"))
    project.night("cat ~/my*/a ~/.ssh/known ~/notes > t1.txt")
    assert project.read("t1.txt") == "data\n"


@pytest.mark.parametrize("name", ["fixtures/a.csv", "my fixtures/a.csv"])
def test_a_failure_on_a_hidden_path_gives_the_line_that_opens_it(project, home, name):
    put({home / name: "data\n"})
    project.commit({"check.py": f"import os\nopen(os.path.expanduser('~/{name}'))\n"})
    project.backlog(task(1))
    said = project.night("touch t1.txt", code=1, LOOP_CHECK="python3 check.py")
    project.write({".loop-agent/config.env": re.search("LOOP_SANDBOX_READ=.*", said)[0]})
    project.night("touch t1.txt", LOOP_CHECK="python3 check.py")
    assert project.landed() == ["1"]


def test_a_tasks_reason_names_the_hidden_path(project, home):
    put({home / "data": ""})
    project.commit({"check.sh": "cat ~/data\n"})
    project.backlog(task(1, verify="sh check.sh"))
    project.night("touch t1.txt", code=1)
    assert f"LOOP_SANDBOX_READ={home}/data" in project.events("decision")[0]["reason"]


@pytest.mark.parametrize("path", ["~", "~/.local/"])
def test_the_whole_home_folder_cannot_be_granted(project, path):
    project.backlog(task(1))
    assert "List the paths in it" in project.night("true", code=1, LOOP_SANDBOX_READ=path)


@pytest.mark.parametrize("mode", ["safe", "unattended"])
def test_an_ignored_folder_of_the_checkout_can_be_granted(project, mode):
    project.commit({".gitignore": "data/\nout/\n"})
    project.write({"data/a": "data\n", "out/old": ""})
    project.backlog(task(1, verify=f"test -f '{project.root}/data/a' && grep data t1.txt"))
    script = f"cat '{project.root}/data/a' > t1.txt; touch '{project.root}/out/new'"
    project.night(script, LOOP_SANDBOX_READ="data", LOOP_SANDBOX_PATHS=f"out:{project.scratch}", LOOP_RISK_MODE=mode)
    assert project.landed() == ["1"] and (project.root / "out/new").exists()


def test_an_agent_script_in_the_checkout_still_runs(project):
    script = project.state / "agent.sh"
    program(script, '. "$SCRATCH/agent.sh"')
    project.backlog(task(1))
    project.run(LOOP_AGENT_COMMAND=f"'{script}'")
    assert project.landed() == ["1"]


def test_packages_that_the_user_has_linked_in_are_readable_and_other_editable_ones_are_not(project, home, tmp_path):
    put({tmp_path / name: "" for name in ("kit/kit.py", "other/other.py", "linked/package.json")})
    packages = Path(project.user("python3 -m site --user-site"))
    put({packages / f"__editable__.{name}.pth": f"{tmp_path / name}\n" for name in ("kit", "other")})
    project.commit({"app.py": "import kit\n", ".gitignore": "node_modules\n"})
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/linked").symlink_to("../../linked")
    works = "python3 app.py && test -f node_modules/linked/package.json"
    project.backlog(task(1, verify=works), task(2, verify="python3 -c 'import other'"))
    said = project.night("touch t$LOOP_TASK_ID.txt", code=1)
    assert project.landed() == ["1"] and f"LOOP_SANDBOX_READ={tmp_path}/other" in said
