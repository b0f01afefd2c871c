"""Opens an attempt for the TUI's agent: a lease, a workspace that it can write, and a sealed copy of the terms."""

import itertools
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from nightloop.agents.limits import clock
from nightloop.attempt import context, pipeline
from nightloop.attempt.context import Work
from nightloop.backlog.task import Task
from nightloop.checks import project_check
from nightloop.errors import UserError
from nightloop.landing import delivery
from nightloop.modes.visible import sealed_state
from nightloop.modes.visible.agent_texts import spelt
from nightloop.modes.visible.should_run import Outlook
from nightloop.run import claim_leases, preflight
from nightloop.run.runtime import Night
from nightloop.state import journal, task_history
from nightloop.state.journal import Record
from nightloop.system import files
from nightloop.system.text import excerpt, plain, some
from nightloop.system.workspace.dependencies import SetupFailed

_ENVIRONMENT = "env.sh"


def claim(night: Night, task_id: str, agent: str) -> Work:
    """An agent that asks again for what it holds gets it back as it is, with a new lease."""
    with delivery.exclusive(night):  # finishes a landing that was killed
        _choose(night, task_id, agent)
    preflight.require_fit_repository(night)
    night.sandbox.probe()
    night.agents.preflight(["impl_critic"])
    with ExitStack() as stack:
        with night.project.lock():
            task = _choose(night, task_id, agent)
            if record := next((it for it in night.journal.records() if it.task.id == task.id), None):
                stack.enter_context(occupied(night, record))
                record = unseal(night, record)
            else:
                record = begin(night, task, agent, stack.enter_context(_free_desk(night)))
        return furnish(night, record)


def begin(night: Night, task: Task, agent: str, desk: int) -> Record:
    """Call it with the project locked. The real lease starts in `furnish`, so a killed claim soon lapses."""
    record = context.claim(night, task, "claim", agent=agent, desk=desk, lease_until=time.time() + 60)
    assert record
    new_project = bool(night.settings.check) and not project_check.has_code(night, night.destination.tip())
    with night.journal.edit() as pages, sealed_state.edit(night.project) as sealed:
        pages.check_awaits_green |= new_project
        sealed.setup = sealed.setup or sealed_state.setup_of(night.project)
        sealed.rules[task.id] = sealed_state.rules_of(task)
        notes = task_history.of(night.project, task).notes
        sealed.claims[task.id] = {"record": record, "notes": notes, "check_awaits_green": pages.check_awaits_green}
    return record


def furnish(night: Night, record: Record) -> Work:
    """Call it with the desk's lock held."""
    desk = claim_leases.at_desk(night, record)
    if not record.base:
        try:
            if not pipeline.advance(desk, pipeline.OPENING):
                raise UserError(f"Task {record.task.id} could not start. See `{spelt('status')}`.")
            desk.hand_over()
            _write_environment(desk)
        except BaseException as error:
            night.journal.close(record)
            if isinstance(error, SetupFailed):
                raise UserError(f"{error}\n{excerpt(error.output, 2000)}\nThe user has to fix that.") from error
            raise
    renew(night, record)
    return desk


def renew(night: Night, record: Record) -> None:
    record.extra["lease_until"] = time.time() + night.settings.lease_seconds
    seal(night, record)
    night.journal.save(record)


def seal(night: Night, record: Record) -> None:
    with sealed_state.edit(night.project) as sealed:
        sealed.claims[record.task.id]["record"] = record


def unseal(night: Night, listed: Record) -> Record:
    """The record as Nightloop last wrote it, whatever the journal says now."""
    sealed = sealed_state.read(night.project).claims.get(listed.task.id)
    if not sealed or sealed["record"]["loop"] != listed.loop:
        raise UserError(f"The journal's claim on task {listed.task.id} is not one that `claim` made. Let it expire.")
    return journal.record_from(sealed["record"])


@contextmanager
def occupied(night: Night, record: Record) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_desk_lock(night, record.extra["desk"]))
        except BlockingIOError:
            raise UserError(f"A claim or submit of task {record.task.id} is still running. Wait for it.") from None
        yield


def briefing(desk: Work) -> str:
    record, past, dirty = desk.record, desk.past, desk.night.repo.dirty()
    parts = [
        f"Claimed task {record.task.id} until {clock(record.extra['lease_until'])}.",
        f"Workspace: {desk.workspace.cwd}",
        record.task.text.rstrip(),
        *([f"The approved plan:\n{record.plan}"] if record.plan else []),
        *(f"The user says: {note}" for note in past.notes),
        *(f"An earlier attempt ended at {it['stage']}: {it['reason']}" for it in past.findings[-3:]),
        *(["Earlier work is already in the files: `git diff HEAD` shows it."] if record.snapshot else []),
        *([f"The user's uncommitted changes to {some(dirty)} are not in the workspace."] if dirty else []),
        "Edit only in that workspace, and only what Files covers. Run Verify there, and do not commit.",
        f"Start commands there with `. {shlex.quote(str(desk.workspace.folder / _ENVIRONMENT))};`",
        f"Then: {spelt(f'submit {record.task.id}')}",
    ]
    return plain("\n".join(parts))


def _write_environment(desk: Work) -> None:
    """Without it, the agent's Python would import the user's checkout instead of the workspace."""
    wanted = desk.workspace.environment(os.environ)
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in wanted.items() if value != os.getenv(name))
    files.write_atomic(desk.workspace.folder / _ENVIRONMENT, "".join(lines), sync=False)


def _choose(night: Night, task_id: str, agent: str) -> Task:
    claim_leases.release_expired(night)
    answer = Outlook(night.project, agent, swept=True).answer(task_id)
    if not answer.task:
        raise UserError(f"Nothing was claimed ({answer.reason}). {answer.detail}")
    return answer.task


def _desk_lock(night: Night, number: int) -> AbstractContextManager[None]:
    return files.locked(claim_leases.desk(night, number).with_suffix(".lock"), wait=False)


@contextmanager
def _free_desk(night: Night) -> Iterator[int]:
    taken = {record.extra["desk"] for record in night.journal.records() if record.owner == "claim"}
    with ExitStack() as stack:
        for number in itertools.filterfalse(taken.__contains__, itertools.count(1)):
            try:
                stack.enter_context(_desk_lock(night, number))
                break
            except BlockingIOError:
                continue
        yield number
