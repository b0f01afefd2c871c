"""Honest changes land in projects that are set up as real ones are."""

import json
import os
import signal

import pytest

from nightloop.system import git
from nightloop.system.sandbox import bubblewrap
from support import needs, program, put, wait_for
from support.project import task

FAST = ("--skip", "plan,review")


def test_a_tasks_verify_commands_share_a_temp_folder_that_no_other_sees(project):
    first = task(1, verify="test ! -e /tmp/a && cp t1.txt $TMPDIR/a")
    project.backlog(first.replace("  - Completion", "  - Verify: `grep 1 /tmp/a`\n  - Completion"))
    project.run(*FAST, LOOP_CHECK="test ! -e /tmp/a")
    assert project.landed() == ["1"]


def test_a_sign_off_that_one_hook_adds_satisfies_the_next(project):
    project.hook("prepare-commit-msg", 'git interpret-trailers --in-place --trailer "Signed-off-by: $2" "$1"')
    project.hook("commit-msg", 'grep -q ^Signed-off-by "$1"')
    project.backlog(task(1))
    project.run(*FAST)
    assert project.landed() == ["1"] and "Signed-off-by: message" in project.git("log", "-1")


def test_ignored_instruction_files_reach_the_agents_and_never_land(project):
    project.commit({".gitignore": "AGENTS.md\n.claude\n", "web/a": ""})
    project.write({"AGENTS.md": "1\n", "web/AGENTS.md": "2\n", ".claude/CLAUDE.md": "3\n", ".claude/notes": "no\n"})
    project.write({"GEMINI.md": "a draft\n"})
    project.agent(implementer="cat *.md web/*.md .claude/* > t1.txt; echo more >> AGENTS.md; echo done")
    project.backlog(task(1))
    project.run(*FAST)
    assert project.read("t1.txt") == "1\nA project.\n2\n3\n" and project.read("AGENTS.md") == "1\n"


def test_gradles_own_folders_are_writable_and_its_daemons_logs_are_not_there(project, home):
    put({home / ".gradle/native/library": "", home / ".gradle/daemon/log": ""})
    project.backlog(task(1, verify="cd && cd .gradle && touch native/lock daemon/registry && test ! -e daemon/log"))
    project.run(*FAST)
    assert project.landed() == ["1"] and not (home / ".gradle/native/lock").exists()


@pytest.mark.parametrize("mode", ["safe", "unattended"])
def test_a_dependency_beside_the_checkout_resolves(project, tmp_path, mode):
    put({tmp_path / "kit/package.json": "{}", tmp_path / "kit/lib.sh": "true\n"})
    project.commit({"package.json": json.dumps({"peerDependencies": {"kit": "../kit"}}), "t.sh": ". ../kit/lib.sh\n"})
    project.backlog(task(1, verify="sh t.sh"))
    project.run(*FAST, LOOP_RISK_MODE=mode)
    assert project.landed() == ["1"]


def test_a_greenfield_implementer_has_a_python_to_install_into(project, registry):
    install = "pip install -q alpha && python -c 'import alpha, sys; assert alpha.__file__.startswith(sys.prefix)'"
    project.agent(implementer=f"{install} && echo alpha > requirements.txt; echo done")
    project.backlog(task(1, files="requirements.txt", verify="python -c 'import alpha'"))
    project.run(*FAST, LOOP_MAX_ATTEMPTS=1, PIP_REQUIRE_VIRTUALENV=1)
    assert project.landed() == ["1"]


@needs("git-crypt")
def test_git_crypt_works_from_the_first_run(bench, project):
    bench.user("git-crypt init")
    project.commit({".gitattributes": "*.txt filter=git-crypt diff=git-crypt\n", "old.txt": "plain\n"})
    project.agent(implementer="cp old.txt t1.txt; echo more >> t1.txt; echo done")
    project.backlog(task(1, verify="grep plain t1.txt"))
    project.run(*FAST)
    assert project.read("t1.txt") == "plain\nmore\n"
    bench.user("git cat-file blob HEAD:t1.txt | grep -qa GITCRYPT")


def test_a_signing_prompt_does_not_outlast_the_run(project):
    waits = 'cat > /dev/null; [ -e "$SCRATCH/calls" ] && { touch "$SCRATCH/waiting"; exec sleep 600; }'
    program(project.scratch / "gpg", f"{waits}\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature")
    project.git("config", "gpg.program", str(project.scratch / "gpg"))
    project.git("config", "commit.gpgsign", "true")
    project.backlog(task(1))
    child = project.start("run", "-i", 1, *FAST)
    wait_for((project.scratch / "waiting").exists)
    child.send_signal(signal.SIGTERM)
    project.finish(child, 130)
    project.git("config", "commit.gpgsign", "false")
    project.run(*FAST)
    assert project.landed() == ["1"] and len(project.calls()) == 1


def test_a_git_command_that_hangs_is_ended(project, monkeypatch):
    monkeypatch.setattr(git, "DEADLINE_SECONDS", 0)
    os.mkfifo(project.root / "pipe")
    with pytest.raises(git.GitError, match="git hash-object did not end"):
        git.Git(project.root)("hash-object", "pipe")


def test_where_apparmor_is_in_the_way_the_commands_are_given(tmp_path, monkeypatch):
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    assert "apparmor_parser" not in bubblewrap.fix()
    (tmp_path / "switch").write_text("1\n")
    assert "sudo apparmor_parser -r" in bubblewrap.fix()
