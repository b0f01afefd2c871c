"""Tells the user that a run ended, hit a limit or needs them. A failure here is only ever a notice."""

import os
import re
import time
from contextlib import suppress

lazy import apprise

from nightloop.attempt.finish import needs_the_user
from nightloop.errors import UserError
from nightloop.model.events import Event, EventName, time_of
from nightloop.model.outcome import Outcome
from nightloop.model.steps import Mode
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system import process
from nightloop.system.text import excerpt
from nightloop.views import command_lines, redaction, sentences
from nightloop.views.summary import Summary

TIMEOUT = 10
_STALE_SECONDS = 30
_MENTION = re.compile(r"@(?=\w)|<(?=[!@#])")  # which chat services would act on


class Notifier:
    def __init__(self, project: Project, settings: Settings, events: EventLog) -> None:
        self._project, self._settings, self._events = project, settings, events

    def __call__(self, event: Event) -> None:
        name, reason = event["event"], event.get("reason", "")
        if (
            name not in (EventName.RUN_COMPLETE, EventName.NOT_STARTED)
            and time.time() - time_of(event) > _STALE_SECONDS
        ):
            return  # These piled up behind a service that hangs. Dropping them gives the last message its turn.
        if name == EventName.LIMIT:
            self._send("limit", "usage limit", reason)
        elif name == EventName.RUN_COMPLETE:
            first_line = reason.partition("\n")[0]  # the rest is a command's output
            self._send("run_complete", "the run ended", f"{first_line}\n{self._tally_and_next()}")
        elif name == EventName.NOT_STARTED:
            self._send("needs_user", "the run could not start", reason)
        elif name == EventName.HELD or (name == EventName.ATTEMPT_END and self._blocks(event)):
            self._send("needs_user", f"task {event['task_id']} needs you", f"{reason}\n{self._advice(event)}")

    def _blocks(self, attempt_end: Event) -> bool:
        if attempt_end.get("applied"):
            return False
        blocks = needs_the_user(Outcome(attempt_end["outcome"]), attempt_end["fail_count"], self._settings.max_attempts)
        return blocks and attempt_end.get("owner") != Mode.EXPERIMENT

    def _tally_and_next(self) -> str:
        with suppress(UserError):
            self._project.require_state()
            summary = Summary(self._project)
            return f"{sentences.tally(summary)}\nNext: {command_lines.in_project(summary.next_action)}"
        return ""

    def _advice(self, event: Event) -> str:
        with suppress(UserError):
            needs = [need for need in Summary(self._project).needs if need.task_id == event["task_id"]]
            return command_lines.in_project(needs[0].action) if needs else ""
        return ""

    def _send(self, kind: str, title: str, body: str) -> None:
        title, body = (
            _MENTION.sub("\\g<0>\u200b", excerpt(redaction.shareable(text, self._project.root), 1500)).strip()
            for text in (f"Nightloop, {self._project.root.name}: {title}", body)
        )
        if self._settings.notify_command and (problem := self._run_command(kind, title, body)):
            self._events.notice(f"No notification was sent: LOOP_NOTIFY_COMMAND {problem}.")
        for number, url in enumerate(self._settings.notify_urls.split(), 1):
            if problem := _apprise(url, title, body):  # a URL holds a password, so it is not quoted
                self._events.notice(f"No notification was sent: URL {number} of LOOP_NOTIFY_URLS {problem}.")

    def _run_command(self, kind: str, title: str, body: str) -> str:
        told = {"LOOP_NOTIFY_EVENT": kind, "LOOP_NOTIFY_TITLE": title, "LOOP_NOTIFY_BODY": body}
        argv, root = ["/bin/sh", "-c", self._settings.notify_command], self._project.root
        process.outlast_cancel()  # the last one is sent after the deadline or a signal has ended the run
        sent = process.run(argv, cwd=root, env=os.environ | told, stdin=f"{body}\n", timeout=TIMEOUT)
        if sent.ending == "timeout":
            return f"took over {TIMEOUT} s"
        return f"exited {sent.code}" if sent.code else ""


def _apprise(url: str, title: str, body: str) -> str:
    service = apprise.Apprise()
    if not service.add(url):
        return "is not one that Apprise knows"
    return "" if service.notify(body, title, body_format=apprise.NotifyFormat.TEXT) else "could not be reached"
