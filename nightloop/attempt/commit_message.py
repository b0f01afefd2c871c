"""Commit messages. Their trailers are how recovery asks git whether an attempt landed."""

from collections.abc import Callable

from nightloop.backlog.task import Task
from nightloop.model.exceptions import Halt
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.text import one_line, plain
from nightloop.system.workspace import Workspace, hooks

_CONVENTIONAL = "chore: task {id}, {title}"


def compose(settings: Settings, task: Task, key: str, workspace: Workspace, prepare: Callable[[], None]) -> str:
    """A message that the user's commit-msg hook takes, if they have one. `prepare` readies the workspace for it."""
    trailers = f"Loop-Task: {task.id}\nLoop-Attempt: {key}\n"
    chosen = "LOOP_COMMIT_SUBJECT" in settings.sources
    for form in (settings.commit_subject,) if chosen else (settings.commit_subject, _CONVENTIONAL):
        subject = one_line(form.replace("{id}", task.id).replace("{title}", task.title.rstrip(".")), 100)
        ours = f"{subject}\n\n{trailers}"
        if not hooks.installed(workspace, "commit-msg"):
            return ours
        prepare()
        file = workspace.root.resolve() / ".git/COMMIT_EDITMSG"
        file.write_text(ours)
        result = hooks.run(workspace, "commit-msg", str(file), timeout=settings.verify_timeout)
        if result.ok:
            theirs = plain(file.read_text(errors="replace")) if file.resolve() == file and file.is_file() else ""
            return theirs if set(trailers.splitlines()) <= set(theirs.splitlines()) else ours
    raise Halt(  # the message is ours, so no repair of the change would help
        f"The commit-msg hook refused the message: {one_line(result.stdout)} "
        "Set LOOP_COMMIT_SUBJECT to a form that it takes, such as 'feat: {title}', and run again."
    )


def tasks_between(repo: Repo, old: str, new: str) -> list[str]:
    """The ids of the tasks that landed after `old`, oldest first."""
    return repo.git("log", "--reverse", "--format=%(trailers:key=Loop-Task,valueonly)", f"{old}..{new}").split()
