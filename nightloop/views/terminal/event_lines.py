"""A run's events in words: one plain line each."""

from nightloop.queries.attempt_log import tokens
from nightloop.state.event_log import Event
from nightloop.system.text import one_line, plain, some
from nightloop.views import formatting

_NOTABLE_SECONDS = 10  # a quicker stage gets no line: it would bury the outcomes


def describe(event: Event) -> str:
    """Empty for an event that is not worth a line. What the runner says to the user is kept whole."""
    name = event["event"]
    if name in ("notice", "run_complete"):
        return plain(event.get("text") or event.get("reason", ""))
    return one_line(_sentence(name, event), 2000)


def _sentence(name: str, event: Event) -> str:
    task = f"Task {event['task_id']}" if "task_id" in event else ""
    reason, stage = event.get("reason", ""), event.get("stage", "")
    match name:
        case "run_start":
            return (
                f"Run {event.get('run')} on {event.get('branch')} with {event.get('cli')}, {event.get('jobs')} at once"
            )
        case "task_selected" | "task_resumed":
            verb = "started" if name == "task_selected" else "resumed"
            return f"{task} {verb}, attempt {event.get('attempt')}: {event.get('task_name', '')}"
        case "stage_end" if event["seconds"] >= _NOTABLE_SECONDS and stage != "landing":  # its outcome came first
            spent = f", {formatting.amount(tokens(event))} tokens" if tokens(event) else ""
            return f"{task} {formatting.stage(stage)} took {formatting.duration(event['seconds'])}{spent}"
        case "limit" | "parked":
            return str(reason)
        case "decision" if event["outcome"] == "PASS":
            where = "uncommitted" if event.get("uncommitted") else f"as {event.get('commit_hash', '')[:7]}"
            flags = "".join(f" ! {flag}" for flag in event.get("flags", ()))
            flags += f". {why}" if (why := event.get("details", {}).get("why")) else ""
            return f"{task} landed {where} ({formatting.size(event)}): {event.get('task_name', '')}{flags}"
        case "decision" if event.get("owner") == "experiment":
            return f"{task} discarded: {reason}"
        case "decision":
            return f"{task} {formatting.outcome(event['outcome'])} ({stage}): {reason.removeprefix('Verify failed: ')}"
        case "limit_over":
            return f"The limit on {event.get('cli')} is over."
        case "refund":
            return f"No failure is charged to task {some(event['tasks'])}: {reason}"
        case "activity" | "stage_start" | "stage_end" | "not_started":  # the command prints that error itself
            return ""
    said = reason or event.get("text", "")
    return f"{task} {name.replace('_', ' ')}{': ' if said else ''}{said}"
