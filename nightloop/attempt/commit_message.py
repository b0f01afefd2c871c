"""Writes a task's commit message, in a form that the user's hooks accept."""

import re
import textwrap
from collections.abc import Callable

from nightloop.backlog.task import Task
from nightloop.model.exceptions import StopRun
from nightloop.queries import commits
from nightloop.state.settings import Settings
from nightloop.system.sandbox import Network
from nightloop.system.text import one_line, plain
from nightloop.system.workspace import Workspace, hooks

_CONVENTIONAL = "chore: task {id}, {title}"
_HOOKS = {"prepare-commit-msg": ("message",), "commit-msg": ()}  # In git's order, with what follows the file's name.
_MESSAGE_FILE = ".git/COMMIT_EDITMSG"
# The runner, or a host such as GitHub, would act on these words.
_DIRECTIVE = re.compile(r"Loop-\w+:|This reverts commit|\[(\w+ ci|\w+ skip|skip \w+)\]|#\d|/issues/\d", re.IGNORECASE)
PLAIN_TITLE = "Try the hook"


def compose(
    settings: Settings,
    task: Task,
    key: str,
    workspace: Workspace,
    network: Network,
    prepare: Callable[[], None],
    summary: str = "",
) -> str:
    """`prepare` readies the workspace for the hooks. It is called only if there is one."""
    trailers = commits.trailers(task.id, key)
    body = "" if _DIRECTIVE.search(summary) else textwrap.fill(summary, 72, break_on_hyphens=False)
    installed = [hook for hook in _HOOKS if hooks.installed(workspace, hook)]
    forms = [settings.commit_subject]
    if "LOOP_COMMIT_SUBJECT" not in settings.sources:
        forms.append(_CONVENTIONAL)
    for form in forms:
        subject = one_line(form.replace("{id}", task.id).replace("{title}", task.title.rstrip(".")), 100)
        message = "\n\n".join(filter(None, (subject, body, trailers)))
        if not installed:
            return message
        prepare()
        file = workspace.root.resolve() / _MESSAGE_FILE
        file.write_text(message)
        for hook in installed:
            arguments = (str(workspace.seen_root / _MESSAGE_FILE), *_HOOKS[hook])
            result = hooks.run(workspace, hook, *arguments, timeout=settings.verify_timeout, network=network)
            # The first hook often wants a terminal, as Commitizen's does. Only the second is there to refuse.
            if not result.ok and hook == "commit-msg":
                break
        else:
            # A hook may edit the message, but not drop our trailers or swap the file for a link.
            edited = plain(file.read_text(errors="replace")) if file.resolve() == file and file.is_file() else ""
            return edited if set(trailers.splitlines()) <= set(edited.splitlines()) else message
    # The runner wrote the message, so no repair of the change could help, and every other task would fail too.
    raise StopRun(
        f"The {hook} hook refused the message: {one_line(result.stdout)} "
        + (result.advice or "Set LOOP_COMMIT_SUBJECT to a form that it takes, such as 'feat: {title}', and run again.")
    )
