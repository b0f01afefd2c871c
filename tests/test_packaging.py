"""The ways in: `loop.sh` in a fresh clone, and `nightloop` installed from a wheel or a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.planning import prompt, set_up
from support.project import Project, task

UV = Path(sys.executable).with_name("uv")


def sh(*argv, cwd=None, **env):
    result = subprocess.run(argv, cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def clone(tmp_path, tmp_path_factory, monkeypatch):
    """The sources as they are now, committed, with nothing that git ignores."""
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path_factory.getbasetemp().parent / "nightloop-uv-cache"))
    monkeypatch.setenv("UV_PYTHON", sys._base_executable)
    clone = Project(tmp_path / "a clone", tmp_path / "scratch")
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, clone.root, ignore=shutil.ignore_patterns(".git", *ignored))
    clone.git("init", "-q")
    clone.git("add", ".")
    clone.git("commit", "-qm", "The sources")
    return clone


def tools(folder, **programs):
    folder.mkdir()
    for name, program in programs.items():
        (folder / name).symlink_to(program)
    return folder


def test_with_uv_through_a_symlink_and_without_a_leak(clone, project, tmp_path):
    links = tools(tmp_path / "bin", uv=UV, second="../a clone/loop.sh", nl=tmp_path / "bin/second")
    path = f"{links}:{os.environ['PATH']}"
    project.backlog(task("1", verify='env > "$SCRATCH/verify.env"; test -f t1.txt'))
    project.agent(implementer='env > "$SCRATCH/agent.env"; touch t1.txt; echo done')
    first = sh("nl", "run", "-i", "1", cwd=project.root, PATH=path, **project.env)
    assert "first use only" in first.stderr
    assert "uv = " in clone.read(".loop-env/pyvenv.cfg")
    assert project.landed() == ["1"]
    for name in ("agent.env", "verify.env"):
        seen = (project.scratch / name).read_text()
        assert f"PATH={path}\n" in seen
        assert str(clone.root) not in seen
    project.write({"click.py": "raise SystemExit('imported from the project')\n"})
    later = sh("../a clone/loop.sh", "status", cwd=project.root, PATH=path, PYTHONPATH=".")
    assert not later.stderr
    assert not clone.git("status", "--porcelain")


def test_with_only_venv_and_pip(clone, tmp_path):
    programs = {name: shutil.which(name) for name in ("bash", "touch", "uname")}
    path = str(tools(tmp_path / "bin", python3=sys._base_executable, **programs))
    first = sh("./loop.sh", "--help", cwd=clone.root, PATH=path)
    assert "first use only" in first.stderr
    assert "Usage: ./loop.sh" in first.stdout
    moved = clone.root.rename(tmp_path / "moved")
    assert not sh("bash", "loop.sh", "demo", cwd=moved).stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed(clone, project, tmp_path, source):
    package = f"git+{clone.root.as_uri()}"
    if source == "wheel":
        sh(UV, "build", "--wheel", "--out-dir", tmp_path / "dist", clone.root)
        (package,) = (tmp_path / "dist").glob("*.whl")
    sh(UV, "venv", tmp_path / "env")
    sh(UV, "pip", "install", "--python", tmp_path / "env/bin/python", "-c", ROOT / "requirements.txt", package)
    shutil.rmtree(clone.root)
    nightloop = tmp_path / "env/bin/nightloop"
    (record,) = (tmp_path / "env").glob("lib/*/site-packages/nightloop-*.dist-info")
    assert sh(nightloop, "--version").stdout.split() == record.stem.split("-")
    assert "$ nightloop status" in sh(nightloop, "demo").stdout
    set_up(project, task("1"))
    sh(nightloop, "add", "Write t1", "--yes", cwd=project.root, **project.env)
    assert (ROOT / "backlog_guide.md").read_text() in prompt(project, "setup_agent")
    sh(nightloop, "run", "-i", "1", cwd=project.root, **project.env)
    assert project.landed() == ["1"]
