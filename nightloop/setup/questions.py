"""The setup agent's questions. Each is a field of the task that it is about, so the other tasks need not wait."""

from collections.abc import Iterable

from msgspec import Struct

from nightloop.backlog import Backlog, Task, syntax
from nightloop.backlog.fields import fields_of
from nightloop.model.outcome import Outcome
from nightloop.system.text import one_line

_QUESTION = "Open question"
_ANSWER = "Owner answered"


class Question(Struct, frozen=True):
    task_id: str  # Empty if the agent wrote no task at all.
    text: str


class Answered(Struct):
    question: Question
    answer: str

    def __str__(self) -> str:
        return f"{self.question.text} The answer: {self.answer}"


def of(task: Task) -> str:
    """Empty if the task has none."""
    text = one_line(" ".join(_values(task, _QUESTION)), 2000)
    return "" if text.lower().rstrip(".") in ("none", "n/a") else text


def in_draft(text: str) -> list[Question]:
    tasks = Backlog(text).tasks.values()
    return [Question(task.id, of(task)) for task in tasks if task.state == "pending" and of(task)]


def with_answers(text: str, answers: Iterable[Answered]) -> str:
    """Puts the owner's own words in their tasks, whatever the agent made of them, in place of the questions."""
    tasks, answers = Backlog(text), list(answers)
    for task in tasks.tasks.values():
        own = [it for it in answers if it.question.task_id == task.id]
        if any(it.question.text == of(task) for it in own):
            tasks = tasks.edit(task.id, {_QUESTION: None})
        if own:
            tasks = tasks.edit(task.id, {_ANSWER: None}).note(task.id, "\n".join(map(str, own)), _ANSWER)
    return tasks.text


def carry_over(source: Task, target: Backlog) -> Backlog:
    """Copies a task's question and answers to the task of that id in `target`."""
    if of(source) and not of(target.task(source.id)):
        target = target.note(source.id, of(source), _QUESTION)
    if answers := "\n".join(_values(source, _ANSWER)).strip():
        target = target.note(source.id, answers, _ANSWER)
    return target


def held_back(text: str) -> str:
    """Blocks each task whose question is still open, as a question in a run would. The field stays for its agents."""
    tasks = Backlog(text)
    for question in in_draft(text):
        tasks = tasks.block(question.task_id, question.text, Outcome.BLOCKED)
    return tasks.text


def _values(task: Task, name: str) -> list[str]:
    """The lines of a field, quoted ones included."""
    lines = syntax.lines_of(task.text)
    fields = [field for field in fields_of(lines) if field.name == name.lower()]
    return [text for it in fields for text in (it.values[0], *(lines[n].strip("> \t\r\n") for n in it.lines[1:]))]
