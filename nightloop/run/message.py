"""Commit messages. Their trailers are how recovery asks git whether an attempt landed."""

from nightloop.state.journal import Record
from nightloop.system.git import Repo
from nightloop.system.text import one_line, plain


def compose(subject: str, record: Record) -> str:
    subject = one_line(subject.replace("{id}", record.task.id).replace("{title}", record.task.title), 200)
    return f"{subject}\n\nLoop-Task: {record.task.id}\nLoop-Attempt: {record.key}\n"


def amended(ours: str, theirs: str) -> str:
    """A commit-msg hook's version, if it kept our trailers."""
    return plain(theirs) if set(ours.splitlines()[-2:]) <= set(theirs.splitlines()) else ours


def tasks_between(repo: Repo, old: str, new: str) -> list[str]:
    """The ids of the tasks that landed after `old`, oldest first."""
    return repo.git("log", "--reverse", "--format=%(trailers:key=Loop-Task,valueonly)", f"{old}..{new}").split()
