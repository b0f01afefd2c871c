"""Bytes in the first request of each stage of one task, against four calls with the CLI's default flags.

A second table has the critic's whole review, with three commands, against a critic that only reads the diff.
The CLIs are real and the model is the loopback stand-in, so run `./loop.sh test` once first to install them.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import CLIS
from support.project import Project, task
from support.standin import Run, StandIn
from support.standin_stages import STAGES, doing, stage_of

DEFAULT_CALLS = {
    "codex": ["codex", "exec", "-"],
    "gemini": ["gemini", "--skip-trust"],
    "claude": ["claude", "--print"],
}
COMMANDS = 3
OUTPUT_BYTES = 2000


def reply(seen):
    """The critic runs its commands one turn at a time. Their output is distinct lines, which no CLI shortens."""
    if stage_of(seen) == "impl_critic" and len(seen.results) < COMMANDS:
        return Run(f"seq 1000000 2000000 | head -c {OUTPUT_BYTES}")
    return doing("echo 1 > t1.txt")(seen)


def measure(cli):
    """The bytes of each stage's requests, of a diff critic's one, and of a default call that is given only the task."""
    with tempfile.TemporaryDirectory() as name, StandIn() as model:
        root = Path(name)
        env = {"HOME": str(root / "home"), "PATH": f"{CLIS}:{os.environ['PATH']}", **model.install(root / "home")}
        (root / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        with mock.patch.dict(os.environ, env, clear=True):
            project, other = (Project.create(root / it, root / "scratch") for it in ("project", "other"))
            subprocess.run(
                DEFAULT_CALLS[cli], cwd=project.root, input=task(1).encode(), capture_output=True, check=True
            )
            default = model.requests[0].size

            model.reply = lambda seen: {"verdict": "PASS", "reason": "It does what the task asks."}
            other.backlog(task(1))
            other.run(LOOP_IMPL_CRITIC_CLI=cli, LOOP_REVIEW="diff")
            diff_only = model.requests[-1].size

            model.requests.clear()
            model.reply = reply
            project.backlog(task(1))
            project.run("--cli", cli)
        stages = {stage: [seen.size for seen in model.requests if stage_of(seen) == stage] for stage in STAGES}
        return stages, diff_only, default


def row(title, cells):
    print(f"{title:8}" + "".join(f"{cell:>13,}" if isinstance(cell, int) else f"{cell:>13}" for cell in cells))


def main():
    measured = {cli: measure(cli) for cli in DEFAULT_CALLS}
    row("", (*STAGES, "total", "4 default", "ratio"))
    for cli, (stages, _, default) in measured.items():
        first = [sizes[0] for sizes in stages.values()]
        row(cli, (*first, sum(first), 4 * default, f"{sum(first) / (4 * default):.2f}"))
    print("Target: at most 0.50 for codex.")

    print(f"\nThe critic, with {COMMANDS} commands that print {OUTPUT_BYTES:,} bytes each:")
    row("", ("diff only", "first", "later turns", "of them new", "total"))
    for cli, (stages, diff_only, _) in measured.items():
        first, *later = stages["impl_critic"]
        row(cli, (diff_only, first, sum(later), later[-1] - first, first + sum(later)))
    print("Each turn sends the turns before it again. The rest is new.")


if __name__ == "__main__":
    main()
