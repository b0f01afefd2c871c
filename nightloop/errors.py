"""The failures that callers treat differently. `cli.main` turns them into text and exit codes."""

import os
import shlex

EXIT_NEEDS_USER = 1
EXIT_LIMIT = 2
EXIT_USAGE = 64
EXIT_INTERRUPTED = 130


class UserError(Exception):
    """Something that only the user can settle. The message names the cause and the next step."""


class Interrupted(BaseException):
    """The process was told to stop. Like KeyboardInterrupt, it passes through `except Exception`."""


def command(words: str) -> str:
    """A Nightloop command as this user would type it, for advice. Exports shorten its path."""
    return f"{shlex.quote(os.environ.get('NIGHTLOOP_COMMAND', 'nightloop'))} {words}"
