"""`attach`: starts turns in the user's open TUI. It edits nothing itself."""

import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from nightloop.errors import EXIT_LIMIT, UserError
from nightloop.modes.visible import agent_texts
from nightloop.modes.visible.should_run import Reason, WorkAvailable
from nightloop.modes.visible.tui_finder import Finder, Tui
from nightloop.providers import codex_server
from nightloop.providers.codex_server import AppServer, Turn
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.text import one_line

Say = Callable[[str], None]

_POLL_SECONDS = 0.5
_MOST_IDLE_TURNS = 3


def check(project: Project, idle: int, thread: str, say: Say) -> int:
    with _connected() as server:
        say(f"Codex {server.version}: its app-server is running, and lists its threads.")
        tui = Finder(server, project, thread).find()
        say(f"A TUI is open on {tui.terminal}, with thread {tui.thread.id}.")
        server.turns(tui.thread.id)
        say("Its turns can be watched, and its terminal tells when it was last typed in.")
        answer = WorkAvailable(project, tui.thread.id).reply()
        say(f"should-run: {answer}")
        obstacle = _obstacle(server, tui, idle) or ("" if answer.task else "should-run says no")
        say(f"attach would wait: {obstacle}." if obstacle else "attach would start a turn now.")
    return 0


def attach(project: Project, idle: int, thread: str, say: Say) -> int:
    project.backlog()
    with ExitStack() as stack:
        refusal = "Another `attach` steers this project. End that one first."
        stack.enter_context(files.locked_or_refused(project.state / "attach.lock", refusal))
        server = stack.enter_context(_connected())
        return _Steering(project, server, Finder(server, project, thread), idle, say).run()


class _Steering:
    def __init__(self, project: Project, server: AppServer, finder: Finder, idle: int, say: Say) -> None:
        self._project, self._server, self._finder, self._idle, self._say = project, server, finder, idle, say
        self._ended: dict[str, set[str]] = {}  # thread -> the turns whose end has been dealt with
        self._paused = ""
        self._waiting = ""
        self._shown: set[str] = set()
        self._idle_turns, self._progress = 0, 0
        self._keyboard = [sys.stdin]

    def run(self) -> int:
        tui = self._finder.find()
        self._say(f"Attached to the TUI on {tui.terminal}. Esc there pauses the steering, and Ctrl-C here ends it.")
        self._say("Each submit starts a critic: a separate, read-only process. All editing happens in the TUI.")
        was_clear = False
        while True:
            tui = self._finder.find()
            available = WorkAvailable(self._project, tui.thread.id)
            answer = available.reply()
            self._show_questions(available)
            for turn in self._newly_ended(tui):
                if turn.at_limit:
                    self._say("Codex hit its usage limit. Run the same command again after the reset.")
                    return EXIT_LIMIT
                if turn.status != "completed":
                    self._paused = "a turn failed" if turn.status == "failed" else "you pressed Esc"
            if answer.reason is Reason.DONE and tui.thread.idle:
                self._say("No task is left.")
                return 0
            paused = self._paused and f"steering is paused, since {self._paused}. Press Enter here to go on"
            wait = paused or _obstacle(self._server, tui, self._idle) or ("" if answer.task else str(answer))
            if wait and wait != self._waiting:
                self._say(f"Waiting: {wait.removesuffix('.')}.")
            self._waiting = wait
            if was_clear and not wait:  # Two polls in a row, so that a message which the user has queued goes first.
                self._steer(tui, answer.detail)
            was_clear = not (wait or was_clear)
            self._sleep_or_read_enter()

    def _steer(self, tui: Tui, why: str) -> None:
        log = self._project.events_file
        progress = log.stat().st_size if log.exists() else 0
        self._idle_turns = self._idle_turns + 1 if progress == self._progress else 1
        self._progress = progress
        if self._idle_turns > _MOST_IDLE_TURNS:
            self._paused = f"{_MOST_IDLE_TURNS} turns in a row claimed and submitted nothing"
            return
        quiet = f"nobody has typed here for {tui.quiet_seconds():.0f} s"
        text = agent_texts.text("turn", why=why, quiet=quiet, steps=agent_texts.text("steps"))
        self._server.start_turn(tui.thread.id, text)
        self._say(f"Started a turn: {why}")

    def _newly_ended(self, tui: Tui) -> list[Turn]:
        """Turns that ended before `attach` started do not count: by starting it, the user chose to go on."""
        turns = [turn for turn in self._server.turns(tui.thread.id) if turn.status != "inProgress"]
        known = self._ended.get(tui.thread.id, set() if self._ended else {turn.id for turn in turns})
        self._ended[tui.thread.id] = {turn.id for turn in turns}
        return [turn for turn in turns if turn.id not in known]

    def _show_questions(self, available: WorkAvailable) -> None:
        for task in available.backlog.tasks.values():
            line = f"Task {task.id} waits for you: {one_line(task.blocked_reason, 2000)}"
            if task.state == "blocked" and not task.skipped and line not in self._shown:
                self._shown.add(line)
                self._say(line)

    def _sleep_or_read_enter(self) -> None:
        """Sleeps a moment. Enter ends a pause."""
        if not select.select(self._keyboard, [], [], _POLL_SECONDS)[0]:
            return
        if os.read(sys.stdin.fileno(), 1024):
            self._paused, self._idle_turns = "", 0
        else:
            self._keyboard = []
            time.sleep(_POLL_SECONDS)


def _obstacle(server: AppServer, tui: Tui, idle: int) -> str:
    if tui.suspended:
        return "the TUI is suspended"
    if not tui.thread.idle:
        return "a turn is running"
    if server.goal_is_active(tui.thread.id):
        return "the thread's own goal is active, and starts its turns"
    return f"someone typed in the TUI in the last {idle} s" if tui.quiet_seconds() < idle else ""


@contextmanager
def _connected() -> Iterator[AppServer]:
    try:
        with codex_server.connect() as server:
            yield server
    except UserError as error:
        paste = agent_texts.agent_command("bootstrap-message")
        raise UserError(f"Cannot steer. {error} Without `attach`, paste what `{paste}` prints into the TUI.") from error
