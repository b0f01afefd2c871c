"""What the tests share."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NIGHTLOOP = [sys.executable, "-I", "-m", "nightloop"]
OLDEST_CLIS = os.environ.get("NIGHTLOOP_OLDEST_CLIS")  # the folder into which `tests/run-oldest` installed them
CLIS = Path(OLDEST_CLIS or ROOT / "tests/clis") / "node_modules/.bin"


def nightloop(*arguments, cwd=None, env=None, stdin="", code=0, timeout=120, prefix=()):
    """Runs the real command, and checks its exit code unless `code` is None."""
    result = subprocess.run(
        [*prefix, *NIGHTLOOP, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert code is None or result.returncode == code, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def needs(*programs):
    """Skips where a program is missing. In CI, a skip fails the run."""
    missing = [name for name in programs if not shutil.which(name) and not (CLIS / name).exists()]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def program(path, script):
    put({path: script if script.startswith("#!") else f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)


def put(files):
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
