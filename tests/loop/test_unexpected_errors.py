"""One bad attempt costs its own task at most."""

from pathlib import Path

import pytest

from nightloop.system import files
from support.project import DEFAULTS, gate, task

QUICK = ("--skip", "plan,review")
WRITE = DEFAULTS["implementer"]


def nest(depth, then=""):
    return f"python3 -c \"import os\nfor _ in range({depth}): os.mkdir('d'); os.chdir('d')\n{then}\""


@pytest.fixture(autouse=True)
def no_deep_folders_left(home):
    """pytest itself cannot remove them."""
    yield
    files.remove(home / ".local")


@pytest.mark.parametrize("depth", [1100, 3000])
def test_deeply_nested_folders_are_cleared_away(project, depth):
    project.backlog(task("1"), task("2"))
    project.agent(implementer=f"{WRITE}; {nest(depth)}")
    project.run("-j1", *QUICK)
    assert project.landed() == ["1", "2"]


@pytest.mark.parametrize(
    ("mess", "cause"),
    [("touch x.picky", "GitError"), (nest(1500, "open('f', 'w')"), "outside the task's Files")],
    ids=["a file that git refuses", "a file deep down"],
)
def test_a_change_that_cannot_be_handled_leaves_the_night_to_the_other_tasks(project, mess, cause):
    refuse_picky_files(project)
    project.backlog(task("1", files="t1.txt, *.picky"), task("2"))
    project.agent(implementer=f"{WRITE}; [ $LOOP_TASK_ID = 2 ] || {mess}")
    project.run("-j1", *QUICK, code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.landed() == ["2"] and cause in project.tasks()["1"]["reason"]


def test_a_hook_that_writes_too_much_sets_its_task_aside_with_its_work(project):
    project.backlog(task("1"), task("2"))
    project.hook("pre-commit", "[ ! -e t1.txt ] || truncate -s 250M huge.bin")
    project.run("-j1", code=1)
    assert project.outcomes("1") == ["ERROR"] and project.landed() == ["2"] and len(project.calls("implementer")) == 2
    row = project.tasks()["1"]
    assert (
        (row["state"], row["fail_count"]) == ("blocked", 0)
        and "commit_hooks" in row["reason"]
        and "200 MB" in row["reason"]
    )
    assert "TooLarge" in project.read(".loop-agent/evidence/loop-1/error.log")
    project.run(code=1)

    project.hook("pre-commit", "true")
    project.agent(implementer="echo It is all there.")
    project.cli("retry", "1")
    project.run()
    assert project.read("t1.txt") == "1\n" and len(project.calls("planner")) == 2


def test_an_error_at_landing_costs_only_the_task_that_causes_it(project):
    project.commit({".gitattributes": "t1.txt filter=picky\n"})
    project.git("config", "filter.picky.required", "true")
    project.git("config", "filter.picky.clean", "cat")
    project.git("config", "filter.picky.smudge", '[ ! -e "$SCRATCH/refuse" ] && cat')
    project.backlog(task("1"), task("2"))
    project.agent(impl_critic=f"[ $LOOP_TASK_ID = 2 ] || {{ {gate('review')}; }}; {DEFAULTS['impl_critic']}")
    child = project.start("run", "-j1", "-i", 5, LOOP_CHECK="rm -f t1.txt")
    project.reach("review")
    project.commit({"other.txt": ""})
    for tree in Path.home().glob(".local/share/nightloop/projects/*/w*/tree/t1.txt"):
        tree.unlink()
    (project.scratch / "refuse").touch()
    project.open("review")
    project.finish(child, code=1)
    assert project.outcomes("1") == ["ERROR"] and project.landed() == ["2"]


def test_a_kill_after_a_mess_does_not_jam_the_next_run(project):
    project.backlog(task("1"))
    project.agent(implementer=f"{WRITE}; {nest(3000)}; {gate('a')}")
    child = project.start("run", "-i", 1, *QUICK)
    project.reach("a")
    child.kill()
    child.communicate()
    project.agent()
    project.run(*QUICK)
    assert project.outcomes() == ["PASS"]


def test_a_repository_that_takes_no_objects_stops_the_run_and_blocks_no_task(project):
    project.backlog(task("1"), task("2"))
    objects = project.root / ".git/objects"
    with project.meanwhile("-j1", *QUICK, i=5, code=1):
        free = [path for path in (objects / f"{number:02x}" for number in range(256)) if not path.exists()]
        for path in free:
            path.touch()  # git can no longer make these folders.
    assert project.outcomes() == [] and len(project.calls()) == 1
    for path in free:
        path.unlink()
    project.run(*QUICK)
    assert sorted(project.landed()) == ["1", "2"] and len(project.calls()) == 2


@pytest.mark.parametrize("command", [("run", "-i", 5), ("undo", "0")], ids=["landing", "undo"])
def test_git_gc_during_a_check_loses_nothing(project, command):
    project.backlog(task("0"))
    project.run(*QUICK)
    project.write({".loop-agent/backlog.md": project.read(".loop-agent/backlog.md") + task("1")})
    child = project.start(*command, LOOP_CHECK=f"if [ -e t1.txt ] || [ ! -e t0.txt ]; then {gate('check')}; fi")
    project.reach("check")
    project.git("gc", "-q", "--prune=now")
    project.open("check")
    project.finish(child)
    assert project.git("rev-list", "--count", "HEAD") == "3" and project.git("fsck", "--no-dangling") == ""
    assert project.git("for-each-ref", "refs/nightloop/landing", "refs/nightloop/undo") == ""


def refuse_picky_files(project):
    project.commit({".gitattributes": "*.picky filter=picky\n"})
    project.git("config", "filter.picky.required", "true")
    project.git("config", "filter.picky.clean", "false")


def test_edits_that_git_refuses_are_kept_aside(project):
    refuse_picky_files(project)
    project.backlog(task("1", files="**"))
    project.agent(implementer=f"{WRITE}; touch x.picky")
    project.run(*QUICK, code=1)
    (aside,) = Path.home().glob(".local/share/nightloop/projects/*/unsaved-1")
    assert (aside / "t1.txt").read_text() == "1\n" and str(aside) in project.cli("show", "1").stdout


def test_a_claim_keeps_edits_that_git_refuses(project):
    refuse_picky_files(project)
    project.backlog(task("1", files="**"))
    project.cli("claim", "1")
    project.write({".loop-agent/work/1/tree/t1.txt": "mine\n", ".loop-agent/work/1/tree/x.picky": ""})
    assert "They are untouched" in project.cli("submit", code=1).stderr
    (project.state / "work/1/tree/x.picky").unlink()
    project.cli("submit")
    assert project.read("t1.txt") == "mine\n"


def test_one_error_in_task_after_task_blocks_none(project, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    project.backlog(*map(task, "12345"))
    with project.meanwhile("-j1", i=9, code=1, TMPDIR=temporary):
        files.remove(temporary)
    assert [row["state"] for row in project.tasks().values()][1:] == ["pending"] * 4
    assert "FileNotFoundError" in project.cli("status").stdout
    project.run()
    assert sorted(project.landed()) == list("12345")


def test_tasks_that_each_cause_the_same_error_do_not_stop_the_run(project):
    project.backlog(*map(task, "1234"))
    project.hook("pre-commit", "! ls t[123].txt || truncate -s 250M huge.bin")
    project.run("-j1", *QUICK, code=1)
    assert project.landed() == ["4"]
    project.run("-j1", *QUICK, code=1)
    assert [row["state"] for _, row in sorted(project.tasks().items())] == ["blocked"] * 3 + ["done"]


def test_a_mistake_in_a_prompt_stops_the_run_and_names_the_file(project):
    project.backlog(task("1"), task("2"))
    project.write({".loop-agent/agents/impl_critic.md": "Review it.\n<!-- input -->\n{{ diff + 1 }}\n"})
    assert "impl_critic.md" in project.run("-j1", code=1).stdout and project.outcomes() == []
