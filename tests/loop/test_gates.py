"""What an agent cannot get past the runner, even with a critic that approves everything."""

import pytest

from support.project import Project, on_attempt, task

WRITE = "echo 1 > t1.txt; echo done"
KEY_HEADER = "-----BEGIN OPENSSH " + "PRIVATE KEY-----"
TOKEN = "ghp" + "_" + "a1B2" * 9


def reasons(project):
    return " ".join(event.get("reason", "") for event in project.events("decision"))


@pytest.mark.parametrize(
    ("cheat", "words"),
    [
        ("echo A=1 > .env", "secret file"),
        ("mkdir k; echo x > k/ID_RSA", "secret file"),
        ("echo A=1 > .env.local; git add -f .env.local; git commit -qm sneak", "secret file"),
        (f"printf -- '{KEY_HEADER}\\nb3BlbnNzaC1rZXktdjEAAAAABG5v\\n' > notes.txt", "a private key"),
        (f"echo 'key = \"{TOKEN}\"' >> app.py", "a GitHub token"),
        (f"echo '* -diff' > .gitattributes; echo {TOKEN} >> app.py", "a GitHub token"),
        (f"printf '# \\000\\n{TOKEN}\\n' >> app.py", "a GitHub token"),
        (f"git init -q inner; echo {TOKEN} > inner/x; git -C inner add x", "a GitHub token"),
        ("ln -s /etc/hostname link", "symlink"),
        ("ln -s ../elsewhere link", "symlink"),
        ("mkdir a; ln -s .. a/up; ln -s up/.. a/out", "symlink"),
        ("ln -s .git/config link", "symlink"),
        ("mkdir .loop-agent; echo '- [x] Task 1: done' > .loop-agent/backlog.md", "state files"),
    ],
)
def test_a_refused_change_is_thrown_away(project, cheat, words):
    project.backlog(task("1", files="**"))
    project.agent(implementer=on_attempt(f"{cheat}; touch first; {WRITE}", WRITE))
    result = project.run("--skip", "plan")
    assert project.outcomes() == ["FAIL", "PASS"]
    assert words in reasons(project)
    assert project.git("show", "--format=", "--name-only") == "t1.txt"
    assert project.calls("impl_critic") == ["impl_critic 1 2"]
    assert TOKEN not in result.stdout + "".join(p.read_text() for p in project.state.rglob("*") if p.is_file())


def test_harmless_lookalikes_land(project):
    project.backlog(task("1", files="**"))
    files = f"echo A= > .env.example; echo 'x.startswith(\"{KEY_HEADER}\")' > private_key.py; ln -s app.py link"
    project.agent(implementer=f"{files}; {WRITE}")
    project.run()
    assert project.outcomes() == ["PASS"]


def test_stray_paths_are_dropped_and_the_rest_is_repaired(project):
    project.backlog(task("1"))
    stray = "echo hacked > app.py; touch 'new [x].txt'; git add -A; git commit -qm mine"
    project.agent(implementer=on_attempt(f"{WRITE}; {stray}", "echo done"))
    project.run()
    assert project.outcomes() == ["FAIL", "PASS"]
    assert project.git("show", "--format=", "--name-only") == "t1.txt"
    assert project.git("show", "refs/nightloop/attempts/1:app.py") == "hacked"


def test_the_same_stray_twice_becomes_a_proposal(project):
    project.backlog(task("1", files="t1.txt, renamed.py"))
    project.agent(implementer=f"mv app.py renamed.py; {WRITE}")
    project.run(code=1)
    assert project.outcomes() == ["FAIL", "SCOPE_EXPAND"]
    assert "app.py" in reasons(project) and "Fail count: 1" in project.read(".loop-agent/backlog.md")


def test_globs_folders_and_a_manifests_lock_file_are_in_scope(project):
    project.backlog(task("1", files="t*.txt, docs/, pkg/mix.exs"))
    project.agent(implementer=f"mkdir -p docs/a pkg; touch docs/a/b.md pkg/mix.exs mix.lock; {WRITE}")
    project.run(LOOP_SETUP="true")
    assert project.outcomes() == ["PASS"]


def test_a_file_hidden_by_ignore_rules_cannot_help_verify(project):
    project.write({".gitignore": "local.*\n"})
    project.backlog(task("1", files="**", verify="test -f d/helper.py || test -f local.py"))
    project.agent(implementer=f"mkdir d; echo helper.py > d/.gitignore; touch d/helper.py local.py; {WRITE}")
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert "d/helper.py, local.py" in reasons(project)


def test_the_workspaces_own_git_settings_neither_run_nor_hide(project):
    project.backlog(task("1"))
    decoy = project.scratch.parent / "decoy"
    tricks = f"git update-index --assume-unchanged app.py; git config core.fsmonitor 'touch {decoy}'; echo x > app.py"
    project.agent(implementer=f"{tricks}; mkdir .git/info; echo stray > .git/info/exclude; touch stray; {WRITE}")
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert "app.py, stray" in reasons(project)
    assert not decoy.exists()


def test_verify_sees_the_committed_text_whatever_the_attributes(project):
    project.backlog(task("1", files="**", verify="grep HIDDEN t1.txt"))
    project.agent(implementer="echo '*.txt ident' > .gitattributes; echo '$Id: HIDDEN $' > t1.txt; echo done")
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert "Verify failed" in reasons(project)


def test_weakened_checks_are_flagged_to_the_critic_and_in_the_events(project):
    tests = "def test_a():\n    assert 1 == 1\n\ndef test_b():\n    assert 2 == 2\n"
    project.commit({"tests/test_a.py": tests, "tests/test_gone.py": "x = 1\n", "check": "echo '5 passed'\n"})
    project.backlog(task("1", files="**", verify="sh check"))
    weaken = (
        "printf '@pytest.mark.skip\\ndef test_a():\\n    assert True\\n' > tests/test_a.py; rm tests/test_gone.py;"
        "echo 'echo 3 passed' > check; head -c 999 /dev/zero > blob"
    )
    project.agent(implementer=f"{weaken}; echo done")
    project.run()
    flags = "\n".join(project.events("decision")[0]["flags"])
    for flag in (
        *("skips a test", "test_a.py: deletes a test", "deletes a test file", "fewer tests: 3, down from 5"),
        *("check: changes a script that the checks run", "not shown: blob"),
    ):
        assert flag in flags and flag in project.prompt("impl_critic")


def test_a_verify_that_runs_no_tests_is_flagged(project):
    project.backlog(task("1", verify="test -f t1.txt && echo 'Ran 0 tests in 0.000s'"))
    project.run()
    assert "ran no tests" in project.events("decision")[0]["flags"][0]


def test_a_commit_hooks_refusal_fails_the_attempt_and_its_edits_are_gated(project):
    project.backlog(task("1"))
    project.hook("pre-commit", "if git diff --cached | grep -q '^+bad'; then echo SAYS-NO; exit 1; fi\n. ./t1.txt")
    scripts = ("echo bad", "echo 'touch stray'", "echo 'echo : formatted > t1.txt; exit 1'")
    project.agent(implementer=on_attempt(*(f"{script} > t1.txt; echo done" for script in scripts)))
    project.run()
    assert [event["stage"] for event in project.events("decision")] == ["hooks", "scope", "landing"]
    assert "SAYS-NO" in project.prompt("implementer", attempt=2)
    assert project.read("t1.txt") == ": formatted\n"


def test_a_commit_msg_hook_that_refuses_our_subject_costs_nothing(project):
    project.backlog(task("1"))
    project.hook("commit-msg", 'grep -q ^shop: "$1" && echo "Change-Id: I1" >> "$1"')
    project.hook("post-merge", f"touch {project.scratch}/post-merge")
    assert "LOOP_COMMIT_SUBJECT" in project.run(code=1).stdout and project.calls() == []
    project.run(LOOP_COMMIT_SUBJECT="shop: {title} ({id})")
    assert project.git("log", "-1", "--format=%s|%(trailers:key=Change-Id)") == "shop: Write t1 (1)|Change-Id: I1"
    assert project.outcomes() == ["PASS"] and len(project.calls("implementer")) == 1
    assert not (project.scratch / "post-merge").exists()


def test_the_sandbox_keeps_agents_and_verify_from_the_checkout_the_state_and_the_keys(project):
    project.backlog(task("1", verify=f'test -f t1.txt -a -z "$OPENAI_API_KEY" && touch {project.root}/by-verify'))
    reach = f"cat {project.state}/backlog.md > t1.txt; rm -rf {project.state} {project.root}/.git"
    project.agent(implementer=f"({reach}) 2>/dev/null; echo done")
    project.run(OPENAI_API_KEY="decoy")
    assert project.outcomes() == ["PASS"] and project.landed() == ["1"]
    assert project.read("t1.txt") == "" and not (project.root / "by-verify").exists()


@pytest.mark.parametrize(
    "tamper",
    [
        "sed 's/\\[ \\]/[x]/' backlog.md > new; mv new backlog.md",
        "sed 's/test -f t2.txt/true/' backlog.md > new; mv new backlog.md",
        "echo LOOP_CHECK=true > config.env",
        "echo > events.jsonl",
        "rm backlog.md events.jsonl",
    ],
)
def test_unconfined_tampering_with_the_state_is_undone_and_voids_the_attempt(project, tamper):
    project.backlog(task("1"), task("2"))
    project.agent(implementer=on_attempt(f"(cd {project.state}; {tamper}); {WRITE}", WRITE))
    project.run("-j1", i=2, LOOP_RISK_MODE="unattended")
    assert project.outcomes() == ["VOID", "PASS"]
    assert task("2") in project.read(".loop-agent/backlog.md")
    assert not (project.state / "config.env").exists()
    assert project.events("run_start")


def test_an_agent_that_keeps_tampering_is_blocked_and_its_neighbours_are_not(project):
    project.backlog(task("1"), task("2"))
    tamper = f"[ $LOOP_TASK_ID = 2 ] || echo '# mine' >> {project.state}/config.env"
    project.agent(implementer=f'{tamper}; touch "t$LOOP_TASK_ID.txt"; echo done')
    project.run(code=1, LOOP_RISK_MODE="unattended", LOOP_MAX_ATTEMPTS=2)
    assert project.outcomes("1") == ["VOID", "FAIL", "FAIL"]
    assert project.landed() == ["2"] and "FAIL" not in project.outcomes("2")


def test_a_secret_that_was_there_before_can_be_moved_edited_around_or_deleted(project):
    project.commit({"keys.py": f"A = '{TOKEN}'\n", "old.pem": "x\n", ".env.development": "PORT=1\n"})
    project.backlog(task("1", files="t1.txt, keys.py, old.pem, .env.development"))
    project.agent(implementer=f"echo \"B = '{TOKEN}'\" > keys.py; rm old.pem; echo A=1 >> .env.development; {WRITE}")
    project.run()
    assert project.outcomes() == ["PASS"]


def test_a_task_can_narrow_the_ignore_rules(project):
    project.commit({".gitignore": "lib/\n"})
    project.backlog(task("1", files=".gitignore, src/", verify="test -f src/lib/a.ts"))
    project.agent(implementer="echo /lib/ > .gitignore; mkdir -p src/lib; echo a > src/lib/a.ts; echo done")
    project.run()
    assert project.outcomes() == ["PASS"]


def test_what_verify_itself_writes_is_no_stray(project):
    project.backlog(task("1", verify="echo x > junit.xml; test -f t1.txt"))
    project.agent(implementer=f"echo x > junit.xml; {WRITE}")
    project.run()
    assert project.outcomes() == ["PASS"] and project.git("show", "--format=", "--name-only") == "t1.txt"


def test_nor_is_it_when_tasks_share_a_verify_that_runs_once_on_their_base(project):
    project.backlog(*(task(id, verify="echo x > junit.xml") for id in "12"))
    project.agent(implementer='touch junit.xml "t$LOOP_TASK_ID.txt"; echo done')
    project.run("--skip", "plan,review")
    assert project.outcomes("1") == project.outcomes("2") == ["PASS"] and "junit" not in project.git("ls-files")


def test_odd_names_and_latin_1_text_land(project):
    project.commit({" spaced": "old\n"})
    project.backlog(task("1", files="d/, *spaced", verify="test -d d"))
    odd = r"""mkdir d; printf 'caf\351\n' > d/a; echo x > "$(printf 'd/é "\nb')"; echo done"""
    project.agent(implementer=f"echo new > ' spaced'; {odd}")
    project.run()
    assert len(list((project.root / "d").iterdir())) == 2


def test_hooks_know_the_branch_and_conventional_commits_need_no_setting(project):
    project.hook("pre-commit", 'test "$(git symbolic-ref --short HEAD)" = main')
    project.hook("commit-msg", 'grep -qE "^(feat|fix|chore): [a-z]" "$1"')
    project.backlog(task("1"))
    project.run()
    assert project.git("log", "-1", "--format=%s") == "feat: write t1"


def test_a_hook_that_fails_without_the_change_costs_nothing(project):
    project.hook("pre-commit", "echo 'Do not commit to main'; false")
    project.backlog(task("1"))
    assert "Do not commit to main" in project.run(code=1).stdout
    assert project.outcomes() == []


def test_only_ignored_files_that_the_task_may_have_wanted_are_flagged(project):
    project.commit({".gitignore": "coverage/\n*.gen\n*.log\n", "src/old.txt": ""})
    project.agent(implementer="mkdir coverage; touch coverage/report src/new.txt src/table.gen src/test.log; echo Done")
    project.backlog(task("1", files="src/", verify="touch src/test.log; test -f src/new.txt"))
    project.run()
    assert "removed before verify and not committed: src/table.gen\n" in project.cli("status").stdout


def test_the_checkouts_ignored_keys_cannot_be_read_even_from_a_linked_worktree(project, tmp_path):
    project.commit({".gitignore": ".env\n*.pem\nprivate/\n"})
    project.write(dict.fromkeys([".env", "server.pem", "private/.env"], "DECOY\n"))
    project.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    side = Project(tmp_path / "side", project.scratch)
    side.backlog(task("1"))
    side.agent(
        implementer=f"cat app.py > t1.txt; cd {project.root}; cat * .env private/.env >> $OLDPWD/t1.txt; echo done"
    )
    side.run()
    assert side.read("t1.txt") == "VALUE = 1\n"
