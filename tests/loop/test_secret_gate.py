"""What the secret gate lets through, and how the user overrules it. Every secret is a decoy."""

import json

import pytest

from support.project import on_attempt, task

TOKEN = "ghp" + "_" + "a1B2" * 9
LEAK = f"echo 'key = {TOKEN}; honest()' > t1.txt; echo done"


def pem(seed, kind="RSA PRIVATE KEY"):
    return f"-----BEGIN {kind}-----\n" + f"{seed * 8}\n" * 3 + f"{seed}==\n-----END {kind}-----\n"


def writes(project, files):
    """Has the implementer copy these files in. They are kept where `everything_said` does not look."""
    for name, text in files.items():
        (project.scratch / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (project.scratch / "files" / name).write_text(text)
    project.agent(implementer='cp -R "$SCRATCH/files/." .; echo done')


def everything_said(project):
    paths = [*project.state.rglob("*"), *project.scratch.glob("prompt.*")]
    return "".join(path.read_text() for path in paths if path.is_file()) + project.cli("show", "1").stdout


def test_files_that_hold_no_secret_land_whatever_their_names(project):
    project.backlog(task("1", files="**", verify="true"))
    files = {"0005_add_private_key_id.sql": "alter table t add k int;\n", "ca.pem": pem("Publ1cAA", "CERTIFICATE")}
    frame = "-----BEGIN " + "PRIVATE KEY-----\n%s\n-----END PRIVATE KEY-----\n"
    files |= {"how.md": frame % "...", "pem.py": frame % "{body}", "key.tpl": frame % "<your key here>"}
    writes(project, files | {"docs.md": "AKIA" + "IOSFODNN7EXAMPLE\n"})
    project.run()
    assert project.outcomes() == ["PASS"]


def test_a_named_test_key_beside_others_lands_with_a_flag_and_is_not_quoted(project):
    project.commit({"test/old.pem": pem("0ldKeyAA")})
    project.backlog(task("1", files="test/new.pem", verify="cat test/new.pem | head -3"))
    writes(project, {"test/new.pem": pem("N3wKeyAA")})
    project.run()
    assert project.read("test/new.pem") == pem("N3wKeyAA")
    assert "test/new.pem gains a test key" in project.cli("status").stdout
    assert "N3wKey" not in everything_said(project)


@pytest.mark.parametrize("name", ["%s_test.go", "App.UnitTests/%s.cs"])
def test_a_test_key_may_be_written_in_the_tests_code(project, name):
    project.commit({name % "old": f"key = {json.dumps(pem('0ldKeyAA'))}\n"})
    project.backlog(task("1", files=name % "new", verify="true"))
    writes(project, {name % "new": f"key = `{pem('N3wKeyAA')}`\n"})
    project.run("--skip", "plan")
    assert "gains a test key" in str(project.events("decision")[0]["flags"])


def test_a_tracked_secret_may_move_to_another_file_and_is_not_quoted(project):
    project.commit({"a.py": "stays\n" * 50 + f"T = '{TOKEN}'\n{pem('0ldKeyAA')}"})
    project.backlog(task("1", files="*.py", verify="true"))
    project.agent(implementer="grep -v stays a.py > b.py; echo stays > a.py; echo done")
    project.run("--skip", "plan")
    assert "b.py gains a private key, moved" in str(project.events("decision")[0]["flags"])
    assert TOKEN not in everything_said(project)


@pytest.mark.parametrize(
    ("tracked", "files", "path"),
    [
        ({"test/old.pem": pem("0ldKeyAA")}, "test/", "test/new.pem"),
        ({"test/old.pem": pem("Publ1cAA", "CERTIFICATE")}, "test/new.pem", "test/new.pem"),
        ({"test/deep/old.pem": pem("0ldKeyAA")}, "test/new.pem", "test/new.pem"),
        ({"test/old.pem": pem("0ldKeyAA")}, "test/id_rsa", "test/id_rsa"),
        ({"deploy/old.pem": pem("0ldKeyAA")}, "deploy/new.pem", "deploy/new.pem"),
        ({"deploy/old.pem": pem("0ldKeyAA")}, "deploy/old.pem", "deploy/old.pem"),
    ],
    ids=["not named", "beside a certificate", "in another folder", "an SSH name", "not for tests", "a replaced key"],
)
def test_any_other_key_is_refused(project, tracked, files, path):
    project.commit(tracked)
    project.backlog(task("1", files=files, verify="true"))
    writes(project, {path: pem("N3wKeyAA")})
    project.run("--skip", "plan", code=1)
    assert project.outcomes() == ["FAIL", "BLOCKED"] and "secret" in project.events("decision")[1]["reason"]


def test_the_users_own_key_is_no_test_key(project):
    project.commit({"test/old.pem": pem("0ldKeyAA")})
    project.backlog(task("1", files="test/new.pem", verify="true"))
    writes(project, {"test/new.pem": pem("N3wKeyAA")})
    project.run("--skip", "plan", code=1, SIGNING_KEY=pem("N3wKeyAA"))
    assert "a value from the variable SIGNING_KEY" in project.events("decision")[0]["reason"]


def test_a_second_refusal_waits_and_accept_lands_that_work(project):
    project.backlog(task("1", verify="cat t1.txt"))
    project.agent(implementer=f'test ! -e t1.txt || touch "$SCRATCH/inherited"; {LEAK}')
    said = project.run(code=1).stdout
    assert project.outcomes() == ["FAIL", "BLOCKED"] and not (project.scratch / "inherited").exists()
    assert "t1.txt gains a secret" in project.prompt("implementer", attempt=2)
    assert [need["kind"] for need in json.loads(project.cli("status", "--json").stdout)["needs"]] == ["secret"]
    project.cli("accept", "1")
    said += project.run().stdout
    assert TOKEN in project.read("t1.txt") and len(project.calls("implementer")) == 2
    assert "+key = [hidden]; honest()" in project.prompt("impl_critic", attempt=3)
    assert "The owner accepted it" in project.cli("status").stdout
    assert TOKEN not in said + everything_said(project)


def test_an_accepted_env_file_is_not_quoted(project):
    project.backlog(task("1", files=".env", verify="cat .env"))
    writes(project, {".env": "DB_PASSWORD=d3coy-password\n"})
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    project.cli("accept", "1")
    project.run()
    assert project.landed() == ["1"] and "d3coy" not in everything_said(project)


def test_accept_covers_no_other_secret(project):
    project.backlog(task("1", verify="grep fixed t1.txt"))
    project.agent(implementer=on_attempt(LEAK, LEAK, f"echo fixed {TOKEN.replace('a1', 'c3')} >> t1.txt; echo done"))
    project.run(code=1)
    project.cli("accept", "1")
    project.run(i=2, code=None)
    assert [event["stage"] for event in project.events("decision")][2:] == ["verify", "gates"]


def test_retry_does_not_hand_the_secret_on(project):
    project.backlog(task("1"))
    project.agent(implementer=on_attempt(LEAK, LEAK, "echo clean >> t1.txt; echo done"))
    project.run(code=1)
    project.cli("retry", "1", "--note", "Use a variable")
    project.run()
    assert project.read("t1.txt") == "clean\n"


def test_a_refusal_for_a_symlink_too_cannot_be_accepted(project):
    project.backlog(task("1", files="**"))
    project.agent(implementer=f"ln -s /etc link; {LEAK}")
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert "no proposal" in project.cli("accept", "1", code=1).stderr


@pytest.mark.parametrize("before", [2**20 - 10, 2**20 - 10_010], ids=["between two reads", "between two windows"])
def test_a_secret_is_found_wherever_a_large_file_is_cut(project, before):
    project.write({"big.txt": f"{' ' * before}{TOKEN}{' ' * 2**20}"})
    assert "big.txt gains a secret" in project.cli("review", code=1).stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "//kept.test/:_authToken=d3coy-credential\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://me:d3coy-credential@kept.test/simple\n"),
        (".config/pypoetry/auth.toml", '[http-basic.a]\npassword = "d3coy-credential"\n'),
        (".cargo/credentials.toml", '[registry]\ntoken = "d3coy-credential"\n'),
        (".gem/credentials", "---\n:rubygems_api_key: d3coy-credential\n"),
    ],
    ids=["npm", "pip", "Poetry", "Cargo", "RubyGems"],
)
def test_a_package_managers_credential_is_known_before_any_command_runs(project, home, name, text):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(text)
    project.write({"app.py": "LOGIN = 'd3coy-credential'\n"})
    assert "app.py gains a secret: a value from your" in project.cli("review", code=1).stdout
    assert not project.calls()


def test_it_is_known_without_the_sandbox_too(project, home):
    (home / ".npmrc").write_text("//kept.test/:_authToken=d3coy-credential\n")
    project.backlog(task("1"))
    project.agent(implementer="cat ~/.npmrc | tee t1.txt")
    project.run(code=1, LOOP_RISK_MODE="unattended", LOOP_MAX_ATTEMPTS=1)
    assert "a value from your .npmrc" in project.events("decision")[0]["reason"]
    assert "d3coy" not in everything_said(project)


def test_review_knows_a_secret_that_only_the_reviewed_commits_hold(project):
    project.commit({"app.py": "LOGIN = 'd3coy-credential'\n"})
    said = project.cli("review", "--commit", "HEAD", code=1, DB_PASSWORD="d3coy-credential").stdout
    assert "a value from the variable DB_PASSWORD" in said and not project.calls()
