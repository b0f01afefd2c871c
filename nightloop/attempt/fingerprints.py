"""Tells whether a change is one that has been judged already."""

import hashlib

from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import Ending, JudgedChange, Outcome
from nightloop.system.git import Repo
from nightloop.system.machine_failures import outside_cause

_JUDGES = [step.stage for step in (steps.COMMIT_HOOKS, steps.VERIFY, steps.REVIEW, steps.LANDING)]


def of_change(repo: Repo, attempt: Attempt, notes: list[str]) -> str:
    trees = repo.tree(attempt.base), repo.tree(attempt.snapshot or attempt.base)
    return hashlib.sha256(ascii((trees, attempt.task.text, notes)).encode()).hexdigest()[:32]


def judged(repo: Repo, attempt: Attempt, ending: Ending, notes: list[str], run: str) -> JudgedChange | None:
    """None if the ending is no verdict on the change, or may have a cause that passes by itself."""
    is_verdict = ending.outcome is Outcome.FAIL and ending.stage in _JUDGES and not outside_cause(ending.output)
    if not (attempt.snapshot and (is_verdict or ending.is_repeat)):
        return None
    return JudgedChange(repo.tree(attempt.base), of_change(repo, attempt, notes), run, ending.is_repeat)
