"""Runs the project's commands, and never repeats those that have passed in the same order on the same tree."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from nightloop.checks import conditions
from nightloop.checks.conditions import Conditions
from nightloop.checks.result import CheckResult, failure
from nightloop.model.events import EventName
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system import files, reaper
from nightloop.system.sandbox import Network, Policy, Sandbox
from nightloop.system.text import plain, quoted_output, some
from nightloop.system.workspace import Workspace

_PASSES_CACHED = 1000

Group = Sequence[str]  # One task's commands, each of which may need what the one before it built.


class CheckRunner:
    def __init__(self, project: Project, settings: Settings, sandbox: Sandbox, events: EventLog) -> None:
        self._project, self._settings, self._sandbox, self._events = project, settings, sandbox, events
        self.conditions = conditions.load(project)
        self.services: dict[str, None] = {}  # The user's local services that a check or hook has connected to.
        self._turns = threading.Semaphore(settings.verify_jobs)
        self._passes: dict[tuple[str, tuple[str, ...]], list[CheckResult]] = {}  # By tree and commands.
        self._ran_beside: dict[str, set[str]] = {}  # By tree: the project's servers that its checks could reach.

    def run(
        self, workspace: Workspace, commit: str, groups: Iterable[Group], timeout: float = 0, *, is_base: bool = False
    ) -> list[CheckResult]:
        """Runs each group on an untouched copy of the commit, and stops at the first failure.

        `is_base` says that the commit holds no unchecked change, so later checks may start from what these build.
        """
        key = workspace.repo.tree(commit)
        results: list[CheckResult] = []
        for group in map(tuple, filter(None, groups)):
            passed = self._passes.get((key, group))
            if not passed or (is_base and workspace.is_cold):
                workspace.prepare(commit)
                with self.turn():
                    # Another thread may have run them while this one waited for its turn.
                    passed = None if is_base and workspace.is_cold else self._passes.get((key, group))
                    results += passed or self._run(workspace, commit, group, timeout, is_base=is_base)
            else:
                results += passed
            if failure(results):
                break
        return results

    def run_uncached(self, workspace: Workspace, commit: str, group: Group) -> None:
        """For when the caller needs the files that the commands write, which a cached pass does not leave."""
        workspace.prepare(commit)
        with self.turn():
            self._run(workspace, commit, group)

    def passes_beside_project_servers(self, workspace: Workspace, commit: str, command: str, timeout: float) -> bool:
        """Whether a command that is red passes once it can reach the servers that run from the checkout."""
        workspace.prepare(commit)
        with self.turn():
            return not self._run_one(
                workspace, command, timeout, Policy(network=Network.PRIVATE_WITH_PROJECT_SERVERS)
            ).problem

    def use(self, chosen: Conditions) -> None:
        if chosen != self.conditions:
            self.conditions = chosen
            self.forget_passes()

    def forget_passes(self) -> None:
        """For when the machine may have changed since a command passed."""
        self._passes = {}

    @property
    def network(self) -> Network:
        """For checks and hooks."""
        chosen = self._settings.sandbox_network or ("host" if self.conditions.on_host_network else "private")
        return Network.HOST if chosen == "host" or not self._sandbox.confined else Network.PRIVATE

    def project_servers(self) -> list[str]:
        """Those that run from the checkout or a workspace now."""
        return [str(server) for server in self._sandbox.servers.listening() if server.from_project]

    def flags_for(self, tree: str) -> list[str]:
        servers = some(sorted(self._ran_beside.get(tree, ())))
        return [f"Its checks could reach {servers}, which runs other code of this project"] if servers else []

    def note_services(self, used: Iterable[str]) -> None:
        for service in used:
            if service not in self.services:
                self.services[service] = None
                if self._project.events_file.exists():  # `doctor` changes nothing in a project.
                    self._events.emit(EventName.SERVICE, service=service)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Test suites share databases, so by default only one runs at a time, across processes too."""
        with self._turns, ExitStack() as stack:
            if self._settings.verify_jobs == 1:
                stack.enter_context(files.locked(self._project.state / "verify.lock"))
            yield

    def _run(
        self, workspace: Workspace, commit: str, group: Group, timeout: float = 0, *, is_base: bool = False
    ) -> list[CheckResult]:
        tree = workspace.repo.tree(commit)
        results: list[CheckResult] = []
        with reaper.scratch() if len(group) > 1 else nullcontext() as temp:
            policy = Policy(network=self.network, temp=temp)
            for command in group:
                self._note_reachable_servers(tree)
                results.append(self._run_one(workspace, command, timeout, policy, keep_caches=is_base))
                self._note_reachable_servers(tree)
                if failure(results):
                    break
                self._remember(tree, results)
        if is_base:
            workspace.save_builds(commit)
        return results

    def _remember(self, tree: str, passed: list[CheckResult]) -> None:
        self._passes[tree, tuple(it.command for it in passed)] = [replace(it, from_cache=True) for it in passed]
        if len(self._passes) > _PASSES_CACHED:
            oldest = next(iter(self._passes.copy()))  # A copy, since other threads add to it.
            self._passes.pop(oldest, None)

    def _run_one(
        self, workspace: Workspace, command: str, timeout: float, policy: Policy, *, keep_caches: bool = False
    ) -> CheckResult:
        timeout = timeout or self._settings.verify_timeout
        policy |= workspace.config.named_by(command)
        env = {"CI": "1"} if self.conditions.sets_ci else {}
        ran = workspace.shell(command, timeout, policy, env=env, keep_caches=keep_caches)
        if policy.network is Network.PRIVATE:
            self.note_services(ran.services)
        problem = f"timed out after {timeout:.0f} s" if ran.ending == "timeout" else f"exited {ran.code}"
        output = quoted_output(ran.stdout).replace(f"{workspace.seen_root}/", "")
        result = CheckResult(command, "" if ran.ok else problem, output, ran.seconds, advice=ran.advice)
        if ran.ok:
            return result
        return replace(result, whole_output=plain(ran.stdout).replace(f"{workspace.seen_root}/", ""), code=ran.code)

    def _note_reachable_servers(self, tree: str) -> None:
        if self.network is Network.HOST and (servers := self.project_servers()):
            self._ran_beside.setdefault(tree, set()).update(servers)
