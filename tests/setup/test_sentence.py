"""`run "SENTENCE"`, and the night branch that it and `init` make."""

import pytest

from nightloop.setup import night_branch
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from support.planning import TWO_TASKS, in_turn, says
from support.project import PASS, task

RUN = ("run", "Write t1, and then t2", "--skip", "plan,review")
BRANCH = "loop/write-t1-and-then-t2"


def plans(project, *scripts, **stages):
    project.agent(setup_agent=in_turn(*scripts), setup_critic=PASS, **stages)


def test_from_a_sentence_to_a_branch_through_two_usage_limits(project):
    mess, main = project.make_mess(), project.git("rev-parse", "main")
    project.git("config", "branch.autoSetupMerge", "always")
    answers = says("Project check: `test -f app.py`"), "exit 75", says(TWO_TASKS)
    plans(project, *answers, implementer="[ $LOOP_TASK_ID = 1 ] || exit 75; touch t1.txt; echo done")
    project.cli(*RUN, code=2, LOOP_NOTIFY_COMMAND='touch "$SCRATCH/notified"')
    assert (project.scratch / "notified").exists()
    assert "Task 2: Write t2" in project.cli(*RUN, "--until", "1h", code=2).stdout
    assert project.landed() == ["1"]
    project.git("switch", "-q", "main")
    plans(project, "exit 1")
    assert "planned already" in project.cli(*RUN).stdout
    assert project.git("status", "-sb").splitlines()[0] == f"## {BRANCH}"
    assert project.git("log", "--format=%s", "main..").splitlines() == ["Write t2", "Write t1"]
    assert (project.git("rev-parse", "main"), project.mess()) == (main, mess)
    assert "LOOP_CHECK='test -f app.py'" in project.read(".loop-agent/config.env")

    project.git("switch", "-q", "main")
    assert "They are done" in project.cli(*RUN).stdout
    assert project.git("branch", "--show-current") == "main" and len(project.calls("setup_agent")) == 3


def test_on_a_terminal_it_asks_once_and_adds_to_the_backlog(project, terminal):
    project.backlog(task(1))
    plans(project, "echo 'Project check: none'", says(task(2)))
    with terminal(project, "run", "Write t2", "--here", "--skip", "plan,review,final") as child:
        assert "verify  test -f t2.txt" in child.reply("Accept / edit / reject")
    assert sorted(project.landed("main")) == ["1", "2"]


def test_only_yes_makes_a_repository_with_no_terminal(folder):
    plans(folder, says(task(1)))
    assert "--yes" in folder.cli(*RUN, code=1).stderr
    assert [path.name for path in folder.root.iterdir()] == ["SPEC.md"]
    folder.cli(*RUN, "--yes")
    assert folder.landed("main") == ["1"]


def test_a_stray_word_a_missing_agent_or_another_run_changes_nothing(project):
    assert "one word" in project.cli("run", "30", code=64).stderr
    project.cli(*RUN, code=1, LOOP_AGENT_COMMAND="")
    project.backlog(task(1))
    with project.meanwhile("--skip", "plan,review"):
        assert "Nothing was added" in project.cli(*RUN, code=1).stderr
    assert project.git("branch") == "* main" and not project.calls("setup")


@pytest.mark.parametrize(
    ("branch", "command", "is_default"),
    [
        ("master", (), True),
        ("trunk", ("config", "init.defaultBranch", "trunk"), True),
        ("rel/2", ("symbolic-ref", "refs/remotes/up/HEAD", "refs/remotes/up/rel/2"), True),
        ("trunk", ("branch", "-D", "main"), True),
        ("loop/work", ("branch", "-D", "main"), False),
        ("topic", (), False),
    ],
)
def test_which_branch_is_the_default(project, branch, command, is_default):
    project.git("switch", "-qc", branch)
    project.git("update-ref", f"refs/remotes/up/{branch}", "HEAD")
    project.git(*command or ["status"])
    assert night_branch.is_needed(Repo(project.root), Settings(), "") == is_default


def test_a_name_that_is_taken_gets_a_number(project):
    project.git("branch", "loop/work")
    assert night_branch.free_name(Repo(project.root), "") == "loop/work"
    project.commit({"app.py": "newer\n"})
    project.git("update-ref", "refs/remotes/origin/loop/work-2", "HEAD")
    assert night_branch.free_name(Repo(project.root), "", "日本語") == "loop/work-3"
    project.git("branch", "-m", "loop/work", "loop")
    assert night_branch.free_name(Repo(project.root), "") == "loop-work"


def test_init_remembers_the_choice_to_stay(project):
    for flags in (["--here"], []):
        project.cli("init", "--yes", "--backlog-source=user", "--check=", *flags)
    assert project.git("branch") == "* main"
