"""`status --watch`."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress

import click

from nightloop.errors import UserError
from nightloop.system.text import plain

_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def follow(draw: Callable[[], str]) -> None:
    """Redraws a terminal in place. A pipe gets each new state after the last."""
    shown = ""
    with suppress(KeyboardInterrupt):
        click.clear()
        while True:
            started = time.monotonic()
            try:
                text = draw()
            except UserError as error:  # such as a backlog that an editor is just replacing
                text = plain(str(error))
            if sys.stdout.isatty():
                click.echo(
                    _HOME + "".join(f"{_CLEAR_LINE}{line}\n" for line in text.split("\n")) + _CLEAR_BELOW, nl=False
                )
            elif text != shown:
                click.echo(f"{text}\n")
            shown = text
            time.sleep(max(1, 5 * (time.monotonic() - started)))
