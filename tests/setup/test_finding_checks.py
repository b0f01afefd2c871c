"""`init` finds the project's checks, through the setup agent or the files, and rehearses them."""

import pytest

from nightloop.setup import agent_answer, check_reply, publishing
from nightloop.state import config
from support import needs
from support.planning import TWO_TASKS, set_up
from support.project import task

MAKEFILE = {"Makefile": "test:\n\tfalse\ncheck:\n\ttrue\n"}


def init(project, *flags, **env):
    project.backlog(task("1"))
    return project.cli("init", "--yes", *flags, **env).stdout


def saved(project):
    settings = config.load(project.state / "config.env")
    return settings.check, settings.named_checks


def lines(*checks):
    return "".join(f"Project check: {check}\n" for check in checks)


def test_the_agents_checks_are_rehearsed_shown_and_saved_once(project):
    checks = ["`ls nothing` (lint)", "`test -f app.py` (tests)", "`true` (types)", "`no-such-tool` (format)"]
    set_up(project, lines(*checks, '`touch "$SCRATCH/ran"; npm publish` (build)'))
    said = init(project)
    assert saved(project) == ("test -f app.py", {"LOOP_CHECK_LINT": "ls nothing", "LOOP_CHECK_TYPES": "true"})
    assert "LOOP_CHECK_LINT is red already" in said
    assert "Left out: `no-such-tool` exited 127" in said
    assert not (project.scratch / "ran").exists()
    assert "LOOP_CHECK_TYPES, `true`, passes" in init(project)
    assert len(project.calls()) == 1
    project.agent()
    project.run()
    assert project.landed() == ["1"]


@pytest.mark.parametrize(
    "script",
    [
        "echo 'Project check: `exit 3`'",
        f"cat <<'END'\n{TWO_TASKS}END",
        "exit 1",
        "echo 'You have hit your usage limit' >&2; exit 1",
        "sleep 600",
    ],
    ids=["red", "knows nothing of checks", "fails", "limit", "hangs"],
)
def test_the_first_green_file_rule_is_the_fallback(project, script):
    project.commit(MAKEFILE)
    project.agent(setup_agent=script)
    said = init(project, LOOP_STAGE_TIMEOUT=5 if "sleep" in script else 600)
    assert "`make test` exited 2" in said and ("project's files decide" in said or "exit 3" in said)
    assert saved(project) == ("make check", {})


def test_a_monorepo_gets_the_tests_of_its_green_parts(project):
    recipes = {"api": "test -f go.sum", "my web": "true", "red": "false", "site": 'touch "$$SCRATCH/ran"; make deploy'}
    for name, recipe in recipes.items():
        project.commit({f"{name}/go.sum": "", f"{name}/Makefile": f"test:\n\t{recipe}\n"})
    said = init(project, "--no-agent")
    assert saved(project) == ("(cd api && make test) && (cd 'my web' && make test)", {})
    assert "leaves out red/" in said and not (project.scratch / "ran").exists()


@pytest.mark.parametrize(("flag", "check"), [("--no-agent", "make check"), ("--check=true", "true")])
def test_no_model_is_called(project, flag, check):
    project.commit(MAKEFILE | {"SPEC.md": "Write t1.\n"})
    init(project, flag)
    assert saved(project) == (check, {})
    assert not project.calls()


def test_a_set_up_that_fails_is_not_repeated_for_each_check(project):
    set_up(project, lines("`true` (tests)", "`ls` (lint)", "`pwd` (types)"))
    project.backlog(task("1"))
    project.cli("init", "--yes", code=None, LOOP_SETUP='echo ran >> "$SCRATCH/set-up"; false')
    assert (project.scratch / "set-up").read_text() == "ran\n" and len(saved(project)[1]) == 2


def test_no_agent_neither_plans_nor_fills_an_import(project):
    project.commit(MAKEFILE | {"SPEC.md": "Write t1.\n", "TODO.md": "- [ ] Write t1\n"})
    project.cli("init", "--yes", "--no-agent", "--backlog-source", "generated", code=64)
    project.cli("init", "--yes", "--no-agent")
    assert "`make check`" in project.read(".loop-agent/backlog.md")
    assert not project.calls()


def test_a_path_that_the_agent_names_is_granted_only_once_a_person_accepts(project, home, terminal):
    decoy = home / "notes/decoy.txt"
    decoy.parent.mkdir()
    decoy.write_text("decoy\n")
    read = f'cat {decoy} >> "$SCRATCH/seen"'
    set_up(project, lines(f"`{read} || true` (tests)", f"`{read}` (lint)", "`true 2>/dev/null` (types)"))
    assert "would let agents and checks read" in init(project)
    assert saved(project) == ("", {"LOOP_CHECK_TYPES": "true 2>/dev/null"})
    with terminal(project, "init", "--cli=command", "--branch-prefix=", "--backlog-source=user") as child:
        assert "(lets agents and checks read" in child.reply("Accept / change / reject", "change")
        child.reply("Project check, which", "none")
        child.reply("Further check, LOOP_CHECK_LINT")
    assert (project.scratch / "seen").read_text() == ""
    project.cli("doctor")
    assert (project.scratch / "seen").read_text() == "decoy\n"


def test_a_new_project_gets_named_checks_too(folder):
    set_up(folder, lines("`test -f t1.txt`", "`grep -q . t1.txt` (lint)") + TWO_TASKS)
    folder.cli("init", "--yes")
    assert saved(folder) == ("test -f t1.txt", {"LOOP_CHECK_LINT": "grep -q . t1.txt"})
    folder.run()
    assert folder.landed() == ["1", "2"]


@needs("codex")
def test_a_real_cli_finds_them(project, model):
    model.reply, project.env = lambda seen: lines("`true` (tests)") if "CI workflows" in seen.text else "No.", {}
    init(project, "--cli", "codex")
    assert saved(project) == ("true", {})


def test_lines_without_a_kind_are_sorted_by_their_words():
    found = agent_answer.proposals(lines("`ruff check .`", "pytest -q", "`mypy`", "eslint . (lint)", "`npm test`"))
    assert found.checks == {
        "LOOP_CHECK_LINT": "ruff check .",
        "LOOP_CHECK": "pytest -q",
        "LOOP_CHECK_TYPES": "mypy",
        "LOOP_CHECK_LINT_2": "eslint .",
        "LOOP_CHECK_TESTS": "npm test",
    }
    assert agent_answer.proposals(str(found)) == found


@pytest.mark.parametrize(
    "form",
    [
        "1. Project check: `{}` ({})",
        "  - **Project check:** `{}` (**{}**)",
        "> Project check: `{}` [{}]",
        "Project check: `{}` ({}) - as in CI (see `ci.yml`)",
        "Project check: `{}` (the main {}, format)\r",
        "Project check ({1}): `{0}`",
        "`Project check: {} ({})`",
        "Project check: {} ({})",
        "- `{}` ({})",
        "| `{}` | {} |",
    ],
)
def test_a_reply_is_read_however_a_model_dresses_it(form):
    listed = "\n".join([form.format("biome ci", "lint"), form.format("[ -f a ] | cat", "tests")])
    found = check_reply.checks_in(f"CI runs:\n\n{listed}\n\nI left out `npm run e2e` (tests), which needs a secret.")
    assert found == {"LOOP_CHECK": "[ -f a ] | cat", "LOOP_CHECK_LINT": "biome ci"}


@pytest.mark.parametrize(
    "reply", ["Project check: None. It has no `ci.yml`.", "`Project check: none`", "I cannot tell."]
)
def test_a_reply_may_name_no_check(reply):
    assert check_reply.checks_in(reply) == {}


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("make test", "upload"),
        ("make check", ""),
        ("npm run deploy:test", "deploy:test"),
        ("npm test", "gh-deploy"),
        ("tox -e docs", "push"),
        ("./gradlew publishToSonatype", "publishToSonatype"),
        ("make -j 4 && true", "upload"),
        ("scripts/ci", "coveralls"),
        ("cargo test --profile release && pre-commit run --hook-stage pre-push", ""),
        ("cargo test --release && pytest tests/test_deploy.py && go test", ""),
    ],
)
def test_publishing_is_followed_through_tasks_and_scripts(folder, command, step):
    folder.write(
        {
            "Makefile": "test: ship\n\ttrue\n\nship:\n\tsh ci.sh\ncheck: # before a release\n\ttrue\n",
            "scripts/ci": "#!/usr/bin/env bash\npytest\ncoveralls\n",
            "ci.sh": "twine upload dist/*\n",
            "package.json": '{"scripts": {"test": "jest", "posttest": "npm run docs", "docs": "mkdocs gh-deploy"}}',
            "tox.ini": "[testenv:docs]\ncommands =\n    git push\n",
        }
    )
    assert publishing.step_in(command, folder.root) == step
