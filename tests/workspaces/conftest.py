import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.config import WorkspaceConfig
from support.project import Project
from support.registry import registry as registry


@pytest.fixture
def project(tmp_path, home):
    return Project.create(tmp_path / "my prøject", tmp_path / "scratch")


class Bench:
    """Drives one workspace as the run loop does. Each `open` is a new run."""

    def __init__(self, project, folder):
        self.project, self.folder = project, folder

    def open(self, setup="", confined=True, subfolder=""):
        self.repo = Repo(self.project.root / subfolder)
        readable = filter(None, os.environ.get("LOOP_SANDBOX_READ", "").split(":"))
        sandbox = Sandbox(
            confined=confined, readable=[*map(Path, readable)], writable=[self.project.scratch], project=[self.repo.top]
        )
        site = WorkspaceConfig(
            self.repo, "main", sandbox, {**os.environ, "SCRATCH": str(self.project.scratch)}, setup, 120
        )
        self.workspace = Workspace(site, self.folder, 1)
        self.root, self.commit = self.workspace.root, self.repo.resolve("HEAD")
        return self

    def start(self, **options):
        self.open(**options).workspace.prepare(self.commit)
        return self

    def sh(self, command):
        result = self.workspace.shell(command, 120)
        assert result.ok, result.stdout
        return result.stdout.strip()

    def fails(self, command):
        return not self.workspace.shell(command, 120).ok

    def change(self, command):
        """An implementer's turn. Leaves the workspace ready for verify, and returns the paths of the change."""
        self.sh(command)
        base, self.commit = self.commit, self.repo.commit(self.workspace.snapshot(), self.commit, "change")
        self.workspace.prepare(self.commit)
        return self.repo.git.names("diff-tree", "-r", "-z", "--name-only", base, self.commit)

    def user(self, command):
        result = subprocess.run(["bash", "-ec", command], cwd=self.project.root, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    @staticmethod
    def state(folder):
        paths = (path for path in Path(folder).rglob("*") if not path.is_dir())
        return {p: os.readlink(p) if p.is_symlink() else hashlib.sha256(p.read_bytes()).digest() for p in paths}


@pytest.fixture
def bench(project, tmp_path):
    return Bench(project, tmp_path / "wörk space")
