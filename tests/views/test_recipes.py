"""Runs the commands that docs/automation.md gives."""

import configparser
import os
import plistlib
import re
import shlex
import subprocess

import pytest
from ruamel.yaml import YAML

from support import NIGHTLOOP, ROOT, needs
from support.github import TOKEN, GitHub
from support.project import Project, task

PAGE = (ROOT / "docs/automation.md").read_text()


def recipe(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def install(home, name, script):
    path = home / ".local/bin" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return f"{path.parent}:{os.environ['PATH']}"


@pytest.fixture
def project(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install(home, "nightloop", f'exec {shlex.join(NIGHTLOOP)} "$@"'))
    project = Project.create(home / "project", tmp_path / "scratch")
    project.backlog(task("1"))
    return project


def test_cron(project, home):
    command = recipe("crontab").split(maxsplit=5)[5]
    assert "%" not in command  # which cron reads as a newline
    subprocess.run(["/bin/sh", "-c", command], env={"HOME": home, "PATH": "/usr/bin:/bin", **project.env}, check=True)
    assert project.landed() == ["1"] and "All tasks are done" in (home / "nightloop.log").read_text()


def test_systemd(project, home):
    unit = configparser.ConfigParser()
    unit.read_string(recipe("ini").replace("%h", str(home)))
    service = unit["Service"]
    env = {"HOME": home, **dict([service["Environment"].split("=", 1)]), **project.env}
    subprocess.run(shlex.split(service["ExecStart"]), cwd=service["WorkingDirectory"], env=env, check=True)
    assert project.landed() == ["1"]


def test_launchd(project, home):
    argv = plistlib.loads(recipe("xml").encode())["ProgramArguments"]
    subprocess.run(argv, env={"HOME": home, "PATH": "/usr/bin:/bin", **project.env}, check=True)
    assert project.landed() == ["1"]


@needs("gh")
def test_ci(project, home):
    project.commit({"backlog.md": task("1") + task("2", mark="!")})
    env = {"GITHUB_RUN_ID": "7", "GITHUB_REF_NAME": "main", "GITHUB_STEP_SUMMARY": home / "summary"}
    env |= {"GITHUB_SHA": project.git("rev-parse", "HEAD"), **os.environ, **project.env}
    workflow = YAML(typ="safe").load(recipe("yaml").replace("${{ github.token }}", TOKEN))
    with GitHub(home / "github") as github:
        github.add_remote(project)
        env |= github.environment()
        codes = [
            subprocess.run(["bash", "-ec", step["run"]], cwd=project.root, env=env | step["env"]).returncode
            for step in workflow["jobs"]["night"]["steps"][2:]
        ]
    assert codes == [1, 0] and project.landed("origin/night/7") == ["1"]
    assert "**Write t1**" in github.pulls[0]["body"] and "Needs you" in (home / "summary").read_text()
    assert "[ ] Task 1" not in project.git("show", "origin/night/7:backlog.md")


def test_bash_completes_commands_options_and_ids(project):
    script = re.search(r"`(eval .*bash.*?)`", PAGE)[1]
    for words in ("rew", "retry --n", "retry ''"):
        script += f"; COMP_WORDS=(nightloop {words}) COMP_CWORD={len(words.split())}; _nightloop_completion nightloop"
    result = subprocess.run(["bash", "-c", script + '; echo "${COMPREPLY[@]}"'], cwd=project.root, capture_output=True)
    assert result.stdout.split() == [b"reward", b"--note", b"1"], result.stderr
