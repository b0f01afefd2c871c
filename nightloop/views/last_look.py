"""The last look, in sentences."""

from collections.abc import Iterator

from nightloop.model.last_look import LastLook, NightReview
from nightloop.system.text import some
from nightloop.views.formatting import count


def summary(look: LastLook | None) -> str:
    return look.review.summary if look and look.review else ""


def lines(look: LastLook | None) -> list[str]:
    """All but the summary and the checks that the night broke, which each view puts first. The gravest come first."""
    if not look:
        return []
    review = look.review or NightReview()
    said = [review.no_answer, *look.unwritten, *_tasks(look), *_checks(look), *_critics_words(review)]
    return [*filter(None, said), *(f"Idea: {idea}" for idea in review.ideas)]


def for_reviewers(look: LastLook) -> tuple[list[str], list[str]]:
    """What they should look at, and what passed. Neither holds a command's output."""
    review = look.review or NightReview()
    red = [": ".join([it.headline, *(f"`{command}`" for command in it.commands)]) for it in look.red]
    words = list(_critics_words(review))
    approval = [words.pop(0)] if review.passed and review.findings else []
    unread = ["The night critic gave no verdict."] if review.no_answer else []
    return [*red, *_flaky(look), *words, *unread, *_tasks(look)], [*_passes(look), *approval]


def _critics_words(review: NightReview) -> Iterator[str]:
    if review.findings:
        yield f"The night critic found {'no defect' if review.passed else 'fault'}: {review.findings}"
    if review.unchecked:
        yield f"Not checked: {review.unchecked}"


def news(look: LastLook, about: str) -> str:
    """For a run's own output. `about` is the part that has just ended."""
    review = look.review or NightReview()
    if about == "checks":
        return "\n".join([*map(str, look.broken), *_checks(look)])
    if about == "review":
        return "\n".join(filter(None, [review.no_answer, review.summary, *_critics_words(review)]))
    return "\n".join([*_tasks(look), *look.unwritten]) if about == "tasks" else ""


def _checks(look: LastLook) -> Iterator[str]:
    yield from (str(red) for red in look.red if not red.commit)
    yield from _flaky(look)
    yield from _passes(look)


def _flaky(look: LastLook) -> Iterator[str]:
    for command in look.flaky:
        yield f"`{command}` is flaky: it failed in one fresh clone, and passed in the next."


def _passes(look: LastLook) -> Iterator[str]:
    if look.checked and look.check_count and not look.red:
        yield f"A fresh clone of {look.checked[:7]} passes {count(look.check_count, 'check')}."


def _tasks(look: LastLook) -> Iterator[str]:
    if look.unasked:
        yield f"The last look added task {some(look.unasked)}, to mend what it found."
    if proposed := [task_id for task_id in look.tasks if task_id not in look.unasked]:
        yield f"The last look proposed task {some(proposed, 20)}."
