import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import program
from support.project import Project
from support.registry import registry as registry


class Night(Project):
    """Runs only the implementer, and gives each task one attempt."""

    def night(self, implementer, *, code=0, **env):
        self.agent(implementer=f"{implementer}\necho done")
        result = self.run("--skip", "plan,review", code=code, **{"LOOP_MAX_ATTEMPTS": 1, **env})
        return result.stdout + result.stderr

    def user(self, command):
        result = subprocess.run(["bash", "-ec", command], cwd=self.root, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()


@pytest.fixture
def project(tmp_path, home):
    return Night.create(tmp_path / "my prøject", tmp_path / "scratch")


@pytest.fixture(params=["overlays", "no overlays", "not root"])
def each_machine(request, project, tmp_path, monkeypatch):
    if request.param == "no overlays":  # As bubblewrap before 0.11 answers.
        refusal = 'case " $* " in *" --overlay-src "*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1; esac'
        program(tmp_path / "old/bwrap", f'{refusal}\nexec {shutil.which("bwrap")} "$@"')
        monkeypatch.setenv("PATH", f"{tmp_path}/old:{os.environ['PATH']}")
    if request.param == "not root" and os.geteuid() == 0:
        project.prefix = ["unshare", "--map-user=1000", "--map-group=1000"]


@pytest.fixture
def outside():
    """A folder that is in neither the home folder nor /tmp, with a name short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name)
