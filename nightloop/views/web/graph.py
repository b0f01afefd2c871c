"""The dependency graph, laid out in columns: each task stands to the right of all that it depends on."""

from collections import defaultdict
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from statistics import fmean
from typing import NamedTuple

from nightloop.views.task_rows import TaskRow

MAX_NODES = 200
WIDTH, HEIGHT = 150, 30
_COLUMN, _ROW = WIDTH + 36, HEIGHT + 10


class Node(NamedTuple):
    row: TaskRow
    x: int
    y: int


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[str]  # SVG paths
    width: int
    height: int
    left_out: int


def build(rows: Mapping[str, TaskRow]) -> Graph | None:
    """Of the tasks that depend or are depended on. In a large backlog, the open ones come first."""
    needed = {other for row in rows.values() for other in row.task.depends}
    linked = [row for row in rows.values() if row.task.depends or row.task.id in needed]
    shown = {row.task.id: row for row in sorted(linked, key=lambda row: row.state == "done")[:MAX_NODES]}
    parents = {task_id: [it for it in row.task.depends if it in shown] for task_id, row in shown.items()}
    nodes: dict[str, Node] = {}
    for at, column in enumerate(_columns(parents)):
        # Level with its parents where there is room, which keeps most edges short and straight.
        wanted = {it: fmean([nodes[parent].y for parent in parents[it]] or [0]) for it in column}
        y = -_ROW
        for task_id in sorted(column, key=lambda it: (wanted[it], [int(part) for part in it.split(".")])):
            y = max(y + _ROW, int(wanted[task_id] // _ROW) * _ROW)
            nodes[task_id] = Node(shown[task_id], at * _COLUMN, y)
    if not nodes:
        return None
    edges = [_edge(nodes[parent], node) for task_id, node in nodes.items() for parent in parents[task_id]]
    width, height = max(it.x for it in nodes.values()) + WIDTH, max(it.y for it in nodes.values()) + HEIGHT
    return Graph(list(nodes.values()), edges, width, height, len(linked) - len(nodes))


def _columns(parents: Mapping[str, list[str]]) -> list[list[str]]:
    depth: dict[str, int] = {}
    columns = defaultdict(list)
    try:
        for task_id in TopologicalSorter(parents).static_order():
            depth[task_id] = max((depth[parent] + 1 for parent in parents[task_id]), default=0)
            columns[depth[task_id]].append(task_id)
    except CycleError:  # lint names it, under "Needs you"
        return []
    return [columns[at] for at in sorted(columns)]


def _edge(parent: Node, child: Node) -> str:
    x1, y1, x2, y2 = parent.x + WIDTH, parent.y + HEIGHT // 2, child.x, child.y + HEIGHT // 2
    return f"M{x1} {y1}C{x1 + 22} {y1} {x2 - 22} {y2} {x2} {y2}"
