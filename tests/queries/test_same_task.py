"""What an edit to the backlog does to a task's work: a typo costs nothing, and a new task inherits nothing."""

import json

import pytest

from nightloop.model.identity import TaskEdit, compare
from support.project import CALLS_PER_ATTEMPT, DEFAULTS, PASS, on_attempt, task, verdict

QUICK = ("--skip", "plan,review")
TYPO, FIXED = "Wirte the frist file", "Write the first file"


def edit(project, old, new, name=".loop-agent/backlog.md"):
    assert old in project.read(name)
    project.write({name: project.read(name).replace(old, new)})


def wording(title, files="a.py", more=""):
    return f"Task 1: {title}\n  - Files: {files}\n  - Verify: `make test`{more}"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (wording("Add CSV exprot"), wording("Add CSV export"), TaskEdit.MINOR),
        (wording("add  csv export"), wording("Add CSV export."), TaskEdit.MINOR),
        (wording("Recieve mesages"), wording("Receive messages"), TaskEdit.MINOR),
        (wording("Add export"), wording("Add export", "`a.py`, `b.py`"), TaskEdit.MINOR),
        (wording("Add export", "a.py, b.py"), wording("Add export"), TaskEdit.REWRITE),
        (wording("Add CSV export"), wording("Add CSV import"), TaskEdit.REWRITE),
        (wording("Support Python 3.12"), wording("Support Python 3.13"), TaskEdit.REWRITE),
        (wording("Add exprot"), wording("Add export", more="\n  - Description: As CSV."), TaskEdit.REWRITE),
        (
            wording("Export", more="\n  - Description: As CSV."),
            wording("Let people download", more="\n  - Description: As CSV."),
            TaskEdit.REWRITE,
        ),
        (
            wording("Add authentification", more="\n  - Description: Use authentification."),
            wording("Add authentication", more="\n  - Description: Use authentication."),
            TaskEdit.REWRITE,
        ),
        (wording("Add CSV export"), wording("Fix the login bug"), TaskEdit.OTHER_TASK),
        (wording("Add CSV export"), wording("Add CSV import", "b.py"), TaskEdit.OTHER_TASK),
    ],
)
def test_how_much_an_edit_changes(before, after, kind):
    assert compare(before, after) is kind


@pytest.mark.parametrize("title", [FIXED, "Write the file that comes first"])
def test_a_new_title_keeps_the_proposal_the_history_and_the_work(project, title):
    project.backlog(task("1", title=TYPO))
    project.agent(impl_critic=on_attempt(verdict("SCOPE_EXPAND", "NEEDS-MORE", files=["more.txt"]), PASS))
    project.run(code=1)
    edit(project, TYPO, title)
    assert "Add to Files: more.txt" in project.cli("status").stdout and project.tasks()["1"]["attempts"] == 1
    assert "NEEDS-MORE" in project.cli("show", "1").stdout
    project.cli("restore", "1")
    project.cli("accept", "1")
    project.agent(implementer="touch more.txt; echo done")
    project.run()
    assert project.read("t1.txt") == "1\n" and project.tasks()["1"]["attempts"] == 2
    assert len(project.calls("planner")) == (1 if title == FIXED else 2)


def test_a_typo_fixed_during_a_limit_keeps_the_open_attempt(project):
    project.backlog(task("1", title=TYPO))
    project.agent(impl_critic="exit 75")
    project.run(code=2)
    edit(project, TYPO, FIXED)
    project.agent()
    project.run(i=0)
    assert project.outcomes() == ["PASS"] and len(project.calls("implementer")) == 1
    assert FIXED in project.prompt("impl_critic") and FIXED in project.git("log", "-1", "--format=%s")


def test_a_typo_fixed_in_held_work_or_in_the_archive_costs_nothing(project):
    project.backlog(task("1", title=TYPO))
    project.write({"t1.txt": "mine\n"})
    project.run(code=1)
    edit(project, TYPO, FIXED)
    (project.root / "t1.txt").unlink()
    project.run()
    assert project.outcomes() == ["PASS"] and len(project.calls()) == CALLS_PER_ATTEMPT
    edit(project, FIXED, f"{FIXED}s", ".loop-agent/backlog_archive.md")
    assert project.tasks()["1"]["commit"] == project.git("rev-parse", "HEAD")
    assert "is reverted" in project.cli("undo", "1").stdout


def test_files_can_grow_while_the_implementer_works(project):
    project.backlog(task("1"))
    with project.meanwhile(then=f"touch extra.txt; {DEFAULTS['implementer']}"):
        project.backlog(task("1", files="t1.txt, extra.txt"))
    assert project.outcomes() == ["PASS"] and (project.root / "extra.txt").exists()


@pytest.mark.parametrize("saved", [task("1", title=TYPO), task("1", title=TYPO, mark="!")])
def test_an_old_editor_buffer_lands_nothing_twice(project, saved):
    project.backlog(task("1", title=TYPO), task("2", depends="Task 1"))
    project.run(*QUICK, i=1)
    project.backlog(saved, task("2", depends="Task 1"), task("3"))
    assert project.tasks()["1"]["state"] == "done"
    assert "ticked again" in project.run(*QUICK).stdout
    assert sorted(project.calls()) == [f"implementer {number} 1" for number in "123"]
    assert "] Task" not in project.read(".loop-agent/backlog.md")


@pytest.mark.parametrize("change", [{"verify": "grep more t1.txt"}, {"title": "Add a SET handler"}], ids=str)
@pytest.mark.parametrize(("decision", "landings"), [("accept", 1), ("retry", 2)])
def test_a_landed_task_that_comes_back_in_other_words_asks_the_user(project, decision, landings, change):
    project.backlog(task("1", title="Add a GET handler"))
    project.agent(implementer="echo more >> t1.txt; echo done")
    project.run(*QUICK)
    project.backlog(task("1", **{"title": "Add a GET handler"} | change))
    project.run(*QUICK, code=1)
    assert [need["kind"] for need in json.loads(project.cli("status", "--json").stdout)["needs"]] == ["reworded"]
    project.cli(decision, "1")
    project.run(*QUICK)
    assert project.landed() == ["1"] * landings and project.tasks()["1"]["commit"] == project.git("rev-parse", "HEAD")


@pytest.mark.parametrize("verify", ["true", "false"], ids=["landed", "failed"])
def test_a_new_task_under_an_old_id_starts_from_nothing(project, verify):
    project.backlog(task("1", verify=verify))
    project.run(*QUICK, code=None, LOOP_MAX_ATTEMPTS=1)
    project.backlog(task("1", title="Paint the shed", files="**", verify="test -f shed"))
    assert (project.tasks()["1"]["state"], project.tasks()["1"]["attempts"]) == ("pending", 0)
    project.agent(implementer="touch shed; echo done")
    project.run(*QUICK)
    assert project.git("show", "--format=", "--name-only") == "shed" and project.tasks()["1"]["attempts"] == 1
