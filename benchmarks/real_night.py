"""Nights whose tests take time and whose tasks share files: `python3 benchmarks/real_night.py [NAME...]`.

All work is a sleep, except in `busy`, where the suite uses every core. MINUTE sets the seconds that stand for a minute.
"""

import json
import os
import random
import sys
import time
from datetime import datetime

from harness import LOOP, project

MINUTE = float(os.environ.get("MINUTE", 1))
PLAN, PLAN_REVIEW, IMPLEMENT, REVIEW, SUITE, VERIFY = (MINUTE * minutes for minutes in (1, 0.5, 6, 1.5, 3, 0.5))
PARTS = 40

AGENT = f"""
echo >> "$COUNTS/calls"
n=$LOOP_TASK_ID; pass='{{"verdict": "PASS", "reason": "fine"}}'
case $LOOP_STAGE in
planner) sleep {PLAN}; echo plan;;
plan_critic) sleep {PLAN_REVIEW}; echo "$pass";;
implementer)
  sleep $(eval echo \\$SECONDS_$n); echo x > t$n; mkdir -p tests; echo "test -f t$n" > tests/test_$n.sh
  case $(eval echo \\$SHARES_$n) in
  CHANGELOG.md) grep -q "^- t$n$" CHANGELOG.md || sed -i.old "/^## Unreleased/a\\\\
- t$n" CHANGELOG.md;;
  module.py) sed -i.old "s/return -$n$/return $n/" module.py;;
  esac; rm -f *.old; echo done;;
*) sleep {REVIEW}; echo "$pass";;
esac
"""
SLEEPING = f'echo >> "$COUNTS/suites"; sleep {SUITE}\n'
# The same amount of work however many run at once: each core's share is counted in processor time.
BURN = f"import time\nwhile time.process_time() < {SUITE}: pass\n"
BUSY = f'echo >> "$COUNTS/suites"\nfor core in $(seq {os.cpu_count()}); do {sys.executable} burn.py & done; wait\n'


def night(count, seed, verify, *flags, suite=SLEEPING, shared=0.5, spread=0.0):
    """Returns the minutes to the last landing, and the model calls and suite runs for each landed task."""
    chance = random.Random(seed)
    each = round(count * shared / 2)
    shares = chance.sample(["CHANGELOG.md"] * each + ["module.py"] * each + [""] * (count - 2 * each), count)
    lengths = [1 + spread * (2 * n / (count - 1) - 1) for n in chance.sample(range(count), count)]
    tasks, env = [], {}
    for n, (shared_file, length) in enumerate(zip(shares, lengths, strict=True), 1):
        files = ", ".join(filter(None, [f"t{n}", f"tests/test_{n}.sh", shared_file]))
        tasks.append(
            f"- [ ] Task {n}: Write t{n}\n  - Files: {files}\n  - Verify: `{verify.format(n=n)}`\n"
            "  - Completion criteria: The file exists\n"
            f"  - Depends: {f'Task {chance.randrange(1, n)}' if n % 6 == 0 else 'none'}\n  - Fail count: 0\n"
        )
        env |= {f"SHARES_{n}": shared_file, f"SECONDS_{n}": f"{IMPLEMENT * length:.3f}"}
    with project(tasks) as it:
        counts = it.root.parent / "counts"
        counts.mkdir()
        module = "".join(f"def part_{n}():\n    return -{n}\n\n\n" for n in range(1, PARTS))
        files = {"CHANGELOG.md": "## Unreleased\n- Old\n", "module.py": module, "suite.sh": suite, "burn.py": BURN}
        for name, text in files.items():
            (it.root / name).write_text(text)
        it.call("git", "add", *files)
        it.call("git", "commit", "-qm", "Add the shared files")
        began = time.time()
        it.night(
            count, AGENT, *flags, LOOP_CHECK="sh suite.sh", COUNTS=str(counts), LOOP_SANDBOX_PATHS=str(counts), **env
        )
        assert (it.root / "CHANGELOG.md").read_text().count("- t") == each
        assert (it.root / "module.py").read_text().count("return -") == PARTS - 1 - each
        events = map(json.loads, (it.root / ".loop-agent/events.jsonl").read_text().splitlines())
        last = max(datetime.fromisoformat(e["timestamp"]).timestamp() for e in events if e["event"] == "decision")
        calls, suites = ((counts / name).read_text().count("\n") / count for name in ("calls", "suites"))
        return (last - began) / MINUTE, calls, suites


def row(work, result, yardstick, target):
    minutes, calls, suites = result
    ratio = yardstick / minutes
    met = "met" if ratio >= target else "MISSED"
    print(
        f"| {work} | {minutes:.1f} | {yardstick:.0f} | {ratio:.2f} | {target} | {met} | {calls:.2f} | {suites:.1f} |",
        flush=True,
    )


OWN = f"sleep {VERIFY} && sh tests/test_{{n}}.sh"
MIXES = {"seed 1": (1, {}), "seed 2, 3 to 9 minutes": (2, {"spread": 0.5}), "seed 3, all share": (3, {"shared": 1})}


def quick():
    for name, (seed, mix) in MIXES.items():
        row(f"24 tasks, quick verify; {name}", night(24, seed, OWN, **mix), 24 * 6, 2)


def whole():
    for name, (seed, mix) in MIXES.items():
        row(f"16 tasks, suite in verify; {name}", night(16, seed, f"sh suite.sh && {OWN}", **mix), 16 * 6, 1.25)
    row("16 tasks, suite in verify, under another name", night(16, 4, f"sh ./suite.sh && {OWN}"), 16 * 6, 1.25)


def busy():
    for name, verify in (("", f"sh suite.sh && {OWN}"), (", under another name", f"sh ./suite.sh && {OWN}")):
        ours, serial = (night(8, 5, verify, *flags, suite=BUSY) for flags in ((), ("-j1",)))
        row(f"8 tasks, a busy suite in verify{name}; against `-j 1`", ours, serial[0], 1)


if __name__ == "__main__":
    benchmarks = {it.__name__: it for it in (quick, whole, busy)}
    with project(0) as warm:
        warm.call(LOOP, "--help")
    print("| Night | Minutes | Yardstick | Ratio | Target | | Calls a task | Suite runs a task |\n" + "|---" * 8 + "|")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
