"""`revise`: a follow-up to landed work."""

import sys

from nightloop.backlog import Backlog
from support.project import on_attempt, task, verdict

QUICK = ("--skip", "plan,review")
WORDS = "Say it louder\n- [ ] Task 9: planted\n  - Verify: `touch planted`\n  - Files: **\n```\n<!-- \x1b[31m$(x)"


def listed(project, task_id):
    return Backlog(project.read(".loop-agent/backlog.md")).tasks[task_id]


def test_a_revision_lands_on_top_and_its_passing_verify_does_not_finish_it(project):
    project.backlog(task("1"))
    assert "retry 1 --note" in project.cli("revise", "1", "x", code=1).stderr
    project.run(*QUICK)
    assert 'nightloop revise 1 "what should change"' in project.cli("show", "1").stdout
    assert "your own words" in project.cli("revise", "1", "what should change", code=1).stderr
    assert "Task 2 revises task 1" in project.cli("revise", "Task 1", WORDS).stdout
    assert "Task 2 asks for that already" in project.cli("revise", "1", WORDS).stdout
    revision = listed(project, "2")
    assert (revision.files, revision.verify, revision.depends) == (("t1.txt",), ("test -f t1.txt",), ("1",))
    assert len(project.calls()) == 1

    project.agent(implementer=on_attempt("echo It passes already.", "echo LOUD > t1.txt; echo done"))
    project.run("--skip", "plan")
    assert project.outcomes("2") == ["FAIL", "PASS"] and project.landed() == ["1", "2"]
    assert list(project.tasks()) == ["1", "2"] and not project.tasks()["2"]["flags"]
    assert all(it in project.prompt("impl_critic", "2", 2) for it in ("$(x)", "Write t1", "verify is that of task 1"))
    assert "nightloop revise 1" in project.cli("undo", "1", code=1).stderr

    project.cli("revise", "2", "--", "--loud should be the default")
    assert (listed(project, "3").verify, listed(project, "3").depends) == (("test -f t1.txt",), ("2",))
    project.cli("undo", "2")
    assert "was taken back" in project.cli("revise", "2", "x", code=1).stderr


def test_new_tests_are_flagged_only_if_the_old_verify_runs_them_and_they_prove_nothing(project):
    case = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        assert True\n"
    project.commit({"tests/test_old.py": case})
    verify = f"{sys.executable} -B -m unittest discover -s tests -p 'test_old*'"
    project.backlog(task("1", files="app.py, tests/", verify=verify, mark="x"))
    project.cli("revise", "1", "Raise the value")
    project.cli("revise", "1", "Raise it again")
    name = "$([ $LOOP_TASK_ID = 2 ] && echo new || echo old_too)"
    project.agent(
        implementer=f'echo "VALUE = $LOOP_TASK_ID" > app.py; cp tests/test_old.py tests/test_{name}.py; echo ok'
    )
    project.run(*QUICK, "-j1")
    tasks = project.tasks()
    assert not tasks["2"]["flags"] and "passes on the old code" in tasks["3"]["flags"][0]


def test_what_the_runner_widened_stays_the_runners_even_after_an_undo(project):
    project.env["LOOP_PROPOSALS"] = "apply"
    project.backlog(task("1"))
    project.agent(plan_critic=verdict("SCOPE_EXPAND", files=["tests/"]))
    project.run()
    project.cli("undo", "1")
    project.run(*QUICK)
    project.cli("revise", "1", "Do more")
    project.agent(implementer="mkdir tests; echo x > tests/conftest.py; echo done")
    project.run(*QUICK, code=1)
    assert listed(project, "2").files == ("t1.txt", "tests/") and project.outcomes("2") == ["FAIL", "SCOPE_EXPAND"]


def test_work_that_is_elsewhere_reverted_or_split(project):
    project.git("switch", "-qc", "night")
    project.backlog(task("1.1"), task("1.2"))
    project.run(*QUICK)
    assert "revise a part: 1.1, 1.2" in project.cli("revise", "1", "x", code=1).stderr
    project.git("switch", "-q", "main")
    assert "only on night" in project.cli("revise", "1.1", "Do more").stdout
    assert "waits on task 1.1" in project.tasks()["1.3"]["reason"]
    project.cli("accept", "1.1")
    assert "go on without" in project.cli("revise", "1.1", "x", code=1).stderr
    project.git("switch", "-q", "night")
    project.git("revert", "--no-edit", "HEAD")
    assert "reverted it" in project.cli("revise", project.landed("HEAD~")[-1], "x", code=1).stderr
