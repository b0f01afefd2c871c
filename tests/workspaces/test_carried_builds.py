"""A check builds on what landed trees left, and still says what a fresh clone would."""

import itertools

import pytest

from nightloop.system.workspace import Workspace
from support import needs
from support.project import task

# It knows of no header, and of no change to its own flags.
MAKEFILE = """N = 1
any-name/app: any-name/main.o any-name/lib.o
\tcc $^ -o $@
any-name/%.o: %.c
\tmkdir -p any-name; sh log.sh $<; cc -MMD -Ifirst -Isecond -DN=$(N) -c $< -o $@
"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project(app C)
set(N 1 CACHE STRING "")
add_executable(app main.c lib.c)
target_include_directories(app PRIVATE first second)
target_compile_definitions(app PRIVATE N=${N})
set(CMAKE_C_COMPILE_OBJECT "sh '${CMAKE_SOURCE_DIR}/log.sh' <SOURCE> && ${CMAKE_C_COMPILE_OBJECT}")
"""
C_FILES = {
    "main.c": '#include <stdio.h>\nint lib(void);\nint main(void) { printf("is %d\\n", 0 + lib()); }\n',
    "lib.c": "#include <value.h>\nint lib(void) { return N + VALUE; }\n",
    "second/value.h": "#define VALUE 0\n",
    "first/README": "",
    "log.sh": 'for word; do case $word in *.c) basename "$word" >> "$SCRATCH/made"; esac; done\n',
    "Makefile": MAKEFILE,
    "CMakeLists.txt": CMAKE,
}
MAKE = "make -s && any-name/app"
TOOLS = {
    "make": MAKE,
    "cmake": "cmake -S . -B out && cmake --build out && out/app",
    "ninja": "cmake -G Ninja -S . -B out && ninja -C out && out/app",
}


class Checks:
    """Runs a command on one change after another, in two workspaces by turns."""

    def __init__(self, bench, command, **options):
        self.bench, self.command = bench.start(**options), command
        config = bench.workspace.config
        self._workspaces = itertools.cycle(Workspace(config, bench.folder.with_name(f"w{n}"), n) for n in (2, 3))
        self.tip = bench.commit

    def run(self, change="", *, lands=False):
        """The last line of the output, or None for a failure, and what was compiled or installed."""
        bench, workspace, results = self.bench, next(self._workspaces), []
        bench.commit = self.tip
        if change:
            bench.workspace.prepare(self.tip)
            bench.change(change)
        (made := bench.project.scratch / "made").write_text("")

        def run():
            results.append(workspace.shell(self.command, 120))
            return results[-1].ok

        workspace.prepare(bench.commit)
        workspace.run_incrementally(bench.commit, [self.command], run)
        if lands:
            self.tip = bench.commit
            bench.workspace.builds_landed(self.tip)
        return results[-1].stdout.splitlines()[-1] if results[-1].ok else None, sorted(made.read_text().split())


BOTH = ["lib.c", "main.c"]


@needs("cmake")
@needs("ninja")
@pytest.mark.parametrize("tool", TOOLS)
def test_only_what_a_change_reaches_is_compiled(bench, project, tool):
    project.commit(C_FILES)
    checks = Checks(bench, TOOLS[tool])
    assert checks.run(lands=True) == ("is 1", BOTH)
    assert checks.run("sed -i 's/0 +/10 +/' main.c", lands=True) == ("is 11", ["main.c"])
    assert checks.run("sed -i s/0/100/ second/value.h") == ("is 111", ["lib.c"])
    assert checks.run("echo more >> README.md") == ("is 11", [])
    assert checks.run("sed -i 's/N = 1/N = 2/; s/N 1/N 2/' Makefile CMakeLists.txt") == ("is 12", BOTH)


@needs("make")
def test_no_old_object_stands_in_for_a_file_that_is_gone_or_hidden(bench, project):
    project.commit(C_FILES)
    checks = Checks(bench, MAKE)
    checks.run(lands=True)
    assert checks.run("rm lib.c")[0] is None
    assert checks.run("echo '#define VALUE 5' > first/value.h")[0] == "is 6"


@needs("cmake")
@needs("ninja")
@pytest.mark.parametrize("tool", TOOLS)
def test_a_source_that_also_decides_the_flags_leaves_nothing(bench, project, tool):
    make = MAKEFILE.replace("N = 1", "N := $(shell grep -c . main.c)")
    cmake = CMAKE.replace('set(N 1 CACHE STRING "")', "file(STRINGS main.c LINES)\nlist(LENGTH LINES N)")
    project.commit(C_FILES | {"Makefile": make, "CMakeLists.txt": cmake})
    checks = Checks(bench, TOOLS[tool])
    assert checks.run(lands=True)[0] == "is 3"
    assert checks.run("echo '// more' >> main.c") == ("is 4", BOTH)


@needs("make")
def test_nothing_is_carried_from_a_tree_that_did_not_land(bench, project):
    project.commit(C_FILES)
    checks = Checks(bench, MAKE)
    checks.run("echo more >> README.md")
    assert checks.run() == ("is 1", BOTH)


@needs("make")
@pytest.mark.parametrize(
    "command", [f"mkdir any-name && {MAKE}", "echo none; test -d any-name || { make -s && any-name/app; }"]
)
def test_a_command_that_needs_an_empty_start_gets_one(bench, project, command):
    project.commit(C_FILES)
    checks = Checks(bench, command)
    checks.run(lands=True)
    assert checks.run("echo more >> README.md") == ("is 1", BOTH)


@needs("make")
@pytest.mark.parametrize("last_step", ["any-name/app", "timeout 60 any-name/app"])
def test_commands_that_differ_only_after_the_build_share_it(bench, project, last_step):
    project.commit(C_FILES)
    checks = Checks(bench, f"make -s && sleep 0.2 && {last_step} one")
    checks.run(lands=True)
    checks.command = f"make -s && sleep 0.2 && {last_step} two"
    assert checks.run("echo >> main.c") == ("is 1", ["main.c"])


@needs("make")
def test_commands_that_build_differently_share_nothing(bench, project):
    project.commit(C_FILES | {"Makefile": f"{MAKEFILE}test: any-name/app\n\t$<\n"})
    checks = Checks(bench, "true && make -s test N=5")
    assert checks.run(lands=True)[0] == "is 5"
    checks.command = "true && make -s test"
    assert checks.run() == ("is 1", BOTH)


def test_an_environment_keeps_what_is_still_asked_for_and_none_of_the_projects_code(bench, project, registry):
    manifest = '[project]\nname = "kit"\nversion = "1"\n[build-system]\nrequires = ["uv_build"]\n'
    script = """test -d envs/one || uv venv -q envs/one
    uv pip install -p envs/one -r wanted.in 2>&1 | sed -n 's/^ + \\([a-z]*\\).*/\\1/p' >> "$SCRATCH/made"
    uv pip install -q -p envs/one . && envs/one/bin/python -Ic 'import alpha, beta, kit.part; print(kit.part.N)'"""
    files = {"src/kit/__init__.py": "", "src/kit/part.py": "N = 1\n", "wanted.in": "alpha\nbeta\n", "test.sh": script}
    project.commit(files | {"pyproject.toml": manifest + 'build-backend = "uv_build"\n'})
    checks = Checks(bench, "sh test.sh", setup="true")
    assert checks.run(lands=True) == ("1", ["alpha", "beta"])
    assert checks.run("echo N = 2 > src/kit/part.py; touch new.py") == ("2", [])
    assert checks.run("rm src/kit/part.py")[0] is None
    assert checks.run("echo alpha > wanted.in")[0] is None


@needs("make")
def test_a_night_compiles_each_change_once(project):
    project.commit(C_FILES)
    project.agent(implementer="case $LOOP_TASK_ID in 1) echo >> main.c;; 2) echo >> lib.c;; esac; echo done")
    project.backlog(task(1, files="main.c", verify=MAKE), task(2, files="lib.c", verify=MAKE, depends="Task 1"))
    project.run("--skip", "plan,review", LOOP_CHECK=MAKE)
    assert project.landed() == ["1", "2"]
    assert (project.scratch / "made").read_text().split() == ["main.c", "lib.c", "main.c", "lib.c"]
