"""LOOP_CHECK_NAME: each gates a landing, and one that is red fails only a task that adds errors."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from nightloop.checks import added_errors
from nightloop.checks.result import CheckResult
from support.project import on_attempt, task

LINT = "! grep -Hn BAD *.py"
OLD = "import os\nimport sys\n\nA: int = 'a'\nB: int = missing\n"


def test_a_red_check_refuses_only_added_errors_and_gates_fully_once_green(project):
    project.commit({"app.py": "".join(f"BAD old thing {n}\n" for n in range(2000))})
    project.write({".loop-agent/config.env": f"LOOP_CHECK_LINT='{LINT}'\nLOOP_CHECK_OFF=false\n"})
    project.env |= {"LOOP_CHECK_OFF": "", "LOOP_CHECK_TYPES": "test ! -e wrong.py"}
    project.backlog(task("1", files="*.py", verify="true"))
    in_the_middle = "awk 'NR == 1000 {$0 = \"BAD new\"} 1' app.py > x; mv x app.py; echo done"
    moved = "git show HEAD:app.py > app.py; (echo fine; cat app.py) > moved.py; rm app.py; echo done"
    project.agent(implementer=on_attempt(in_the_middle, f"{moved}; touch wrong.py", "rm -v wrong.py"))
    project.run()
    assert project.outcomes() == ["FAIL", "FAIL", "PASS"]
    assert any("LOOP_CHECK_LINT is red already" in event["text"] for event in project.events("notice"))
    assert LINT in project.prompt("implementer")
    assert "app.py:1000:BAD new" in project.prompt("implementer", attempt=2)
    assert "old thing" not in project.prompt("implementer", attempt=2)

    project.backlog(task("2", files="*.py", verify="true"), task("3", files="*.py", verify="true", depends="Task 2"))
    again = on_attempt("echo BAD old thing 1 >> moved.py", "echo finer > moved.py")
    project.agent(implementer=f'if [ "$LOOP_TASK_ID" = 2 ]; then echo fine > moved.py; else\n{again}\nfi; echo done')
    project.run()
    assert project.outcomes("3") == ["FAIL", "PASS"]


def test_doctor_shows_them_and_undo_respects_them(project):
    project.env |= {"LOOP_CHECK_FILE": "ls t1.txt"}
    project.backlog(task("1"))
    assert "LOOP_CHECK_FILE is red already" in project.cli("doctor").stdout
    project.run()
    assert "`ls t1.txt`, passes" in project.cli("doctor").stdout
    assert "Nothing was undone" in project.cli("undo", "1", code=1).stderr


def test_one_that_cannot_start_stops_nothing_and_is_flagged(project):
    project.backlog(task("1"))
    project.run(LOOP_CHECK_LINT="no-such-linter", LOOP_CHECK_HOOKS="echo Cannot fetch the hooks; exit 3")
    flags = str(project.events("decision")[0]["flags"])
    assert "LOOP_CHECK_LINT could not judge it" in flags and "LOOP_CHECK_HOOKS may not have judged it" in flags


def test_what_a_red_check_cannot_settle_lands_with_a_flag(project):
    project.backlog(task("1", files="app.py", verify="true"))
    project.agent(implementer="echo more >> app.py; echo done")
    project.run(LOOP_CHECK_NAMES="ls app.py; false", LOOP_CHECK_TALKS="echo app.py:1: bad; tail -n 1 app.py; false")
    names, talks = sorted(flag for flag in project.events("decision")[0]["flags"] if "LOOP_CHECK" in flag)
    assert "could not judge the edits to app.py" in names and talks.endswith("do not look like errors: more")


def result(output, code=1, problem=""):
    return CheckResult("lint", problem or f"exited {code}", "", 0, whole_output=output, code=code)


def added(before, after, *changed):
    return added_errors.added(before, after, {path: path for path in changed}).errors


def run_on(tool, folder, code):
    (folder / "a.py").write_text(code)
    program, *arguments = tool.split()
    argv = [Path(sys.executable).with_name(program), *arguments, "a.py"]
    ran = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert ran.returncode
    return [result(ran.stdout + ran.stderr, ran.returncode)]


@pytest.mark.parametrize("option", ["--check", "--diff"])
def test_a_formatters_diff_shows_a_new_fault_in_a_file_that_it_names_already(option, tmp_path):
    run = partial(run_on, f"ruff format --isolated --no-cache {option}", tmp_path)
    before = run("a = 1\nb  = 2\nc  = 3\n")
    assert added(before, run("# shifted\n" * 20 + "near = 1\nb  = 2\nc = 3\nmore = 4\n"), "a.py") == []
    apart = "b  = 2\n" + "a = 1\n" * 12 + "c  = 3\n"  # Line numbers of two widths are padded.
    assert added(run(apart), run("# shifted\n" * 20 + apart), "a.py") == []
    assert "d  = 4" in str(added(before, run("a = 1\nb  = 2\nc  = 3\nd  = 4\n"), "a.py"))
    assert added(before, run("a  = 1\nb = 2\nc  = 3\n"), "a.py")


TALKS = "Checking a.c\na.c:1: bad\nChecking b.c\nunformatted a.c\nb.c\n"


@pytest.mark.parametrize(
    ("before", "after", "is_worse"),
    [
        (TALKS, f"{TALKS}Checking new.c\n", False),
        (TALKS, f"{TALKS}Most often: bad\n", False),
        (TALKS, f"{TALKS}unformatted new.c\n", True),
        (TALKS, f"{TALKS}./new.c\n", True),
        (TALKS, f"{TALKS}FAILED test_it\n", True),
        (TALKS, f"{TALKS}Dockerfile:3 pin it\n", True),
        (TALKS, "No such rule\n", True),
        ("first is unused\n", "first is unused\nsecond is unused\n", True),
        ("a.c\n 1:2 x\n 2:2 y\nb.c\n 1:2 z\n", "a.c\n 1:2 x\nb.c\n 1:2 z\n 2:2 y\n", True),
        ("a.ts:9:1 rule ━━━━━━\n  ✖ x is unused\n", "a.ts:10:1 rule ━━━━━\n  ✖ x is unused\n", False),
        ("a.ts:9:1 rule ━━━━━━\n  ✖ x is unused\n", "a.ts:9:1 rule ━━━━━━\n  ✖ y is unused\n", True),
        ("a.ts format\n  1  1 │ old\n  2    │ - a\n", "a.ts format\n  1  1 │ new\n  2    │ - a\n", False),
        ("a.ts format\n  2    │ - a\n", "a.ts format\n  2    │ - b\n", True),
        ("In a line 2:\nls $a\n   ^-- a is unset\n", "In a line 3:\nls -l $a\n      ^-- a is unset\n", False),
        ("In a line 2:\nls $a\n   ^-- a is unset\n", "In a line 2:\nls $b\n   ^-- b is unset\n", True),
        ("Diff in a.rs:4:\n old\n-a\n(B+b\n(B old\n", "Diff in a.rs:9:\n new\n-a\n(B+b\n(B newer\n", False),
    ],
)
def test_errors_are_told_from_a_checks_other_talk(before, after, is_worse):
    assert bool(added([result(before)], [result(after)], "new.c")) == is_worse


@pytest.mark.parametrize(
    "tool",
    [
        "ruff check --isolated --no-cache --select F",
        "ruff check --isolated --no-cache --select F --preview",
        "ruff check --isolated --no-cache --select F --output-format concise",
        "mypy --config-file=",
        "mypy --config-file= --pretty",
    ],
)
def test_real_tools(tool, tmp_path):
    run = partial(run_on, tool, tmp_path)
    before = run(OLD)
    assert added(before, run("# shifted\n" * 12 + OLD.replace("\n\n", "\nC = 1\n") + "D = 2\n")) == []
    assert added(before, run("B: int = missing\n")) == []
    assert "other" in str(added(before, run(OLD.replace("missing", "other"))))
    assert added(before, run(OLD + "C: int = missing\n"))
    assert added(before, run("def (\n"))
    wrapped = "".join(f"x{'y' * n}: int = {'z' * n}\n" for n in range(1, 70))
    assert added(run(wrapped), run("\n" * 1000 + wrapped)) == []


@pytest.mark.parametrize(
    ("after", "is_worse"),
    [
        (result("b.c:9: worse\na.c:7: bad\n2 errors in 3 files\ntook 950ms\nnew.c ... ok"), False),
        (result("a.c:1: bad\n", -9, "timed out after 5 s"), True),
        (result("a.c:1: bad\n", 139), True),
        (result("a.c:1: bad\n", 2), True),
        (result(""), True),
        (result("a.c:1: bad\nb.c:2: worse\n3 errors\n"), True),
        (result("a.c:1: bad\nb.c:2: worse\nFOUND 3 ERRORS\n"), True),
    ],
)
def test_order_and_timings_do_not_count_but_stopping_early_does(after, is_worse):
    before = result("a.c:1: bad\nb.c:2: worse\n2 errors in 2 files\ntook 1.2s")
    assert bool(added([before], [after])) == is_worse
