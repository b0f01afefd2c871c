"""What one confined command can and cannot touch, tried on decoy files and sockets."""

import os
import socket
import sys
from pathlib import Path

import pytest

from nightloop import providers
from nightloop.errors import UserError
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Alias, Home, Overlay, Policy, Sandbox, seatbelt
from nightloop.system.sandbox.probe import require_confinement
from support import program, put

CONNECT = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print(\"reached\")'"


@pytest.fixture
def sh(tmp_path):
    (work := tmp_path / "work").mkdir()

    def sh(script, *, confined=True, homes=(), overlays=(), installs=False, **more):
        policy = Policy(writable=(work,), homes=homes, overlays=overlays, installs=installs)
        sandbox = Sandbox(confined=confined, **more)
        return sandbox.run(["sh", "-c", script], policy, cwd=work, env=os.environ, timeout=30).stdout

    return sh


def on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))


def test_home_and_temp_are_writable_and_thrown_away(sh, home, outside):
    script = f"touch made ~/new /tmp/new && mkdir -p ~/.a/b && mktemp; touch {outside}/new"
    assert not os.path.exists(temp := sh(script).strip()) and temp
    assert not (home / "new").exists() and not list(outside.iterdir())
    assert sh("ls . ~/new /tmp/new") == ".:\nmade\n"


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_command_starts_after_the_user_has_cleaned_a_cache(sh, home, tmp_path, is_kept):
    (kept := tmp_path / "kept").mkdir()
    cleaned = Overlay(home / ".cache/uv", (home / ".cache/uv",), kept if is_kept else None)
    assert sh("touch ~/.cache/uv/new && echo works", overlays=(cleaned,)) == "works\n"
    assert (kept / "new").exists() == is_kept and not (home / ".cache/uv").exists()


def test_a_file_that_nothing_grants_is_not_there(sh, home, outside, monkeypatch):
    names = ["notes.txt", ".some-new-tool/state", ".local/share/app/db", ".config/app/x", ".cache/app/x", "src/other/a"]
    put({folder / name: "decoy\n" for folder in (home, outside) for name in names})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(outside / ".config"))
    monkeypatch.setenv("NOTES", str(outside / "notes.txt"))
    on_path(monkeypatch, home, home / ".local", home / ".local/bin", outside / ".config")
    script = f"grep -rh decoy ~ {outside}"
    assert sh(script, confined=False).count("decoy") == 12
    assert sh(script) == ""


@pytest.mark.parametrize("layout", ["prefix", "link", "launcher", "shim", "linked folder", "package"])
def test_a_toolchain_works_and_the_credentials_beside_it_stay_hidden(sh, home, outside, monkeypatch, layout):
    tool = home / ".kit" / ("node_modules/kit" if layout == "package" else "")
    program(tool / "bin/kit", 'cat "$(dirname "$(readlink -f "$0")")/../lib/data"')
    put({tool / "lib/data": "works\n", home / ".local/bin/.keep": "", home / ".local/share/other/file": "decoy"})
    put({home / ".kit" / name: "token = decoy-1234567\n" for name in ("credentials.toml", "config.toml", ".env")})
    folder = {"prefix": tool / "bin", "shim": tool / "shims", "linked folder": outside / "current"}.get(layout)
    if layout in ("link", "package"):
        (home / ".local/bin/kit").symlink_to(tool / "bin/kit")
    elif layout == "linked folder":
        folder.symlink_to(tool / "bin")
    elif layout != "prefix":
        program((folder or home / ".local/bin") / "kit", 'exec "$HOME/.kit/bin/kit"')
    on_path(monkeypatch, folder or home / ".local/bin")
    assert sh("kit; grep -rh decoy ~; touch ~/.kit/lib/planted") == "works\n"
    assert not (tool / "lib/planted").exists()


@pytest.mark.parametrize("layout", ["node-versions/{}/installation", "versions/node/{}", "versions/{}"])
def test_a_version_managers_other_versions_are_shown_without_their_credentials(sh, home, monkeypatch, layout):
    active, other = (home / ".manager" / layout.format(version) for version in ("22", "20"))
    for version in (active, other):
        program(version / "bin/kit", "echo works")
        put({version / "etc/npmrc": "//a.test/:_authToken=decoy-1234567\n"})
    (home / "this-shell").symlink_to(active)
    on_path(monkeypatch, home / "this-shell/bin")
    monkeypatch.setenv("OLDPWD", str(home / ".manager"))
    assert sh(f"{other}/bin/kit") == ""
    monkeypatch.setenv("MANAGER_DIR", str(home / ".manager"))
    assert sh(f"kit; {other}/bin/kit; grep -rh decoy ~") == "works\nworks\n"


def test_only_the_programs_of_a_folder_with_no_libraries_are_shown(sh, home, monkeypatch):
    program(home / "go/bin/kit", "echo works")
    put({home / "go/src/other/main.go": "decoy"})
    on_path(monkeypatch, home / "go/bin")
    assert sh("kit; cat ~/go/src/*/*") == "works\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "registry=https://kept.test/\n//kept.test/:_authToken=DECOY-1\n"),
        (".yarnrc.yml", "npmRegistryServer: https://kept.test\nnpmScopes:\n  a:\n    npmAuthToken: DECOY-1\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://me:DECOY-1@kept.test/simple\n"),
        (".cargo/config.toml", 'registries.a = { index = "https://kept.test", token = "DECOY-1" }\n'),
        (".m2/settings.xml", "<url>kept.test</url><password><![CDATA[DECOY&1]]></password>\n"),
        (".m2/settings.xml", "<url>kept.test</url><servers><name>Token</name>\n<value>DECOY-1</value></servers>\n"),
        (".bundle/config", 'BUNDLE_MIRROR__ALL: "https://kept.test"\nBUNDLE_GEMS__A__COM: "me:DECOY"\n'),
        (".condarc", "channels:\n  - https://kept.test/t/ab-DECOY123-4567-89ab-cdef/team\n"),
        (".gradle/gradle.properties", "repo=kept.test\nsigning.password=DECOY-1\nmavenToken DECOY-1\n"),
    ],
)
def test_only_an_installer_gets_the_credentials_in_a_package_managers_settings(sh, home, name, text):
    put({home / name: text})
    seen = sh(f"cat ~/{name}")
    assert "kept.test" in seen and "DECOY" not in seen
    assert sh(f"grep -c DECOY ~/{name}", installs=True) == f"{text.count('DECOY')}\n"


@pytest.mark.parametrize("login", ["credentials { password 'DECOY' }", "name = 'Private-Token'; value = 'DECOY'"])
def test_gradles_init_scripts_are_shown_unless_they_sign_in(sh, home, login):
    put({home / ".gradle/init.gradle.kts": "plugin\n", home / ".gradle/init.d/a.gradle": "mirror\n"})
    put({home / ".gradle/init.d/b.gradle": login})
    script = "cd ~/.gradle; cat init.gradle.kts init.d/*"
    assert sh(script) == "plugin\nmirror\n"
    assert sh(script, installs=True) == f"plugin\nmirror\n{login}"


def test_of_another_project_on_path_only_what_its_programs_load_is_shown(sh, home, monkeypatch):
    program(home / "other/bin/deploy", "cat ~/other/lib/a")
    put({home / "other/lib/a": "works\n", home / "other/config/app.yml": "decoy", home / "other/.git/HEAD": ""})
    on_path(monkeypatch, home / "other/bin")
    assert sh("deploy; cat ~/other/config/*") == "works\n"


def test_gits_settings_come_without_credentials(sh, home):
    put({home / "work.inc": '[user]\nname = "At \\"work\\""\n'})
    with (home / ".gitconfig").open("a") as config:
        config.write(
            "[include]\npath = work.inc\n[github]\ntoken = DECOY\n[credential]\nhelper = !echo password=DECOY\n"
            '[http "https://a.test"]\nextraHeader = Authorization: DECOY\n'
            '[url "https://me:DECOY@a.test/"]\ninsteadOf = https://a.test/\n'
        )
    seen = sh("git config user.name; git config --list")
    assert seen.startswith('At "work"\n') and "DECOY" not in seen


@pytest.mark.parametrize(
    ("variable", "form"),
    [("SSH_AUTH_SOCK", "{}"), ("DOCKER_HOST", "unix://{}"), ("TMUX", "{},1,0")],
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


def test_the_users_settings_open_a_path_to_read_or_to_write(sh, home, outside):
    put({home / ".aws/config": "read\n", outside / "data": "written\n"})
    script = f"cat ~/.aws/config {outside}/data; touch {outside}/a ~/.aws/b"
    assert sh(script, readable=[home / ".aws"], writable=[outside]) == "read\nwritten\n"
    assert (outside / "a").exists() and not (home / ".aws/b").exists()


def test_a_home_keeps_its_sign_in_and_takes_no_new_configuration(sh, outside):
    put({outside / name: "old\n" for name in ("config", "token", "history")})
    script = f"cd {outside}; ls; for name in config token history planted; do echo new > $name; done; mv config gone"
    assert sh(script, homes=(Home(outside, readable=("conf*",), writable=("token",)),)) == "config\ntoken\n"
    assert {path.name: path.read_text() for path in outside.iterdir()} == {
        "config": "old\n",
        "history": "old\n",
        "token": "new\n",
    }


def test_a_cloud_sign_in_is_found_where_a_variable_moves_it(outside, monkeypatch):
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(outside / "aws"))
    assert not providers.load("claude", Settings()).credentials()
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert outside / "aws" in providers.load("claude", Settings()).credentials()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'No permissions to create a namespace' >&2; exit 1", r"cannot start \(No permissions"),
        ('while [ "$1" != sh ]; do shift; done; exec "$@"', "does not confine"),
    ],
)
def test_the_probe_names_the_problem_and_the_way_out(tmp_path, monkeypatch, script, words):
    for name in ("bwrap", "sandbox-exec"):
        program(tmp_path / "bin" / name, script)
    on_path(monkeypatch, tmp_path / "bin")
    with pytest.raises(UserError, match=f"{words}.*LOOP_RISK_MODE=unattended"):
        require_confinement(Sandbox(confined=True))


def test_the_macos_profile_denies_everything_first_and_puts_deeper_rules_last(tmp_path):
    home = Home(tmp_path / "tool", writable=("token",), scratch=("*.db",))
    policy = Policy(writable=(tmp_path / "hidden/work",), hidden=(tmp_path / "hidden",), homes=(home,))
    profile = seatbelt.wrap(policy, [3000])[2]
    top = f'(deny file-read* file-write* (subpath "/{tmp_path.resolve().parts[1]}"))'
    order = [top, 'hidden"', 'hidden/work"', 'tool"', r"tool/[^/]*\\.db", 'tool/token"', '"localhost:3000"']
    assert [profile.index(part) for part in order] == sorted(profile.index(part) for part in order)


def test_the_macos_home_links_only_what_is_granted(tmp_path, home):
    put({home / ".kit/lib/a": "real", home / ".npmrc": "secret", tmp_path / "copy": "harmless", home / "notes": ""})
    policy = Policy(readable=(home / ".kit", home / ".kit/lib"), aliases=(Alias(tmp_path / "copy", home / ".npmrc"),))
    variables = seatbelt.make_home(tmp_path / "new", policy, {"XDG_CACHE_HOME": str(home / ".cache")})
    new = Path(variables["HOME"])
    assert sorted(os.listdir(new)) == [".kit", ".npmrc"] and variables["XDG_CACHE_HOME"] == str(new / ".cache")
    assert ((new / ".kit/lib/a").read_text(), (new / ".npmrc").read_text()) == ("real", "harmless")


def test_the_macos_home_is_javas_too(tmp_path):
    variables = seatbelt.make_home(tmp_path / "new", Policy(), {"MAVEN_OPTS": "-Xmx1g"})
    assert variables["MAVEN_OPTS"] == f"-Xmx1g {variables['GRADLE_OPTS']}" == f"-Xmx1g -Duser.home={tmp_path}/new"


@pytest.mark.skipif(sys.platform != "linux", reason="capabilities are Linux's")
def test_even_root_has_no_capability_to_undo_the_mounts(sh):
    assert sh("grep CapEff /proc/self/status").split() == ["CapEff:", "0000000000000000"]
