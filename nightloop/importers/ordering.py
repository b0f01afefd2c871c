"""Turns stated dependencies, groups and implied order into what each task waits for."""

from collections.abc import Iterable, Iterator

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.system.text import some

MAX_LINKS = 500_000
MAX_NESTING = 50


class DependencyOrder:
    """Decides which items become tasks (`tasks`), and which other items each one waits for (`dependencies`).

    An open item that only groups others, such as an epic, would have no change of its own to make. It does not become
    a task, and whatever depends on it waits for its parts instead.
    """

    def __init__(self, items: list[Item], imported: set[Item], notes: list[str]) -> None:
        """`imported` holds the items that an earlier import has already made into tasks."""
        self._by_id = {item.id: item for item in items}
        self._link_count = 0
        self._parts: dict[Item, list[Item]] = {}
        for item in items:
            if not item.done or item in imported:
                for group in _ancestors(item):
                    self._parts.setdefault(group, []).append(item)
        self._dropped_groups = {group for group in self._parts if not group.done and group not in imported}
        self.tasks = [item for item in items if item not in self._dropped_groups]
        if groups := [item.id for item in items if item in self._dropped_groups]:
            notes.append(f"The source's {some(groups)} only group other tasks. Their text goes with their parts.")
        if unknown := [f"{item.id} on {id}" for item in items for id in item.depends if id not in self._by_id]:
            notes.append(f"These dependencies name no task in the file, and are left out: {some(unknown)}.")
        self.dependencies = {item: self._expand_groups(item, self._stated_dependencies(item)) for item in self.tasks}
        self._add_implied_dependencies()

    def _add_implied_dependencies(self) -> None:
        """Adds the order that the format implies, except where it would contradict the stated dependencies."""
        rank = self._topological_ranks()
        for item in self.tasks:
            if not item.done:
                implied = [other for other in self._expand_groups(item, item.after) if rank[other] < rank[item]]
                self.dependencies[item] = list(dict.fromkeys([*self.dependencies[item], *implied]))

    def _stated_dependencies(self, item: Item) -> Iterator[Item]:
        groups = _ancestors(item)
        own = [self._by_id[id] for id in item.depends if id in self._by_id]
        yield from (other for other in own if other not in groups)
        # An item inherits the dependencies of its groups, except those of a group on its own parts.
        for group in groups:
            inherited = [self._by_id[id] for id in group.depends if id in self._by_id]
            yield from (other for other in inherited if group not in _ancestors(other))

    def _expand_groups(self, item: Item, dependencies: Iterable[Item]) -> list[Item]:
        """Replaces each dropped group among the dependencies of `item` with its parts."""
        expanded: list[Item] = []
        for other in dependencies:
            expanded += self._parts[other] if other in self._dropped_groups else [other]
        self._link_count += len(expanded)
        if self._link_count > MAX_LINKS:
            raise UserError(f"The file is over the limit of {MAX_LINKS:,} dependencies. Split it into smaller files.")
        return [other for other in dict.fromkeys(expanded) if other is not item and other not in self._dropped_groups]

    def _topological_ranks(self) -> dict[Item, int]:
        """Numbers the tasks so that each comes after its stated dependencies, and otherwise in the implied order.

        This is a depth-first search. It keeps its own stack, because a chain can be too long for recursion.
        """
        rank: dict[Item, int] = {item: -1 for item in self.tasks if item.done}
        depths = self._implied_depths()
        for root in sorted(self.tasks, key=lambda item: depths[item]):
            if root in rank:
                continue
            # Each item on the path from the root, with the dependencies that are still to be visited.
            path = {root: iter(self.dependencies[root])}
            while path:
                current = next(reversed(path))
                other = next(path[current], None)
                if other is None:
                    path.popitem()
                    rank[current] = len(rank)
                elif other in path:
                    cycle = [item.id for item in path][list(path).index(other) :]
                    raise UserError(f"The file's tasks {some(cycle)} wait for each other. Remove one dependency.")
                elif other not in rank:
                    path[other] = iter(self.dependencies[other])
        return rank

    def _implied_depths(self) -> dict[Item, int]:
        """Counts how many steps come before each item in the implied order."""
        depths: dict[Item, int] = {}
        for item in self.tasks:
            # Walk back to the first step, or to an item whose depth is known. The dict serves as an ordered set.
            chain = {item: None}
            earliest = item
            while earliest not in depths and earliest.after and earliest.after[0] not in chain:
                earliest = earliest.after[0]
                chain[earliest] = None
            for depth, link in enumerate(reversed(chain), depths.get(earliest, 0)):
                depths[link] = depth
        return depths


def _ancestors(item: Item) -> list[Item]:
    """Returns the groups that the item is in, innermost first."""
    groups: list[Item] = []
    group = item.parent
    while group:
        if len(groups) == MAX_NESTING:
            raise UserError(f"The file's task {item.id} is inside itself, or over {MAX_NESTING} deep. Flatten it.")
        groups.append(group)
        group = group.parent
    return groups
