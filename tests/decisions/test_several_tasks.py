"""`accept`, `retry` and `skip`, with several ids or with --all."""

import pytest

from support.project import task, verdict


def states(project):
    return " ".join("skipped" if row["skipped"] else row["state"] for _, row in sorted(project.tasks().items()))


def proposing(project, *paths):
    """A night in which task N asks for the Nth path, and the last task changes nothing."""
    project.backlog(*(task(n) for n in range(1, len(paths) + 1)), task("9", verify="true"))
    cases = "".join(f"{n})\n{verdict('SCOPE_EXPAND', files=[path])}\n;;\n" for n, path in enumerate(paths, 1))
    project.agent(plan_critic=f"case $LOOP_TASK_ID in\n{cases}*)\n{verdict('PASS')}\n;;\nesac", implementer="echo ok")
    project.run(code=1, LOOP_PROPOSALS="wait")


def blocked(id):
    return task(id, mark="!") + "  - Last verdict: FAIL\n"


@pytest.mark.parametrize(("command", "wrong"), [("retry", "7"), ("skip", "3"), ("skip", "E1"), ("accept", "2")])
def test_one_wrong_id_changes_nothing(project, command, wrong):
    project.backlog(task("1", mark="!") + "  - Last verdict: NO_CHANGE\n", blocked("2"), task("3", mark="x"))
    before = project.read(".loop-agent/backlog.md")
    assert wrong in project.cli(command, "1", wrong, code=1).stderr
    assert project.read(".loop-agent/backlog.md") == before


def test_several_ids_and_all(project):
    project.backlog(blocked("1"), blocked("2"), blocked("3"), task("4"), blocked("5"))
    project.cli("skip", "1", "Task 2", "1")
    assert states(project) == "skipped skipped blocked pending blocked" and len(project.events("skip")) == 2
    project.cli("retry", "--all", "--note", "Go gently")
    assert states(project) == "skipped skipped pending pending pending"
    project.backlog(blocked("1"), task("2"))
    project.cli("skip", "--all")
    assert states(project) == "skipped pending"


@pytest.mark.parametrize("words", ["retry", "skip 1 --all", "accept 1 2 --files a", "accept --all --files a"])
def test_wrong_usage(project, words):
    project.backlog(blocked("1"), blocked("2"))
    project.cli(*words.split(), code=64)


def test_accept_all_applies_each_sound_proposal_and_calls_nothing_done(project):
    proposing(project, "a.txt", "/etc/passwd", "c.txt")
    project.cli("retry", "--all")
    assert states(project) == "blocked blocked blocked blocked"
    assert "accept 2` was refused" in project.cli("accept", "--all", code=1).stderr
    assert states(project) == "pending blocked pending blocked"
    assert "c.txt" in project.read(".loop-agent/backlog.md")
