"""Moves an attempt's change between a workspace, where agents edit it, and its snapshot, which is a commit."""

from nightloop.model.attempt import Attempt
from nightloop.state.journal import Journal
from nightloop.system import change, diffing
from nightloop.system.change import Change
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed
from nightloop.system.workspace.pool import unsaved_mark


class Edits:
    def __init__(self, attempt: Attempt, workspace: Workspace, journal: Journal) -> None:
        self._attempt, self._workspace, self._journal = attempt, workspace, journal
        self._repo = workspace.repo
        self._mark = unsaved_mark(workspace.folder)
        self._last_change: dict[tuple[str, str], Change] = {}

    def change(self) -> Change:
        """The difference between the base and the snapshot."""
        ends = self._attempt.base, self._attempt.snapshot or self._attempt.base
        if ends not in self._last_change:
            self._last_change = {ends: diffing.between(self._repo, *ends)}
        return self._last_change[ends]

    def check_out(self) -> None:
        """Puts the change so far in the workspace. If it breaks set-up, it is put there anyway, to be repaired."""
        base = self._attempt.base
        snapshot = self._attempt.snapshot or base
        try:
            self._workspace.prepare(snapshot, head=base)
        except SetupFailed:
            if snapshot == base:
                raise
            self._workspace.prepare(base)
            self._workspace.restore(snapshot, head=base)

    def hand_to_agent(self) -> None:
        """Readies the workspace for an agent to edit, and marks it so that nothing resets it before `save`."""
        self.check_out()
        self._attempt.workspace = str(self._workspace.folder)
        self._journal.save(self._attempt)
        self.mark_unsaved()

    def mark_unsaved(self) -> None:
        self._mark.write_text(self._attempt.key)

    def forget_unsaved(self) -> None:
        self._mark.unlink(missing_ok=True)

    def are_unsaved(self) -> bool:
        """Whether the workspace is marked for this attempt, and nobody has deleted its files."""
        is_whole = self._mark.exists() and self._workspace.root.is_dir() and self._workspace.tree.index.exists()
        return is_whole and self._mark.read_text() == self._attempt.key

    def save(self) -> None:
        """Takes what an agent did into the snapshot, if there is anything unsaved. Raises TooLarge."""
        if self.are_unsaved():
            self.take_snapshot()
            self._attempt.workspace = ""
            self._journal.save(self._attempt)
            self.forget_unsaved()

    def take_snapshot(self) -> None:
        self.set_snapshot(self._workspace.snapshot(self._attempt.task.files))

    def set_snapshot(self, tree: str) -> None:
        repo, attempt = self._repo, self._attempt
        if tree == repo.tree(attempt.base):
            attempt.snapshot = ""
        elif not attempt.snapshot or tree != repo.tree(attempt.snapshot):
            snapshot = repo.commit(tree, attempt.base, f"Attempt {attempt.number} at task {attempt.task.id}")
            repo.pin(f"attempts/{attempt.id}", snapshot)
            attempt.snapshot = snapshot

    def tree_without(self, paths: list[str]) -> str:
        """The snapshot's tree, with these paths of the project as they are in the base."""
        self._workspace.writes += 1
        in_repo = [change.in_repo(self._repo, path) for path in paths]
        return self._workspace.tree.without(self._attempt.snapshot, self._attempt.base, in_repo)
