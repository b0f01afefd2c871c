"""Work that passed everything and could not be delivered yet. Later tasks build on it."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from nightloop.model.attempt import Attempt
from nightloop.state.journal import Journal
from nightloop.state.project import Project


class HeldStack(Struct):
    root: str  # The destination's tip.
    attempts: list[Attempt]  # Their commits follow on from `root`, in this order.
    stale: list[Attempt]  # Held on the same branch, but the branch has moved or the user no longer wants them.

    @property
    def tip(self) -> str:
        """The commit that new work starts from."""
        return self.attempts[-1].commit if self.attempts else self.root


class HeldWork:
    def __init__(self, project: Project, branch: str, destination_tip: Callable[[], str]) -> None:
        self._project, self._branch, self._destination_tip = project, branch, destination_tip

    def stack(self) -> HeldStack:
        held = [it for it in Journal(self._project).attempts() if it.held and it.branch == self._branch]
        by_parent = {attempt.parent: attempt for attempt in deliverable(self._project, held, self._branch)}
        root = commit = self._destination_tip()
        in_order = []
        while attempt := by_parent.get(commit):
            in_order.append(attempt)
            commit = attempt.commit
        return HeldStack(root, in_order, [attempt for attempt in held if attempt not in in_order])

    def tip(self) -> str:
        return self.stack().tip


def deliverable(project: Project, attempts: Iterable[Attempt], branch: str) -> list[Attempt]:
    """The held attempts that will reach this branch once the way is clear."""
    return [it for it in attempts if it.held and it.branch == branch and not it.why_unwanted(project.backlog)]
