"""Numbers, times and states as people read them."""

import os
import time

from nightloop.errors import command, program, typed_path
from nightloop.state import event_log
from nightloop.state.project import Project
from nightloop.system.text import plain
from nightloop.views.summary import Summary
from nightloop.views.task_rows import Row

STAGES = {
    "baseline": "baseline",
    "planner": "planning",
    "plan_critic": "plan review",
    "implementer": "implementing",
    "hooks": "commit hooks",
    "verify": "verifying",
    "impl_critic": "reviewing",
    "check": "project check",
    "measure": "measuring",
}
OUTCOMES = {
    "PASS": "landed",
    "FAIL": "failed",
    "CLASH": "clashed",
    "VOID": "set aside, uncounted",
    "BLOCKED": "blocked",
    "NO_CHANGE": "changed nothing",
    "BUDGET": "out of tokens",
    "SCOPE_EXPAND": "asks for more files",
    "SPLIT_TASK": "asks to be split",
}
_HEALTH = {
    "done": "finished",
    "needs_user": "did all it could",
    "failed": "stopped early",
    "iterations": "used up its attempts",
    "time": "ran out of time",
    "budget": "spent its token budget",
    "limit": "hit a usage limit",
    "stopped": "stopped as asked",
    "interrupted": "was interrupted",
    "await_eval": "awaits an evaluation",
}


def stage(name: str) -> str:
    return STAGES.get(name, name)


def outcome(name: str) -> str:
    return OUTCOMES.get(name, name.lower() or "open")


def state(row: Row) -> str:
    return "skipped" if row.task.skipped else "held" if row.held else row.state


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(max(seconds, 0)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def amount(number: int) -> str:
    if number >= 999_500:
        return f"{number / 1e6:.1f}M"
    return f"{number / 1000:.0f}k" if number >= 10_000 else f"{number / 1000:.1f}k" if number >= 1000 else str(number)


def count(number: int, one: str, many: str = "") -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"


def size(decision: event_log.Event) -> str:
    lines = f"+{decision.get('added', 0)} -{decision.get('removed', 0)}"
    return f"{count(decision.get('files', 0), 'file')} {lines}"


def clock(seconds: float) -> str:
    """With the day, unless that is today."""
    today = time.localtime(seconds)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if today else "%a %d %b %H:%M", time.localtime(seconds))


def aimed(advice: str, project: Project, *, anywhere: bool = False) -> str:
    """The command as it works from this folder, or from any: a page or a file is read somewhere else."""
    place = plain(typed_path(project.root))
    if not advice.startswith(command("")):  # the shell's, on paths that count from the project's top
        return f"cd {place} && {advice}" if anywhere or os.getcwd() != str(project.root) else advice
    aim = f"--project {place} " if anywhere or Project.find().root != project.root else ""
    return f"{program(anywhere=anywhere)} {aim}{advice.removeprefix(command(''))}"


def last_run(summary: Summary) -> str:
    run = summary.run
    if not run:
        return "A run is starting." if summary.live else "No run yet."
    started, branch = event_log.seconds(run.start), run.start.get("branch", "")
    if summary.live:
        stopping = " It stops after the tasks in flight." if summary.control.stop else ""
        return f"Running on {branch} since {clock(started)}.{stopping}"
    if not run.end:
        return f"The run on {branch} that began {clock(started)} was killed. The next one goes on from there."
    ended = event_log.seconds(run.end)
    how = _HEALTH.get(summary.health, summary.health.replace("_", " "))
    return f"The run on {branch} {how} ({clock(ended)}, after {duration(ended - started)})."


def tally(summary: Summary) -> str:
    counts = summary.counts
    parts = [f"{counts['done']} of {count(len(summary.rows), 'task')} done"] if summary.rows else []
    parts += [f"{counts[state]} {state}" for state in ("running", "pending", "blocked", "skipped") if counts[state]]
    if summary.night:
        parts.append(f"{amount(summary.tokens)} tokens in {count(len(summary.night), 'attempt')}")
    measured = f"Experiment: {summary.experiment.headline}" if summary.experiment else ""
    return ". ".join(filter(None, [", ".join(parts), measured]))
