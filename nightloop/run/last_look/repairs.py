"""Writes the defects that a last look found into the backlog, as tasks that run unasked or wait for `accept`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from nightloop.attempt import widening
from nightloop.attempt.reserved_paths import ReservedPaths
from nightloop.backlog import Backlog, NewTask, Task, writing
from nightloop.errors import UserError
from nightloop.model.last_look import PROPOSED, LastLook, RedCheck
from nightloop.model.outcome import TaskPart
from nightloop.queries import commits
from nightloop.queries.readiness import Readiness
from nightloop.run.runtime import Runtime
from nightloop.state import proposals, task_history
from nightloop.state.project import StateGone
from nightloop.state.task_history import TaskHistory
from nightloop.system.change import in_project
from nightloop.system.text import one_line, some

_MOST_WRITTEN = 20


class _Repair(NamedTuple):
    task: NewTask
    finding: str
    why_it_waits: str = ""  # Even with LOOP_PROPOSALS=apply.
    red: RedCheck | None = None  # None if a model wrote the task.


def write(runtime: Runtime, look: LastLook, readiness: Readiness) -> None:
    """Doing this again after a crash adds no task twice, since each has a Source of its own."""
    look.tasks, look.unasked, look.unwritten = [], [], []
    for number, repair in enumerate(_repairs(runtime, look, readiness), 1):
        try:
            if number > _MOST_WRITTEN:
                raise UserError(f"A last look writes at most {_MOST_WRITTEN} tasks.")
            if len(look.unasked) >= widening.MOST_PARTS:
                repair = repair._replace(why_it_waits=f"Only {widening.MOST_PARTS} repairs run unasked.")
            task = _add(runtime, repair, f"{look.source} #{number}")
        except StateGone:
            raise
        except UserError as error:
            why = error.problems if isinstance(error, proposals.FailsLint) else str(error)
            look.unwritten.append(one_line(f"{repair.finding} (No task was written. {why})", 1500))
            continue
        look.tasks.append(task.id)
        if task.verdict != PROPOSED:
            look.unasked.append(task.id)
        if repair.red:
            repair.red.repair = task.id


def _add(runtime: Runtime, repair: _Repair, source: str) -> Task:
    project = runtime.project

    def among(backlog: Backlog) -> Task | None:
        return next((task for task in backlog.tasks.values() if task.source == source), None)

    with project.lock():
        task = among(project.backlog()) or among(project.archive())
        task = task or among(proposals.edit_backlog(project, partial(_with_task, runtime, repair, source)))
    assert task
    return task


def _with_task(runtime: Runtime, repair: _Repair, source: str, backlog: Backlog) -> Backlog:
    task_id = backlog.next_id()
    backlog = backlog.add([repair.task._replace(id=task_id, source=source)])
    task = backlog.tasks[task_id]
    if runtime.settings.proposals != "apply":
        return backlog.block(task_id, repair.finding, PROPOSED)
    if why := repair.why_it_waits or ("" if repair.red else _why_only_the_owner_may(runtime, task, backlog)):
        return backlog.block(task_id, f"{why} {repair.finding}", PROPOSED)
    # The history comes first, so that no crash leaves a model's entries looking like the owner's own.
    widened = task_history.load(runtime.project, repair.red.task_id).widened if repair.red else list(task.files)
    task_history.save(runtime.project, task_id, TaskHistory(task.text, widened=widened, is_part=True))
    return backlog


def _why_only_the_owner_may(runtime: Runtime, task: Task, backlog: Backlog) -> str:
    """Of the task as the backlog reads it, which is what an attempt will be given."""
    config, others = runtime.pool.config, [other for other in backlog.tasks.values() if other.id != task.id]
    reserved = ReservedPaths(config, runtime.delivery.destination.tip(), (), others)
    if why := widening.why_not_harmless(task.files, reserved):
        return why
    if widening.names_more_outside(config, task.verify, [config.setup, *config.checks]):
        return "Its verify names a path outside the project."
    return ""


def _repairs(runtime: Runtime, look: LastLook, readiness: Readiness) -> Iterator[_Repair]:
    yield from (_of_red_check(runtime, red, readiness) for red in look.red if red.is_defect)
    yield from map(_of_defect, look.review.defects if look.review else ())


def _of_red_check(runtime: Runtime, red: RedCheck, readiness: Readiness) -> _Repair:
    """It may change what the task that broke the check was allowed to, and its verify is the owner's own."""
    culprit = readiness.task(red.task_id)
    changed = commits.named(runtime.repo, [red.commit])[red.commit].paths
    paths: Sequence[str] = culprit.files if culprit else sorted(in_project(runtime.repo, path) for path in changed)
    verify = red.commands or runtime.settings.checks[:1] or (culprit.verify if culprit else ())
    what = some([f"`{one_line(command, 80)}`" for command in red.commands], 2) or "set-up"
    description = (
        f"{red}\nIt may pass in your workspace, which has packages and builds that a fresh clone lacks. Find what "
        "that commit relies on, and have the project declare or build it. Keep what the commit does, and do not "
        f"weaken the check. The output in the fresh clone:\n\n{red.output}"
    )
    task = NewTask(f"Make {what} pass in a fresh clone", tuple(paths), _on_single_lines(verify), (), description)
    return _Repair(task, str(red), "" if culprit else "No task made that commit.", red)


def _of_defect(defect: TaskPart) -> _Repair:
    paths = tuple(path.strip().removeprefix("./") for path in defect.files)
    task = NewTask(defect.title, paths, _on_single_lines([defect.verify]), (), defect.description)
    return _Repair(task, f"The last look found: {defect.description.strip() or defect.title}")


def _on_single_lines(commands: Sequence[str]) -> tuple[str, ...]:
    return tuple(writing.on_one_line(command.strip()) for command in commands if command.strip())
