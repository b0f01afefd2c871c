"""With LOOP_PROPOSALS=apply, carries out a critic's proposal that a colleague would not wake the owner for."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from nightloop.attempt.context import StepContext
from nightloop.attempt.reserved_paths import ReservedPaths
from nightloop.backlog.scope import covers
from nightloop.backlog.task import Task
from nightloop.errors import UserError
from nightloop.model.events import EventName
from nightloop.model.outcome import Outcome, Verdict
from nightloop.state import proposals, task_history
from nightloop.state.project import Project
from nightloop.system.text import one_line, some
from nightloop.system.workspace.config import WorkspaceConfig

MOST_PATHS, _MOST_WIDENINGS, MOST_PARTS = 10, 3, 8
_HAS_NO_FOLDER = re.compile(r"[^/]*[*?{]|/*$")  # Such a pattern could match anything.


class ForTheOwner(Exception):
    """The proposal has to wait. The text says why, and is empty where the owner has asked to decide all of them."""


def is_on(context: StepContext) -> bool:
    return context.attempt.is_unattended and context.tools.settings.proposals == "apply"


def as_the_owner_wrote_it(context: StepContext) -> Task:
    task = context.attempt.task
    return replace(task, files=tuple(entry for entry in task.files if entry not in context.history.widened))


def reserved_among(context: StepContext, paths: Sequence[str]) -> list[str]:
    if not paths:  # As for nearly every change, which then costs no reading of the backlog.
        return []
    reserved = _reserved(context)
    return [path for path in paths if path in reserved]


def new_entries(task: Task, named: Sequence[str]) -> list[str]:
    entries = dict.fromkeys(entry.strip().removeprefix("./") for entry in named)
    return [entry for entry in entries if not covers(task.files, entry)]


def widen(context: StepContext, entries: list[str], reason: str) -> None:
    """Adds entries to the task's Files, in the backlog and in this attempt. Raises ForTheOwner."""
    attempt, history, project = context.attempt, context.history, context.tools.project
    _require_harmless(context, entries)
    if history.widenings >= _MOST_WIDENINGS:
        raise ForTheOwner(f"Its Files have been widened {history.widenings} times already.")
    with project.lock():
        _require_unedited(context)
        # The history comes first, so that no crash leaves these entries looking like the owner's own.
        _note_widening(project, attempt.task, entries)
        try:
            backlog = proposals.edit_backlog(project, lambda backlog: backlog.expand(attempt.task.id, entries))
        except UserError as error:
            raise ForTheOwner("Those paths cannot be in Files.") from error
        history.widened, history.widenings = [*history.widened, *entries], history.widenings + 1
        attempt.task = backlog.tasks[attempt.task.id]
    _record(context, reason, what="scope", paths=entries)


def split(context: StepContext, verdict: Verdict) -> None:
    """Puts the parts in the task's place. Raises ForTheOwner."""
    task, project, config = context.attempt.task, context.tools.project, context.workspace.config
    if not is_on(context):
        raise ForTheOwner
    if context.history.is_part:
        raise ForTheOwner("It is a part of a split task already.")
    if not 2 <= len(verdict.tasks) <= MOST_PARTS:
        raise ForTheOwner(f"Only a split into 2 to {MOST_PARTS} parts is applied unasked.")
    added = new_entries(task, [entry for part in verdict.tasks for entry in part.files])
    _require_harmless(context, added)
    if names_more_outside(config, [part.verify for part in verdict.tasks], task.verify):
        raise ForTheOwner("A part's verify names a path outside the project.")
    with project.lock():
        _require_unedited(context)
        try:
            is_the_owners = partial(_lies_within, as_the_owner_wrote_it(context).files)
            children = proposals.split(project, task, verdict.tasks, context.history.notes, is_the_owners)
        except UserError as error:
            raise ForTheOwner("Its parts do not pass lint.") from error
    _record(context, verdict.reason, what="split", tasks=[child.id for child in children], paths=added)


def names_more_outside(config: WorkspaceConfig, commands: Sequence[str], allowed: Sequence[str]) -> bool:
    """A path in a verify command is shown to the sandbox, which only the owner may allow."""
    return bool(set(config.named_by(*commands).readable) - set(config.named_by(*allowed).readable))


def why_not_harmless(entries: Sequence[str], reserved: ReservedPaths, widened: Sequence[str] = ()) -> str:
    """Why only the owner can add these to Files, beside those that are `widened` already. Empty if the runner can."""
    if theirs := [entry for entry in entries if _HAS_NO_FOLDER.match(entry) or entry in reserved]:
        return f"Only you can add {some(theirs)} to Files."
    if len({*widened, *entries}) > MOST_PATHS:
        return f"Only you can add more than {MOST_PATHS} paths to its Files."
    return ""


def _lies_within(files: Sequence[str], entry: str) -> bool:
    """`src/*` matches the names `src/**` and `src/deep`, but not what those cover as entries."""
    may_reach_deeper = "**" in entry or not posixpath.splitext(entry)[1]
    return entry in files or (covers(files, entry) and (not may_reach_deeper or covers(files, f"{entry}/*/*")))


def _reserved(context: StepContext) -> ReservedPaths:
    attempt, backlog = context.attempt, context.tools.project.backlog_or_empty()
    return ReservedPaths(context.workspace.config, attempt.base, attempt.task.verify, backlog.tasks.values())


def _require_harmless(context: StepContext, entries: list[str]) -> None:
    if not is_on(context):
        raise ForTheOwner
    if why := why_not_harmless(entries, _reserved(context), context.history.widened):
        raise ForTheOwner(why)


def _require_unedited(context: StepContext) -> None:
    task = context.tools.project.backlog().tasks.get(context.attempt.task.id)
    if not task or task.state != "pending" or task.text != context.attempt.task.text:
        raise context.end(Outcome.VOID, "The task was edited or set aside meanwhile.")


def _note_widening(project: Project, task: Task, entries: list[str]) -> None:
    stored = task_history.of(project, task)
    stored.widened, stored.widenings = [*stored.widened, *entries], stored.widenings + 1
    task_history.save(project, task.id, stored)


def _record(context: StepContext, reason: str, **what: object) -> None:
    labels = context.attempt.full_labels
    context.tools.events.emit(EventName.APPLIED, **labels, stage=context.step.stage, reason=one_line(reason), **what)
