"""Folds the events into runs and attempts."""

from collections.abc import Iterable

from nightloop.state.event_log import Event, seconds

_STEPS = {"task_selected", "task_resumed", "stage_start", "stage_end", "parked", "decision"}
_NIGHT_GAP = 8 * 3600
_NIGHT_LENGTH = 24 * 3600


def tokens(stage_end: Event) -> int:
    return int(stage_end.get("input_tokens", 0) + stage_end.get("output_tokens", 0))


class Run:
    def __init__(self, start: Event) -> None:
        self.id: str = start.get("run", "")
        self.start = start
        self.end: Event = {}  # run_complete; empty while it runs, or if it was killed


class Attempt:
    def __init__(self, first: Event) -> None:
        self.loop: int = first["loop"]
        self.task_id: str = first.get("task_id", "")
        self.title: str = first.get("task_name", "")
        self.number: int = first.get("attempt", 1)
        self.owner: str = first.get("owner", "run")
        self.first = self.last = first
        self.stages: list[Event] = []  # their stage_end events
        self.decision: Event = {}  # empty while it is open
        self.undone = False
        self.tokens = 0
        self.seconds = 0.0  # at work: waits for a limit do not count

    @property
    def outcome(self) -> str:
        return str(self.decision.get("outcome", ""))

    @property
    def commit(self) -> str:
        return "" if self.decision.get("uncommitted") else str(self.decision.get("commit_hash", ""))

    @property
    def flags(self) -> list[str]:
        return list(self.decision.get("flags", ()))

    def add(self, event: Event) -> None:
        if event["event"] == "stage_end":
            self.stages.append(event)
            self.tokens += tokens(event)
            self.seconds += event.get("seconds", 0)
        elif event["event"] == "decision":
            self.decision = event
        self.last = self.decision or event


class Past:
    def __init__(self, events: Iterable[Event]) -> None:
        self.runs: dict[str, Run] = {}
        self.attempts: list[Attempt] = []
        self.by_loop: dict[int, Attempt] = {}
        self.chains: dict[str, list[Attempt]] = {}  # task id -> the attempts at the last task that had it
        self.marks: list[Event] = []  # the rest: limits, notices, the user's decisions
        self.undoing: set[str] = set()  # the tasks whose undo began, and did not end
        for event in events:
            if "version" in event:  # LoopDex's lines have none
                self._fold(event)

    @property
    def last_run(self) -> Run | None:
        return next(reversed(self.runs.values()), None)

    def night(self) -> list[Attempt]:
        """The attempts of the last run that made any, and of the runs shortly before it, as after a limit."""
        attempts = sorted(self.attempts, key=lambda attempt: attempt.last["timestamp"])
        for at in reversed(range(1, len(attempts))):
            earlier, later = attempts[at - 1].last, attempts[at].last
            if earlier.get("run") != later.get("run"):
                began = seconds(run.start if (run := self.runs.get(later.get("run", ""))) else later)
                if seconds(earlier) < max(began - _NIGHT_GAP, seconds(attempts[-1].last) - _NIGHT_LENGTH):
                    return attempts[at:]
        return attempts

    def _fold(self, event: Event) -> None:
        name, attempt = event["event"], self.by_loop.get(event.get("loop", 0))
        if name == "task_selected" or (name == "decision" and not attempt):
            attempt = self._open(event)
        if attempt and name in _STEPS:
            attempt.add(event)
        elif name == "run_start":
            self.runs[event.get("run", "")] = Run(event)
        elif name == "run_complete" and event.get("run") in self.runs:
            self.runs[event["run"]].end = event
        elif name == "route" and attempt:  # an experiment has no name until its planner has spoken
            attempt.title = event["text"]
        elif name == "undo_start" and attempt:
            attempt.undone = True
            self.undoing.add(event["task_id"])
        elif name == "undo" and attempt:
            attempt.undone = True
            self.undoing.discard(attempt.task_id)
            self.marks.append(event)
        elif not name.startswith("stage_"):
            self.marks.append(event)
            if name == "accept" and event.get("what") == "done":  # no attempt's commit finished it
                self.chains.pop(event["task_id"], None)

    def _open(self, event: Event) -> Attempt:
        attempt = self.by_loop[event["loop"]] = Attempt(event)
        self.attempts.append(attempt)
        self.undoing.discard(attempt.task_id)
        chain = self.chains.get(attempt.task_id)
        if not chain or chain[-1].outcome == "PASS" or chain[-1].title != attempt.title:
            chain = self.chains[attempt.task_id] = []
        chain.append(attempt)
        return attempt
