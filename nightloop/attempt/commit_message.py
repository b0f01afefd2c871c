"""Writes a task's commit message, in a form that the user's hooks accept."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nightloop.attempt import commit_text, github_issue, subject
from nightloop.attempt.context import StepTools
from nightloop.attempt.subject import Topic, history
from nightloop.backlog.task import Task
from nightloop.model.exceptions import StopRun
from nightloop.queries import commits
from nightloop.system.change import in_repo
from nightloop.system.text import one_line, plain
from nightloop.system.workspace import Workspace, hooks

_HOOKS = {"prepare-commit-msg": ("message",), "commit-msg": ()}  # In git's order, with what follows the file's name.
_MESSAGE_FILE = ".git/COMMIT_EDITMSG"
_TRAILER = re.compile(r"^[\w-]+: .*\n(?:[ \t]+\S.*\n)*", re.M)
_LONGEST_SUBJECT = 100
PLAIN_TITLE = "Try the hook"


class CommitFacts(NamedTuple):
    task: Task
    key: str  # The attempt's.
    paths: Sequence[str]  # Relative to the project.
    summary: str = ""  # This and the kind of change are the critic's.
    kind: str = ""


def compose(tools: StepTools, facts: CommitFacts, workspace: Workspace, prepare: Callable[[], None]) -> str:
    """`prepare` readies the workspace for the hooks. It is called only if there is one."""
    trailers = commits.trailers(facts.task.id, facts.key)
    closes = github_issue.closing_line(workspace.repo, facts.task, tools.project.backlog_or_empty())
    installed = [hook for hook in _HOOKS if hooks.installed(workspace, hook)]
    timeout, network = tools.settings.verify_timeout, tools.checks.network
    for first_line in dict.fromkeys(_subjects(tools.settings.commit_subject, facts, workspace)):
        message = "\n\n".join(filter(None, (first_line, commit_text.paragraph(facts.summary), closes, trailers)))
        if not installed:
            return message
        prepare()
        file = workspace.root.resolve() / _MESSAGE_FILE
        file.write_text(message)
        for hook in installed:
            arguments = (str(workspace.seen_root / _MESSAGE_FILE), *_HOOKS[hook])
            result = hooks.run(workspace, hook, *arguments, timeout=timeout, network=network)
            # The first hook often wants a terminal, as Commitizen's does. Only the second is there to refuse.
            if not result.ok and hook == "commit-msg":
                break
        else:
            # A hook may edit the message, but not drop our trailers or swap the file for a link.
            edited = plain(file.read_text(errors="replace")) if file.resolve() == file and file.is_file() else ""
            has_ours = set(trailers.splitlines()) <= set(edited.splitlines())
            return _with_trailers_last(edited, trailers) if has_ours else message
    # The runner wrote the message, so no repair of the change could help, and every other task would fail too.
    raise StopRun(
        f"The {hook} hook refused the message: {one_line(result.stdout)} "
        + (result.advice or "Set LOOP_COMMIT_SUBJECT to a form that it takes, such as 'feat: {title}', and run again.")
    )


def _subjects(form: str, facts: CommitFacts, workspace: Workspace) -> Iterator[str]:
    """The best first. The others are for a hook that refuses it."""
    task, repo, branch = facts.task, workspace.repo, workspace.config.branch
    title = commit_text.subject(one_line(task.title, 1000))
    if form:
        yield one_line(form.replace("{id}", task.id).replace("{title}", title.rstrip(".")), _LONGEST_SUBJECT)
        return
    paths = [in_repo(repo, path) for path in facts.paths]
    topic = Topic(title, paths, facts.kind, (task.source, task.text, branch), github_issue.number(task))
    past = history.read(repo, branch)
    for about, examples in ((topic, past), (topic._replace(kind=""), past), (topic, subject.CONVENTIONAL)):
        # With its prefix, as in `fix: #12`, a title could close an issue that it alone does not.
        whole = commit_text.subject(subject.write(about, examples))
        cut = textwrap.shorten(whole, _LONGEST_SUBJECT, placeholder="…")
        yield cut if 2 * len(cut) > _LONGEST_SUBJECT else one_line(whole, _LONGEST_SUBJECT)


def _with_trailers_last(message: str, ours: str) -> str:
    """git reads trailers only in a last paragraph that holds nothing else, and a hook may have written below them."""
    text, trailers = [], ""
    for number, paragraph in enumerate(re.split(r"\n(?:[ \t]*\n)+", message.strip("\n"))):
        rest = _TRAILER.sub("", paragraph + "\n").rstrip()
        holds_ours = not set(ours.splitlines()).isdisjoint(paragraph.splitlines())
        if number and (holds_ours or (trailers and not rest)):
            trailers += "".join(_TRAILER.findall(paragraph + "\n"))
            text.append(rest)
        else:
            text.append(paragraph)
    return "\n\n".join(filter(None, [*text, trailers or ours]))
