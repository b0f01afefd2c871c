"""Gives a workspace what the project needs and git does not hold."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nightloop.system.workspace import Workspace


class SetupFailed(Exception):
    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"The set-up command `{command}` failed.")
        self.output = output


class Dependencies:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
        self.kept: set[str] = set()  # paths that are no part of a snapshot, and outlast a restore

    def provide(self, commit: str) -> None:
        """Called with the files of `commit` in place. Raises SetupFailed."""

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, pointed at this workspace where it pointed at the user's checkout."""
        return dict(env)
