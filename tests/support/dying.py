"""The real command, but it dies at its Nth durable write: `dying.py N HOW ARGUMENTS...`."""

import errno
import itertools
import os
import signal
import sys

from nightloop.cli import main
from nightloop.system import files

last, how = int(sys.argv.pop(1)), sys.argv.pop(1)
writes = itertools.count(1)


def mortal(write):
    def wrapper(path, text, *, sync=True):
        number = next(writes) if sync else 0
        if how == "full" and number >= last:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        write(path, text, sync=sync)
        if number == last:
            os.kill(os.getpid(), signal.SIGKILL)

    return wrapper


files.write_atomic, files.append = mortal(files.write_atomic), mortal(files.append)
main()
