"""The branch moves only to a checked tree, and never over anything of the user's."""

import pytest

from support.project import CALLS_PER_ATTEMPT, DEFAULTS, PASS, gate, task

WRITE = DEFAULTS["implementer"]


def test_the_users_work_survives_a_rollback_and_a_landing(project):
    project.backlog(task("1", verify="false"), task("2"))
    before = project.make_mess()
    result = project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.landed() == ["2"]
    assert project.mess() == before
    assert "Agents will not see your uncommitted changes" in result.stdout


@pytest.mark.parametrize("kind", ["edited", "untracked", "ignored", "deleted"])
def test_work_is_held_while_the_users_file_is_in_the_way(project, kind):
    project.git("config", "merge.autoStash", "true")
    if kind in ("edited", "deleted"):
        project.commit({"t1.txt": "old\n"})
    project.backlog(task("1", verify="grep 1 t1.txt"), task("2", depends="Task 1", verify="grep 1 t1.txt t2.txt"))
    mine = project.root / "t1.txt"
    if kind == "ignored":  # the user ignores it only after the agent's work is taken
        project.agent(impl_critic=f"{gate('review')}; {PASS}")
        child = project.start("run", "-i", 5)
        project.reach("review")
        project.write({".git/info/exclude": "t1.txt\n", "t1.txt": "mine\n"})
        project.open("review")
        project.finish(child, code=1)
    else:
        mine.unlink() if kind == "deleted" else mine.write_text("mine\n")
        assert "refs/nightloop/held" in project.run(code=1).stdout
    assert not mine.exists() if kind == "deleted" else mine.read_text() == "mine\n"
    assert project.landed() == [] and project.landed("refs/nightloop/held") == ["1", "2"]
    assert "[ ] Task 1" in project.read(".loop-agent/backlog.md")
    project.git("checkout", "t1.txt") if kind in ("edited", "deleted") else mine.unlink()
    if kind != "untracked":
        project.commit({"other.txt": "meanwhile\n"})
    project.run()
    assert project.landed() == ["1", "2"] and len(project.calls()) == 2 * CALLS_PER_ATTEMPT
    assert project.git("for-each-ref", "refs/nightloop/held") == ""


def test_held_work_that_the_user_merges_is_done(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.write({"t1.txt": "mine\n"})
    project.run(code=1)
    (project.root / "t1.txt").unlink()
    project.git("merge", "refs/nightloop/held")
    project.run()
    assert project.landed() == ["1", "2"] and project.outcomes("1") == project.outcomes("2") == ["PASS"]


def test_a_task_that_breaks_held_work_does_not_join_it(project):
    project.backlog(task("1", verify="test -f t1.txt -a ! -f t2.txt"), task("2", depends="Task 1"))
    project.write({"t1.txt": "mine\n"})
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.landed("refs/nightloop/held") == ["1"] and project.outcomes("2") == ["FAIL"]


def test_a_commit_and_a_switch_mid_run_are_kept_and_the_work_goes_to_the_first_branch(project):
    project.backlog(task("1"))
    with project.meanwhile():
        project.commit({"mine.txt": "mine\n"}, "Mine")
        project.git("switch", "-qc", "other")
    assert project.git("log", "--format=%s", "main").splitlines()[:2] == ["Write t1", "Mine"]
    assert project.landed("other") == [] and not (project.root / "t1.txt").exists()


def test_a_commit_that_the_user_dropped_mid_run_stays_dropped(project):
    project.commit({"oops.txt": "oops\n"})
    project.backlog(task("1"))
    with project.meanwhile():
        project.git("reset", "-q", "--hard", "HEAD~")
        project.git("reflog", "expire", "--expire=now", "--all")
        project.git("gc", "-q", "--prune=now")
    assert project.git("for-each-ref", "refs/nightloop/bases") == ""
    assert project.git("ls-files").split() == ["README.md", "app.py", "t1.txt"]


def test_backlog_edits_mid_run_are_kept_and_heeded(project):
    project.backlog(task("1"), task("2"))
    with project.meanwhile("-j1", i=9):
        project.backlog("My note.\n\n", task("1", title="Write it better"), task("3"))
    assert project.landed() == ["1", "3"] and project.outcomes() == ["VOID", "PASS"]
    assert "My note." in project.read(".loop-agent/backlog.md")


def test_a_red_check_stops_the_run_before_any_model_call_at_one_job(project):
    project.backlog(task("1"))
    assert "--allow-red" in project.run("-j1", code=1, LOOP_CHECK="echo RED; false").stdout
    assert project.calls() == []


@pytest.mark.parametrize("start", ["allow-red", "no code"])
def test_a_red_check_gates_from_its_first_green(project, start):
    if start == "no code":
        project.git("rm", "-q", "app.py")
        project.git("commit", "-qm", "Docs only")
    project.backlog(task("1"), task("2"), task("3"))
    flags = ["--allow-red"] * (start == "allow-red")
    project.run("-j1", *flags, code=1, LOOP_CHECK="test -f t2.txt && ! test -f t3.txt", LOOP_MAX_ATTEMPTS=1)
    assert project.landed() == ["1", "2"] and project.outcomes("3") == ["FAIL"]


def test_a_flaky_check_is_reported_and_not_charged(project):
    project.backlog(task("1"))
    project.run(LOOP_CHECK='! test -f t1.txt || ! mkdir "$SCRATCH/once"')
    assert project.outcomes() == ["PASS"] and "flaky" in project.events("decision")[0]["flags"][0]


@pytest.mark.parametrize("breakage", ["commit", "service"])
def test_a_check_that_breaks_on_the_bare_tip_is_not_charged(project, breakage):
    project.backlog(task("1"))
    with project.meanwhile(i=5, code=1, LOOP_CHECK='! test -e broken -o -e "$SCRATCH/down"'):
        project.commit({"broken": ""}) if breakage == "commit" else (project.scratch / "down").touch()
    assert project.outcomes() == []
    project.run()
    assert project.landed() == ["1"] and len(project.calls()) == CALLS_PER_ATTEMPT


def test_without_commits_work_collects_in_the_working_tree(project):
    project.backlog(task("1"), task("2", depends="Task 1", verify="cat t1.txt t2.txt"), task("3", depends="Task 2"))
    before, head = project.make_mess(), project.git("rev-parse", "HEAD")
    project.run(i=1, COMMIT_ON_PASS=0)
    assert "t1.txt" not in project.run(i=1, COMMIT_ON_PASS=0).stdout
    assert (project.read("t1.txt"), project.read("t2.txt")) == ("1\n", "2\n")
    assert project.git("rev-parse", "HEAD") == head and project.mess() == before
    project.commit({"t1.txt": "reviewed\n"})
    (project.root / "t2.txt").unlink()
    project.agent(implementer="cat t?.txt > seen; mv seen t3.txt; echo done")
    project.run(COMMIT_ON_PASS=0)
    assert project.read("t3.txt") == "reviewed\n" and not (project.root / "t2.txt").exists()


def test_without_commits_the_users_file_is_not_overwritten(project):
    project.backlog(task("1"))
    project.write({"t1.txt": "mine\n"})
    project.run(code=1, COMMIT_ON_PASS=0)
    assert project.read("t1.txt") == "mine\n" and project.outcomes() == []


@pytest.mark.parametrize("commit", [1, 0])
def test_a_file_can_become_a_folder_and_a_link(project, commit):
    project.commit({"a": "file\n", "b/c": "in a folder\n"})
    project.backlog(task("1", files="**", verify="test -f a/x -a -f b -a -L app.py"))
    project.agent(implementer="rm -r a b app.py; mkdir a; echo x | tee a/x b; ln -s b app.py")
    project.run(COMMIT_ON_PASS=commit)
    assert [project.read(name) for name in ("a/x", "b", "app.py")] == ["x\n"] * 3


def test_a_run_refuses_to_start_where_it_should_not(project):
    assert "init" in project.run(code=1).stderr
    project.backlog(task("1", depends="Task 9"))
    assert "line" in project.run(code=1).stderr
    project.backlog(task("1"))
    assert "-i 30" in project.cli("run", code=64).stderr
    assert "git switch -c night/" in project.run(code=1, LOOP_REQUIRE_BRANCH_PREFIX="night/").stdout
    assert "`false` failed" in project.run(code=1, LOOP_SETUP="false").stdout
    project.write({".git/MERGE_HEAD": project.git("rev-parse", "HEAD")})
    assert "git merge --abort" in project.run(code=1).stdout
    project.git("merge", "--abort")
    project.git("switch", "-q", "--detach")
    assert "No branch" in project.run(code=1).stderr
    assert project.calls() == []


def test_a_second_run_is_refused_and_told_who_holds_the_lock(project):
    project.backlog(task("1"))
    with project.meanwhile() as child:
        assert f"process {child.pid}" in project.run(code=1).stderr


def test_a_busy_index_holds_the_work_and_costs_the_user_nothing(project):
    project.commit({"notes.txt": "one\ntwo\n"})
    project.backlog(task("1", files="notes.txt", verify="grep three notes.txt"))
    project.agent(implementer="echo three >> notes.txt; echo done")
    project.write({".git/index.lock": ""})  # as while `git commit -a` has its editor open
    assert "index.lock" in project.run(code=1).stdout
    (project.root / ".git/index.lock").unlink()
    project.write({"notes.txt": "one\n"})  # looks just like a file that git had half written
    project.run(code=1)
    assert project.read("notes.txt") == "one\n"


def test_a_file_committed_with_crlf_is_not_taken_for_the_users_edit(project):
    project.commit({"dos.txt": "one\r\n"})
    project.commit({".gitattributes": "* text=auto\n"})
    project.backlog(task("1", files="dos.txt", verify="grep two dos.txt"))
    project.agent(implementer="printf 'two\\r\\n' >> dos.txt; echo done")
    project.run()
    assert project.landed() == ["1"]


def test_held_work_stays_with_its_own_branch(project):
    project.backlog(task("1"))
    project.write({"t1.txt": "mine"})
    project.run(code=1)
    (project.root / "t1.txt").unlink()
    project.git("switch", "-qc", "release")
    assert "passed on main" in project.run(code=1).stdout
    assert project.landed("release") == []


def test_a_commit_during_the_check_is_built_on_with_the_held_work(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.write({"t1.txt": "mine"})
    child = project.start("run", "-i", 5, LOOP_CHECK=f"if [ -e t2.txt ]; then {gate('check')}; fi")
    project.reach("check")
    project.commit({"other.txt": "x"})
    project.open("check")
    project.finish(child, code=1)
    assert project.landed("refs/nightloop/held") == ["1", "2"]
    assert "other.txt" in project.git("ls-tree", "--name-only", "refs/nightloop/held")


def test_work_built_on_held_work_does_not_land_without_it(project):
    project.backlog(task("1"), task("2", depends="Task 1"))
    project.write({"t1.txt": "mine"})
    project.run(code=1)
    project.commit({"t1.txt": "mine"})
    project.run(i=0)
    assert project.landed() == [] and project.outcomes("1") == ["CLASH"] and project.outcomes("2") == ["VOID"]


def test_a_change_that_the_user_made_meanwhile_makes_no_empty_commit(project):
    project.backlog(task("1"))
    with project.meanwhile(code=1):
        project.commit({"t1.txt": "1\n"})
    assert project.outcomes() == ["NO_CHANGE"] and project.landed() == []


def test_a_commit_that_cannot_be_made_leaves_the_task_open_with_its_work(project):
    project.backlog(task("1"))
    signer = project.scratch / "sign"
    signer.write_text('#!/bin/sh\ncat >/dev/null; [ ! -e "$SCRATCH/locked" ] || exit 1\n')
    signer.write_text(signer.read_text() + "printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature\n")
    signer.chmod(0o755)
    project.git("config", "gpg.program", str(signer))
    project.git("config", "commit.gpgsign", "true")
    with project.meanwhile(code=1):
        (project.scratch / "locked").touch()
    assert project.outcomes() == [] and project.git("show", "refs/nightloop/attempts/1:t1.txt") == "1"
    (project.scratch / "locked").unlink()
    project.run()
    assert project.landed() == ["1"] and len(project.calls()) == CALLS_PER_ATTEMPT


@pytest.mark.parametrize("mine", ["a", "b/mine"])
def test_without_commits_a_file_or_folder_of_the_users_is_not_replaced(project, mine):
    project.backlog(task("1", files="**", verify="test -f a/x -a -f b"))
    project.agent(implementer="mkdir a; echo x | tee a/x b")
    project.write({mine: "mine"})
    project.run(code=1, COMMIT_ON_PASS=0)
    assert project.read(mine) == "mine"


@pytest.mark.parametrize("act", ["skip", "reset"])
def test_what_the_user_does_during_the_check_stands(project, act):
    project.commit({"oops.txt": "oops\n"})
    project.backlog(task("1"))
    child = project.start("run", "-i", 1, LOOP_CHECK=f"if [ -e t1.txt ]; then {gate('check')}; fi")
    project.reach("check")
    project.cli("skip", "1") if act == "skip" else project.git("reset", "-q", "--hard", "HEAD~")
    project.open("check")
    project.finish(child)
    assert {"t1.txt", "oops.txt"} & set(project.git("ls-files").split()) == {"oops.txt" if act == "skip" else "t1.txt"}


def test_without_commits_the_users_change_of_mode_is_not_overwritten(project):
    (project.root / "app.py").chmod(0o755)
    project.backlog(task("1", files="app.py", verify="grep 2 app.py"))
    project.agent(implementer="echo 2 > app.py; echo done")
    assert "in the way" in project.run("--skip", "plan,review", code=1, COMMIT_ON_PASS=0).stdout
    assert (project.root / "app.py").stat().st_mode & 0o100


def test_a_script_lands_executable_although_the_checkout_ignores_modes(project):
    project.git("config", "core.fileMode", "false")
    project.backlog(task("1", files="new.sh", verify="./new.sh"))
    project.agent(implementer="echo true > new.sh; chmod +x new.sh; echo done")
    project.run("--skip", "plan,review")
    assert project.git("ls-tree", "HEAD", "new.sh").startswith("100755")


def test_without_commits_a_deleted_branch_leaves_its_name_free_for_a_folder(project):
    project.backlog(task("1"), task("2"))
    project.run("--skip", "plan,review", i=1, COMMIT_ON_PASS=0)
    project.git("branch", "-m", "main/next")
    project.run("--skip", "plan,review", COMMIT_ON_PASS=0)
    assert project.read("t2.txt") == "2\n"


def test_a_merge_under_way_in_a_sparse_checkout_only_holds_the_work(project):
    project.commit({"far/file": "old\n"})
    other = project.git("commit-tree", "-p", "HEAD", "-m", "Other", "HEAD^{tree}")
    project.git("sparse-checkout", "set", "near")
    project.backlog(task("1", files="far/file", verify="grep new far/file"))
    with project.meanwhile("--skip", "plan,review", code=1, then="echo new > far/file; echo done"):
        project.git("merge", "--no-ff", "--no-commit", other)
    assert len(project.events("held")) == 1


def test_a_title_keeps_its_accents_whatever_the_commit_encoding(project):
    project.git("config", "i18n.commitEncoding", "ISO-8859-1")
    project.backlog(task("1", title="Café"))
    project.run("--skip", "plan,review", LC_ALL="C")
    assert "Café" in project.git("log", "-1", "--encoding=UTF-8", "--format=%s")


def test_a_home_that_takes_no_workspaces_names_the_way_out(project, home):
    (home / ".local").write_text("not a folder")
    project.backlog(task("1"))
    assert "XDG_DATA_HOME" in project.run(code=1).stderr
