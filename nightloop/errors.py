"""The failures that callers treat differently. `cli.main` turns them into text and exit codes."""

import os
import shlex

EXIT_NEEDS_USER = 1
EXIT_LIMIT = 2
EXIT_USAGE = 64
EXIT_INTERRUPTED = 130

_aim = ""  # `--project DIR `, where the user had to name the project


class UserError(Exception):
    """Something that only the user can settle. The message names the cause and the next step."""


class Interrupted(BaseException):
    """The process was told to stop. Like KeyboardInterrupt, it passes through `except Exception`."""


def command(words: str) -> str:
    """A Nightloop command as this user would type it, for advice. Exports shorten its path."""
    return f"{program()} {_aim}{words}"


def aim_advice(root: os.PathLike[str] | None) -> None:
    """From now on, `command` names this project."""
    global _aim
    _aim = f"--project {typed_path(root)} " if root else ""


def program(*, anywhere: bool = False) -> str:
    """Nightloop as the user typed it, or else in a spelling that works from any folder."""
    typed = os.environ.get("NIGHTLOOP_COMMAND", "nightloop")
    if anywhere and os.sep in typed and not os.path.isabs(typed):  # only a clone's loop.sh sets it
        typed = os.path.normpath(f"{__file__}/../../loop.sh")
    return typed_path(typed)


def typed_path(path: str | os.PathLike[str]) -> str:
    """One word for a shell. The home folder is `~`, which is shorter and names nobody."""
    text, home = os.fspath(path), os.path.expanduser("~/")
    return f"~/{shlex.quote(text.removeprefix(home))}" if text.startswith(home) else shlex.quote(text)
