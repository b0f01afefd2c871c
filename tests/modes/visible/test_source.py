import pytest

from nightloop import resources
from nightloop.modes.visible.install_source import source


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://me:decoy-token@example.com/a/nightloop.git", "git+https://example.com/a/nightloop.git"),
        ("git@example.com:a/nightloop.git", "git+ssh://git@example.com/a/nightloop.git"),
        ("../elsewhere", ""),
    ],
)
def test_a_clone_names_its_origin_without_a_login(project, monkeypatch, remote, expected):
    project.write({"loop.sh": ""})
    project.git("remote", "add", "origin", remote)
    monkeypatch.setattr(resources, "AGENTS", project.root / "agents")
    assert source() == (expected or str(project.root))
