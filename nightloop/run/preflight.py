"""The checks that come before any spending."""

from collections.abc import Sequence
from functools import partial

from nightloop.attempt import commit_message
from nightloop.backlog import lint
from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.checks import project_check
from nightloop.errors import UserError, command
from nightloop.run.runtime import Night
from nightloop.state import control
from nightloop.system.text import some
from nightloop.system.workspace import hooks


def require_sound_backlog(night: Night) -> None:
    if problems := lint(night.project.backlog()):
        lines = "".join(f"\n  {problem}" for problem in problems[:20])
        raise UserError(f"Fix .loop-agent/backlog.md, then run again:{lines}")


def require_fit_repository(night: Night) -> None:
    repo, prefix = night.repo, night.settings.branch_prefix
    repo.require_version()
    if not night.branch.startswith(prefix):
        raise UserError(
            f"The branch {night.branch} does not start with {prefix} (LOOP_REQUIRE_BRANCH_PREFIX). "
            f"Make one that does: git switch -c {prefix}work"
        )
    if unfinished := repo.unfinished():
        raise UserError(f"A {unfinished} is half done here. Finish it, or `git {unfinished} --abort`, and run again.")
    try:
        repo.commit(repo.tree(night.destination.tip()), night.destination.tip(), "Rehearsal", sign=True)
    except UserError as error:
        raise UserError(f"{error} Set git's user.name and user.email, or unlock your signing key.") from error


def rehearse(night: Night, stages: Sequence[str], *, allow_red: bool) -> None:
    """Everything that could stop the night for want of the user, before anything is spent."""
    require_fit_repository(night)
    for warning in night.settings.warnings:
        night.notice(warning)
    if warning := hooks.missing(night.repo):
        night.notice(warning)
    night.sandbox.probe()
    night.agents.preflight(stages)
    for cli in night.agents.clis(stages):
        provider = night.agents.provider(cli)
        night.notice(provider.billing())
        if quota := provider.quota():
            night.agents.limits.quota_used[cli] = quota.used
    _mention_dirty_files(night)
    project_check.at_start(night, allow_red=allow_red)
    with night.pool.take() as workspace:
        sample = next(iter(night.project.backlog_or_empty().runnable()), Task("1", "Try the hook"))
        prepare = partial(workspace.prepare, night.destination.tip())
        commit_message.compose(night.settings, sample, "0-0", workspace, prepare)
    paused = (
        f" The project is paused: `{command('resume')}` sets it going." if control.read(night.project).paused else ""
    )
    night.notice(f"Ready on branch {night.branch}. There will be no more questions: it is safe to walk away.{paused}")


def _mention_dirty_files(night: Night) -> None:
    repo = night.repo
    dirty = repo.dirty()
    if dirty and not night.settings.commit_on_pass:  # agents do see what earlier runs left there
        ours = repo.bare.names("diff-tree", "-r", "-t", "-z", "--name-only", "HEAD", night.destination.tip())
        dirty = [path for path in dirty if path.rstrip("/") not in ours]
    dirty = [path.removeprefix(repo.prefix) for path in dirty if path.startswith(repo.prefix)]
    if dirty and night.project.backlog_file.exists():
        tasks = (task for task in night.project.backlog().tasks.values() if task.state == "pending")
        touched = [task.id for task in tasks if overlap(task.files, dirty[:200])]
        overlaps = f" They overlap task {some(touched)}, whose work may have to wait for you." if touched else ""
        night.notice(f"Agents will not see your uncommitted changes to {some(dirty)}.{overlaps}")
