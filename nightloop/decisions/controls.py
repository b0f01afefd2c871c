"""`pause`, `resume` and `stop`."""

from nightloop.model.events import EventName
from nightloop.state import control, run_lock
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.system.text import some


def pause(project: Project) -> str:
    with control.edit(project) as controls:
        controls.paused = True
        EventLog(project).emit(EventName.PAUSE)
    return "Paused. Tasks in flight finish, and no other starts, in this run or a later one."


def resume(project: Project) -> str:
    with control.edit(project) as controls:
        limited = list(controls.limits)
        if not (controls.paused or limited):
            return "Nothing is paused or waiting."
        controls.paused, controls.limits = False, {}
        EventLog(project).emit(EventName.RESUME)
    if not run_lock.holder(project.state):
        return "Resumed, but no run is going."
    return f"Resumed. The run tries {some(limited)} again now." if limited else "Resumed."


def stop(project: Project) -> str:
    with control.edit(project) as controls:
        if not run_lock.holder(project.state):
            return "No run is going."
        controls.stop = True
        EventLog(project).emit(EventName.STOP)
    return "The run ends after the tasks in flight."
