"""Which tasks may start, best first."""

from collections import defaultdict
from collections.abc import Collection

from nightloop.backlog import Backlog
from nightloop.backlog.task import Task


def ready(backlog: Backlog, passed: Collection[str], *, longest_first: bool) -> list[Task]:
    """Pending tasks whose dependencies are done or in `passed`: in file order, or by the chain that each heads."""
    done = backlog.done_ids.union(passed)
    pending = [task for task in backlog.tasks.values() if task.state == "pending" and task.id not in done]
    tasks = [task for task in pending if done.issuperset(task.depends)]
    if longest_first and len(tasks) < len(pending):
        chain = _chains({task.id: task for task in pending})
        tasks.sort(key=lambda task: -chain[task.id])
    return tasks


def _chains(pending: dict[str, Task]) -> dict[str, int]:
    """For each task, the length of the longest chain of tasks that wait on it."""
    dependants: dict[str, int] = defaultdict(int)
    for task in pending.values():
        for task_id in task.depends:
            dependants[task_id] += 1
    chain: dict[str, int] = defaultdict(int)
    settled = [task_id for task_id in pending if not dependants[task_id]]
    for task_id in settled:  # grows as it goes
        for earlier in pending[task_id].depends:
            chain[earlier] = max(chain[earlier], chain[task_id] + 1)
            dependants[earlier] -= 1
            if not dependants[earlier] and earlier in pending:
                settled.append(earlier)
    return chain
