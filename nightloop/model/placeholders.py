"""The words that advice puts where the user's own must go."""

from enum import StrEnum

from nightloop.errors import UserError
from nightloop.model.actions import WHAT_SHOULD_CHANGE


class Placeholder(StrEnum):
    ANSWER = "your answer"
    REASON = "your reason"
    MISSING = "what is missing"
    WITHOUT = "how to do without"
    CHANGE = WHAT_SHOULD_CHANGE
    NEXT = "what to do next"
    TEXT = "TEXT"
    PATH = "PATH"


def refuse_placeholder(text: str) -> None:
    """Advice that is pasted as it stands would give an agent the placeholder as the user's words."""
    if (words := text.strip(" \n\"'")) in Placeholder:
        raise UserError(f'"{words}" is only a placeholder, so nothing was changed. Put your own words in its place.')
