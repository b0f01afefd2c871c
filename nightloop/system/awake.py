"""Keeps the machine from sleeping during a run, if it has a program for that."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

_INHIBITORS = (
    ("caffeinate", "-i"),
    ("systemd-inhibit", "--what=idle:sleep", "--who=nightloop", "--why=Working through a backlog"),
)


@contextmanager
def keep() -> Iterator[None]:
    inhibitor = next((argv for argv in _INHIBITORS if shutil.which(argv[0])), None)
    if not inhibitor:
        yield
        return
    # The inhibitor lasts as long as `cat`, which ends when our pipe closes, even if we are killed. It runs in a new
    # session, without a terminal, so that it cannot ask for a password.
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [*inhibitor, "cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ):
        yield
