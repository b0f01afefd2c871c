from collections.abc import Mapping
from dataclasses import dataclass

from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox


@dataclass(frozen=True)
class Site:
    """What all the workspaces of a project have in common."""

    repo: Repo
    sandbox: Sandbox
    env: Mapping[str, str]  # for the project's own commands: it has no provider's key
    setup: str  # LOOP_SETUP
    setup_timeout: float
