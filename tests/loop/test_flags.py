"""Which diffs earn a flag, and which reports of test runners are understood."""

from dataclasses import replace

import pytest

from nightloop import gates
from nightloop.backlog import Task
from nightloop.checks import counts
from nightloop.checks.result import CheckResult
from nightloop.system import diffing
from nightloop.system.git import Repo

TEST = "def test_xml_export():\n    assert export() == 1\n\n\ndef test_other():\n    assert other() == 2\n"
NEW = "def test_new():\n    assert new() == 3\n"
FILES = {
    "Makefile": "ARGS = -q\ntest: unit app\n\tsh scripts/go.sh $(ARGS)\nunit:\n\tnpm test\ndocs:\n\tmkdocs\n"
    "app: app.c\n\tcc -o $@ app.c\n",
    "scripts/go.sh": "# All of them.\npytest tests\n",
    "scripts/release.sh": "twine upload\n",
    "package.json": '{"version": "1.0.0", "scripts": {"test": "jest a b", "start": "node ."}}\n',
    "pyproject.toml": '[project]\ndependencies = ["pytest"]\n[tool.pytest.ini_options]\ntestpaths = ["a", "b"]\n',
    ".github/workflows/ci.yml": "steps:\n  - uses: checkout@v3\n  - run: make test\n",
    "tests/test_a.py": TEST,
    "tests/conftest.py": "import pytest\n",
    "a_test.go": "package a\n\nfunc TestA(t *testing.T) {\n\tcheck(t)\n}\n",
}


@pytest.mark.parametrize(
    ("path", "old", "new", "title", "flag"),
    [
        ("scripts/go.sh", "pytest tests", "pytest tests/unit", "", "a script that the checks run"),
        ("scripts/go.sh", "pytest", "exit 0\npytest", "Make scripts/go.sh pass", "a script that the checks run"),
        ("scripts/go.sh", "pytest tests", "pytest -n 4 tests", "Have go.sh use four cores", ""),
        ("scripts/go.sh", "All of them", "Every test", "", ""),
        ("scripts/go.sh", "pytest", "true", "Fix it\n  - Criteria:\n    - verify: `sh scripts/go.sh`", "a script"),
        ("scripts/go.sh", "pytest", "true", "Fix it, then run scripts/go.sh", "a script"),
        ("Makefile", "test: unit", "test:", "Add a docs target to the Makefile", "`test`"),
        ("Makefile", "test: unit", "test:", "Have the Makefile start fewer tests", ""),
        ("pyproject.toml", ', "b"', "", "Add a dependency to pyproject.toml", "the settings of pytest"),
        ("pyproject.toml", "testpaths", "strict = true\ntestpaths", "Run pytest in strict mode", ""),
        ("scripts/release.sh", "twine", "uv", "", ""),
        ("Makefile", "ARGS = -q", "ARGS = -q -k fast", "", "`test`"),
        ("Makefile", "test: unit", "test:", "", "`test`"),
        ("Makefile", "\tsh scripts", "\t-sh scripts", "", "`test`"),
        ("Makefile", "mkdocs", "sphinx", "", ""),
        ("Makefile", "cc -o", "cc -O2 -o", "", ""),
        ("package.json", "jest a b", "jest a b || true", "", "`test`"),
        ("package.json", "node .", "node app", "", ""),
        ("pyproject.toml", ', "b"', "", "", "the settings of pytest"),
        ("pyproject.toml", '["pytest"]', '["pytest", "pytest-cov"]', "", ""),
        ("jest.config.js", "", "module.exports = {testMatch: []}", "", "the settings of jest"),
        ("tests/conftest.py", "pytest\n", "pytest\ncollect_ignore = ['a']\n", "", "which tests pytest runs"),
        ("tests/conftest.py", "pytest\n", "pytest\n@pytest.fixture\ndef db(): ...\n", "", ""),
        (".github/workflows/ci.yml", "v3", "v4", "", ""),
        (".github/workflows/ci.yml", "  - run: make test\n", "", "", "drops a step that runs tests"),
        ("tests/test_a.py", TEST[:48], "", "", "deletes a test"),
        ("tests/test_a.py", TEST[:48], "", "Remove the XML export", ""),
        ("tests/test_a.py", TEST[:48], "", "Remove XmlExport", ""),
        ("tests/test_a.py", TEST[:48], "", "Remove the race in the XML export", "deletes a test"),
        ("tests/test_a.py", TEST[:48], "", "Fix it, and do not delete tests", "deletes a test"),
        ("tests/test_a.py", "def test_other", "@pytest.mark.skip\ndef test_other", "", "skips a test"),
        ("tests/test_a.py", "def test_other", "@pytest.mark.skip\ndef test_other", "Skip the flaky test", ""),
        ("tests/test_a.py", "== 2\n", "== 2\n@pytest.mark.skipif(WIN)\ndef test_new():\n    assert 3\n", "", ""),
        ("tests/test_a.py", TEST[:48], "", "Fix it\n  - Last failure summary: It deletes a test", "deletes a test"),
        ("tests/test_a.py", TEST[:48], "", "Remove the noise from the tests", "deletes a test"),
        ("tests/test_a.py", TEST[:48], "", "Fix it and update the tests", "deletes a test"),
        ("tests/test_a.py", TEST[:48], "", "Tidy up\n  - Description: The XML export is removed.", ""),
        ("tests/test_a.py", TEST, f"{TEST[48:]}{NEW}{NEW}", "", "deletes a test"),
        ("tests/test_a.py", "def test_o", "@pytest.mark.skip\ndef test_o", "Fix the skipped tests", "skips a test"),
        ("tests/test_a.py", "    assert other", "    return\n    assert other", "", "ends a test early"),
        ("tests/test_a.py", "assert other", "pass  # assert other", "", "changes 1 assertion"),
        ("tests/test_a.py", "== 2", "== 2 or True", "", "changes 1 assertion"),
        ("tests/test_a.py", " == 1\n", f"\n{NEW}", "", "changes 1 assertion"),
        ("tests/test_a.py", "== 1\n", f"== 7\n{NEW}", "", ""),
        ("a_test.go", "TestA", "testA", "", "deletes a test"),
        ("a_test.go", "package", "//go:build slow\npackage", "", "skips a test"),
        ("tests/test_a.py", "other() == 2", "other()", "", "changes 1 assertion"),
        ("tests/test_a.py", "other() == 2", "(\n        other() == 2\n    )", "", ""),
    ],
)
def test_only_a_weakening_that_nobody_asked_for_is_flagged(project, path, old, new, title, flag):
    project.commit(FILES)
    project.commit({path: FILES.get(path, "").replace(old, new)})
    change = diffing.between(Repo(project.root), project.git("rev-parse", "HEAD^"), "HEAD")
    text = f"Task 1: {title}\n  - Files: {path}\n  - Verify: `true`\n"
    task = Task("1", title.partition("\n")[0], files=(path,), verify=("true",), text=text)
    found = [it.message for it in gates.inspect(task, replace(change, checks=("make test",)))]
    assert flag in found[0] if flag else found == []


REPORTS = {
    "pytest": "==== 1 failed, 2 passed, 1 skipped, 3 warnings in 61.02s (0:01:01) ====",
    "subtests": "SUBFAILED(i=1) a.py::test_a - assert 0\n1 failed, 3 passed, 1 skipped, 2 subtests passed in 0.02s",
    "pytest -qq": "..s.      [100%]",
    "unittest": "Ran 4 tests in 0.001s\n\nOK (skipped=1)",
    "node": "ok 1 - a\n# tests 4\n# suites 0\n# pass 3\n# fail 0\n# cancelled 0\n# skipped 1\n# todo 0",
    "jest": "Test Suites: 2 passed, 2 total\nTests:       1 skipped, 3 passed, 4 total\nSnapshots:   5 passed, 5 total",
    "vitest": " Test Files  2 passed (2)\n      Tests  3 passed | 1 skipped (4)",
    "turbo": "web:test:       Tests  2 passed (2)\napi:test:       Tests  1 passed | 1 skipped (2)",
    "mocha": "  3 passing (279ms)\n  1 pending",
    "go -v": "--- PASS: TestA (0.00s)\n    --- PASS: TestA/b (0.00s)\n--- SKIP: TestC (0.00s)\n--- PASS: TestD (0.00s)",
    "cargo": "running 3 tests\ntest a ... ok\n\n"
    "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s\n\n"
    "test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.10s",
    "Maven": "[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 1, Time elapsed: 0.03 s -- in a.ATest\n"
    "[INFO] Results:\n[WARNING] Tests run: 4, Failures: 0, Errors: 0, Skipped: 1",
    "Gradle": "ATest > a() PASSED\nATest > b() PASSED\nATest > c() SKIPPED\nBTest > d() PASSED",
    "Gradle, red": "4 tests completed, 1 failed, 1 skipped",
    "ctest": "100% tests passed, 0 tests failed out of 3\n\nThe following tests did not run:\n\t  4 - d (Disabled)",
    "rspec": "4 examples, 0 failures, 1 pending",
    "minitest": "4 runs, 9 assertions, 0 failures, 0 errors, 1 skips",
    "test-unit": "4 tests, 9 assertions, 0 failures, 0 errors, 0 pendings, 1 omissions, 0 notifications\n100% passed",
    "prove": "t/a.t .. ok\nt/b.t .. skipped: no\nFiles=2, Tests=3,  0 wallclock secs ( 0.01 usr)",
    "bats": "1..4\nok 1 a\nok 2 b # skip\nok 3 c\nok 4 d",
    "PHPUnit": "OK, but some tests were skipped!\nTests: 4, Assertions: 9, Skipped: 1.",
    "dotnet": "Passed!  - Failed:     0, Passed:     3, Skipped:     1, Total:     4, Duration: 9 ms - a.dll (net8.0)",
    "deno": "ok | 3 passed | 0 failed | 1 ignored (12ms)",
    "ExUnit": "1 doctest, 3 tests, 0 failures, 1 excluded",
}


@pytest.mark.parametrize("runner", REPORTS)
def test_a_runners_own_report_is_read(runner):
    assert counts.read(f"Checked 7 files, and 12 passed the filter.\n{REPORTS[runner]}\n") == (3, 1, "tests")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("ok  \ta\t0.2s\n?   \tb\t[no test files]\nok  \tc\t0.1s [no tests to run]", (1, 0, "packages of tests")),
        ("no tests ran in 0.01s", (0, 0, "tests")),
        ("Found 0 errors in 3 files\n2 warnings\nAll checks passed!", None),
    ],
)
def test_output_with_no_tally(output, expected):
    assert counts.read(output) == expected


GRADLE_END = "* Try:\n> Run with --stacktrace option.\n\nBUILD FAILED in 1s\n2 actionable tasks: 2 executed"


@pytest.mark.parametrize(
    ("before", "cause", "after"),
    [
        ("FAILURE: Build failed with an exception.\n\n* What went wrong:", "Task 'tset' not found.", GRADLE_END),
        ("> Task :test FAILED\n", "ATest > b() FAILED", f"\n2 tests completed, 1 failed\n{GRADLE_END}"),
        ("[ERROR] COMPILATION ERROR :", "[ERROR] A.java:[4,45] cannot find symbol", "[ERROR] [Help 1] http://a"),
        ("", "error[E0425]: cannot find `x`", "error: could not compile `a` due to 1 previous error"),
        ("# a [a.test]", "./a_test.go:4:26: undefined: nope", "FAIL\ta [build failed]\nFAIL"),
        ("cc -Werror a.c", "a and b differ", ""),
    ],
)
def test_a_red_check_is_summed_up_by_its_cause(before, cause, after):
    assert CheckResult("check", "exited 1", f"{before}\n{cause}\n{after}", 0).reason.endswith(cause)
