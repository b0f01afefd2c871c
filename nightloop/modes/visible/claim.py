"""`claim`: opens an attempt for the TUI's agent, with a lease and a workspace that it can write."""

import itertools
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nightloop.agents.limits import clock
from nightloop.attempt.change_steps import REJECTIONS_SHOWN
from nightloop.attempt.edits import Edits
from nightloop.attempt.start import open_attempt
from nightloop.backlog.task import Task
from nightloop.checks.greenfield import has_nothing_to_check
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.attempt import Claim, ClaimedAttempt
from nightloop.model.steps import Mode
from nightloop.modes.visible import sealed_state
from nightloop.modes.visible.agent_texts import agent_command
from nightloop.modes.visible.sealed_state import SealedClaim
from nightloop.modes.visible.should_run import WorkAvailable
from nightloop.run import claim_leases, preflight, recovery
from nightloop.run.runtime import Runtime
from nightloop.state import task_history
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import excerpt, plain, some
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed

_ENVIRONMENT_FILE = "env.sh"
_FIRST_LEASE_SECONDS = 60  # The real lease starts once the workspace is ready, so a `claim` that is killed soon lapses.


def claim(runtime: Runtime, task_id: str, agent: str) -> tuple[ClaimedAttempt, Workspace]:
    """An agent that asks again for the task that it holds gets it back as it is, with a new lease."""
    project = runtime.project
    with runtime.delivery.exclusive():  # This completes a landing that was killed.
        _choose_task(runtime, task_id, agent)
    preflight.require_fit_repository(runtime.delivery.destination, runtime.settings.branch_prefix)
    require_confinement(runtime.sandbox)
    runtime.agents.preflight(steps.of(Mode.VISIBLE))
    with ExitStack() as stack:
        with project.lock():
            task = _choose_task(runtime, task_id, agent)
            attempt = runtime.journal.attempt_at(task.id)
            if isinstance(attempt, ClaimedAttempt):
                stack.enter_context(locked_workspace(project, attempt))
                attempt = sealed_state.unseal(project, attempt)
            else:
                attempt = open_claim(runtime, task, agent, stack.enter_context(_free_workspace(project)))
        return attempt, prepare_workspace(runtime, attempt)


def open_claim(runtime: Runtime, task: Task, agent: str, workspace_number: int) -> ClaimedAttempt:
    """Call it with the project locked."""
    project = runtime.project
    lease = Claim(agent, workspace_number, time.time() + _FIRST_LEASE_SECONDS)
    attempt = open_attempt(project, runtime.events, ClaimedAttempt, task, runtime.branch, claim=lease)
    tip, tasks = runtime.delivery.destination.tip(), project.backlog().tasks.values()
    is_new_project = bool(runtime.settings.check) and has_nothing_to_check(runtime.repo, tip, tasks, None)
    with runtime.journal.edit() as journal, sealed_state.edit(project) as sealed:
        journal.check_awaits_green |= is_new_project
        sealed.setup = sealed.setup or sealed_state.setup_of(project)
        sealed.rules[task.id] = sealed_state.rules_of(task)
        history = task_history.of(project, task)
        sealed.claims[task.id] = SealedClaim(attempt, history.notes, journal.check_awaits_green, history.overruled)
    return attempt


def prepare_workspace(runtime: Runtime, attempt: ClaimedAttempt) -> Workspace:
    """Call it with the workspace locked."""
    workspace = claim_leases.workspace_of(runtime.project, runtime.pool.config, attempt)
    if not attempt.base:
        try:
            if not runtime.pipeline.advance(attempt, workspace, last=steps.IMPLEMENT):
                raise UserError(f"Task {attempt.task.id} could not start. See `{agent_command('status')}`.")
            Edits(attempt, workspace, runtime.journal).hand_to_agent()
            _write_environment(workspace)
        except BaseException as error:
            runtime.journal.close(attempt)
            if isinstance(error, SetupFailed):
                raise for_the_user(error) from error
            raise
    renew_lease(runtime.project, attempt, runtime.settings.lease_seconds)
    return workspace


def renew_lease(project: Project, attempt: ClaimedAttempt, seconds: int) -> None:
    attempt.claim.lease_until = time.time() + seconds
    sealed_state.seal(project, attempt)
    Journal(project).save(attempt)


def for_the_user(error: SetupFailed) -> UserError:
    return UserError(f"{error}\n{excerpt(error.output, 2000)}\nThe user has to fix that.")


@contextmanager
def locked_workspace(project: Project, attempt: ClaimedAttempt) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(claim_leases.lock(project, attempt.claim.workspace_number))
        except BlockingIOError:
            raise UserError(f"A claim or submit of task {attempt.task.id} is still running. Wait for it.") from None
        yield


def briefing(project: Project, attempt: ClaimedAttempt, workspace: Workspace) -> str:
    history = task_history.of(project, attempt.task)
    lines = [
        f"Claimed task {attempt.task.id} until {clock(attempt.claim.lease_until)}.",
        f"Workspace: {workspace.cwd}",
        attempt.task.text.rstrip(),
    ]
    if attempt.plan:
        lines.append(f"The approved plan:\n{attempt.plan}")
    lines += [f"It must also pass, or add no errors to, the check `{check}`." for check in project.settings().checks]
    lines += [f"The user says: {note}" for note in history.notes]
    lines += [f"An earlier attempt ended at {it.stage}: {it.reason}" for it in history.rejections[-REJECTIONS_SHOWN:]]
    for last in (it for it in history.rejections[-1:] if it.probe):
        lines.append(f"The critic's probe, which will be run again:\n{last.probe}\nIts output:\n{last.output}")
    if attempt.snapshot:
        lines.append("Earlier work is already in the files: `git diff HEAD` shows it.")
    if dirty := workspace.repo.dirty():
        lines.append(f"The user's uncommitted changes to {some(dirty)} are not in the workspace.")
    lines += [
        "Edit only in that workspace, and only what Files covers. Run Verify there, and do not commit.",
        f"Start commands there with `. {shlex.quote(str(workspace.folder / _ENVIRONMENT_FILE))};`",
        f"Then: {agent_command(f'submit {attempt.task.id}')}",
    ]
    return plain("\n".join(lines))


def _write_environment(workspace: Workspace) -> None:
    """Without it, the agent's Python would import the user's checkout and not the workspace."""
    wanted = workspace.environment(os.environ)
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in wanted.items() if value != os.getenv(name))
    files.write_atomic(workspace.folder / _ENVIRONMENT_FILE, "".join(lines), sync=False)


def _choose_task(runtime: Runtime, task_id: str, agent: str) -> Task:
    claim_leases.release_expired(runtime.project, runtime.pool.config, runtime.finisher)
    readiness = recovery.restore_ticks(runtime.project, runtime.tracker, runtime.events)
    reply = WorkAvailable(runtime.project, agent, readiness, after_release=True).reply(task_id)
    if not reply.task:
        raise UserError(f"Nothing was claimed ({reply.reason}). {reply.detail}")
    return reply.task


@contextmanager
def _free_workspace(project: Project) -> Iterator[int]:
    """Locks a workspace that no claim uses, and yields its number."""
    taken = {attempt.claim.workspace_number for attempt in Journal(project).attempts_of(ClaimedAttempt)}
    with ExitStack() as stack:
        for number in itertools.count(1):
            if number not in taken:
                try:
                    stack.enter_context(claim_leases.lock(project, number))
                    break
                except BlockingIOError:
                    continue
        yield number
