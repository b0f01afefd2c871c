"""Calls the agent for a stage: picks the CLI, sits out limits, and counts the tokens."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from nightloop import providers
from nightloop.agents import prompts
from nightloop.agents.limits import Limits
from nightloop.model.exceptions import Halt, Parked
from nightloop.providers import CallOutcome, Request
from nightloop.state.event_log import Events
from nightloop.state.evidence import Evidence
from nightloop.state.journal import Record
from nightloop.state.project import Project
from nightloop.state.settings import Settings, StageChoice
from nightloop.system import reaper
from nightloop.system.sandbox import Sandbox
from nightloop.system.text import excerpt, one_line
from nightloop.system.workspace import Workspace


class Agents:
    def __init__(self, project: Project, settings: Settings, sandbox: Sandbox, events: Events) -> None:
        self.limits = Limits(project, settings, events)
        self.halt: Halt | None = None  # once set, no new call starts
        self.tokens = 0
        self.answers = 0
        self.prompt = cache(lambda name: prompts.load(name, project.state / "agents"))
        self.provider = cache(lambda cli: providers.load(cli, settings))
        self._project, self._settings, self._sandbox, self._events = project, settings, sandbox, events

    def ask(
        self,
        stage: str,
        values: Mapping[str, object],
        *,
        workspace: Workspace | None = None,
        record: Record | None = None,
        prompt: str = "",
    ) -> CallOutcome:
        """An answer, a timeout or "too large". Anything else is no fault of the task, and raises Halt or Parked.

        `prompt` names a file in agents/ other than the stage's own. Critics get an empty folder, not the workspace.
        """
        wording = self.prompt(prompt or stage)
        text = wording.render(**values)
        while True:
            cli = self.limits.choose(self.cli(stage), self.check_may_go_on)
            with ExitStack() as stack:
                if workspace and wording.access != "none":
                    workspace.writes += wording.access == "write" or not self._sandbox.confined
                    place: Workspace | Path = workspace
                else:
                    place = stack.enter_context(reaper.scratch())
                env = {
                    "LOOP_STAGE": stage,
                    "LOOP_ATTEMPT": "1",
                    "LOOP_WORKER": str(workspace.worker if workspace else 1),
                }
                if record:
                    env |= {"LOOP_TASK_ID": record.task.id, "LOOP_ATTEMPT": str(record.number)}
                outcome = self._call(cli, stage, self._request(cli, stage, wording, text, place, env), record)
            if outcome.kind == "limit":
                self.limits.hit(cli, outcome.resets_at, outcome.text)
            elif outcome.kind == "needs_user":
                self.limits.lose(cli, outcome.text)
            elif outcome.kind in ("transient", "bad_output"):
                raise Parked(f"The {stage} ({cli}) gave no usable answer: {one_line(outcome.text)}")
            else:
                self.answers += 1
                self.limits.answered(cli, outcome.quota_used)
                return outcome

    def check_may_go_on(self) -> None:
        if self.halt:
            raise self.halt
        if 0 < self._settings.run_tokens <= self.tokens:
            raise Halt(f"The run's budget of {self._settings.run_tokens:,} tokens is spent.", 0, "budget")

    def cli(self, stage: str) -> str:
        return self._choice(stage).cli or self._settings.cli

    def clis(self, stages: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, (*map(self.cli, stages), self._settings.fallback))))

    def preflight(self, stages: Iterable[str]) -> None:
        """Proves, with no tokens, that each CLI is there, signed in and takes our flags. Raises UserError."""
        stages = list(stages)
        with reaper.scratch() as empty:
            for cli in self.clis(stages):
                served = [stage for stage in stages if cli in (self.cli(stage), self._settings.fallback)]
                requests = [self._request(cli, stage, self.prompt(stage), "", empty, {}) for stage in served]
                providers.preflight(self.provider(cli), requests, self._sandbox)

    def _choice(self, stage: str) -> StageChoice:
        return self._settings.stages.get(stage, StageChoice())

    def _request(
        self, cli: str, stage: str, wording: prompts.Prompt, text: str, place: Workspace | Path, env: dict[str, str]
    ) -> Request:
        choice = self._choice(stage) if cli == self.cli(stage) else StageChoice()  # a model name is one vendor's
        where: dict[str, Any] = {"cwd": place, "env": os.environ | env}
        if isinstance(place, Workspace):
            where = {"cwd": place.cwd, "env": place.environment(os.environ) | env}
            where |= {"root": place.root, "readable": (place.root, *place.readable)}
        return Request(
            prompt=text,
            instructions=wording.instructions,
            access=wording.access,
            critic=wording.schema is not None,
            model=choice.model or self._settings.model(cli),
            effort=choice.effort or wording.effort,
            schema=wording.schema,
            log=self._project.state / f"{cli}.log",
            **where,
        )

    def _call(self, cli: str, stage: str, request: Request, record: Record | None) -> CallOutcome:
        with self._events.stage(stage, record) as result:

            def show(event: providers.Event) -> None:
                if doing := providers.activity(event):
                    self._events.show("activity", loop=record and record.loop, stage=stage, text=one_line(doing))

            outcome = providers.ask(self.provider(cli), request, self._sandbox, show)
            result |= {"cli": cli, "model": request.model, "outcome": outcome.kind, **vars(outcome.usage)}
        spent = outcome.usage.input_tokens + outcome.usage.output_tokens
        self.tokens += spent
        if record:
            record.tokens += spent
            transcript = f"{request.instructions}\n{request.prompt}\n===== {outcome.kind} =====\n{outcome.text}\n"
            Evidence(self._project, record.loop).write(f"{stage}.txt", excerpt(transcript, 1_000_000))
        return outcome
