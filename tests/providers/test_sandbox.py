"""What a confined command can and cannot touch, tried on decoy files and sockets."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from nightloop import providers
from nightloop.errors import UserError
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Home, Policy, Sandbox, seatbelt

CONNECT = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print(\"reached\")'"


@pytest.fixture
def sh(work):
    def sh(script, *, confined=True, homes=(), **more):
        sandbox = Sandbox(confined=confined, **more)
        policy = Policy(writable=(work,), homes=homes)
        return sandbox.run(["sh", "-c", script], policy, cwd=work, env=os.environ, timeout=30).stdout

    return sh


@pytest.fixture(params=["/tmp", "/var/tmp"])
def outside(request):
    """A folder with a short name, as sockets need. /tmp is mounted otherwise than the rest."""
    with tempfile.TemporaryDirectory(dir=request.param) as name:
        yield Path(name)


def test_only_the_workspace_and_a_private_temp_folder_are_writable(outside):
    work = outside / "my wörk"
    work.mkdir()
    (outside / "checkout").write_text("mine")
    script = f'echo x > made; echo x > {outside}/checkout; touch {outside}/new ~/new; t=$(mktemp) && echo "$t"'
    result = Sandbox(confined=True).run(
        ["sh", "-c", script], Policy(writable=(work,)), cwd=work, env=os.environ, timeout=30
    )
    assert result.stdout.strip() and not os.path.exists(result.stdout.strip())
    assert sorted(path.name for path in outside.rglob("*")) == ["checkout", "made", "my wörk"]
    assert (outside / "checkout").read_text() == "mine" and not (Path.home() / "new").exists()


def test_secrets_cannot_be_read(sh, home, outside):
    (outside / "key").write_text("decoy\n")
    (home / ".aws").symlink_to(outside)  # as dotfile managers leave it
    names = [".ssh/id_decoy", ".netrc", ".codex/auth.json", ".claude.json", ".gemini/oauth_creds.json"]
    for name in names:
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("decoy\n")
    script = f"cd; cat {' '.join(names)} .aws/key {outside}/key"
    assert sh(script, confined=False).count("decoy") == 7
    assert "decoy" not in sh(script, hidden=providers.private_paths())


def test_secrets_are_hidden_where_a_variable_moves_them(sh, outside, monkeypatch):
    for name in ("gh/hosts.yml", "gpg/key", "aws", "settings"):
        (outside / name).parent.mkdir(exist_ok=True)
        (outside / name).write_text(f"{name}\n")
    moved = {"XDG_CONFIG_HOME": outside, "GNUPGHOME": outside / "gpg", "AWS_SHARED_CREDENTIALS_FILE": outside / "aws"}
    for variable, path in (moved | {"KUBECONFIG": os.devnull, "XDG_RUNTIME_DIR": "/tmp"}).items():
        monkeypatch.setenv(variable, str(path))
    assert sh(f"mktemp > /dev/null && cd {outside} && cat */* *") == "settings\n"
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert outside / "aws" in providers.load("claude", Settings()).credentials()


def test_a_linked_folder_is_no_way_round_what_is_hidden_in_it(sh, home, outside):
    for name in ("huggingface", "pip"):
        (outside / name).mkdir()
        (home / ".cache").mkdir(exist_ok=True)
        (home / ".cache" / name).symlink_to(outside / name)
    (outside / "huggingface/token").write_text("decoy\n")
    (outside / "huggingface/model").write_text("model\n")
    link = Path("/tmp", f"{outside.name}-link")
    link.symlink_to(outside / "huggingface")
    try:
        assert sh(f"cat ~/.cache/huggingface/* {link}/*; touch ~/.cache/pip/new {link}/new") == "model\nmodel\n"
    finally:
        link.unlink()
    assert [path.parent.name for path in outside.rglob("new")] == ["pip"]


@pytest.mark.parametrize(
    ("variable", "form"),
    [
        ("SSH_AUTH_SOCK", "{}"),
        ("DOCKER_HOST", "unix://{}"),
        ("TMUX", "{},1,0"),
        ("DBUS_SESSION_BUS_ADDRESS", "unix:path={},guid=1"),
    ],
)
def test_control_sockets_are_hidden(sh, outside, monkeypatch, variable, form):
    monkeypatch.setenv(variable, form.format(outside / "decoy"))
    with socket.socket(socket.AF_UNIX) as decoy:
        decoy.bind(str(outside / "decoy"))
        decoy.listen()
        assert sh(f"{CONNECT} {outside}/decoy", confined=False) == "reached\n"
        assert sh(f"{CONNECT} {outside}/decoy; echo ${variable}") == "\n"


def test_codex_cannot_reach_its_own_daemon(sh, outside, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(outside))
    (outside / "app-server-control").mkdir()
    path = outside / "app-server-control/decoy"
    with socket.socket(socket.AF_UNIX) as decoy:
        decoy.bind(str(path))
        decoy.listen()
        assert sh(f"{CONNECT} {path}", confined=False) == "reached\n"
        assert sh(f"{CONNECT} {path}", homes=providers.load("codex", Settings()).homes()) == ""


def test_a_local_service_is_reachable(sh):
    with socket.create_server(("127.0.0.1", 0)) as service:
        script = f"python3 -c 'import socket; socket.create_connection({service.getsockname()}); print(1)'"
        assert sh(script.replace("('127.0.0.1'", '("127.0.0.1"')) == "1\n"


def test_an_extra_path_is_writable_even_if_it_is_usually_hidden(sh, home, outside):
    (home / ".aws").mkdir()
    sh(f"touch {outside}/a ~/.aws/b", writable=[outside, home / ".aws"])
    assert (outside / "a").exists() and (home / ".aws/b").exists()


def test_a_home_keeps_its_sign_in_and_takes_no_new_configuration(sh, outside):
    for name in ("config", "token", "state.db"):
        (outside / name).write_text("old\n")
    script = f"cd {outside}; for name in config token state.db planted; do echo new > $name; done; mv config gone"
    sh(script, homes=(Home(outside, writable=("token",), scratch=("*.db",)),))
    assert (outside / "token").read_text() == "new\n" and (outside / "config").read_text() == "old\n"
    assert sorted(os.listdir(outside)) == ["config", "state.db", "token"]


def test_the_probe_passes_here():
    assert Sandbox(confined=True).probe() is None


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'No permissions to create a namespace' >&2; exit 1", r"cannot start \(No permissions"),
        ('while [ "$1" != sh ]; do shift; done; exec "$@"', "does not confine"),
    ],
)
def test_the_probe_names_the_problem_and_the_way_out(work, monkeypatch, script, words):
    for name in ("bwrap", "sandbox-exec"):
        (work / name).write_text(f"#!/bin/sh\n{script}\n")
        (work / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{work}:{os.environ['PATH']}")
    with pytest.raises(UserError, match=f"{words}.*LOOP_RISK_MODE=unattended"):
        Sandbox(confined=True).probe()


def test_the_macos_profile_puts_deeper_rules_last(tmp_path):
    home = Home(tmp_path / "tool", writable=("token",), scratch=("*.db",))
    profile = seatbelt.wrap(Policy(writable=(tmp_path / "hidden/work",), hidden=(tmp_path / "hidden",), homes=(home,)))[
        2
    ]
    order = ['hidden"', 'hidden/work"', 'tool"', r"tool/[^/]*\\.db", 'tool/token"']
    assert [profile.index(part) for part in order] == sorted(profile.index(part) for part in order)


@pytest.mark.skipif(sys.platform != "linux", reason="capabilities are Linux's")
def test_even_root_has_no_capability_to_undo_the_mounts(sh):
    assert sh("grep CapEff /proc/self/status").split() == ["CapEff:", "0000000000000000"]
