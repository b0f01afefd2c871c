"""Writes a task's commit message, in a form that the user's commit-msg hook accepts."""

from collections.abc import Callable

from nightloop.backlog.task import Task
from nightloop.model.exceptions import StopRun
from nightloop.queries import commits
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Network
from nightloop.system.text import one_line, plain
from nightloop.system.workspace import Workspace, hooks

_CONVENTIONAL = "chore: task {id}, {title}"


def compose(
    settings: Settings, task: Task, key: str, workspace: Workspace, network: Network, prepare: Callable[[], None]
) -> str:
    """`prepare` readies the workspace for the hook. It is called only if there is one."""
    trailers = commits.trailers(task.id, key)
    forms = [settings.commit_subject]
    if "LOOP_COMMIT_SUBJECT" not in settings.sources:
        forms.append(_CONVENTIONAL)
    for form in forms:
        subject = one_line(form.replace("{id}", task.id).replace("{title}", task.title.rstrip(".")), 100)
        message = f"{subject}\n\n{trailers}"
        if not hooks.installed(workspace, "commit-msg"):
            return message
        prepare()
        file = workspace.root.resolve() / ".git/COMMIT_EDITMSG"
        file.write_text(message)
        seen = workspace.seen_root / ".git/COMMIT_EDITMSG"
        result = hooks.run(workspace, "commit-msg", str(seen), timeout=settings.verify_timeout, network=network)
        if result.ok:
            # The hook may edit the message, but not drop our trailers or swap the file for a link.
            edited = plain(file.read_text(errors="replace")) if file.resolve() == file and file.is_file() else ""
            return edited if set(trailers.splitlines()) <= set(edited.splitlines()) else message
    # The runner wrote the message, so no repair of the change could help, and every other task would fail too.
    raise StopRun(
        f"The commit-msg hook refused the message: {one_line(result.stdout)} "
        + (result.advice or "Set LOOP_COMMIT_SUBJECT to a form that it takes, such as 'feat: {title}', and run again.")
    )
