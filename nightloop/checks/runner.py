"""Runs the project's commands: once for a tree, side by side where they can be, and alone before a failure counts."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace

from nightloop.checks import conditions, counts, leading_check
from nightloop.checks.conditions import Conditions
from nightloop.checks.known_results import Group, Key, KnownResults
from nightloop.checks.result import CheckResult, failure
from nightloop.checks.turns import CheckTurn, Turns
from nightloop.model.events import EventName
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system import reaper
from nightloop.system.change import in_project
from nightloop.system.sandbox import Network, Policy, own_ports
from nightloop.system.text import one_line, plain, quoted_output, some
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.pool import Pool


@dataclass(frozen=True)
class _Job:
    commit: str
    key: Key
    workspace: Workspace | None  # Without one, it takes one from the pool once its turn has come.
    timeout: float = 0
    is_base: bool = False  # The commit holds no unchecked change, so later checks may start from what this builds.
    counts: bool = True  # A failure may be held against a change.
    is_wanted: Callable[[], bool] = lambda: True


class CheckRunner:
    def __init__(self, project: Project, settings: Settings, pool: Pool, events: EventLog) -> None:
        self._project, self._settings, self._pool, self._events = project, settings, pool, events
        self._repo, self._sandbox = pool.config.repo, pool.config.sandbox
        self.conditions = conditions.load(project)
        self.services: dict[str, None] = {}  # The user's local services that a check or hook has connected to.
        self.turns = Turns(settings, project.private, self._could_clash)
        self._reason_for_turns = conditions.reason_for_turns(project)
        self._known = KnownResults()
        self._ran_beside: dict[str, set[str]] = {}  # By tree: the project's servers that its checks could reach.
        self._leaves_nothing: dict[str, bool] = {}  # By project check, as last seen.

    def run(
        self,
        workspace: Workspace,
        commit: str,
        groups: Iterable[Sequence[str]],
        timeout: float = 0,
        *,
        is_base: bool = False,
    ) -> list[CheckResult]:
        """Runs each group on an untouched copy of the commit, and stops at the first failure that counts."""
        results: list[CheckResult] = []
        for group in filter(None, groups):
            job = self._job(workspace, commit, group, timeout, is_base)
            with self._known.claimed(job.key):
                found = self._recall_or_run(job, self._known.unjudged)
                if (failed := failure(found)) and failed.had_company:
                    found = [replace(result, is_repeat=True) for result in self._run(job, alone=True)]
                    if not failure(found):
                        self._take_turns_because_of(failed)
                self._known.judge(job.key)
            results += found
            if failure(results):
                break
        return results

    def look(
        self, workspace: Workspace, commit: str, group: Sequence[str], timeout: float = 0, *, is_base: bool = False
    ) -> list[CheckResult]:
        """For when a failure is expected, and is held against nobody. Any earlier result on the tree will do."""
        job = replace(self._job(workspace, commit, group, timeout, is_base), counts=False)
        with self._known.claimed(job.key):
            results = self._recall_or_run(job, self._known.last) if group else []
            self._known.judge(job.key)
        return results

    @contextmanager
    def ahead(
        self, commit: str, timeouts: Mapping[Group, float], *, is_base: bool = False
    ) -> Iterator[Callable[[], bool]]:
        """Starts these groups in other workspaces, for `run` or `look` to pick up. Yields a test for their end."""
        is_over = threading.Event()
        threads = []
        for group, timeout in timeouts.items():
            job = self._job(None, commit, group, timeout, is_base)
            job = replace(job, counts=not is_base, is_wanted=lambda: not is_over.is_set())
            if group and not self._known.last(job.key) and self._known.claim(job.key):
                threads.append(threading.Thread(target=self._run_ahead, args=[job], name="check"))
        for thread in threads:  # Only now, since one may wait for another's claim.
            thread.start()
        try:
            yield lambda: not any(thread.is_alive() for thread in threads)
        finally:
            is_over.set()
            for thread in threads:
                thread.join()

    def known(self, commit: str, group: Sequence[str]) -> list[CheckResult]:
        """Its last results on this tree, if it has run there or is running now."""
        key = Key(self._repo.tree(commit), tuple(group))
        self._known.wait_for(key)
        return self._known.last(key)

    def quickest_to_fail(self, group: Group) -> Group:
        """Leaves out a leading project check that the rest does not need. If the rest fails, so does the group."""
        lead = leading_check.of(group, self._settings.checks)
        return lead.rest if lead and self._leaves_nothing.get(lead.check) else group

    def probe(self, workspace: Workspace, commit: str, script: str, verify: Sequence[str] = ()) -> CheckResult:
        """Runs a critic's script. A model wrote it, so it gets the outside paths that `verify` names, not its own.

        The critic tried it where the user's services were absent. On their ports it must not meet them now.
        """
        network = Policy() if self._settings.sandbox_network == "host" else own_ports.policy()
        for alone in (False, True):
            workspace.prepare(commit)
            with self.turns.take(script, alone=alone) as turn:
                result = self._run_one(workspace, script, 0, network | Policy(observer=turn), granted_by=verify)
            if not (result.problem and turn.had_company):
                break
        return replace(result, advice="")

    def leftovers(self, workspace: Workspace, commit: str, group: Sequence[str]) -> list[str]:
        """The paths that the commands write on a base."""
        results = self.known(commit, group)
        if group and (not results or results[-1].wrote is None):
            results = self._run(self._job(workspace, commit, group, 0, is_base=True))
        return list(results[-1].wrote or ()) if results else []

    def passes_beside_project_servers(self, workspace: Workspace, commit: str, command: str, timeout: float) -> bool:
        """Whether a command that is red passes once it can reach the servers that run from the checkout."""
        workspace.prepare(commit)
        with self.turns.take(alone=True):
            policy = Policy(network=Network.PRIVATE_WITH_PROJECT_SERVERS)
            return not self._run_one(workspace, command, timeout, policy).problem

    def use(self, chosen: Conditions) -> None:
        if chosen != self.conditions:
            self.conditions = chosen
            self.forget_passes()

    def forget_passes(self) -> None:
        """For when the machine may have changed since a command ran."""
        self._known.clear()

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
                self._events.emit(EventName.SERVICE, service=service)

    def _could_clash(self) -> bool:
        has_own_ports = self.network is Network.PRIVATE and self._sandbox.can_mount
        return bool(self._reason_for_turns) or not has_own_ports

    def _take_turns_because_of(self, failed: CheckResult) -> None:
        said = f"`{one_line(failed.command, 200)}` {failed.problem} beside another check, and then passed alone."
        if self._settings.verify_jobs:
            self._events.notice(f"{said} LOOP_VERIFY_JOBS=1 would have checks take turns.")
        elif not self._reason_for_turns:
            self._reason_for_turns = f"{said} So this project's checks take turns, unless you set LOOP_VERIFY_JOBS."
            conditions.save_reason_for_turns(self._project, self._reason_for_turns)
            self._events.notice(self._reason_for_turns)

    def _job(
        self, workspace: Workspace | None, commit: str, group: Sequence[str], timeout: float, is_base: bool
    ) -> _Job:
        return _Job(commit, Key(self._repo.tree(commit), tuple(group)), workspace, timeout, is_base)

    def _run_ahead(self, job: _Job) -> None:
        try:
            self._recall_or_run(job, self._known.last)
        except BaseException as error:
            self._known.release(job.key, error)
        else:
            self._known.release(job.key)

    def _recall_or_run(self, job: _Job, recall: Callable[[Key], list[CheckResult]]) -> list[CheckResult]:
        if job.is_base and job.workspace and job.workspace.is_cold:
            return self._run(job)
        return recall(job.key) or self._run_the_rest(job) or self._run(job)

    def _run_the_rest(self, job: _Job) -> list[CheckResult]:
        """Leaves out a leading project check that has passed on this tree. Returns nothing if it cannot."""
        lead = leading_check.of(job.key.group, self._settings.checks)
        if not (lead and self._leaves_nothing.get(lead.check)):
            return []
        first = Key(job.key.tree, (lead.check,))
        self._known.wait_for(first)
        passed = self._known.passed(first)
        # The tests are counted on the old code, so there the check's output must be its own.
        if not (passed and passed[0].left_nothing and (job.counts or passed[0].command == lead.check)):
            return []
        rest = self._run(replace(job, key=Key(job.key.tree, lead.rest)))
        if not rest or (failure(rest) and job.counts):  # It may need the first part after all.
            return []
        results = lead.joined(passed[0], rest)
        self._known.add(job.key, results)
        self._known.judge(job.key)  # Only a failure of the commands as they are written may count.
        return results

    def _run(self, job: _Job, *, alone: bool = False) -> list[CheckResult]:
        if not job.is_wanted():
            return []
        if workspace := job.workspace:
            workspace.prepare(job.commit)
        with ExitStack() as stack:
            turn = stack.enter_context(self.turns.take("\n".join(job.key.group), alone=alone))
            if not job.is_wanted():
                return []
            if not workspace:
                workspace = stack.enter_context(self._pool.take())
                workspace.prepare(job.commit)
            results = self._run_group(job, workspace, turn)
            results[0] = self._note_project_check(job.key, results[0], workspace, turn)
            if job.is_base:
                workspace.save_builds(job.commit)
                wrote = [in_project(self._repo, path) for path in workspace.restore(job.commit)]
                results[-1] = replace(results[-1], wrote=tuple(wrote[:100]))
            self._known.add(job.key, results)
        return results

    def _run_group(self, job: _Job, workspace: Workspace, turn: CheckTurn) -> list[CheckResult]:
        tree, group = job.key
        results: list[CheckResult] = []

        def run() -> bool:
            results.clear()
            with reaper.scratch() if len(group) > 1 else nullcontext() as temp:
                policy = Policy(network=self.network, temp=temp, observer=turn)
                for command in group:
                    self._note_reachable_servers(tree)
                    result = self._run_one(workspace, command, job.timeout, policy, keep_caches=job.is_base)
                    self._note_reachable_servers(tree)
                    results.append(replace(result, had_company=turn.had_company))
                    if failure(results):
                        return False
            return True

        workspace.run_incrementally(job.commit, group, run, self.conditions)
        for count in range(1, len(results) + (not failure(results))):
            self._known.add(Key(tree, group[:count]), results[:count])
        turn.passed = not failure(results)
        return results

    def _note_project_check(self, key: Key, first: CheckResult, workspace: Workspace, turn: CheckTurn) -> CheckResult:
        """If the group began with a project check, that has now passed on this tree, perhaps leaving nothing."""
        lead = leading_check.of(key.group, self._settings.checks)
        check = lead.check if lead else first.command
        if first.problem or check not in self._settings.checks:
            return first
        first = replace(first, left_nothing=not turn.used_services and leading_check.left_nothing(workspace))
        if not lead:
            self._leaves_nothing[check] = first.left_nothing
        if not self._known.passed(Key(key.tree, (check,))) or first.command == check:
            self._known.add(Key(key.tree, (check,)), [first])
        return first

    def _run_one(
        self,
        workspace: Workspace,
        command: str,
        timeout: float,
        policy: Policy,
        *,
        keep_caches: bool = False,
        granted_by: Sequence[str] | None = None,
    ) -> CheckResult:
        timeout = timeout or self._settings.verify_timeout
        policy |= workspace.config.named_by(*([command] if granted_by is None else granted_by))
        env = {"CI": "1"} if self.conditions.sets_ci else {}
        ran = workspace.shell(command, timeout, policy, env=env, keep_caches=keep_caches)
        if policy.network is Network.PRIVATE:
            self.note_services(ran.services)
        problem = f"timed out after {timeout:.0f} s" if ran.ending == "timeout" else f"exited {ran.code}"
        output = quoted_output(ran.stdout).replace(f"{workspace.seen_root}/", "")
        result = CheckResult(command, "" if ran.ok else problem, output, ran.seconds, advice=ran.advice)
        said = plain(ran.stdout)
        result = replace(result, counts=counts.read(said))
        if ran.ok:
            return result
        return replace(result, whole_output=said.replace(f"{workspace.seen_root}/", ""), code=ran.code)

    def _note_reachable_servers(self, tree: str) -> None:
        if self.network is Network.HOST and (servers := self.project_servers()):
            self._ran_beside.setdefault(tree, set()).update(servers)
