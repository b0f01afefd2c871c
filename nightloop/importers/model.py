"""Tasks as another tool's file states them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Item:
    id: str  # the source's own. `read` numbers those that have none
    title: str
    done: bool = False
    depends: list[str] = field(default_factory=list)  # only what the task states by id
    details: str = ""
    criteria: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # never run unless the user accepts them
    after: Sequence["Item"] = ()  # the order that the format implies
    parent: "Item | None" = None
    priority: float = 0  # lower goes first
    aside: str = ""  # why the source does not want it worked on, such as "cancelled"
    optional: bool = False
    named: bool = True  # False where the id is only a position
    key: str = ""  # what identifies it whichever file it comes in, such as a URL


@dataclass(frozen=True)
class Reading:
    format: str
    path: Path
    tasks: list[Item]
    notes: list[str]
    part: str = ""  # the tag or feature within which ids are unique


def in_steps(steps: Iterable[Sequence[Item]]) -> None:
    """Each step waits for the one before. Nothing waits for what is done, optional or set aside."""
    before: Sequence[Item] = ()
    for step in steps:
        for item in step:
            item.after = before
        before = [item for item in step if not (item.done or item.optional or item.aside)] or before


def leaves(items: Sequence[Item]) -> list[Item]:
    parents = {item.parent for item in items}
    return [item for item in items if item not in parents]
