"""A run's events in words: one plain line each."""

import msgspec

from nightloop.model import steps
from nightloop.model.events import Event, EventName
from nightloop.model.last_look import LastLook
from nightloop.model.outcome import Outcome
from nightloop.model.steps import Mode
from nightloop.queries.cost import tokens
from nightloop.system.text import one_line, plain, some
from nightloop.views import formatting, last_look

_NOTABLE_SECONDS = 10  # A quicker stage gets no line, or such lines would bury the outcomes.


def describe(event: Event) -> str:
    """Empty for an event that is not worth a line. What the runner says to the user is kept whole."""
    if event["event"] in (EventName.NOTICE, EventName.RUN_COMPLETE):
        return plain(event.get("text") or event.get("reason", ""))
    if event["event"] == EventName.LAST_LOOK:
        return plain(last_look.news(msgspec.convert(event["look"], LastLook), event.get("news", "")))
    return one_line(_sentence(event), 2000)


def _sentence(event: Event) -> str:
    name, reason = event["event"], event.get("reason", "")
    task = f"Task {event['task_id']}" if "task_id" in event else ""
    match name:
        case EventName.RUN_START:
            return (
                f"Run {event.get('run')} on {event.get('branch')} with {event.get('cli')}, {event.get('jobs')} at once"
            )
        case EventName.TASK_SELECTED | EventName.TASK_RESUMED:
            verb = "started" if name == EventName.TASK_SELECTED else "resumed"
            return f"{task} {verb}, attempt {event.get('attempt')}: {event.get('task_name', '')}"
        # A landing gets no line of its own, since its outcome has been printed by then.
        case EventName.STAGE_END if event["seconds"] >= _NOTABLE_SECONDS and event["stage"] != steps.LANDING.stage:
            spent = f", {formatting.amount(tokens(event))} tokens" if tokens(event) else ""
            return f"{task} {formatting.stage(event['stage'])} took {formatting.duration(event['seconds'])}{spent}"
        case EventName.LIMIT | EventName.NO_ANSWER:
            return str(reason)
        case EventName.ATTEMPT_END if event.get("applied"):  # That has had its line.
            return ""
        case EventName.ATTEMPT_END:
            return f"{task} {_how_it_ended(event)}"
        case EventName.APPLIED:
            return formatting.applied(event)
        case EventName.LIMIT_OVER:
            return f"The limit on {event.get('cli')} is over."
        case EventName.SERVICE:
            return f"A check used {event['service']}."
        case EventName.REFUND:
            return f"No failure is charged to task {some(event['tasks'])}: {reason}"
        case EventName.ACTIVITY | EventName.STAGE_START | EventName.STAGE_END | EventName.PLANNED:
            return ""
        case EventName.NOT_STARTED:  # The command prints that error itself.
            return ""
    said = reason or event.get("text", "")
    return f"{task} {name.replace('_', ' ')}{': ' if said else ''}{said}"


def _how_it_ended(event: Event) -> str:
    outcome, reason = Outcome(event["outcome"]), event.get("reason", "")
    if outcome is Outcome.PASS:
        where = "uncommitted" if event.get("uncommitted") else f"as {event.get('commit_hash', '')[:7]}"
        flags = "".join(f" ! {flag}" for flag in event.get("flags", ()))
        measured = f". {why}" if (why := event.get("details", {}).get("why")) else ""
        return f"landed {where} ({formatting.size(event)}): {event.get('task_name', '')}{flags}{measured}"
    if event.get("owner") == Mode.EXPERIMENT:
        return f"discarded: {reason}"
    return f"{formatting.outcome(outcome)} ({event.get('stage', '')}): {reason.removeprefix('Verify failed: ')}"
