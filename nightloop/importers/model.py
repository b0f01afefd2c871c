"""The types that hold tasks as another tool's file states them, before they are added to a backlog."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Item:
    """One task of the file that is being imported."""

    id: str  # the id that the file gives it; `read` numbers the tasks that have none
    title: str
    done: bool = False
    depends: list[str] = field(default_factory=list)  # only the dependencies that the file states outright
    details: str = ""
    criteria: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # never run unless the user accepts them
    after: Sequence[Item] = ()  # the tasks that come before it in the order that the format implies
    parent: Item | None = None
    priority: float = 0  # lower goes first
    aside: str = ""  # why the source does not want it worked on, such as "cancelled"
    optional: bool = False
    named: bool = True  # False where the id is only a position
    key: str = ""  # an identity that does not depend on the file, such as an issue's URL


@dataclass(frozen=True)
class Reading:
    """Everything that was read from one file, or from GitHub."""

    format: str
    path: Path | str  # a file, or the name of a place on GitHub
    tasks: list[Item]
    notes: list[str]
    part: str = ""  # the tag or feature within which ids are unique

    @property
    def is_from_outside(self) -> bool:
        """Whether others wrote it, and the owner may not have read it."""
        return isinstance(self.path, str)


def run_in_order(steps: Iterable[Sequence[Item]]) -> None:
    """Makes the items of each step wait for those of the step before, by setting their `after`.

    Nothing waits for an item that is done, optional or set aside. A step that has only such items is passed over.
    """
    previous: Sequence[Item] = ()
    for step in steps:
        for item in step:
            item.after = previous
        if required := [item for item in step if not (item.done or item.optional or item.aside)]:
            previous = required


def leaves(items: Sequence[Item]) -> list[Item]:
    """Returns the items that are not the parent of another."""
    parents = {item.parent for item in items}
    return [item for item in items if item not in parents]
