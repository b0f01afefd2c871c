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
    env: Mapping[str, str]  # for the project's own commands: it has no provider's key
    setup: str  # LOOP_SETUP
    setup_timeout: float
    interpreters: dict[str, Interpreter | None] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout(self.repo)
