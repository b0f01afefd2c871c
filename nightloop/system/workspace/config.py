"""The configuration that all the workspaces of a project share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nightloop.system.git import Repo
from nightloop.system.sandbox import Policy, Sandbox, grants, toolchains
from nightloop.system.workspace import outside_paths
from nightloop.system.workspace.carried_builds import BuildsOfTheRun
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.lent_git import LentGit
from nightloop.system.workspace.user_checkout import Checkout


@dataclass(frozen=True)
class WorkspaceConfig:
    """What all the workspaces of a project have in common."""

    repo: Repo
    branch: str
    sandbox: Sandbox
    env: Mapping[str, str]  # The user's own. The sandbox withholds the secrets in it.
    setup: str  # LOOP_SETUP
    setup_timeout: float
    checks: Sequence[str] = ()  # LOOP_CHECK and the named checks
    unaccepted: Sequence[str] = ()  # Proposed commands that are being rehearsed. The paths in them are not granted.
    is_fresh: bool = False  # Nothing that the user has installed or built is given, so set-up does all of it.
    planned_files: Callable[[], Iterable[str]] = tuple  # Returns the Files of the tasks that are still to do.

    # Answers that one workspace works out for all.
    interpreters: dict[str, Interpreter | None] = field(default_factory=dict, init=False, compare=False)  # By PATH.
    installs_at_start: dict[tuple[str, str], bool] = field(default_factory=dict, init=False, compare=False)
    builds: BuildsOfTheRun = field(default_factory=BuildsOfTheRun, init=False, compare=False)

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout(self.repo)

    @cached_property
    def lent_git(self) -> LentGit:
        return LentGit(self.repo, self.branch)

    @cached_property
    def outside(self) -> Policy:
        """What the project needs from outside its checkout. It is settled before any agent's change."""
        paths = [*outside_paths.of(self.checkout, self.env), *self.lent_git.hook_paths]
        return self._outside_the_project(toolchains.granting(paths)) | self.named_by(self.setup, *self.checks)

    def named_by(self, *commands: str) -> Policy:
        """Grants the paths in these commands. Pass only commands that the owner wrote or accepted."""
        project = self.repo.top / self.repo.prefix
        accepted = [command for command in commands if command not in self.unaccepted]
        paths = [path for command in accepted for path in grants.named_by(command, project)]
        return self._outside_the_project(toolchains.granting(paths))

    def _outside_the_project(self, policy: Policy) -> Policy:
        readable = tuple(path for path in policy.readable if not self.sandbox.is_in_project(path))
        return Policy(readable=readable, hidden=policy.hidden)
