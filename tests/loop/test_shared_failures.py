"""A failure is refunded, and a run stopped, only for what a command has shown."""

import pytest

from support.project import on_attempt, task

QUICK = ("--skip", "plan,review")
BAD = 'echo "bad $LOOP_ATTEMPT" > "t$LOOP_TASK_ID.txt"; echo done'
GOOD = 'echo good > "t$LOOP_TASK_ID.txt"; echo done'


def checked(project, script, ids):
    """Tasks that pass once their file says `good`. Their verify runs `script` first."""
    project.commit({"check.sh": f"{script}\ngrep -qs good $1 || {{ echo 'make: *** [check] Error 1'; exit 2; }}\n"})
    project.backlog(*(task(id, verify=f"bash check.sh t{id}.txt") for id in ids))


def fail_counts(project):
    return [row["fail_count"] for _, row in sorted(project.tasks().items())]


def test_hard_tasks_that_fail_alike_go_after_the_others_and_keep_their_failures(project):
    checked(project, "", "1234")
    project.agent(implementer=f"if [ $LOOP_TASK_ID = 4 ]; then {GOOD}; else {BAD}; fi")
    project.run("-j1", *QUICK, i=7, LOOP_MAX_ATTEMPTS=3)
    assert project.landed() == ["4"]
    assert fail_counts(project)[:3] == [2, 2, 2]


@pytest.mark.parametrize(
    "warning",
    [
        "[ -f .env ] || echo '.env not found, using defaults'",
        "[ -f .env ] && echo 'Loaded the settings' || echo '.env not found'",
        "echo 'metrics: Connection refused'",
        "no-such-formatter",
    ],
)
def test_a_warning_takes_no_attempt_from_a_task(project, warning):
    project.write({".gitignore": ".env\n", ".env": "A=1\n"})
    checked(project, warning, "1")
    project.agent(implementer=on_attempt(BAD, BAD, GOOD))
    project.run(*QUICK)
    assert project.outcomes() == ["FAIL", "FAIL", "PASS"]


def test_an_outside_cause_that_only_the_change_shows_is_charged(project):
    checked(project, "[ ! -e $1 ] || echo 'Connection refused'", "1")
    project.agent(implementer=BAD)
    project.run(*QUICK, code=1, LOOP_MAX_ATTEMPTS=2)
    assert fail_counts(project) == [2]


def test_a_missing_program_costs_two_attempts_and_no_charge(project):
    project.backlog(task("1", verify="no-such-runner t1.txt"), task("2"))
    project.agent(implementer=BAD)
    assert "`no-such-runner` is not installed" in project.run(*QUICK, code=1).stdout
    assert project.outcomes().count("FAIL") == 2 and project.landed() == ["2"]
    assert fail_counts(project) == [0, 0]


@pytest.mark.parametrize("check", ["bash check.sh t1.txt", ""])
def test_the_run_stops_when_what_passed_earlier_fails_now(project, check):
    checked(project, '[ ! -e "$SCRATCH/down" ] || { echo "The licence has run out"; exit 1; }', "12345")
    project.commit({"t1.txt": "good enough\n"})
    project.agent(implementer=f'if [ $LOOP_TASK_ID = 1 ]; then {GOOD}; else touch "$SCRATCH/down"; {BAD}; fi')
    assert "The licence has run out" in project.run("-j1", *QUICK, code=1, LOOP_CHECK=check).stdout
    assert fail_counts(project) == [0] * 5 and not project.outcomes("4")


def test_a_backlog_that_fails_alike_whatever_is_changed_is_not_blocked(project):
    checked(project, "echo 'The licence has run out'; exit 1", "123")
    project.agent(implementer=BAD)
    assert "The licence has run out" in project.run(*QUICK, code=1, LOOP_MAX_ATTEMPTS=2).stdout
    assert {row["state"] for row in project.tasks().values()} == {"pending"}


@pytest.mark.parametrize(
    ("name", "needs", "attempts"),
    [(".env", "set -e; . ./.env", 2), ("local.cfg", "set -eu; . ./local.cfg; echo $KEY", 3)],
)
def test_a_verify_that_needs_an_ignored_file_is_set_aside_and_never_sees_it(project, name, needs, attempts):
    project.write({".gitignore": f"{name}\n", name: "KEY=decoy-value\n"})
    checked(project, f'cat {name} >> "$SCRATCH/seen" 2>/dev/null; {needs}', "1")
    project.agent(implementer='echo "good $LOOP_ATTEMPT" > t1.txt; echo done')
    assert f"verify needs {name}" in project.run(*QUICK, code=1, LOOP_MAX_ATTEMPTS=3).stdout
    assert project.outcomes() == ["FAIL"] * attempts and fail_counts(project) == [0]
    assert (project.scratch / "seen").read_text() == ""
    project.write({".worktreeinclude": f"{name}\n"})
    project.run(*QUICK)
    assert project.git("ls-files", name) == "" and project.landed() == ["1"]
