"""Freezes what a released Nightloop stores: `freeze.py RELEASED_CLONE ARCHIVE.tar.xz`.

The archive holds a project in the middle of a night, its user's data folder, and what that release's `status --json`
said about it. Run this once for each released format. An archive that exists is never made again.
"""

import os
import shutil
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import support
from support.project import DEFAULTS, PASS, Project, task, verdict

# State files hold absolute paths, so the test replaces this folder's name with its own.
ORIGIN = Path("/tmp/nightloop-frozen")
A_CENTURY = 100 * 365 * 86_400
BOARD = """\
objective: Make it cheaper
metric: {name: cost, command: sh bench.sh, direction: lower, repeats: 3}
windows: {baseline: 5200w, decision: 5200w}
guardrails: [{name: size, command: echo 10, max: +5%}]
files: [cost.txt]
allow_write: true
"""
BENCH = 'if [ "$(cat cost.txt)" = 70 ] && [ ! -e "$SCRATCH/ready" ]; then echo not yet; else cat cost.txt; fi\n'


def by_task(default, scripts):
    cases = "".join(f"{task_id})\n{script}\n;;\n" for task_id, script in scripts.items())
    return f"case $LOOP_TASK_ID in\n{cases}*)\n{default}\n;;\nesac"


def run_experiment(project):
    """E1 is kept, E2 is worse, and E3 awaits its result until `$SCRATCH/ready` exists."""
    project.commit({"bench.sh": BENCH, "cost.txt": "100\n"})
    project.write({".loop-agent/board.yaml": BOARD})
    costs = {f"E{number}": f"echo {cost} > cost.txt; echo done" for number, cost in enumerate((80, 90, 70), 1)}
    project.agent(planner='echo "Route: Idea $LOOP_TASK_ID"', implementer=by_task("exit 1", costs))
    project.cli("experiment", "run", "-i", 3)


def run_tasks(project):
    titles = ["Lands", "Asks", "Wants a path", "Is held", "Builds on held work", "Is claimed", "Meets a limit", "Waits"]
    depends = {5: "Task 4", 8: "Task 1, Task 7"}
    project.backlog(*(task(n, title=title, depends=depends.get(n, "none")) for n, title in enumerate(titles, 1)))
    project.write({"t4.txt": "The user's own file, in the way.\n"})
    project.cli("claim", "6", "--agent", "tui", LOOP_LEASE_SECONDS=A_CENTURY)
    project.write({".loop-agent/work/1/tree/t6.txt": "By the agent in the TUI.\n"})
    project.agent(
        planner=by_task(DEFAULTS["planner"], {2: "echo 'BLOCKED: Which currency?'"}),
        implementer=by_task(DEFAULTS["implementer"], {7: "echo half > t7.txt; exit 75"}),
        impl_critic=by_task(PASS, {3: verdict("SCOPE_EXPAND", "It needs a helper.", files=["helper.txt"])}),
    )
    project.run("-j1", code=2)
    project.cli("reward", "1", "--decision", "keep", "--reward", "mixed", "--reason-summary", "Too clever.")


def anonymous(entry):
    if "/hooks/" in entry.name:  # git's own samples
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(clone, archive):
    support.NIGHTLOOP[:] = [str(Path(clone).resolve() / ".loop-env/bin/python"), "-I", "-m", "nightloop"]
    (ORIGIN / "home").mkdir(parents=True)
    (ORIGIN / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    os.environ.clear()
    os.environ.update(HOME=str(ORIGIN / "home"), PATH="/usr/bin:/bin", LANG="C.UTF-8", TZ="UTC")
    project = Project.create(ORIGIN / "project", ORIGIN / "scratch")
    project.git("branch", "-m", "main")
    project.write({".loop-agent/config.env": "LOOP_CHECK='test -f app.py'\n"})
    run_experiment(project)
    run_tasks(project)
    (ORIGIN / "status.json").write_text(project.cli("status", "--json").stdout)
    with tarfile.open(archive, "x:xz") as tar:
        for name in ("project", "home/.local", "status.json"):
            tar.add(ORIGIN / name, name, filter=anonymous)
    shutil.rmtree(ORIGIN)


if __name__ == "__main__":
    main(*sys.argv[1:])
