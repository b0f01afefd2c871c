"""Keeps the machine from sleeping, where it offers a way."""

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
    inhibitor = next((words for words in _INHIBITORS if shutil.which(words[0])), None)
    if not inhibitor:
        yield
        return
    # `cat` ends when our pipe closes, however we die. With no terminal, nothing can ask for a password.
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [*inhibitor, "cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ):
        yield
