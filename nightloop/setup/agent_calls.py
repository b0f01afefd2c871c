"""Calls the setup stage's agents, in a private checkout of the tip."""

from collections.abc import Mapping, Sequence

from nightloop.errors import UserError
from nightloop.model.steps import Step
from nightloop.providers import CallOutcome
from nightloop.run.runtime import Runtime
from nightloop.state import run_lock
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.git import Repo
from nightloop.system.sandbox.probe import require_confinement

_PATHS_SHOWN = 300


class AgentCalls:
    def __init__(self, runtime: Runtime, steps: Sequence[Step]) -> None:
        """Raises UserError if the agent of one of these steps cannot be called."""
        self._runtime = runtime
        require_confinement(runtime.sandbox)
        runtime.agents.preflight(steps)
        if not runtime.sandbox.confined and not run_lock.holder(runtime.project.state):  # A run has its own guard.
            runtime.sandbox.around = runtime.project.guard.watch
        self._tip = runtime.delivery.destination.tip()
        self._paths = _listing(runtime.repo, self._tip)

    def ask(self, step: Step, values: Mapping[str, object]) -> CallOutcome:
        """The prompt's template gets `values`, and the repository's `paths`."""
        with self._runtime.pool.take() as workspace:
            workspace.restore(self._tip)  # it only reads, so it needs no dependencies
            try:
                return self._runtime.agents.ask(step, {"paths": self._paths, **values}, workspace=workspace)
            except StateChanged as changed:
                raise UserError(f"{changed} The {step.stage}'s answer was not used. Try again.") from changed


def _listing(repo: Repo, commit: str) -> str:
    """The paths nearest the top say most about a project."""
    paths = repo.git.names("ls-tree", "-r", "-z", "--name-only", f"{commit}:{repo.prefix}")
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_PATHS_SHOWN])
    return "\n".join(shown) + (f"\n[{len(paths) - len(shown):,} more not shown]" if len(paths) > len(shown) else "")
