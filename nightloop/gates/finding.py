from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """`discard` fails the attempt, and the next starts clean. `drop` fails it and undoes `paths`. `flag` tells."""

    effect: Literal["discard", "drop", "flag"]
    message: str
    paths: tuple[str, ...] = ()
