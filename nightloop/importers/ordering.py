"""Turns stated dependencies, groups and implied order into what each task waits for."""

from collections.abc import Iterable, Iterator

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.system.text import some

MAX_LINKS = 500_000
MAX_NESTING = 50


class Order:
    """`work` is the items that become tasks, and `waits` what each depends on.

    An open item that only groups others would have no change of its own to make. Its parts stand in for it.
    """

    def __init__(self, items: list[Item], known: set[Item], notes: list[str]) -> None:
        self._by_id = {item.id: item for item in items}
        self._links = 0
        self._parts: dict[Item, list[Item]] = {}
        for item in items:
            if not item.done or item in known:
                for group in _groups(item):
                    self._parts.setdefault(group, []).append(item)
        self._folded = {group for group in self._parts if not group.done and group not in known}
        self.work = [item for item in items if item not in self._folded]
        if groups := [item.id for item in items if item in self._folded]:
            notes.append(f"The source's {some(groups)} only group other tasks. Their text goes with their parts.")
        if lost := [f"{item.id} on {id}" for item in items for id in item.depends if id not in self._by_id]:
            notes.append(f"These dependencies name no task in the file, and are left out: {some(lost)}.")
        self.waits = {item: self._resolve(item, self._stated(item)) for item in self.work}
        rank = self._ranks()
        for item in (item for item in self.work if not item.done):  # implied order gives way to what is stated
            implied = [other for other in self._resolve(item, item.after) if rank[other] < rank[item]]
            self.waits[item] = list(dict.fromkeys([*self.waits[item], *implied]))

    def _stated(self, item: Item) -> Iterator[Item]:
        groups = _groups(item)
        own = [self._by_id[id] for id in item.depends if id in self._by_id]
        yield from (other for other in own if other not in groups)
        for group in groups:  # what holds a group back holds its parts back, unless it is one of them
            theirs = [self._by_id[id] for id in group.depends if id in self._by_id]
            yield from (other for other in theirs if group not in _groups(other))

    def _resolve(self, item: Item, others: Iterable[Item]) -> list[Item]:
        found = [part for other in others for part in (self._parts[other] if other in self._folded else [other])]
        self._links += len(found)
        if self._links > MAX_LINKS:
            raise UserError(f"The file is over the limit of {MAX_LINKS:,} dependencies. Split it into smaller files.")
        return [other for other in dict.fromkeys(found) if other is not item and other not in self._folded]

    def _ranks(self) -> dict[Item, int]:
        """An order that keeps the stated dependencies, and else the implied ones. No recursion: chains can be long."""
        rank: dict[Item, int] = {item: -1 for item in self.work if item.done}
        for root in sorted(self.work, key=self._depths().__getitem__):
            path = {} if root in rank else {root: iter(self.waits[root])}
            while path:
                other = next(path[next(reversed(path))], None)
                if other is None:
                    rank[path.popitem()[0]] = len(rank)
                elif other in path:
                    cycle = [item.id for item in path][list(path).index(other) :]
                    raise UserError(f"The file's tasks {some(cycle)} wait for each other. Remove one dependency.")
                elif other not in rank:
                    path[other] = iter(self.waits[other])
        return rank

    def _depths(self) -> dict[Item, int]:
        """How many implied steps come before each item."""
        depths: dict[Item, int] = {}
        for item in self.work:
            chain, first = {item: None}, item
            while first not in depths and first.after and first.after[0] not in chain:
                first = first.after[0]
                chain[first] = None
            depths |= {link: depth for depth, link in enumerate(reversed(chain), depths.get(first, 0))}
        return depths


def _groups(item: Item) -> list[Item]:
    groups: list[Item] = []
    while group := (groups[-1] if groups else item).parent:
        if len(groups) == MAX_NESTING:
            raise UserError(f"The file's task {item.id} is inside itself, or over {MAX_NESTING} deep. Flatten it.")
        groups.append(group)
    return groups
