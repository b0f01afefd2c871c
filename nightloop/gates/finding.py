"""What a gate reports about a change."""

from dataclasses import dataclass, field
from enum import Enum, auto


class Effect(Enum):
    DISCARD = auto()  # The attempt fails, and the next one starts without its change.
    PUT_BACK = auto()  # The attempt fails, and the next one keeps the change except for the finding's paths.
    REPAIR = auto()  # The attempt fails, and the next one keeps the whole change.
    FLAG = auto()  # The attempt goes on. The critic and the user are told.


@dataclass(frozen=True)
class Finding:
    effect: Effect
    message: str
    paths: tuple[str, ...] = ()
    may_fail_verify: bool = False  # If verify then fails, the implementer is given this finding as a likely cause.
    fingerprint: str = ""  # Of a refusal that the user can overrule. It covers just this secret in this file.
    secrets: tuple[str, ...] = field(default=(), repr=False)  # Values that are let through, to be hidden in output.
