"""Checks what the user gave to a decision."""

import re

from nightloop.errors import UserError, command
from nightloop.model.placeholders import refuse_placeholder
from nightloop.system.text import plain

MAX_NOTE = 10_000


def checked_note(text: str) -> str:
    if len(text) > MAX_NOTE:
        raise UserError(f"That is over {MAX_NOTE:,} characters. Commit it as a file, and name the file instead.")
    refuse_placeholder(text)
    return plain(text).strip()


def refuse_route(task_id: str) -> None:
    if re.fullmatch(r"E\d+", task_id):
        raise UserError(
            f"{task_id} is an experiment's route, not a task. Steer with `{command('reward --help')}`. "
            "To take a kept route back, `git revert` its commit."
        )
