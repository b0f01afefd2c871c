"""Bytes in the first request of each stage of one task, against four calls with the CLI's default flags.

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
from support.standin import StandIn
from support.standin_stages import STAGES, doing, stage_of

DEFAULT_CALLS = {
    "codex": ["codex", "exec", "-"],
    "gemini": ["gemini", "--skip-trust"],
    "claude": ["claude", "--print"],
}


def measure(cli):
    """The bytes of each stage, and of one default call that is given only the task."""
    with tempfile.TemporaryDirectory() as name, StandIn() as model:
        root = Path(name)
        env = {"HOME": str(root / "home"), "PATH": f"{CLIS}:{os.environ['PATH']}", **model.install(root / "home")}
        (root / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        with mock.patch.dict(os.environ, env, clear=True):
            project = Project.create(root / "project", root / "scratch")
            subprocess.run(
                DEFAULT_CALLS[cli], cwd=project.root, input=task(1).encode(), capture_output=True, check=True
            )
            default = model.requests[0].size
            model.requests.clear()
            model.reply = doing("echo 1 > t1.txt")
            project.backlog(task(1))
            project.run("--cli", cli)
        return [next(seen.size for seen in model.requests if stage_of(seen) == stage) for stage in STAGES], default


def main():
    print(f"{'':8}" + "".join(f"{title:>13}" for title in (*STAGES, "total", "4 default", "ratio")))
    for cli in DEFAULT_CALLS:
        stages, default = measure(cli)
        sizes = "".join(f"{size:>13,}" for size in (*stages, sum(stages), 4 * default))
        print(f"{cli:8}{sizes}{sum(stages) / (4 * default):>13.2f}")
    print("Target: at most 0.50 for codex.")


if __name__ == "__main__":
    main()
