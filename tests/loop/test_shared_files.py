"""Tasks whose Files overlap, and changes that meet in one file."""

import pytest

from nightloop.system import merging
from nightloop.system.git import Repo
from support import wait_for
from support.project import DEFAULTS, gate, on_attempt, task

WRITE = DEFAULTS["implementer"]
HELD_BACK = gate("$LOOP_TASK_ID")


def started(project):
    return [event["task_id"] for event in project.events("task_selected")]


def sharing(names, shared):
    return [task(name, files=f"t{name}.txt, {shared}") for name in names]


def run_side_by_side(project, names, edit, *arguments):
    project.agent(implementer=f"{HELD_BACK}; {edit}\n{WRITE}")
    child = project.start("run", "-i", len(names), *arguments)
    for name in names:
        project.reach(name)
    for name in names:
        project.open(name)
    project.finish(child)


def were_serial(project):
    steps = [event["event"] for event in project.events() if event["event"] in ("task_selected", "decision")]
    return steps == ["task_selected", "decision"] * (len(steps) // 2)


def test_tasks_that_share_a_changelog_and_a_module_run_at_once_and_cost_no_more_calls(project):
    project.commit({"CHANGELOG.md": "# Changes\n- old\n", "app.py": "a1 = 0\n\n\na2 = 0\n\n\na3 = 0\n"})
    project.backlog(*sharing("123", "CHANGELOG.md, app.py"))
    edit = 'echo "- t$LOOP_TASK_ID" >> CHANGELOG.md; sed "/^a$LOOP_TASK_ID/s/0/1/" app.py > x; mv x app.py'
    run_side_by_side(project, "123", edit)
    assert project.read("CHANGELOG.md") == "# Changes\n- old\n" + "".join(f"- t{id}\n" for id in project.landed())
    assert project.read("app.py") == "a1 = 1\n\n\na2 = 1\n\n\na3 = 1\n" and len(project.calls()) == 12


def test_a_task_that_overlaps_only_fills_a_slot_that_is_left_over(project):
    project.backlog(*sharing("12", "app.py"), task("3"))
    run_side_by_side(project, "13", "true", "-j2")
    assert started(project) == ["1", "3"]


@pytest.mark.parametrize(
    ("tracked", "entry"), [("db/0001_users.sql", "db/"), ("db/V1__users.sql", "db/*.sql"), ("other", "migrations/")]
)
def test_tasks_that_may_add_numbered_files_to_one_folder_take_turns(project, tracked, entry):
    project.commit({tracked: ""})
    project.backlog(*sharing("12", entry))
    project.run()
    assert project.landed() == ["1", "2"] and were_serial(project)


def test_after_a_limit_tasks_that_overlap_take_turns(project):
    project.backlog(*sharing("12", "app.py"))
    project.write({".loop-agent/control.json": '{"version": 1, "limits": {"command": 1}}'})
    project.run()
    assert project.landed() == ["1", "2"] and were_serial(project)


def test_a_conflict_goes_to_the_implementer_as_markers_uncharged_and_the_critic_sees_the_result(project):
    project.backlog(task("1", files="app.py, new.py", verify="grep AGENT app.py"))
    resolve = 'cp app.py "$SCRATCH/seen"; grep -v "^[<=>]" "$SCRATCH/seen" > app.py'
    with project.meanwhile(i=2, then=on_attempt("echo AGENT >> app.py; echo x > new.py", resolve) + "; echo done"):
        project.commit({"app.py": "VALUE = 1\nUSER\n"})
    assert project.outcomes() == ["CLASH", "PASS"] and project.events("decision")[0]["fail_count"] == 0
    assert "USER\n=======\nAGENT\n>>>>>>>" in (project.scratch / "seen").read_text()
    assert (project.read("app.py"), project.read("new.py")) == ("VALUE = 1\nUSER\nAGENT\n", "x\n")
    assert "conflict markers" in project.prompt("implementer", attempt=2)
    assert " USER\n+AGENT" in project.prompt("impl_critic", attempt=2)
    assert len(project.calls("planner")) == len(project.calls("impl_critic")) == 1


def test_conflict_markers_never_land(project):
    project.backlog(task("1", files="app.py", verify="grep AGENT app.py"))
    with project.meanwhile(i=2, then="echo AGENT >> app.py; echo done"):
        project.commit({"app.py": "VALUE = 1\nUSER\n"})
    assert project.outcomes() == ["CLASH", "FAIL"] and "markers are left" in project.events("decision")[1]["reason"]


def test_once_a_file_has_conflicted_its_tasks_take_turns(project):
    project.backlog(*sharing("1234", "app.py"))
    project.agent(implementer=f'{HELD_BACK}; echo "VALUE = 1$LOOP_TASK_ID" > app.py; {WRITE}')
    child = project.start("run", "-i", 4, "-j2")
    project.reach("1")
    project.reach("2")
    project.open("1")
    wait_for(project.landed)
    for name in "234":
        project.open(name)
    project.finish(child)
    outcomes = [event["outcome"] for event in project.events("decision")]
    assert outcomes.count("PASS") == 4 and "FAIL" not in outcomes and project.outcomes("2") == ["CLASH", "PASS"]


MERGES = {
    "under one new heading": (
        "CHANGES.rst",
        ["Log\n===\n\n1.0\n", "Log\n===\n\nNext\n\n- a\n\n1.0\n", "Log\n===\n\nNext\n\n- b\n\n1.0\n"],
        "Log\n===\n\nNext\n\n- a\n- b\n\n1.0\n",
    ),
    "no last newline": ("NEWS", ["old", "old\na", "old\nb"], "old\na\nb\n"),
    "CRLF": ("docs/HISTORY.md", ["old\r\n", "old\r\n- a\r\n", "old\r\n- b\r\n"], "old\r\n- a\r\n- b\r\n"),
    "made by both": ("CHANGELOG.md", [None, "# Log\n- a\n", "# Log\n- b\n"], "# Log\n- a\n- b\n"),
    "a list in a page": ("README.md", ["- x\n", "- x\n- a\n  more\n", "- x\n- b\n"], "- x\n- a\n  more\n- b\n"),
    "rows of a table": ("api.md", ["| x |\n", "| x |\n| a |\n", "| x |\n| b |\n"], "| x |\n| a |\n| b |\n"),
    "ignore rules": (".gitignore", ["x\n", "x\na\n", "x\nb\n"], "x\na\nb\n"),
    "prose": ("README.md", ["x\n", "x\nIt is on.\n", "x\nIt is off.\n"], None),
    "numbered steps": ("README.md", ["1. x\n", "1. x\n2. a\n", "1. x\n2. b\n"], None),
    "an edited entry": ("CHANGELOG.md", ["- x\n", "- xa\n", "- xb\n"], None),
    "a deleted changelog": ("CHANGELOG.md", ["- x\n", None, "- x\n- b\n"], None),
    "code": ("history.py", ["x = 1\n", "x = 1\na = 1\n", "x = 1\nb = 1\n"], None),
    "YAML": ("changelog.yml", ["- x\n", "- x\n- a\n", "- x\n- b\n"], None),
    "binary": ("NEWS", ["\0\n", "\0\na\n", "\0\nb\n"], None),
}


@pytest.mark.parametrize(("path", "versions", "expected"), MERGES.values(), ids=MERGES)
def test_only_two_additions_to_a_list_are_merged_without_a_model(project, path, versions, expected):
    commits = []
    for text in versions:
        project.git("checkout", "-q", "--detach", *commits[:1])
        (project.root / path).unlink(missing_ok=True)
        project.write({} if text is None else {path: text})
        project.git("add", "-A")
        project.git("commit", "-q", "--allow-empty", "-m", "Edit")
        commits.append(project.git("rev-parse", "HEAD"))
    repo = Repo(project.root)
    tree, conflicts = merging.merge(repo, commits[2], commits[1])
    assert conflicts == ([] if expected else [path])
    assert not expected or repo.git.attempt("cat-file", "blob", f"{tree}:{path}").out == expected
