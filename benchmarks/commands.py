"""Each command and page, at the usual size and at ten times that: `python3 benchmarks/commands.py [WORD...]`.

Words pick rows by name. A figure is the lesser of two runs. A page's includes starting the dashboard.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from harness import LOOP, PYTHON, agent, project, task

USUAL = {
    "tasks": 200,
    "files": 1000,
    "landings": 6,
    "lines a diff": 1000,
    "events": 10_000,
    "projects": 5,
    "experiment runs": 30,
}
BOARD = """\
objective: Make it cheaper
metric: {command: cat cost 2>/dev/null || echo 100, direction: lower, repeats: 3}
files: [cost]
quota: 1000
allow_write: true
"""
REGISTER = """
import sys
from nightloop.state import project, known_projects
for root in sys.argv[1:]:
    known_projects.register(project.Project.find(root))
"""


def scripted(implement=":", plan=":"):
    """The harness's agent, with scripts of our own for the implementer and the setup stage."""
    return f"case $LOOP_STAGE in setup_agent) {plan};; implementer) {implement}; echo done;; *) {agent()};; esac"


def measure(it, *arguments, visit=None, **env):
    """Seconds, processor seconds and peak megabytes, children included."""
    started, output = time.perf_counter(), subprocess.PIPE if visit else subprocess.DEVNULL
    with (it.root.parent / "stderr").open("w+") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        child = subprocess.Popen([LOOP, *arguments], cwd=it.root, env=it.env | env, text=True, **streams)
        if visit:
            try:
                address = child.stdout.readline().strip().replace("/?", f"{visit}?")
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
                    while page.read(1 << 16):
                        pass
            finally:
                child.terminate()
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        assert visit or not child.returncode, f"{arguments}: {errors.read()}"
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, megabytes


def add_earlier_nights(it, nights):
    """Repeats the real night's events on the days before it, with ids of their own."""
    log = it.root / ".loop-agent/events.jsonl"
    real = [json.loads(line) for line in log.read_text().splitlines()]
    loops = max(event.get("loop", 0) for event in real)
    with log.open("w") as file:
        for days in range(nights(len(real)) - 1, -1, -1):
            for event in real:
                when = datetime.fromisoformat(event["timestamp"]) - timedelta(days=days)
                copy = event | {name: f"{event[name]}-{days}" for name in ("run", "key") if name in event}
                copy["timestamp"] = when.isoformat(timespec="milliseconds").replace("+00:00", "Z")
                if "loop" in event:
                    copy["loop"] += loops * days
                if event.get("task_id", "").startswith("E"):
                    copy["task_id"] = f"E{copy['loop']}"
                print(json.dumps(copy if days else event), file=file)


@contextmanager
def morning(size):
    """A project after a night, among others that stay at the usual number of events."""
    with project(size["tasks"], size["files"]) as it:
        it.call("git", "switch", "-qc", "night")
        it.env["LOOP_AGENT_COMMAND"] = scripted(f'seq -f "value = %g" {size["lines a diff"]} > "t$LOOP_TASK_ID"')
        it.night(size["landings"], it.env["LOOP_AGENT_COMMAND"])
        with project(30) as other:
            other.night(USUAL["landings"], agent())
            add_earlier_nights(other, lambda events: USUAL["events"] // events)
            roots = [it.root.parent / f"other{number}" for number in range(1, size["projects"])]
            for root in roots:
                shutil.copytree(other.root / ".loop-agent", root / ".loop-agent")
        it.call(PYTHON, "-c", REGISTER, *roots)
        add_earlier_nights(it, lambda events: size["events"] // events)
        yield it


def morning_rows(it, size):
    for line in ("status", "status --json", "status --all", "show 1", "report", "report --html", "report --pr"):
        yield line, partial(measure, it, *line.split())
    yield "dashboard: all projects", partial(measure, it, "dashboard", visit="/")
    yield "dashboard: one project", partial(measure, it, "dashboard", visit="/project/project")
    for line in ("should-run", "snapshot", "doctor", "review --commit HEAD"):
        yield line, partial(measure, it, *line.split())
    backlog = it.root / ".loop-agent/backlog.md"
    before = backlog.read_text()

    def add():
        backlog.write_text(before)
        planner = scripted(plan=f"cat <<'END'\n{task(size['tasks'] + 1)}END\n:")
        return measure(it, "add", "--yes", "Write one more", LOOP_AGENT_COMMAND=planner)

    yield "add", add


def first_day_rows(it, size):
    numbers = range(1, size["tasks"] + 1)
    (it.root / "PLAN.md").write_text("# Plan\n\n" + "".join(f"- [ ] Write t{number}\n" for number in numbers))
    (it.root / "answer").write_text("".join(map(task, numbers[: size["tasks"] // 10])))
    it.call("sh", "-c", "git add PLAN.md answer && git commit -qm Plan")

    def afresh(*arguments):
        shutil.rmtree(it.root / ".loop-agent")
        it.call("sh", "-c", '"$0" recover --discard || true', LOOP)  # The first time, there is no copy.
        return measure(it, *arguments, LOOP_AGENT_COMMAND=scripted(plan="cat answer"), LOOP_CHECK="test -d src")

    yield "init", partial(afresh, "init", "--yes", "--cli", "command", "--doc", "PLAN.md")
    yield "import --no-agent", partial(afresh, "import", "--no-agent", "PLAN.md")


def experiment_rows(it, size):
    (it.root / ".loop-agent/backlog.md").unlink()
    (it.root / ".loop-agent/board.yaml").write_text(BOARD)
    one_gain_in_three = scripted("case $LOOP_TASK_ID in E1) echo 90;; E2) echo 95;; *) echo 99;; esac > cost")
    it.call(LOOP, "experiment", "run", "-i", "3", LOOP_AGENT_COMMAND=one_gain_in_three)
    add_earlier_nights(it, lambda _: size["experiment runs"] // 3)
    for line in ("experiment status", "experiment status --json"):
        yield line, partial(measure, it, *line.split())
    yield "dashboard: an experiment", partial(measure, it, "dashboard", visit="/project/project")


def figures(size, words):
    found = {}
    for rows, setting in (
        (first_day_rows, project(0, size["files"])),
        (morning_rows, morning(size)),
        (experiment_rows, project(0, size["files"])),
    ):
        with setting as it:
            for name, once in rows(it, size):
                if not words or any(word in name for word in words):
                    found[name] = [min(column) for column in zip(*(once() for _ in range(2)), strict=True)]
    return found


if __name__ == "__main__":
    subprocess.run([LOOP, "--help"], check=True, stdout=subprocess.DEVNULL)
    usual, tenfold = (figures({name: n * times for name, n in USUAL.items()}, sys.argv[1:]) for times in (1, 10))
    print(f"The usual size: {', '.join(f'{number:,} {name}' for name, number in USUAL.items())}.\n")
    print("| Command | Time | CPU | Memory | Tenfold: time | CPU | Memory |\n|---|--:|--:|--:|--:|--:|--:|")
    for name in usual:
        cells = (f"{it[0]:.2f} s | {it[1]:.2f} s | {it[2]:.0f} MB" for it in (usual[name], tenfold[name]))
        print(f"| `{name}` | {' | '.join(cells)} |")
