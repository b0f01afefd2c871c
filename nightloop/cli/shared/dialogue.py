"""What `init`, `add`, `import` and the start of `run` say and ask. With `--yes`, each question takes its default."""

import functools
import sys
import termios
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from nightloop.cli.shared.options import on_terminal
from nightloop.errors import UserError, command
from nightloop.model import steps
from nightloop.model.events import Event, EventName
from nightloop.model.placeholders import refuse_placeholder
from nightloop.state.project import Project
from nightloop.system.text import one_line, plain
lazy from nightloop.backlog import Backlog, Task, syntax
lazy from nightloop.backlog.fields import fields_of
lazy from nightloop.model.exceptions import StopRun
lazy from nightloop.run.runtime import Runtime, open_runtime
lazy from nightloop.setup import agent_answer, questions
lazy from nightloop.setup.draft import Draft
lazy from nightloop.setup.questions import Question

_DOING = {
    steps.SETUP_AGENT.stage: "The setup agent is writing…",
    steps.SETUP_CRITIC.stage: "The setup critic is reading…",
}
_PROBLEMS_SHOWN = 20
_LONGEST_SENTENCE = 20_000


def sentence_of(words: Sequence[str]) -> str:
    sentence = plain(" ".join(words)).strip()
    if not 0 < len(sentence) <= _LONGEST_SENTENCE:
        raise click.UsageError(f"Say what should be done, in at most {_LONGEST_SENTENCE:,} characters.")
    refuse_placeholder(sentence)
    return sentence


def say(text: str = "") -> None:
    click.echo(plain(text))


def exits_at_a_limit(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """For a command that calls agents outside a run."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> int | None:
        try:
            return function(*arguments, **options)
        except StopRun as stop:
            click.echo(f"nightloop: {plain(str(stop))}", err=True)
            return stop.code or 1

    return wrapper


def open_setup_runtime(project: Project, **flags: object) -> Runtime:
    """For the setup stage, which says what it is doing and never sleeps through a limit."""
    return narrated(open_runtime(project, project.settings(**flags, wait=False)))


def narrated(runtime: Runtime) -> Runtime:
    runtime.events.subscribers.append(_narrate)
    return runtime


def accept(draft: Draft) -> None:
    still_open = questions.in_draft(draft.text)
    ids = draft.accept()
    say(f"Added Task {ids[0]} to the backlog." if len(ids) == 1 else f"Added {len(ids)} tasks to the backlog.")
    for question in still_open:
        say(f"Task {question.task_id} waits for your answer, and holds up only what depends on it: {question.text}")
        say(f'  {command(f"answer {question.task_id}")} "your answer"')


class Dialogue:
    def __init__(self, yes: bool) -> None:
        self.yes = yes
        self.asks = not yes and on_terminal()

    def confirm(self, question: str) -> bool:
        return click.confirm(plain(question), default=True) if self.asks else self.yes

    def text(self, question: str, default: str) -> str:
        """The word `none` stands for an empty answer."""
        if not self.asks:
            return default
        reply = str(click.prompt(question, default=plain(default) or "none")).strip()
        return "" if reply.lower() == "none" else reply

    def choose(self, question: str, options: Mapping[str, str], default: str, *, other: str = "") -> str:
        """One of `options`, by its number or name. With `other`, which describes them, further answers count too."""
        if not self.asks:
            return default
        say()
        names = list(options)
        for number, name in enumerate(names, 1):
            say(f"  {number}. {one_line(name)}  {one_line(options[name])}".rstrip())
        known = {str(number): name for number, name in enumerate(names, 1)} | {name.lower(): name for name in names}
        while True:
            reply = str(click.prompt(f"{question} (a number or {other or 'name'})", default=one_line(default))).strip()
            if reply.lower() in known or (other and reply and not reply.isdigit()):
                return known.get(reply.lower(), reply)
            say(f"Type a number from 1 to {len(names)}.")

    def answer(self, question: Question, title: str) -> str:
        """Empty if the setup agent's question stays open."""
        if not self.asks:
            return ""
        about = f"asks about Task {question.task_id}, {one_line(title)}" if question.task_id else "wrote no task"
        say(f"\nThe setup agent {about}:\n  {question.text}")
        _discard_typed_keys()
        no_answer = "later" if question.task_id else "stop"
        reply = plain(str(click.prompt("Your answer", default=no_answer))).strip()
        return "" if reply.lower() == no_answer else reply

    def approve(self, draft: Draft) -> None:
        """Shows the draft until the person accepts it. Otherwise raises UserError, and the draft stays."""
        kept = f"Nothing was added. The draft is kept in {draft.name}"
        again = "Edit it or leave it to the agent, and run the same command again."
        while True:
            problems = draft.problems()
            findings = problems or draft.findings or []
            _show(draft, findings, "To fix first" if problems else "The setup critic did not approve")
            if not self.asks:
                if findings or not self.yes:
                    raise UserError(f"{kept}. {again if findings else 'Run the same command with --yes to accept it.'}")
                return
            choices = ("edit", "reject") if problems else ("accept", "edit", "reject")
            choice = pick(choices, "edit" if findings else "accept")
            if choice == "accept":
                return
            if choice == "reject":
                draft.reject()
                raise UserError(f"{kept}. {again}")
            try:
                click.edit(filename=str(draft.path))
            except click.ClickException as error:
                say(f"{error.message}. Set EDITOR, or edit {draft.name} elsewhere and then choose again.")


def _discard_typed_keys() -> None:
    """An Enter that was pressed while an agent worked is no reply to what the person had not yet seen."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def pick(choices: tuple[str, ...], default: str) -> str:
    _discard_typed_keys()
    while True:
        reply = str(click.prompt(" / ".join(choices).capitalize(), default=default)).strip().lower()
        reply = {"y": "accept", "yes": "accept", "n": "reject", "no": "reject"}.get(reply, reply)
        if found := [choice for choice in choices if reply and choice.startswith(reply)]:
            return found[0]


def _show(draft: Draft, findings: list[str], heading: str) -> None:
    """As the runner reads it, with every command whole."""
    text = draft.text
    lines = ["", *str(agent_answer.proposals(text)).splitlines()]
    for task in Backlog(text).tasks.values():
        lines.append(f"Task {task.id}: {task.title}" + ("" if task.state == "pending" else f" ({task.state})"))
        if task.state != "done":
            lines += _wording(task)
            lines += [f"    files   {', '.join(task.files)}", *(f"    verify  {command}" for command in task.verify)]
            if task.depends:
                lines.append(f"    after   {', '.join(task.depends)}")
    lines += ["", *(f"NOTE: {note}" for note in draft.notes), f"The whole text is in {draft.name}."]
    if findings:
        lines += [f"{heading} ({len(findings)}):", *(f"  {finding}" for finding in findings[:_PROBLEMS_SHOWN])]
    say("\n".join(lines))


def _wording(task: Task) -> list[str]:
    """Its description, its criteria and any other words that its agents will go by, as they are written."""
    lines = syntax.lines_of(task.text)
    fields = (field for field in fields_of(lines) if field.name not in ("files", "verify", "depends", "source"))
    return [f"  {lines[number].rstrip()}" for field in fields for number in field.lines if number]


def _narrate(event: Event) -> None:
    if event["event"] == EventName.STAGE_START and event["stage"] in _DOING:
        say(_DOING[event["stage"]])
    elif event["event"] == EventName.DRAFT_REFUSED:
        say(f"  Not yet: {one_line(event['reason'])}")
    elif event["event"] == EventName.LIMIT:
        say(event["reason"])
    elif event["event"] == EventName.NOTICE:
        say(event["text"])
    elif event["event"] == EventName.ACTIVITY and on_terminal():
        click.secho(f"  {one_line(event['text'], 76)}", dim=True)
