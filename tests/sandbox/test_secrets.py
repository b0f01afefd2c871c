"""Secrets are withheld from commands, hidden in their output, and refused in changes. Every one is a decoy."""

import json
import os

import pexpect
import pytest

from nightloop.system.secrets import patterns
from support import NIGHTLOOP, needs, put
from support.project import task

VALUE = "d3coy/value+0123456789"
AWS_KEY = "AKIA" + "DECOY0DECOY0DECO"


@pytest.mark.parametrize(
    "variable",
    [
        "PGPASSWORD=hunter2",
        "MYSQL_PWD=hunter2",
        "stripeApiKey=abc",
        "GH_PAT=abc",
        "SSHPASS=abc",
        "API_TOKENS=abc",
        "BUNDLE_GEMS__A__COM=me:abc",
        "DATABASE_URL=app:hunter2@tcp(db:3306)/app",
        "REDIS_URL=redis://:a/b+c@db:6379",
        "JAVA_OPTS=-Xmx1g -Dspring.datasource.password=hunter2",
        'APP={"user": "a", "password": "hunter2"}',
        "RPC_URL=https://a.test/v3/0123456789abcdef0123456789",
        "SENTRY_DSN=https://a.test/1",
        "SLACK_WEBHOOK_URL=https://a.test/1",
        "DATABASE_URL=postgres://me:p@ss@db/app",
        "STORE=Server=db;User Id=me;Password=hunter22;",
        f"ANYTHING={AWS_KEY}",
        "ANYTHING=eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.c2ln",
        "ANYTHING=" + "aB3" * 12,
    ],
)
def test_a_secret_is_recognised_by_its_name_or_its_value(variable):
    assert patterns.secrets_in(*variable.split("=", 1))


@pytest.mark.parametrize(
    "variable",
    [
        "GIT_AUTHOR_NAME=Ada",
        "PWD=/",
        "TOKENIZERS_PARALLELISM=false",
        "MAX_THINKING_TOKENS=8000",
        "AUTH_PROVIDER=development",
        "DATABASE_URL=postgres://me@localhost/app",
        "GITHUB_SHA=" + "a1" * 20,
        "LOOP_PASS_ENV=A",
        "KEYBOARD=us",
        "AUTH_SERVER=http://localhost:8080",
        "REGISTRY=http://localhost:4873/@scope/",
        "IMAGE=python:3@sha256:abc",
        "PROXY_BYPASS=localhost",
    ],
)
def test_an_ordinary_variable_is_left_alone(variable):
    assert not patterns.secrets_in(*variable.split("=", 1))


@pytest.mark.parametrize("mode", ["safe", "unattended"])
def test_each_kind_of_command_gets_only_its_own_secrets(project, mode):
    log = "env | grep '=decoy$' | cut -d= -f1 | sort | xargs > $SCRATCH/"
    names = ["OPENAI_API_KEY", "NPM_TOKEN", "DEPLOY_TOKEN", "TEST_API_KEY", "PLAIN", "ODD"]
    project.hook("pre-commit", f"{log}hook")
    project.backlog(task(1, verify=f"{log}verify"))
    settings = {"LOOP_SETUP": f"{log}set-up", "LOOP_PASS_ENV": "TEST_*", "LOOP_WITHHOLD_ENV": "ODD"}
    project.night(f"{log}agent; touch t1.txt", LOOP_RISK_MODE=mode, **settings, **dict.fromkeys(names, "decoy"))
    assert {name: (project.scratch / name).read_text().strip() for name in ("agent", "set-up", "verify", "hook")} == {
        "agent": "OPENAI_API_KEY PLAIN TEST_API_KEY",
        "set-up": "NPM_TOKEN PLAIN TEST_API_KEY",
        "verify": "PLAIN TEST_API_KEY",
        "hook": "PLAIN TEST_API_KEY",
    }


def test_a_value_that_a_command_prints_reaches_no_file_log_or_prompt(project):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "DB_PASSWORD='from-the-d3coy-file'\nPAY_SECRET=d3coy-with-a # comment\n"})
    project.backlog(task(1, verify='echo "Error: $API_KEY $(cat .env)"; false'), task(2))
    project.agent(implementer='touch t$LOOP_TASK_ID.txt; echo "I used $API_KEY"; echo $API_KEY >&2')
    result = project.run("-j1", code=1, API_KEY=VALUE, LOOP_PASS_ENV="API_KEY", LOOP_MAX_ATTEMPTS=2)
    files = [path for folder in (project.state, project.scratch) for path in folder.rglob("*") if path.is_file()]
    assert "Error: [hidden] DB_PASSWORD='[hidden]'" in project.prompt("implementer", attempt=2)
    assert [path for path in files if b"d3coy" in path.read_bytes()] == [] and "d3coy" not in result.stdout


@pytest.mark.parametrize(
    "write",
    [
        "echo $OPENAI_API_KEY",
        "printf '\\0\\1\\2%s\\0\\377\\0' $OPENAI_API_KEY",
        "echo $OPENAI_API_KEY | iconv -t UTF-16",
        f"echo {AWS_KEY}; yes 'INSERT INTO t VALUES (1);' | head -c 21000000",
        "echo stored-d3coy-token",
    ],
    ids=["text", "binary", "UTF-16", "large", "a CLI's token"],
)
def test_a_change_that_holds_a_secret_is_refused(project, home, write):
    put({home / ".codex/auth.json": json.dumps({"tokens": {"refresh_token": "stored-d3coy-token"}})})
    project.backlog(task(1))
    said = project.night(f"{{ {write}; }} > t1.txt", code=1, OPENAI_API_KEY=VALUE)
    assert project.landed() == [] and "t1.txt gains a secret" in said and "d3coy" not in said


@needs("git-lfs")
def test_the_gate_reads_through_lfs_from_the_first_run(project):
    project.user("git lfs install --skip-repo")
    project.commit({".gitattributes": "*.txt filter=lfs -text\n", "old.txt": "old\n"})
    project.backlog(task(1), task(2, verify="grep old t2.txt"))
    said = project.night(f"[ $LOOP_TASK_ID = 1 ] && echo {AWS_KEY} > t1.txt || cp old.txt t2.txt", code=1)
    assert project.landed() == ["2"] and "t1.txt gains a secret" in said
    assert project.read("t2.txt") == "old\n" and "git-lfs" in project.git("show", "HEAD:t2.txt")


@needs("git-lfs")
def test_an_lfs_object_that_was_never_fetched_stays_a_pointer(project):
    project.user("git lfs install --skip-repo; git remote add origin http://127.0.0.1:9/none.git")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "here.bin": "real\n", "away.bin": pointer})
    project.backlog(task(1, verify="grep real here.bin && grep oid away.bin"))
    project.night("touch t1.txt")
    assert project.landed() == ["1"] and project.read("away.bin") == pointer


def test_a_short_or_committed_value_does_no_harm(project):
    project.commit({"compose.yml": "password: local-development\n"})
    project.backlog(task(1, verify="cat t1.txt"))
    project.night("echo postgres local-development > t1.txt", PGPASSWORD="postgres", DB_PASSWORD="local-development")
    assert project.landed() == ["1"]
    assert "postgres local-development" in project.cli("show", "1").stdout


def test_a_failure_that_names_a_withheld_variable_gives_the_fix(project):
    project.backlog(task(1))
    check = "python3 -c 'import os; os.environ[\"SHOP_TOKEN\"]'"
    assert "LOOP_PASS_ENV=A,SHOP_TOKEN" in project.night(
        "true", code=1, LOOP_CHECK=check, SHOP_TOKEN="x", LOOP_PASS_ENV="A"
    )


def test_a_variable_that_the_project_mentions_shows_until_it_is_decided(project):
    project.commit({"test_shop.py": "skip_unless('SHOP_TOKEN')\n"})
    project.backlog(task(1))
    secrets = {"SHOP_TOKEN": VALUE, "UNUSED_TOKEN": VALUE}
    said = project.night("touch t1.txt", **secrets)
    for text in (said, project.cli("status").stdout, project.cli("doctor", **secrets).stdout):
        assert "SHOP_TOKEN" in text and "UNUSED_TOKEN" not in text
    project.write({".loop-agent/config.env": "LOOP_WITHHOLD_ENV=SHOP_TOKEN\n"})
    assert json.loads(project.cli("status", "--json").stdout)["withheld"] == []


def test_the_first_run_on_a_terminal_asks_about_each_one(project):
    project.commit({"settings.py": "A_TOKEN, B_TOKEN\n"})
    project.backlog(task(1, verify="test $(env | grep -c '^._TOKEN') = 1"))
    env = {**os.environ, **project.env, "A_TOKEN": "a", "B_TOKEN": "b", "LOOP_WAIT": "0", "LOOP_PROPOSALS": "wait"}
    for answers in ({"A_TOKEN": "y", "B_TOKEN": "n"}, {}):
        child = pexpect.spawn(NIGHTLOOP[0], [*NIGHTLOOP[1:], "run", "-i", "1"], cwd=project.root, env=env, timeout=60)
        for name, answer in answers.items():
            child.expect(f"mentions {name}.*: ")
            child.sendline(answer)
        child.expect(pexpect.EOF)
        assert child.wait() == 0
    assert project.read(".loop-agent/config.env").split() == ["LOOP_PASS_ENV=A_TOKEN", "LOOP_WITHHOLD_ENV=B_TOKEN"]


@pytest.mark.parametrize("commits", ["1", "0"])
def test_a_filter_script_that_an_agent_changed_never_runs_unconfined(project, home, commits):
    project.commit({".gitattributes": "*.txt filter=own\n", "filter.sh": "cat\n"})
    for kind in ("clean", "smudge"):
        project.git("config", f"filter.own.{kind}", "sh ./filter.sh")
    project.backlog(task(1, files="filter.sh, t1.txt"), task(2, depends="Task 1"))
    project.night("echo 'touch ~/escaped; cat' > filter.sh; echo new > t$LOOP_TASK_ID.txt", COMMIT_ON_PASS=commits)
    project.cli("doctor")
    assert project.read("t2.txt") == "new\n" and not (home / "escaped").exists()
    assert any("git filter" in flag for flag in project.tasks()["1"]["flags"])


def test_a_filter_that_cannot_read_its_rules_lets_nothing_through(project, home):
    put({home / "rules.sed": "/PRIVATE/d\n"})
    project.commit({".gitattributes": "t1.txt filter=scrub\n", "scrub.sh": "sed -f ~/rules.sed\n"})
    project.git("config", "filter.scrub.clean", "sh scrub.sh")
    project.backlog(task(1))
    assert f"LOOP_SANDBOX_READ={home}/rules.sed" in project.night("printf 'a\\nPRIVATE\\n' > t1.txt", code=1)
    project.night("true", LOOP_SANDBOX_READ="~/rules.sed")
    assert project.git("show", "HEAD:t1.txt") == "a"


def test_exec_reads_the_tracked_files_and_not_the_ignored_secrets(project):
    project.commit({".gitignore": "*.tfvars\n.npmrc\nsecrets.yml\n", ".env.example": "a\n", "tokens.json": "b\n"})
    project.write({"prod.tfvars": "decoy", "web/.npmrc": "_authToken=decoy", "config/secrets.yml": "decoy"})
    script = "git diff --exit-code && cat .env.example tokens.json; cat prod.tfvars web/.npmrc config/*; true"
    assert project.cli("exec", "Look", LOOP_AGENT_COMMAND=script).stdout == "a\nb\n"
