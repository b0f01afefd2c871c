"""What `doctor` looks at. Each check goes on after another's problem, and none changes the project."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from nightloop.agents.client import AgentClient
from nightloop.agents.limits import clock
from nightloop.agents.project_sandbox import make_sandbox
from nightloop.backlog import lint
from nightloop.checks import named_checks
from nightloop.errors import UserError, command
from nightloop.model import steps, withheld
from nightloop.queries.readiness import TaskTracker
from nightloop.run import preflight, withheld_variables
from nightloop.run.runtime import open_runtime
from nightloop.setup import repository
from nightloop.setup.rehearsal import rehearse, rehearse_named
from nightloop.state import config, run_lock
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system.git import Git, Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.secret_words import SECRET_WORD
from nightloop.system.text import one_line, some
from nightloop.system.workspace import differences, worktreeinclude

_PRIVATE = ("LOOP_NOTIFY_URLS", "LOOP_NOTIFY_COMMAND", "LOOP_AGENT_COMMAND", "LOOP_GEMINI_FLAGS")
_CREDENTIAL = re.compile(rf"""(?i)(://(?=[^\s/]*@)|(?:key|{SECRET_WORD})\w{{0,20}}=)(?:"[^"]*"|'[^']*'|[^\s`@]+)""")
_PROBLEMS_SHOWN = 20
_READY = "Installed, signed in, and it takes every flag."

Level = Literal["ok", "note", "problem"]
Results = Iterator[tuple[Level, str]]


class Diagnosis(NamedTuple):
    topic: str
    level: Level
    text: str


class Doctor:
    def __init__(self, project: Project, **flags: object) -> None:
        self._project = project
        self._broken = ""
        self._failed: set[str] = set()
        try:
            self.settings = project.settings(**flags)
        except UserError as error:
            self._broken = str(error)
            try:
                self.settings = config.load(Path(os.devnull), flags)
            except UserError:
                self.settings = Settings()

    def table(self) -> Iterator[tuple[str, str, str]]:
        """Each setting's name, value and source."""
        values = {row.metadata["name"]: getattr(self.settings, row.name) for row in fields(Settings) if row.metadata}
        values |= self.settings.named_checks
        for stage, choice in self.settings.stages.items():
            values |= {f"LOOP_{stage}_{part}".upper(): value for part, value in choice._asdict().items() if value}
        for name, value in values.items():
            text = (
                "(set, not shown)"
                if value and name in _PRIVATE
                else str(int(value) if isinstance(value, bool) else value)
            )
            yield name, one_line(_masked(text)), self.settings.sources.get(name, "default")

    def findings(self, **more: Callable[[], Results]) -> Iterator[Diagnosis]:
        """`more` has further checks, by topic."""
        yield from self._under("settings", self._settings)
        yield from self._under("git", self._git)
        yield from self._under("sandbox", self._sandbox)
        for cli in self._agents(self.settings).clis(steps.ALL):
            yield from self._under(cli, partial(self._cli, cli))
        yield from self._under("backlog", self._backlog)
        for topic, check in more.items():
            yield from self._under(topic, check)
        yield from self._under("workspace", self._workspace)

    def _under(self, topic: str, check: Callable[[], Results]) -> Iterator[Diagnosis]:
        try:
            for level, text in check():
                yield Diagnosis(topic, level, _masked(text))
        except (UserError, OSError) as error:
            self._failed.add(topic)
            yield Diagnosis(topic, "problem", _masked(str(error)))

    def _settings(self) -> Results:
        if self._broken:
            raise UserError(f"{self._broken} The other checks go on without it.")
        for warning in self.settings.warnings:
            yield "note", warning
        yield "ok", "Every value is valid."

    def _git(self) -> Results:
        version = Git(self._project.root)("version")
        repository.require_identity(Repo(self._project.root))
        runtime = open_runtime(self._project, self.settings)
        preflight.require_fit_repository(runtime.delivery.destination, self.settings.branch_prefix)
        yield "ok", f"{version}, on branch {runtime.branch}."
        for warning in differences.of(runtime.repo):
            yield "note", warning
        if dirty := runtime.repo.dirty():
            yield "note", f"Agents will not see your uncommitted changes to {one_line(some(dirty))}."

    def _sandbox(self) -> Results:
        if self.settings.risk_mode != "safe":
            yield "note", "Off (LOOP_RISK_MODE=unattended): agents can read and change all that you can."
        else:
            require_confinement(make_sandbox(self._project, self.settings))
            yield "ok", "It starts, and it confines."

    def _cli(self, cli: str) -> Results:
        agents = self._agents(self.settings)
        provider = agents.provider(cli)
        served = [step for step in steps.ALL if step.agent and agents.cli(step) == cli]
        alone = replace(self.settings, cli=cli, fallback="", stages=self.settings.stages if served else {})
        try:
            self._agents(alone).preflight(served or steps.ALL)
        except UserError as error:
            yield "problem", str(error)
        else:
            yield "ok", "The shell can read LOOP_AGENT_COMMAND." if cli == "command" else _READY
            yield "ok", provider.billing()
            if quota := provider.quota():
                resets = f" It resets at {clock(quota.resets_at)}." if quota.resets_at else ""
                yield "ok" if quota.used < 1 else "note", f"{max(1 - quota.used, 0):.0%} of the quota is left.{resets}"
        for disclosure in provider.disclosures():
            yield "note", disclosure

    def _agents(self, settings: Settings) -> AgentClient:
        """The flag check sends no prompt, so it can do without a sandbox that does not start."""
        broken = "sandbox" in self._failed
        sandbox = Sandbox(confined=False) if broken else make_sandbox(self._project, settings)
        return AgentClient(self._project, settings, sandbox, EventLog(self._project))

    def _backlog(self) -> Results:
        if self._project.board_file.exists() and not self._project.backlog_file.exists():
            yield "note", "None, and an experiment needs none."
            return
        backlog = self._project.backlog()
        if problems := lint(backlog):
            lines = "".join(f"\n{problem}" for problem in problems[:_PROBLEMS_SHOWN])
            raise UserError(f".loop-agent/backlog.md has {len(problems)} to fix:{lines}")
        readiness = TaskTracker(self._project).readiness()
        states = Counter(task.state for task in backlog.tasks.values() if not readiness.landing(task.id))
        blocked = states["blocked"] + len(readiness.doubts)
        yield "ok", f"{states['pending']} pending, {blocked} blocked, {len(readiness.done)} done."

    def _workspace(self) -> Results:
        if failed := sorted(self._failed & {"git", "sandbox"}):
            yield "note", f"Not rehearsed: fix {' and '.join(failed)} first."
            return
        if run_lock.holder(self._project.state):
            yield "note", "Not rehearsed: a run is going, and the project check could disturb it."
            return
        runtime = open_runtime(self._project, self.settings, stores_events=False)
        for secret in worktreeinclude.ignored_secret_files(runtime.repo):
            if not (secret.included or secret.substituted):
                yield "note", f"Workspaces do not get {secret.path}. If tests need it, run `{command('init')}`."
            elif secret.database and self.settings.jobs > 1:
                yield "note", f"{secret.path} names a database that all tasks share. Set LOOP_JOBS=1."
        if warning := withheld.warning(withheld_variables.undecided(runtime)):
            yield "note", warning
        ok, text, _ = rehearse(runtime)
        yield "ok" if ok else "problem", text
        for name, result in rehearse_named(runtime).items():
            level: Level = "note" if result.finished else "problem"
            yield level if result.problem else "ok", named_checks.explained(name, result)


def _masked(text: str) -> str:
    return _CREDENTIAL.sub(r"\1***", text)
