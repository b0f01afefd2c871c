"""The runner's speed, as ratios within one run: `python3 benchmarks/night.py [NAME...]`. The agent is scripted."""

import itertools
import json
import random
import statistics
import subprocess
import sys
import time
from datetime import datetime

from harness import LOOP, PYTHON, agent, project, task

SLOW = agent(plan=0.5, critic=0.25, implement=2)
INSTANT = agent()
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def row(work, ours, theirs, target, *, unit="s", faster=False):
    ratio = theirs / ours if faster else ours / theirs
    met = ratio >= target if faster else ratio <= target
    goal = f"{'at least' if faster else 'at most'} {target}"
    verdict = f"{goal} | {'met' if met else 'MISSED'}" if target else "none |"
    print(f"| {work} | {ours:.1f} {unit} | {theirs:.1f} {unit} | {ratio:.2f} | {verdict} |", flush=True)


def night(tasks, script, *flags, **env):
    with project(tasks) as it:
        return it.night(tasks if isinstance(tasks, int) else len(tasks), script, "--skip", "final", *flags, **env)


def parallel():
    with project(0) as it:
        bare = sum(it.time("sh", "-c", SLOW, LOOP_STAGE="implementer", LOOP_TASK_ID="1") for _ in range(12))
    row("12 tasks, against 12 bare implementer calls", night(12, SLOW), bare, 2.2, faster=True)
    for jobs, floor, target in ((3, 8, 1.15), (12, 2, 1.5)):
        seconds = night(12, SLOW, "--skip", "plan,review", f"-j{jobs}")
        row(f"`--skip plan,review -j {jobs}`, against the floor", seconds, floor, target)


def graph():
    for seed in (1, 2):
        chance = random.Random(seed)
        depends = {n: chance.sample(range(1, n), min(n - 1, chance.randint(0, 2))) for n in range(1, 61)}
        seconds = {n: round(chance.uniform(1, 3), 2) for n in depends}
        finish = {}
        for n in depends:
            finish[n] = seconds[n] + max((finish[other] for other in depends[n]), default=0)
        script = agent(implement="$(eval echo \\$SECONDS_$LOOP_TASK_ID)")
        ours = night(
            [task(n, depends[n]) for n in depends], script, **{f"SECONDS_{n}": str(seconds[n]) for n in seconds}
        )
        row(
            f"60 dependent tasks (seed {seed}), against the floor",
            ours,
            max(*finish.values(), sum(seconds.values()) / 4),
            1.15,
        )


def check():
    ours, serial = (night(12, SLOW, *flags, LOOP_CHECK="sleep 1") for flags in ((), ("-j1",)))
    row("12 tasks with a 1 s project check, against `-j 1`", ours, serial, 2, faster=True)


def landings(it):
    """The milliseconds from each landing to the next."""
    events = map(json.loads, (it.root / ".loop-agent/events.jsonl").read_text().splitlines())
    times = [datetime.fromisoformat(e["timestamp"]).timestamp() for e in events if e["event"] == "decision"]
    return [1000 * (later - earlier) for earlier, later in itertools.pairwise(times)]


def gits_own_work(it):
    """Reset, snapshot, diff, commit and fast-forward, in milliseconds."""
    tree = it.root.parent / "worktree"
    it.call("git", "worktree", "add", "-q", "--detach", tree)
    time.sleep(1.1)  # until then git distrusts the files' times, and reads them all
    samples = []
    for number in range(20):
        started = time.perf_counter()
        it.call("git", "reset", "-q", "--hard", "main", cwd=tree)
        it.call("git", "clean", "-qfdx", cwd=tree)
        (tree / f"g{number}").write_text("x\n")
        it.call("git", "add", "-A", cwd=tree)
        snapshot = it.call("git", "write-tree", cwd=tree)
        it.call("git", "diff", "main", snapshot, cwd=tree)
        it.call("git", "merge", "-q", "--ff-only", it.call("git", "commit-tree", "-p", "main", "-m", "x", snapshot))
        samples.append(1000 * (time.perf_counter() - started))
    return statistics.median(samples)


def overhead():
    for files in (100, 20_000):
        with project(30, files) as it:
            git = gits_own_work(it)
            calls = [("sh", "-c", INSTANT)] * 4 + [("bash", "-c", "test -f src/d0/f0.c")] * 2
            scripts = 1000 * statistics.median(sum(it.time(*call) for call in calls) for _ in range(20))
            it.night(30, INSTANT, "-j1")
            ours = statistics.median(landings(it)) - scripts
            row(f"Runner's time a task, {files:,} files, against git's own", ours, git, 0, unit="ms")


def scale():
    each = {}
    for tasks in (100, 1000):
        with project(tasks) as it:
            started = time.perf_counter()
            peak = it.call(
                PYTHON, "-c", PEAK_MEMORY, LOOP, "run", "-i", str(tasks), "--skip=final", LOOP_AGENT_COMMAND=INSTANT
            )
            each[tasks] = 1000 * (time.perf_counter() - started) / tasks
            assert it.commits() == tasks + 1
    row("Time a task, 1,000 tasks against 100", each[1000], each[100], 1.3, unit="ms")
    row("Peak memory, 1,000 tasks", float(peak), 150, 1, unit="MB")


def commands():
    with project(200) as it:
        it.night(30, INSTANT)
        timed = {"click": (PYTHON, "-c", "import click"), "status": (LOOP, "status"), "--help": (LOOP, "--help")}
        samples = [{name: it.time(*argv) for name, argv in timed.items()} for _ in range(30)]
        ms = {name: 1000 * statistics.median(sample[name] for sample in samples) for name in timed}
        for name in ("status", "--help"):
            row(f"`{name}`, 200 tasks, against `import click`", ms[name], ms["click"], 2, unit="ms")
        log = it.root / ".loop-agent/events.jsonl"
        night_of_events = [json.loads(line) for line in log.read_text().splitlines()]
        with log.open("w") as file:
            for number in range(100_000):
                nights, event = number // len(night_of_events), night_of_events[number % len(night_of_events)]
                loop = {"loop": event["loop"] + 30 * nights} if "loop" in event else {}
                print(json.dumps(event | loop | {"run": f"night-{nights}"}), file=file)
        seconds = statistics.median(it.time(LOOP, "status") for _ in range(5))
        row("`status`, 100,000 events", 1000 * seconds, 1000, 1, unit="ms")


if __name__ == "__main__":
    benchmarks = {it.__name__: it for it in (parallel, graph, check, overhead, scale, commands)}
    subprocess.run([LOOP, "--help"], check=True, stdout=subprocess.DEVNULL)
    print("| Work | Nightloop | Yardstick | Ratio | Target | |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
