"""The last look at a night: the checks in a fresh clone, the night critic, and tasks for what they find."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import structs

from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.events import EventName, RunStatus
from nightloop.model.exceptions import StopRun
from nightloop.model.last_look import LastLook
from nightloop.queries import night_work
from nightloop.queries.readiness import Readiness
from nightloop.run.last_look import night_critic, repairs
from nightloop.run.last_look.fresh_checks import FreshChecks
from nightloop.run.runtime import Runtime
from nightloop.state import control
from nightloop.state.project import StateGone
from nightloop.system.workspace.dependencies import SetupFailed

_FEWEST_TASKS = 2


def take(runtime: Runtime, get_ready: Callable[[], None]) -> bool:
    """Takes the look that is owed, or goes on with one that was cut off. Returns whether it left tasks to start.

    `get_ready` is called before any of the project's commands.
    """
    readiness = runtime.tracker.readiness()
    look = _owed(runtime, readiness)
    if not look or _is_held_back(runtime):
        return False
    with _costing_only_the_look(runtime):
        get_ready()
        if not look.checked:
            _check(runtime, look, look.tip, readiness)
        if not (look.review or _is_held_back(runtime)):
            look.review = night_critic.ask(runtime, look, readiness)
            _save(runtime, look, news="review")
        if look.review:
            repairs.write(runtime, look, readiness)
            look.is_over = True
            _save(runtime, look, news="tasks")
    return look.is_over and bool(look.unasked)


def check_again(runtime: Runtime, get_ready: Callable[[], None]) -> None:
    """After repairs, or the user's own fix. What this finds is reported, and starts no further round."""
    look = night_work.latest_look(runtime.tracker.log.refresh(), runtime.branch)
    if not (look and look.is_over) or _is_held_back(runtime):
        return
    readiness, tip = runtime.tracker.readiness(), runtime.delivery.destination.tip()
    landings = map(readiness.landing, night_work.repairs_of(look, readiness))
    repaired = [it.id for it in landings if it and it.id not in look.attempts]
    if repaired or (look.checked != tip and any(red.is_defect for red in look.red)):
        with _costing_only_the_look(runtime):
            get_ready()
            _check(runtime, structs.replace(look, attempts=[*look.attempts, *repaired]), tip, readiness)


@contextmanager
def _costing_only_the_look(runtime: Runtime) -> Iterator[None]:
    """The tasks have landed, so trouble such as a lost login leaves the look open and the exit code as it was."""
    try:
        yield
    except (UserError, SetupFailed, OSError) as error:
        if isinstance(error, StateGone) or (isinstance(error, StopRun) and error.status is not RunStatus.NEEDS_USER):
            raise
        runtime.events.notice(f"The last look could not finish, so the next run goes on with it. {error}")


def _owed(runtime: Runtime, readiness: Readiness) -> LastLook | None:
    tip, latest = runtime.delivery.destination.tip(), night_work.latest_look(readiness.log, runtime.branch)
    if latest and not latest.is_over and (latest.tip == tip or latest.review):
        return copy.deepcopy(latest)  # The log's own must show only what has been saved.
    landed = night_work.not_looked_at(runtime.repo, readiness)
    base = runtime.repo.resolve(f"{landed[0].commit}^") if len(landed) >= _FEWEST_TASKS else ""
    if base:
        look = LastLook(runtime.branch, base, tip, [it.attempt.id for it in landed])
        _save(runtime, look)
        return look
    return None


def _check(runtime: Runtime, look: LastLook, tip: str, readiness: Readiness) -> None:
    with runtime.events.timed(steps.FRESH_CHECKS):
        FreshChecks(runtime, look, night_work.landed(runtime.repo, readiness, set(look.attempts))).run(tip)
    _save(runtime, look, news="checks")


def _is_held_back(runtime: Runtime) -> bool:
    controls = control.read(runtime.project)
    return controls.stop or controls.paused


def _save(runtime: Runtime, look: LastLook, news: str = "") -> None:
    runtime.events.emit(EventName.LAST_LOOK, look=look, news=news)
