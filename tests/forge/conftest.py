import pytest

from support.github import GitHub
from support.project import task


@pytest.fixture
def github(project, home, tmp_path):
    """The project is on a night branch, with a remote and a `gh` that is signed in."""
    with GitHub(tmp_path / "github") as server:
        server.hosts = server.sign_in(home)
        server.add_remote(project)
        project.env |= server.environment()
        project.git("switch", "-qc", "night", "--track", "origin/main")
        project.backlog(task("1"), task("2"))
        yield server
