"""A red project check is waived only where there is nothing to check yet."""

import pytest

from support.project import task

RED = "no-such-linter ."
PLANS = {
    "docs/design.md": "# Design\n",
    "LICENSE": "MIT\n",
    ".gitignore": "*.log\n",
    "AGENTS.md": "Be brief.\n",
    ".claude/settings.json": "{}\n",
    ".cursor/rules/style.mdc": "Be brief.\n",
    ".github/copilot-instructions.md": "Be brief.\n",
    "prd.json": "{}\n",
    "tasks.yaml": "tasks: []\n",
    ".beads/config.yaml": "a: 1\n",
    ".taskmaster/tasks/tasks.json": "{}\n",
    ".specify/scripts/bash/common.sh": "true\n",
    "specs/001-app/tasks.md": "- [ ] T001 Begin\n",
    "specs/001-app/contracts/api.yaml": "a: 1\n",
}


@pytest.fixture(autouse=True)
def only_a_readme(project):
    project.git("rm", "-q", "app.py")
    project.git("commit", "-qm", "No code")
    project.agent(implementer="mkdir -p src; touch src/main.py; echo done")


def backlog(project, *files):
    project.backlog(*(task(str(n), files=entry, verify="true") for n, entry in enumerate(files, 1)))


def is_refused(project, check=RED):
    return "red before any task" in project.run(code=1, LOOP_CHECK=check).stdout and not project.calls("implementer")


@pytest.mark.parametrize("files", ["src/main.py, README.md", "src/", "**/*.py"])
def test_plans_with_a_backlog_that_creates_the_code_are_waived(project, files):
    project.commit(PLANS)
    backlog(project, files, "docs/usage.md", "**")
    assert "gate from its first green" in project.run("-j1", i=1, LOOP_CHECK=RED).stdout
    assert project.landed() == ["1"]


def test_the_file_that_tasks_were_imported_from_is_a_plan_wherever_it_is(project):

    project.commit({"planning/stories.json": "{}\n"})
    project.backlog(task("1", files="src/main.py", verify="true") + "  - Source: planning/stories.json #1\n")
    project.run(LOOP_CHECK=RED)
    assert project.landed() == ["1"]


@pytest.mark.parametrize(
    "product", ["deploy.yaml", "data/cities.json", ".zshrc", ".config/nvim/init.lua", ".github/workflows/ci.yml"]
)
def test_a_product_that_is_not_a_program_is_checked(project, product):
    project.commit({product: "{}\n"})
    backlog(project, "src/main.py")
    assert is_refused(project)


@pytest.mark.parametrize(
    "files",
    [["guide/two.md"], ["guide/"], ["docs/"], ["**"], ["more.txt"], ["a.md", "b.md", "build.sh"]],
    ids=" ".join,
)
def test_documents_whose_tasks_write_documents_are_checked(project, files):
    project.commit({"guide/one.md": "One\n", "words.txt": "one\n"})
    backlog(project, *files)
    assert is_refused(project)


@pytest.mark.parametrize("check", ["echo ./README.md:1: too short; false", "grep -q Usage README.md"])
def test_a_failure_that_names_a_file_that_is_there_is_not_waived(project, check):
    backlog(project, "src/main.py")
    assert is_refused(project, check)


def test_a_file_of_the_same_name_elsewhere_does_not_count(project):
    backlog(project, "src/main.py")
    project.run(LOOP_CHECK="echo See /usr/share/tool/README.md; false")
    assert project.landed() == ["1"]


@pytest.mark.parametrize(("product", "said"), [("SPEC.md", "There is no code yet"), ("deploy.yaml", "exited 127")])
def test_the_rehearsal_says_the_same(project, product, said):
    project.commit({product: "a: 1\n"})
    result = project.cli("init", "--yes", "--cli", "command", "--backlog-source", "user", "--check", RED, code=None)
    assert said in result.stdout
