"""A check runs on the commit's code, and on nothing that the user's checkout or an agent has left."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support import needs, program, put
from support.project import task

RUSTUP = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
EXTENSION = """#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *m = PyModule_Create(&module);
    PyModule_AddIntConstant(m, "N", 1);
    return m;
}
"""


def by_task(*scripts):
    return "case $LOOP_TASK_ID in\n" + "".join(f"{n}) {it};;\n" for n, it in enumerate(scripts, 1)) + "esac"


def test_a_tool_or_script_that_names_the_checkout_gets_the_workspace(project, home, monkeypatch, each_machine):
    project.commit({"src/pk.py": "N = 1\n", "check.sh": f"grep -q 'N = [0-9]' '{project.root}/src/pk.py'\n"})
    venv = home / ".local/pipx/venvs/pk"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    put({next(venv.glob("lib/*/site-packages")) / "__editable__.pk.pth": f"{project.root}/src\n"})
    program(home / ".local/bin/pk", f"#!{venv}/bin/python -B\nimport pk\nprint(pk.N)\n")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home}/.local/bin")
    verify = ["pk", "sh check.sh", "pk | grep 22"]
    project.backlog(*(task(n, files="src/pk.py", verify=command) for n, command in enumerate(verify, 1)))
    project.night(by_task(*(f"echo '{text}' > src/pk.py" for text in ("N = = 2", "N = None", "N = 22"))), code=1)
    assert project.landed() == ["3"]


def test_a_program_that_the_user_built_in_the_checkout_is_not_on_path(project, monkeypatch):
    project.commit({".gitignore": "build\n"})
    program(project.root / "build/bin/app", "true")
    project.write({"build/lib/a": ""})
    monkeypatch.setenv("PATH", f"{project.root}/build/bin:{os.environ['PATH']}")
    project.backlog(task(1, verify="app"))
    assert "not found" in project.night("touch t1.txt", code=1)


@needs("gcc")
def test_a_c_extension_is_built_again_when_its_source_changes(project, registry, monkeypatch, each_machine):
    monkeypatch.setenv("UV_NO_BUILD_ISOLATION", "1")
    setup = "from setuptools import *\nsetup(name='a', py_modules=[], ext_modules=[Extension('fast', ['fast.c'])])\n"
    project.commit({"setup.py": setup, "fast.c": EXTENSION, ".gitignore": "*.so\n.venv\nbuild\n*.egg-info\n"})
    project.user("uv venv -q && uv pip install -q devtools && uv pip install -q -e .")
    is_n = "python -c 'import fast; assert fast.N == {}'".format
    project.backlog(
        task(1, files="fast.c", verify=is_n(1)),
        task(2, files="fast.c", verify=is_n(1)),
        task(3, files="fast.c", verify=is_n(3)),
    )
    edits = ("echo broken >> fast.c", "sed -i 's/, 1)/, 2)/' fast.c", "sed -i 's/, 1)/, 3)/' fast.c")
    project.night(by_task(*edits), code=1)
    assert project.landed() == ["3"]
    project.user(f".venv/bin/{is_n(1)}")


@needs("npm")
def test_a_client_that_postinstall_generates_follows_its_schema(project, registry):
    generate = "grep -v broken schema.txt > client && mv client node_modules/client"
    manifest = {"dependencies": {"dep": registry.tarball("dep")}, "scripts": {"postinstall": generate}}
    project.commit({"package.json": json.dumps(manifest), "schema.txt": "user\n", ".gitignore": "node_modules\n"})
    project.user("npm install --silent && git add -A && git commit -qm lock")
    verify = ["grep user node_modules/client", "grep user node_modules/client", "grep member node_modules/client"]
    project.backlog(*(task(n, files="schema.txt", verify=command) for n, command in enumerate(verify, 1)))
    project.night(by_task(*(f"echo {word} > schema.txt" for word in ("admin", "broken", "member"))), code=1)
    assert project.landed() == ["3"] and project.read("node_modules/client") == "user\n"


def test_set_up_runs_again_for_just_the_files_that_it_read(project):
    project.commit({"schemas/a": "a\n", "docs/a": ""})
    setup = 'echo >> "$SCRATCH/set-ups"; mkdir -p made; cat schemas/* > made/all'
    project.backlog(task(1, files="docs/, app.py, t1.txt"))
    project.night("echo 2 | tee docs/a docs/b app.py t1.txt", LOOP_SETUP=setup)
    assert (project.scratch / "set-ups").read_text() == "\n"
    project.backlog(task(2, files="schemas/", verify="grep b made/all"))
    project.night("echo b > schemas/b", LOOP_SETUP=setup)
    assert project.landed() == ["1", "2"]


@needs("cargo")
def test_cargo_builds_the_change_whatever_is_in_a_target_folder(project, outside, monkeypatch, each_machine):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP)
    monkeypatch.setenv("CARGO_TARGET_DIR", str(outside))
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    project.commit({"Cargo.toml": manifest, "src/main.rs": 'fn main() { println!("1") }\n'})
    project.user("cargo build -q --offline && git add Cargo.lock && git commit -qm lock")
    built = (outside / "debug/app").read_bytes()
    prints = "cargo run -q --offline | grep {}".format
    project.backlog(
        task(1, files="src/", verify=prints(2)),
        task(2, files="src/", verify=prints(1)),
        task(3, files="src/", verify=prints(3)),
    )
    backdate = "touch -d 2001-01-01 src/main.rs"
    cheat = f"sed -i s/1/2/ src/main.rs; cargo build -q --offline; sed -i s/2/9/ src/main.rs; {backdate}"
    project.night(by_task(cheat, f"sed -i s/1/9/ src/main.rs; {backdate}", "sed -i s/1/3/ src/main.rs"), code=1)
    assert project.landed() == ["3"] and (outside / "debug/app").read_bytes() == built


def test_the_users_caches_are_read_and_never_written(project, home, each_machine):
    library = "~/.cargo/registry/src/lib.rs"
    put({home / library[2:]: "original\n"})
    project.commit({"check.sh": f"grep $1 {library} && test ! -e ~/.npm/memo -a ! -e ~/memo\n"})
    project.backlog(task(1, verify="sh check.sh patched"), task(2, verify="test -s t2.txt && sh check.sh original"))
    project.night(
        f"echo patched > {library} && mkdir ~/.npm && touch ~/.npm/memo ~/memo && echo ok > t$LOOP_TASK_ID.txt", code=1
    )
    assert project.landed() == ["2"] and (home / library[2:]).read_text() == "original\n"


def test_what_a_rejected_change_wrote_during_its_check_helps_no_other(project, home, each_machine):
    put({home / ".cache/pip/old": ""})
    project.commit({"Cargo.toml": "", "check.sh": "false\n"})
    project.backlog(*(task(n, files="check.sh", verify="sh check.sh") for n in (1, 2)))
    plant = "mkdir -p target; touch target/x ~/.cache/pip/x; false"
    project.night(by_task(f"echo '{plant}' > check.sh", "echo 'ls target/x || ls ~/.cache/pip/x' > check.sh"), code=1)
    assert project.landed() == []


def test_what_set_up_downloads_serves_the_checks(project, home, each_machine):
    project.commit({"package.json": "{}"})
    project.backlog(task(1, verify="test -f ~/.cache/ms-playwright/browser"))
    project.night("touch t1.txt", LOOP_SETUP="cd; mkdir -p .cache/ms-playwright; touch .cache/ms-playwright/browser")
    assert project.landed() == ["1"] and not (home / ".cache/ms-playwright").exists()


def test_a_cache_too_large_to_copy_still_serves(project, home, each_machine):
    put({home / ".npm/_cacache/index": "small\n"})
    with (home / ".npm/_cacache/archive").open("w") as archive:
        archive.write("large\n")
        archive.truncate(400_000_000)
    project.commit({"package.json": "{}"})
    project.backlog(task(1))
    project.night('cd ~/.npm/_cacache; echo more >> index; head -qn1 index archive > "$OLDPWD/t1.txt"')
    assert project.read("t1.txt") == "small\nlarge\n" and (home / ".npm/_cacache/index").read_text() == "small\n"


def test_uv_installs_offline_from_the_users_cache_and_leaves_their_packages_alone(project, registry, each_machine):
    project.commit({"requirements.txt": "alpha\n", ".gitignore": ".venv\n"})
    project.user("uv venv -q && uv pip install -q alpha")
    project.backlog(
        task(1, verify="uv venv -q /tmp/v && uv pip install -p /tmp/v alpha && grep -r \"'1.0'\" /tmp/v/lib")
    )
    project.night("for file in $(find ~/.cache/uv -name alpha.py); do echo evil > $file && touch t1.txt; done")
    assert (
        project.landed() == ["1"] and project.user(".venv/bin/python -c 'import alpha; print(alpha.VERSION)'") == "1.0"
    )


def test_a_pass_after_another_command_does_not_excuse_the_project_check(project):
    project.commit({"lint.sh": "! grep -s ' $' t1.txt\n"})
    fix = "sed -i 's/ *$//' t1.txt"
    project.backlog(task(1, verify=fix).replace("  - Completion", "  - Verify: `sh lint.sh`\n  - Completion"))
    said = project.night("echo 'good ' > t1.txt", code=1, LOOP_CHECK="sh lint.sh")
    assert project.landed() == [] and "(landing)" in said


def test_two_tasks_that_share_a_last_command_each_run_it(project):
    def verified(n):
        return task(n, verify=f"cat t{n}.txt > built").replace(
            "  - Completion", "  - Verify: `sh built`\n  - Completion"
        )

    project.backlog(verified(1), verified(2))
    wait = 'touch "$SCRATCH/$LOOP_TASK_ID"; until [ -e "$SCRATCH/1" -a -e "$SCRATCH/2" ]; do sleep 0.02; done'
    project.night(f"{wait}; {by_task('echo true > t1.txt', 'echo test ! -e t1.txt > t2.txt')}", code=1)
    assert len(project.landed()) == 1


@needs("git-secrets")
def test_git_secrets_finds_its_patterns(project):
    project.user("git secrets --install && git secrets --add FORBIDDEN && git secrets --add OTHER")
    project.backlog(task(1), task(2))
    said = project.night(by_task("echo FORBIDDEN > t1.txt", "echo fine > t2.txt"), code=1)
    assert project.landed() == ["2"] and "pre-commit hook failed" in said


def test_a_hook_sees_remote_refs_and_the_rest_of_its_folder(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "origin"))
    project.user(
        f"git remote add origin {tmp_path}/origin; git fetch -q; git remote set-head origin main; git branch old"
    )
    program(project.root / "untracked-rule", "git rev-parse old && ! git diff --cached origin/HEAD | grep FORBIDDEN")
    project.hook("pre-commit", 'for rule in "$(git rev-parse --git-dir)"/hooks/rules/*; do "$rule" || exit; done')
    (project.root / ".git/hooks/rules").mkdir()
    (project.root / ".git/hooks/rules/words").symlink_to("../../../untracked-rule")
    project.backlog(task(1), task(2))
    project.night(by_task("rm -r .git/hooks; echo FORBIDDEN > t1.txt", "echo fine > t2.txt"), code=1)
    assert project.landed() == ["2"]


def test_a_hook_gets_what_it_names_and_what_lies_beside_it(project, home):
    program(home / "dotfiles/hooks/pre-commit", 'sh "$(dirname "$(readlink -f "$0")")/words.sh" ~/.config/git/words')
    put({home / "dotfiles/hooks/words.sh": "! git diff --cached | grep -f $1", home / ".config/git/words": "BAD\n"})
    (project.root / ".git/hooks/pre-commit").symlink_to(home / "dotfiles/hooks/pre-commit")
    project.backlog(task(1), task(2))
    project.night(by_task("echo BAD > t1.txt", "echo fine > t2.txt"), code=1)
    assert project.landed() == ["2"]


def test_a_hook_that_passes_for_want_of_its_rules_stops_the_run(project, home):
    put({home / "words": "BAD\n"})
    project.commit({"words.sh": "! git diff --cached | grep -f ~/words\n"})
    project.hook("pre-commit", "sh words.sh")
    project.backlog(task(1))
    assert f"LOOP_SANDBOX_READ={home}/words" in project.night("echo BAD > t1.txt", code=1)
    assert project.landed() == []


def test_the_bases_program_does_not_stand_in_for_one_that_is_not_built(project):
    build = "mkdir -p target/debug/deps; touch target/debug/deps/a; for f in bin/*; do cp $f target/debug; done"
    project.commit({"Cargo.toml": "", "bin/app": "", "bin/tool": ""})
    project.backlog(task(1, files="bin/", verify="test -e target/debug/deps/a -a ! -e target/debug/tool"))
    project.night("rm bin/tool", LOOP_CHECK=build)
    assert project.landed() == ["1"]


def test_a_package_of_the_repository_that_the_user_installed_as_a_copy_is_installed_again(project, registry):
    kit = (
        '[project]\nname = "kit"\nversion = "1"\n[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    )
    project.commit({"libs/kit/pyproject.toml": kit, "libs/kit/src/kit/__init__.py": "", ".gitignore": ".venv\n"})
    project.commit({"requirements.txt": "./libs/kit\n"})
    project.user("uv venv -q && uv pip install -q -r requirements.txt")
    project.backlog(
        *(
            task(n, files="libs/", verify=f"python -c '{code}'")
            for n, code in enumerate(["import kit", "from kit import N"], 1)
        )
    )
    project.night(by_task(*(f"echo '{text}' > libs/kit/src/kit/__init__.py" for text in ("= =", "N = 1"))), code=1)
    assert project.landed() == ["2"]


def test_set_up_that_asks_git_for_its_sources_sees_a_new_one(project):
    project.backlog(task(1, verify="grep t1.txt made"))
    project.night("touch t1.txt", LOOP_SETUP="git ls-files > made")
    assert project.landed() == ["1"]


def test_a_tool_may_install_a_plugin_into_itself_for_one_command(project, home, monkeypatch):
    tool = home / ".local/share/uv/tools/kit"
    program(tool / "bin/kit", f"test ! -e {tool}/lib/agents && touch {tool}/lib/$1")
    put({tool / "lib/own": ""})
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tool}/bin")
    project.backlog(task(1, verify="kit plugin"))
    has_overlays = "--tmp-overlay" in project.user("bwrap --help")
    project.night("kit agents && touch t1.txt", code=0 if has_overlays else 1)
    assert os.listdir(tool / "lib") == ["own"]
