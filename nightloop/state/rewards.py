"""`rewards.jsonl`: the user's judgments of runs and tasks, append-only. Planners read the latest ones."""

import json
import time
from contextlib import suppress
from typing import NamedTuple

from nightloop.errors import UserError, command
from nightloop.model.events import EventName
from nightloop.model.placeholders import refuse_placeholder
from nightloop.state import event_log, json_files, progress
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.text import one_line

VALUES = ("positive", "negative", "mixed", "neutral")
MAX_TEXT = 500
_IN_WINDOW = 5


class Reward(NamedTuple):
    decision: str
    reward: str
    reason_summary: str
    follow_up: str
    recorded_at: str
    run: str  # for a task, the run of its last attempt
    task_id: str  # empty when the whole run is judged

    @property
    def target(self) -> str:
        return f"task {self.task_id}" if self.task_id else f"run {self.run}"

    def __str__(self) -> str:
        follow_up = f" Follow-up: {self.follow_up}" if self.follow_up else ""
        return f"{self.reward} on {self.target}, decision: {self.decision}. {self.reason_summary}{follow_up}"


def draft(
    project: Project, target: str, *, decision: str, reward: str, reason_summary: str, follow_up: str = ""
) -> Reward:
    """Validates a judgment, and writes nothing. `target` is a run id or a task id; empty means the last run."""
    if reward not in VALUES:
        raise UserError(f"The reward must be one of {', '.join(VALUES)}.")
    decision, reason_summary = _text("decision", decision), _text("reason summary", reason_summary)
    follow_up = _text("follow-up", follow_up) if follow_up.strip() else ""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return Reward(decision, reward, reason_summary, follow_up, now, *_find(project, target))


def record(project: Project, reward: Reward) -> None:
    with project.lock():
        project.append(project.state / "rewards.jsonl", json_files.dump(reward._asdict()))
        event_log.EventLog(project).emit(
            EventName.REWARD, reward=reward.reward, of_run=reward.run, task_id=reward.task_id
        )
        write_window(project)


def read(project: Project) -> list[Reward]:
    """Oldest first."""
    found = []
    for line in progress.read(project.state / "rewards.jsonl").splitlines():
        with suppress(ValueError, KeyError, TypeError):  # torn by a crash
            fields = json.loads(line)
            found.append(Reward(*(str(fields[name]) for name in Reward._fields)))
    return found


def write_window(project: Project) -> None:
    """The latest progress, and the latest judgments, which share its bound."""
    judged = "".join(f"\n- {reward}" for reward in read(project)[-_IN_WINDOW:])
    judged = judged and f"\n\nThe owner's judgments, oldest first:{judged}\n"
    recent = progress.window(progress.read(project.progress_file), limit=progress.WINDOW_LIMIT - len(judged))
    files.write_atomic(project.window_file, (recent + judged).lstrip(), sync=False)


def _text(name: str, text: str) -> str:
    refuse_placeholder(text)
    line = one_line(text, MAX_TEXT + 1)
    if not 0 < len(line) <= MAX_TEXT:
        raise UserError(f"The {name} must have 1 to {MAX_TEXT} characters. Say it in a sentence or two.")
    return line


def _find(project: Project, target: str) -> tuple[str, str]:
    """The run and the task, if any, that `target` names."""
    found = None
    for event in event_log.read(project, containing=json.dumps(target) if target else '"run_start"'):
        if not (run := event.get("run")):
            continue
        if event.get("task_id") == target:
            found = run, target
        elif run == target or (not target and event["event"] == EventName.RUN_START):
            found = run, ""
    if not found:
        what = f"No run or attempted task has the id {one_line(target, 60)}" if target else "There is no run to judge"
        raise UserError(f"{what}. `{command('status --json')}` lists the ids.")
    return found
