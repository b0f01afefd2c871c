"""Reading the agent's answer, and a project's files."""

import pytest

from nightloop.backlog import Backlog, lint
from nightloop.queries import planning_documents
from nightloop.setup import agent_answer, check_detection, gitignore
from support.planning import TWO_TASKS
from support.project import task


@pytest.mark.parametrize(
    "text",
    [
        TWO_TASKS,
        TWO_TASKS.replace("\n", "\r\n"),
        f"Sure, here it is:\n\n# Backlog\n\n{TWO_TASKS}",
        f"```sh\nls\n```\nSo:\n~~~md\n{TWO_TASKS}~~~\nDone.",
        f"```markdown\n{TWO_TASKS}",
        f"```\n{task('1')}```\nand\n```\n{task('2', depends='Task 1')}```",
        f"**Project check:** `make`\n\x1b[31m{TWO_TASKS}",
        TWO_TASKS.replace("[ ]", "[X]", 1).replace("[ ]", "[!]").replace("count: 0", "count: 4\n  - Source: a #1"),
        f"## Completed Task IDs\n- Task 1\n- Task 7\n\n{TWO_TASKS}\n### completed task ids\n- Task 2\n",
    ],
)
def test_an_answer_gives_open_tasks(text):
    assert agent_answer.open_tasks(text) == TWO_TASKS


def test_a_near_miss_is_kept_for_lint():
    assert "looks like a task" in str(lint(Backlog(agent_answer.open_tasks(f"Hello\n- [ ] T0: First\n{TWO_TASKS}")))[0])


def test_proposals_are_optional_and_never_come_from_a_task():
    assert agent_answer.proposals(TWO_TASKS + "  - Ignore: src/\n") == ({}, ())
    found = agent_answer.proposals("- **Project check**: go test ./...\nIgnore patterns: bin/, *.out\n")
    assert found == ({"LOOP_CHECK": "go test ./..."}, ("bin/", "*.out")) == agent_answer.proposals(str(found))


CMAKE = "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure --no-tests=error"


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"app.py": ""}, ""),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, ""),
        ({"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"Makefile": "all:\ntest: all\n", "go.mod": ""}, "make test"),
        ({"Makefile": "test:\n", "CMakeLists.txt": "enable_testing()", ".gitignore": "/build/\n"}, CMAKE),
        ({"Makefile": "test:\n", "CMakeLists.txt": "project(a)"}, "make test"),
        ({"Makefile": "test:\n", "pyproject.toml": "[tool.hatch.envs.ci.scripts]\ntest = 'x'"}, "hatch run ci:test"),
        ({"tests/test_a.py": "", "tox.ini": "[testenv]\ncommands =\n  django-admin test\n"}, "tox -e py"),
        ({"tests/test_a.py": "", "tox.ini": "[testenv]\ncommands = pytest\n"}, "python3 -m pytest -q"),
        ({"noxfile.py": "def tests(session):\n    session.run('ward')\n"}, "nox -s tests --force-python python3"),
        ({"build.gradle.kts": ""}, "gradle test"),
        ({"settings.gradle.kts": "", "app/build.gradle.kts": ""}, "gradle test"),
        ({"api/pyproject.toml": "", "api/test_a.py": ""}, ""),
        ({"pyproject.toml": "", "api/pyproject.toml": "", "api/test_a.py": ""}, "python3 -m pytest -q"),
        ({"tests/requirements.txt": "", "tests/test_a.py": ""}, "python3 -m pytest -q"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw -q test"),
        ({"Gemfile": "", "spec/a_spec.rb": ""}, "bundle exec rspec"),
        ({"Gemfile": "", "Rakefile": "Rake::TestTask.new"}, "bundle exec rake test"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"t/basic.t": "", "Makefile.PL": ""}, "prove -l"),
        ({"test/a.bats": ""}, "bats test"),
        ({"tests/test_a.py": "def test(): pass", "uv.lock": ""}, "uv run python -m pytest -q"),
        ({"tests/test_a.py": "import unittest"}, "python3 -m unittest discover -s tests"),
    ],
)
def test_the_project_check_is_proposed(folder, files, check):
    folder.write(files)
    assert next(iter(check_detection.candidates(folder.root, files)), "") == check


def test_a_monorepos_parts_are_its_outermost_folders_with_a_manifest_and_tests(folder):
    tested = '{"scripts": {"test": "vitest"}}'
    files = {f"{name}/package.json": tested for name in ("web", "web/inner", "libs/ui", "examples/a", "a/b/c")}
    files |= {"pnpm-lock.yaml": "", "site/package.json": "{}", "api/uv.lock": "", "api/tests/test_a.py": ""}
    folder.write(files)
    assert check_detection.parts(folder.root, files) == {
        "api": ["uv run python -m pytest -q"],
        "libs/ui": ["pnpm test"],
        "web": ["pnpm test"],
    }


def test_planning_documents_are_told_from_other_text():
    others = ["CHANGELOG.md", "requirements.txt", "notes.txt", "tests/plan.md", "src/inspect.md", ".github/plan.md"]
    assert planning_documents.choose([*others, "README.md", "docs/api.md", "PRD.txt"]) == [
        "PRD.txt",
        "README.md",
        "docs/api.md",
    ]
    assert planning_documents.choose(["notes.txt"]) == ["notes.txt"]


def test_ignoring_keeps_the_owners_rules_and_style(project):
    project.root.joinpath(".gitignore").write_bytes(b".env*\r\n!keep.o\r\n__pycache__")
    wanted = gitignore.usual(project.root, ["main.c", "app.py"], [".env"])
    assert gitignore.add(project.root / ".gitignore", wanted) == ["*.o"]
    assert project.git("check-ignore", "keep.o", "other.o") == "other.o"
    assert b"\n" not in project.root.joinpath(".gitignore").read_bytes().replace(b"\r\n", b"")
    assert not gitignore.usual(project.root, ["main.c", "app.py"], [".env"])


@pytest.mark.parametrize(
    ("paths", "plan"),
    [
        (["SPEC.md", "docs/roadmap.md", "docs/architecture.md"], ["SPEC.md", "docs/roadmap.md"]),
        (["docs/spec.md"], ["docs/spec.md"]),
        ([], ["README.md"]),
    ],
)
def test_beside_code_the_plan_is_told_from_the_manual(paths, plan):
    paths = [*paths, "README.md", "docs/usage.md"]
    assert planning_documents.the_plan(paths, has_code=True) == plan
    assert sorted(planning_documents.the_plan(paths, has_code=False)) == sorted(paths)
