"""Throwaway projects, and a scripted agent, driven through the real `loop.sh`."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOOP = str(ROOT / "loop.sh")
PYTHON = str(ROOT / ".loop-env/bin/python")


def agent(plan="", critic="", implement=""):
    """A one-liner. Each argument is what that stage sleeps for."""
    plan, critic, implement = (f"sleep {seconds};" if seconds else "" for seconds in (plan, critic, implement))
    return (
        f"case $LOOP_STAGE in planner) {plan} echo plan;; "
        f'implementer) {implement} echo x > "t$LOOP_TASK_ID"; echo done;; '
        f"""*) {critic} echo '{{"verdict": "PASS", "reason": "fine"}}';; esac"""
    )


def task(number, depends=()):
    needs = ", ".join(f"Task {other}" for other in depends) or "none"
    return (
        f"- [ ] Task {number}: Write t{number}\n  - Files: t{number}\n  - Verify: `test -f t{number}`\n"
        f"  - Completion criteria: The file exists\n  - Depends: {needs}\n  - Fail count: 0\n"
    )


class Project:
    def __init__(self, folder, files, tasks):
        self.root = folder / "project"
        (self.root / ".loop-agent").mkdir(parents=True)
        (folder / "home").mkdir()
        (folder / "home/.gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "LOOP_CLI": "command"}
        for number in range(files):
            path = self.root / f"src/d{number // 100}/f{number}.c"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"int value{number} = {number};\n" * 20)
        self.call("sh", "-c", "git init -q -b main && git add src && git commit -qm Start")
        (self.root / ".loop-agent/backlog.md").write_text("# Backlog\n\n" + "".join(tasks))

    def call(self, *argv, cwd=None, **env):
        result = subprocess.run(
            argv, cwd=cwd or self.root, env=self.env | env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr
        return result.stdout.strip()

    def time(self, *argv, **env):
        started = time.perf_counter()
        self.call(*argv, **env)
        return time.perf_counter() - started

    def night(self, tasks, script, *flags, **env):
        """The seconds that a run takes to land `tasks` tasks."""
        before = self.commits()
        seconds = self.time(LOOP, "run", "-i", str(tasks), *flags, LOOP_AGENT_COMMAND=script, **env)
        assert self.commits() - before == tasks
        return seconds

    def commits(self):
        return int(self.call("git", "rev-list", "--count", "HEAD"))


@contextmanager
def project(tasks, files=100):
    """`tasks` is their texts, or a number of independent ones."""
    with tempfile.TemporaryDirectory(prefix="nightloop-bench-") as folder:
        yield Project(Path(folder), files, map(task, range(1, tasks + 1)) if isinstance(tasks, int) else tasks)
