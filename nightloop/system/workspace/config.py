"""The configuration that all the workspaces of a project share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.user_checkout import Checkout


@dataclass(frozen=True)
class WorkspaceConfig:
    """What all the workspaces of a project have in common."""

    repo: Repo
    branch: str
    sandbox: Sandbox
    env: Mapping[str, str]  # the environment for the project's own commands, without any provider's keys
    setup: str  # LOOP_SETUP
    setup_timeout: float
    # The cache of `python.find`, by the search path that it looked in.
    interpreters: dict[str, Interpreter | None] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout(self.repo)
