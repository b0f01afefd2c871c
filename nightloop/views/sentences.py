"""The sentences about a project that the terminal, the report and the pages share."""

from collections.abc import Iterator
from datetime import datetime

from nightloop.model import withheld
from nightloop.model.events import EventName, RunStatus, time_of
from nightloop.model.steps import Mode
from nightloop.system.text import one_line, some
from nightloop.views import last_look
from nightloop.views.formatting import amount, applied, clock, count, duration, remarks, stage
from nightloop.views.summary import Summary

_HOW_IT_ENDED: dict[str, str] = {
    RunStatus.DONE: "finished",
    RunStatus.NEEDS_USER: "did all it could",
    RunStatus.ITERATIONS: "used up its attempts",
    RunStatus.TIME: "ran out of time",
    RunStatus.BUDGET: "spent its token budget",
    RunStatus.LIMIT: "hit a usage limit",
    RunStatus.STOPPED: "stopped as asked",
    RunStatus.INTERRUPTED: "was interrupted",
    RunStatus.AWAIT_EVAL: "awaits an evaluation",
    RunStatus.HANDED_BACK: "handed back",
    "failed": "stopped early",
}


def last_run(summary: Summary) -> str:
    run = summary.run
    if summary.live and not run:
        return "A run is starting."
    latest = summary.night[-1] if summary.night else None
    if latest and latest.mode is Mode.VISIBLE and not summary.live:
        worked_at = time_of(latest.last)
        if not run or (run.end and time_of(run.end) < worked_at):
            return f"The last work was in visible mode ({clock(worked_at)})."
    if not run:
        return "No run yet."
    started = time_of(run.start)
    if summary.live:
        stopping = " It stops after the tasks in flight." if summary.control.stop else ""
        return f"Running on {run.branch} since {clock(started)}.{stopping}"
    if not run.end:
        return f"The run on {run.branch} that began {clock(started)} was killed. The next one goes on from there."
    ended = time_of(run.end)
    return (
        f"The run on {run.branch} {_HOW_IT_ENDED[summary.health]} ({clock(ended)}, after {duration(ended - started)})."
    )


def tally(summary: Summary) -> str:
    counts = summary.counts
    parts = [f"{counts['done']} of {count(len(summary.rows), 'task')} done"] if summary.rows else []
    parts += [f"{counts[state]} {state}" for state in ("running", "pending", "blocked", "skipped") if counts[state]]
    if summary.night:
        parts.append(f"{amount(summary.tokens)} tokens in {count(len(summary.night), 'attempt')}")
    elif summary.tokens:
        parts.append(f"{amount(summary.tokens)} tokens for planning")
    measured = f"Experiment: {summary.experiment.headline}" if summary.experiment else ""
    return ". ".join(filter(None, [", ".join(parts), measured]))


def running(summary: Summary) -> Iterator[str]:
    for attempt in summary.working:
        logged = summary.log.attempts.get(attempt.id)
        if logged and logged.last["event"] == EventName.STAGE_START:
            doing = f"{stage(logged.last['stage'])} for {duration(summary.now - time_of(logged.last))}"
        else:
            doing = "claimed" if attempt.mode is Mode.VISIBLE else "waiting"
        yield f"{attempt.task.id} {doing}, attempt {attempt.number}: {attempt.task.title}"
    if summary.live and summary.last_look and not (summary.last_look.is_over or summary.working):
        yield "The last look"


def limits(summary: Summary) -> Iterator[str]:
    for cli, until in summary.limits.items():
        then = "The run goes on then." if summary.live else "Run again then."
        yield f"{cli} is at its usage limit until {clock(until)}. {then}"


def standstill(summary: Summary) -> str:
    """Empty unless there is work that nobody is doing."""
    if summary.live or summary.working or not summary.ready:
        return ""
    return f"No run is going, with {count(summary.counts['pending'], 'task')} left."


def waiting(summary: Summary) -> Iterator[str]:
    yield from limits(summary)
    if later := [row.task.id for row in summary.rows.values() if row.state == "pending" and row.waits_on]:
        yield f"On other tasks: {some(later)}"


def judgments(summary: Summary) -> Iterator[str]:
    for reward in reversed(summary.rewards[-3:]):
        yield f"{clock(datetime.fromisoformat(reward.recorded_at).timestamp())} {reward}"


def owners_words(summary: Summary) -> dict[str, list[str]]:
    """The user's answers and notes, by task id, oldest first."""
    said: dict[str, list[str]] = {}
    for event in summary.log.other_events:
        if "note" in event and "task_id" in event:
            asked = f" to “{event['question']}”" if "question" in event else ""
            what = f"Your answer{asked}" if event["event"] == EventName.ANSWER else f"Your note with {event['event']}"
            said.setdefault(event["task_id"], []).append(f"{what} ({clock(time_of(event))}): {event['note']}")
    return said


def still_to_be_heard(summary: Summary) -> list[str]:
    """The user's words about the tasks that are not done."""
    undone = {task_id for task_id, row in summary.rows.items() if row.state != "done"}
    return [f"Task {it}. {line}" for it, lines in owners_words(summary).items() if it in undone for line in lines]


def up_next(summary: Summary) -> str:
    ready = [f"{row.task.id} {one_line(row.task.title, 40)}" for row in summary.ready]
    return f"Ready ({len(ready)}): {some(ready, 3)}" if ready else ""


def withheld_variables(summary: Summary) -> list[str]:
    return list(filter(None, [withheld.warning(summary.undecided_variables)]))


def decided(summary: Summary) -> list[str]:
    """The proposals that the runner carried out in the night."""
    events = (event for attempt in summary.night for event in attempt.applied)
    return list(dict.fromkeys(map(applied, events)))


def notes(summary: Summary) -> list[str]:
    """What the agents said for the owner about blocked tasks and the night's landings, and what no critic checked."""
    said = [(row.task.id, note) for row in summary.rows.values() if not row.skipped for note in row.open_notes]
    for attempt in (it.attempt for it in summary.landed):
        said += [(attempt.task_id, note) for note in (*attempt.notes, *remarks(attempt.remarks, "unchecked"))]
    return [f"Task {task_id}: {note}" for task_id, note in said]


def red_checks(summary: Summary) -> list[str]:
    """The checks that the night broke, but for those that a need states already."""
    return [str(red) for red in summary.broken_checks if not any(red.headline in it.reason for it in summary.needs)]


def nights_summary(summary: Summary) -> str:
    return last_look.summary(summary.last_look)


def of_last_look(summary: Summary) -> list[str]:
    cut_off = ["It was cut off. The next run goes on with it."] if summary.look_is_cut_off else []
    return [*cut_off, *last_look.lines(summary.last_look)]
