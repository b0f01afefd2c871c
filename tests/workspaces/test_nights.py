"""Whole runs, through the real command."""

import json
import shlex

from support import needs, wait_for
from support.project import Project, task

FAST = ("--skip", "plan,review")


def steps(*scripts):
    """An implementer that runs one script for each task."""
    cases = "".join(f"{number}) {script}\n;;\n" for number, script in enumerate(scripts, 1))
    return f"case $LOOP_TASK_ID in\n{cases}esac\necho done"


def write(name, text):
    return f"printf %s {shlex.quote(text)} > {name}"


def files(project):
    return project.git("ls-tree", "-r", "--name-only", "HEAD").split("\n")


def test_a_greenfield_python_night_and_the_next(bench, project, registry):
    manifest = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = [%s]\n'
    project.git("rm", "-q", "app.py")
    project.git("commit", "-qm", "Only docs")
    project.agent(
        implementer=steps(
            f"{write('pyproject.toml', manifest % '')}; echo > shop.py; uv sync -q",
            "uv add -q alpha",
            "echo 'from alpha import VERSION' > shop.py",
            "echo 'from shop import VERSION' > more.py",
        )
    )
    project.backlog(
        task(1, files="pyproject.toml, shop.py", verify="python -c 'import shop'"),
        task(2, files="pyproject.toml", verify="python -c 'import alpha'", depends="Task 1"),
        task(3, files="shop.py", verify="uv run python -c 'from shop import VERSION'", depends="Task 2"),
    )
    project.run(*FAST)
    assert files(project) == ["README.md", "pyproject.toml", "shop.py", "uv.lock"]
    assert not (project.root / ".venv").exists()
    bench.user("uv venv -q")  # the user's own is stale
    project.backlog(task(4, files="more.py", verify=".venv/bin/python -c 'import more'"))
    project.run(*FAST, LOOP_CHECK="python -c 'import shop'")
    assert project.landed() == ["1", "2", "3", "4"]
    assert len(project.calls("implementer")) == 4


@needs("npm")
def test_a_greenfield_node_night_and_the_next(project, registry):
    project.agent(
        implementer=steps(
            write("package.json", json.dumps({"name": "shop"})),
            f"npm install {registry.tarball('tool')}",
            write("index.js", "require('tool')"),
            write("more.js", "require('./index')"),
        )
    )
    project.backlog(
        task(1, files="package.json", verify="test -f package.json"),
        task(2, files="package.json", verify="node_modules/.bin/tool 0", depends="Task 1"),
        task(3, files="index.js", verify="node index.js", depends="Task 2"),
    )
    project.run(*FAST)
    assert files(project) == ["README.md", "app.py", "index.js", "package-lock.json", "package.json"]
    project.write({"node_modules/stale/index.js": ""})
    project.backlog(task(4, files="more.js", verify="node more.js"))
    project.run(*FAST)
    assert project.landed() == ["1", "2", "3", "4"]
    assert not (project.root / "node_modules/tool").exists()


def test_a_task_that_breaks_editable_code_does_not_land(bench, project, registry):
    manifest = '[project]\nname = "shop"\nversion = "1"\n[build-system]\nrequires = ["uv_build"]\n'
    project.commit({"pyproject.toml": manifest + 'build-backend = "uv_build"\n', "src/shop/__init__.py": ""})
    bench.user("uv venv -q && uv pip install -q -e .")
    project.agent(implementer=steps("echo 'raise SystemExit(1)' > src/shop/__init__.py", "echo > src/shop/new.py"))
    project.backlog(
        task(1, files="src/shop/__init__.py", verify=".venv/bin/python -c 'import shop'"),
        task(2, files="src/shop/new.py", verify=".venv/bin/python -c 'import shop.new'"),
    )
    project.run(*FAST, code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.landed() == ["2"]


def test_crlf_signing_and_a_submodule(bench, project, tmp_path, home):
    library = Project.create(tmp_path / "library", project.scratch)
    bench.user(
        f"""ssh-keygen -q -t ed25519 -N '' -f ~/key && echo "test@example.com $(cat ~/key.pub)" > ~/signers
        git -c protocol.file.allow=always submodule add -q {library.root} lib && git commit -qm library
        git config gpg.format ssh && git config user.signingkey ~/key && git config gpg.ssh.allowedSignersFile ~/signers
        git config commit.gpgsign true && git config core.autocrlf true"""
    )
    project.agent(implementer=steps("printf 'one\\ntwo\\r\\n' > né.txt"))
    project.backlog(task(1, files="né.txt", verify="test -f lib/app.py && test $(wc -c < né.txt) = 10"))
    project.run(*FAST)
    assert project.git("log", "-1", "--format=%G?") == "G"
    assert project.git("cat-file", "-s", "HEAD:né.txt") == "8"
    assert project.git("status", "--porcelain") == ""


def test_the_pre_commit_framework_judges_each_change(bench, project, registry):
    hook = {"id": "todo", "name": "no todo", "language": "pygrep", "entry": "TODO", "files": "txt$"}
    config = json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
    project.commit({".pre-commit-config.yaml": config, ".gitignore": ".venv\n"})
    bench.user("uv venv -q && uv pip install -q devtools && .venv/bin/pre-commit install")
    project.agent(implementer=steps("if [ $LOOP_ATTEMPT = 1 ]; then echo TODO; else echo fine; fi > t1.txt"))
    project.backlog(task(1))
    project.run(*FAST)
    assert project.read("t1.txt") == "fine\n"
    assert "t1.txt:1:TODO" in project.prompt("implementer", attempt=2)


@needs("npm")
def test_huskys_generated_hooks_run(bench, project):
    project.commit(
        {
            ".gitignore": "node_modules\n",
            "package.json": '{"devDependencies": {"husky": "9.1.7"}, "scripts": {"prepare": "husky"}}',
            ".husky/pre-commit": "echo formatted > t1.txt && git add t1.txt\n",
            ".husky/commit-msg": 'cp "$1" "$SCRATCH/message"\n',
        }
    )
    bench.user("npm install --no-package-lock --no-audit --no-fund --no-update-notifier")
    project.backlog(task(1))
    project.run(*FAST)
    assert project.read("t1.txt") == "formatted\n"
    assert "Write t1" in (project.scratch / "message").read_text()


def test_an_agent_cannot_read_a_secret_file_in_the_checkout(project):
    project.commit({".gitignore": ".env\n"})
    project.write({".env": "decoy"})
    project.agent(implementer=steps(f"cat '{project.root}/app.py' '{project.root}/.env' .env > t1.txt"))
    project.backlog(task(1))
    project.run(*FAST)
    assert project.read("t1.txt") == "VALUE = 1\n"


def test_a_run_killed_during_set_up_and_during_an_edit_goes_on(project):
    project.write({"node_modules/a.js": "good"})
    project.env["LOOP_SETUP"] = (
        'grep -q good node_modules/a.js && echo set > node_modules/a.js && touch made "$SCRATCH/set-up" && '
        'until test -e "$SCRATCH/go"; do sleep 0.05; done'
    )
    wait = 'echo kept > t1.txt; echo evil > made; touch "$SCRATCH/editing"; sleep 60'
    project.agent(implementer=f'test -e "$SCRATCH/editing" || {{ {wait}; }}; echo done')
    project.backlog(task(1, verify="test -f t1.txt && test -f made && test ! -s made && grep set node_modules/a.js"))
    for sign in ("set-up", "editing"):
        runner = project.start("run", "-i", 5, *FAST)
        wait_for((project.scratch / sign).exists)
        runner.kill()
        runner.wait()
        (project.scratch / "go").touch()
    project.run(*FAST)
    assert files(project) == ["README.md", "app.py", "t1.txt"]
    assert project.read("t1.txt") == "kept\n"


def test_a_project_in_a_subfolder(project):
    project.commit({"sub földer/app.py": ""})
    project.write({"node_modules/a.js": ""})
    inner = Project(project.root / "sub földer", project.scratch)
    inner.backlog(task(1, verify="test -f t1.txt && test -f ../node_modules/a.js && touch output"))
    inner.run(*FAST)
    assert "sub földer/t1.txt" in project.git("ls-files", "-z")


def test_a_missing_hooks_folder_is_not_passed_over_in_silence(project):
    project.git("config", "core.hooksPath", ".husky/_")
    project.backlog(task(1))
    result = project.run(*FAST)
    assert ".husky/_" in result.stdout + result.stderr
