"""The real command, but it dies at its Nth durable write: `dying.py N HOW ARGUMENTS...`."""

import errno
import itertools
import os
import signal
import sys

from nightloop.cli import main
from nightloop.system import files
from nightloop.system.shared_file import SharedFile

last, how = int(sys.argv.pop(1)), sys.argv.pop(1)
writes = itertools.count(1)


def mortal(write):
    def wrapper(path, text, *more, **options):
        number = next(writes) if options.get("sync", True) else 0
        if how == "full" and number >= last:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        result = write(path, text, *more, **options)
        if number == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return wrapper


files.write_atomic, files.append = mortal(files.write_atomic), mortal(files.append)
SharedFile.replace = mortal(SharedFile.replace)
main()
