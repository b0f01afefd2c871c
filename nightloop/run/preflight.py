"""Tries everything that could stop a run for want of the user, before any change is written."""

from collections.abc import Sequence
from functools import partial

from nightloop.attempt import commit_message
from nightloop.backlog import Backlog
from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.errors import UserError, command
from nightloop.landing.destinations import Branch
from nightloop.model import withheld
from nightloop.model.steps import Mode, Step
from nightloop.run import withheld_variables
from nightloop.run.runtime import Runtime
from nightloop.state import control
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import some
from nightloop.system.workspace import differences


def check_the_machine(runtime: Runtime, mode: Mode, closing: Sequence[Step] = ()) -> None:
    """The repository, the sandbox, the CLIs and set-up. `closing` are the steps that follow the last attempt."""
    settings, events, agents, destination = (
        runtime.settings,
        runtime.events,
        runtime.agents,
        runtime.delivery.destination,
    )
    require_fit_repository(destination, settings.branch_prefix)
    undecided = withheld.warning(withheld_variables.record(runtime))
    for warning in filter(None, [*settings.warnings, *differences.of(runtime.repo), undecided]):
        events.notice(warning)

    require_confinement(runtime.sandbox)
    steps = [*runtime.pipeline.steps_for(mode), *closing]
    agents.preflight(steps)
    for cli in agents.clis(steps):
        provider = agents.provider(cli)
        events.notice(provider.billing())
        if quota := provider.quota():
            agents.limits.note_quota(cli, quota.used)

    backlog = runtime.project.backlog_or_empty()
    if warning := _about_uncommitted_files(destination, backlog):
        events.notice(warning)
    with runtime.pool.take() as workspace:
        workspace.prepare(destination.tip())


def rehearse(runtime: Runtime, mode: Mode, *, allow_red: bool) -> None:
    """The project's checks and its commit-msg hook. This may take minutes, so planning can go on meanwhile."""
    backlog = runtime.project.backlog_or_empty()
    with runtime.pool.take() as workspace:
        tip = runtime.delivery.destination.tip()
        workspace.prepare(tip)
        runtime.project_check.at_start(workspace, tip, backlog.tasks.values(), allow_red=allow_red)
        sample = next(iter(backlog.runnable()), Task("1", commit_message.PLAIN_TITLE))
        facts = commit_message.CommitFacts(sample, "0-0", [path for path in sample.files if "*" not in path])
        commit_message.compose(runtime.tools, facts, workspace, partial(workspace.prepare, tip))

    ready = f"Ready on branch {runtime.branch}, with no more questions. Stay until a model has begun to answer."
    if control.read(runtime.project).paused:
        ready += f" The project is paused: `{command('resume')}` sets it going."
    runtime.events.notice(ready)
    runtime.agents.announce_first_answers(runtime.pipeline.steps_for(mode))


def require_fit_repository(destination: Branch, branch_prefix: str) -> None:
    repo = destination.repo
    repo.require_version()
    if not destination.name.startswith(branch_prefix):
        raise UserError(
            f"The branch {destination.name} does not start with {branch_prefix} (LOOP_REQUIRE_BRANCH_PREFIX). "
            f"Make one that does: git switch -c {branch_prefix}work"
        )
    if unfinished := repo.unfinished():
        raise UserError(f"A {unfinished} is half done here. Finish it, or `git {unfinished} --abort`, and run again.")
    try:
        tip = destination.tip()
        repo.commit(repo.tree(tip), tip, "Rehearsal", sign=True)
    except UserError as error:
        raise UserError(f"{error} Set git's user.name and user.email, or unlock your signing key.") from error


def _about_uncommitted_files(destination: Branch, backlog: Backlog) -> str:
    repo = destination.repo
    dirty = repo.dirty()
    if dirty and destination.kind == "files":  # Agents do see the uncommitted work that earlier runs delivered.
        delivered = repo.bare.names("diff-tree", "-r", "-t", "-z", "--name-only", "HEAD", destination.tip())
        dirty = [path for path in dirty if path.rstrip("/") not in delivered]
    dirty = [path.removeprefix(repo.prefix) for path in dirty if path.startswith(repo.prefix)]
    if not (dirty and backlog.text):
        return ""
    pending = [task for task in backlog.tasks.values() if task.state == "pending"]
    touched = [task.id for task in pending if overlap(task.files, dirty[:200])]
    overlaps = f" They overlap task {some(touched)}, whose work may have to wait for you." if touched else ""
    return f"Agents will not see your uncommitted changes to {some(dirty)}.{overlaps}"
