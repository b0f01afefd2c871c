"""The run of a change's tests on the old code, and flags for tests that no longer run."""

import shutil
import sys

import pytest

from nightloop.system import diffing, tests_alone
from nightloop.system.git import Repo
from support.project import task

UNITTEST = f"{sys.executable} -B -m unittest discover -s tests"
LOGGED = 'git rev-parse "HEAD^{tree}" >> "$SCRATCH/runs"; for it in tests/*.sh; do sh $it || exit 1; done\n'
PASSES = "Verify passes on the old code too, with the new tests added"


def night(project, change, verify="sh suite.sh", *arguments, title=None, **env):
    project.backlog(task("1", title=title, files="**", verify=verify))
    project.agent(implementer=f"{change}; echo done")
    project.run("--skip", "plan", *arguments, **env)
    (decision,) = project.events("decision")
    return decision.get("proof", ""), decision.get("flags", [])


def runs(project):
    return (project.scratch / "runs").read_text().split()


@pytest.fixture
def suite(project):
    project.commit({"suite.sh": LOGGED, "tests/old.sh": "grep -q VALUE app.py\n"})
    return project


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_a_test_that_fails_on_the_old_code_is_proof_and_the_plain_base_is_not_run(suite, jobs):
    base = suite.git("rev-parse", "HEAD^{tree}")
    tests = "mkdir tests/data; echo 'VALUE = 2' > tests/data/app; echo 'cmp tests/data/app app.py' > tests/new.sh"
    proof, flags = night(suite, f"echo 'VALUE = 2' > app.py; {tests}", "sh suite.sh", jobs)
    assert proof.startswith("With only the change's tests added") and "differ" in proof and flags == []
    assert proof in suite.prompt("impl_critic")
    assert len(runs(suite)) == 2 and base not in runs(suite)


def test_a_new_test_that_passes_on_the_old_code_is_flagged(suite):
    assert night(suite, "echo 'VALUE = 2' > app.py; echo 'test -f app.py' > tests/new.sh") == ("", [PASSES])


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("echo '# Tidier.' >> app.py", "adds no tests"),
        ("echo '# Tidier.' >> app.py; echo 'grep  -q VALUE app.py' > tests/old.sh", "adds no tests"),
        ("echo 'test -f app.py' > tests/new.sh", "touches only tests"),
        ("echo 'test -f app.py' > tests/new.sh; echo More >> README.md", "verify passes"),
        ("echo '    >>> VALUE' >> app.py", "cannot be tried without their code"),
    ],
)
def test_refactors_and_changes_that_only_add_tests_get_no_flag_and_the_critic_is_told(suite, change, told):
    assert night(suite, change) == ("", [])
    assert told in suite.prompt("impl_critic") and len(runs(suite)) == 2


def test_the_project_check_is_not_run_on_the_old_code_when_the_rest_of_verify_fails_there(suite):
    change = "echo 'VALUE = 2' > app.py; echo 'grep -q 2 app.py' > tests/new.sh"
    proof, _ = night(suite, change, "sh suite.sh && sh tests/new.sh", LOOP_CHECK="sh suite.sh")
    assert "`sh tests/new.sh` exited 1" in proof and len(runs(suite)) == 2


def test_only_tests_for_a_task_that_names_code_are_flagged(suite):
    suite.backlog(task("1", title="Raise the value", files="app.py, tests/", verify="sh suite.sh"))
    suite.agent(implementer="echo true > tests/new.sh; echo done")
    suite.run("--skip", "plan")
    assert suite.events("decision")[0]["flags"] == ["Changes only tests, though the task's Files name code too"]


def test_new_tests_do_not_make_up_for_those_that_the_code_leaves_out(project):
    case = "import unittest, app\nclass A(unittest.TestCase):\n    def test_it(self): assert app.VALUE {}\n"
    project.commit({"tests/test_a.py": case.format("") + "if app.VALUE == 2: del A\n"})
    change = f"echo 'VALUE = 2' > app.py; echo '{case.format('== 2')}' > tests/test_b.py"
    proof, flags = night(project, change, UNITTEST)
    assert proof and flags == [f"`{UNITTEST}` ran fewer tests: 1, down from 2"]


def test_a_missing_script_is_no_proof(project):
    proof, _ = night(project, "echo 'VALUE = 2' > app.py; echo true > check_value.sh", "sh check_value.sh")
    assert proof == ""


def test_rusts_unit_tests_are_parted_from_the_code_beside_them(project):
    source = "fn f() -> u8 {{\n    {}\n}}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn {}() {{\n    }}\n}}\n"
    project.commit({"src/lib.rs": source.format(1, "one")})
    project.commit({"src/lib.rs": source.format(2, "two"), "src/new.rs": source.format(3, "three")})
    change = diffing.between(Repo(project.root), project.git("rev-parse", "HEAD^"), "HEAD")
    tree = tests_alone.tree(change, "HEAD", [])
    assert project.git("show", f"{tree}:src/lib.rs") == source.format(1, "two").strip()
    assert tests_alone.leaves_out(change) == ["src/new.rs"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_a_skip_that_no_pattern_knows_is_flagged_by_its_effect(project):
    project.commit({"test/a.test.js": "const t = require('node:test');\nt('a', () => {});\nt('b', () => {});\n"})
    change = "echo 'VALUE = 2' > app.py; sed -i.old \"s/'a',/'a', { skip: true },/\" test/*; rm test/*.old"
    assert night(project, change, "node --test")[1] == ["`node --test` skipped more tests: 1, up from 0"]


@pytest.mark.parametrize(
    ("title", "flags"),
    [("Speed it up", [f"`{UNITTEST}` ran fewer tests: 1, down from 2"]), ("Drop the slow tests", [])],
)
def test_the_landing_notices_that_the_project_check_runs_fewer_tests(project, title, flags):
    case = "import unittest\nclass {}(unittest.TestCase):\n    def test_it(self): pass\n"
    project.commit({"tests/test_a.py": case.format("A") + case.format("B")})
    change = "echo 'del B' >> tests/test_a.py"
    assert night(project, change, "true", title=title, LOOP_CHECK=UNITTEST)[1] == flags
