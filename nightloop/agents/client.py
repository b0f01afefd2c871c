"""Calls the agent for a stage: picks the CLI, waits out limits, and logs what each call cost."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec

from nightloop import providers
from nightloop.agents import critics_copy, prompts
from nightloop.agents.call_log import CallLogs
from nightloop.agents.first_answers import FirstAnswers
from nightloop.agents.limits import Limits
from nightloop.agents.stop_signal import StopSignal
from nightloop.model.attempt import Attempt
from nightloop.model.events import EventName
from nightloop.model.exceptions import NoAnswer
from nightloop.model.outcome import Verdict
from nightloop.model.steps import Agent, Role, Step
from nightloop.providers import Access, CallOutcome, Request, json_answers
from nightloop.state.event_log import EventLog
from nightloop.state.evidence import Evidence
from nightloop.state.project import Project
from nightloop.state.settings import Settings, StageChoice
from nightloop.system import reaper
from nightloop.system.sandbox import Sandbox
from nightloop.system.text import excerpt, one_line
from nightloop.system.workspace import Workspace

_LONGEST_TRANSCRIPT = 1_000_000


class AgentClient:
    def __init__(
        self, project: Project, settings: Settings, sandbox: Sandbox, events: EventLog, stop: StopSignal | None = None
    ) -> None:
        self.limits = Limits(project, settings, events)
        self.answers = 0  # Counts the usable answers, so that the scheduler can tell when an outage is over.
        self.provider = cache(lambda cli: providers.load(cli, settings))
        self._prompt = cache(lambda name: prompts.load(name, project.state / "agents"))
        self._project, self._settings, self._sandbox, self._events = project, settings, sandbox, events
        self._stop = stop or StopSignal()
        self._first_answers = FirstAnswers(events)
        self._logs = CallLogs(project, events, sandbox.secrets)
        self._on_host_network: set[str] = set()  # The CLIs of which the user has been told so.

    def ask(
        self,
        step: Step,
        values: Mapping[str, object],
        *,
        workspace: Workspace | None = None,
        attempt: Attempt | None = None,
        postscript: str = "",
    ) -> CallOutcome:
        """Returns an answer, a timeout or "too large". Any other trouble is not the task's fault, and is raised.

        `values` fill the prompt's template. An agent with no access to files gets an empty folder to run in. For one
        with "test" access, first call `critics_copy.prepare` on the workspace.
        """
        agent = self.agent(step)
        text = json_answers.joined(self._prompt(agent.prompt).render(**values), postscript)
        env = {"LOOP_STAGE": step.stage, "LOOP_ATTEMPT": "1", "LOOP_WORKER": str(workspace.worker if workspace else 1)}
        if attempt:
            env |= {"LOOP_TASK_ID": attempt.task.id, "LOOP_ATTEMPT": str(attempt.number)}
        clis = [self.cli(step), self._settings.fallback]
        if attempt and attempt.is_last_resort and agent.role is Role.WORKER:  # Another model may see another way.
            clis.reverse()
        while True:
            cli = self.limits.choose(list(filter(None, clis)), self._stop.check)
            with ExitStack() as stack:
                if workspace and agent.access != "none":
                    request = _in_workspace(self._request(cli, step, workspace.seen_cwd), workspace, attempt)
                else:
                    request = self._request(cli, step, stack.enter_context(reaper.scratch()))
                outcome = self._call(cli, step, replace(request, prompt=text, env={**request.env, **env}), attempt)
            if outcome.kind == "limit":
                self.limits.hit(cli, outcome.resets_at, outcome.text)
            elif outcome.kind == "needs_user":
                self.limits.lose(cli, outcome.text)
            elif outcome.kind in ("transient", "bad_output"):
                raise NoAnswer(f"The {step.stage} ({cli}) gave no usable answer: {one_line(outcome.text)}")
            else:
                self.answers += 1
                self.limits.answered(cli, outcome.quota_used)
                return outcome
            request.start_over()

    def agent(self, step: Step) -> Agent:
        """The step's agent, as the settings have it."""
        agent = step.agent
        assert agent, f"The row of the step {step.id} names no agent."
        if agent.access != "test" or self._settings.review == "test":
            return agent
        is_overridden = (self._project.state / "agents" / f"{agent.prompt}.md").exists()
        return Agent(agent.role, "none", agent.prompt if is_overridden else agent.prompt_without_shell or agent.prompt)

    def postscript(self, *, timed_out: str = "", unproven: Mapping[str, str] | None = None) -> str:
        """Tells a critic why it is asked again. It follows the prompt, so that a project's own template gets it too."""
        return self._prompt("review_again").render(timed_out=timed_out, unproven=unproven).strip()

    def cli(self, step: Step) -> str:
        return self._choice(step).cli or self._settings.cli

    def clis(self, steps: Iterable[Step]) -> list[str]:
        """Every CLI that these steps may call, the fallback included."""
        names = [self.cli(step) for step in steps if step.agent]
        return list(dict.fromkeys(filter(None, (*names, self._settings.fallback))))

    def preflight(self, steps: Iterable[Step]) -> None:
        """Proves, with no tokens, that each CLI is there, signed in and takes our flags. Raises UserError."""
        steps = [step for step in steps if step.agent]
        with reaper.scratch() as empty:
            for cli in self.clis(steps):
                served = [step for step in steps if cli in (self.cli(step), self._settings.fallback)]
                requests = [self._request(cli, step, empty) for step in served]
                providers.preflight(self.provider(cli), requests, self._sandbox)

    def announce_first_answers(self, steps: Iterable[Step]) -> None:
        """Has the user told when the models of these steps have begun to answer."""
        self._first_answers.expect(self._model_name(step) for step in steps if step.agent)

    def _model_name(self, step: Step) -> str:
        cli = self.cli(step)
        model = self._choice(step).model or self._settings.model(cli)
        return f"{cli} ({model})" if model else cli

    def _choice(self, step: Step) -> StageChoice:
        return self._settings.stages.get(step.stage, StageChoice())

    def _request(self, cli: str, step: Step, cwd: Path) -> Request:
        """Everything but the prompt."""
        agent = self.agent(step)
        prompt = self._prompt(agent.prompt)
        # The stage's own model and effort were chosen for its own CLI, and would mean nothing to the fallback.
        choice = self._choice(step) if cli == self.cli(step) else StageChoice()
        return Request(
            prompt="",
            instructions=prompt.instructions,
            access=agent.access,
            critic=agent.role is Role.CRITIC,
            schema=prompts.verdict_schema() if agent.role is Role.CRITIC else None,
            is_optional=agent.is_optional,
            cwd=cwd,
            env=os.environ,
            model=choice.model or self._settings.model(cli),
            effort=choice.effort or prompt.effort,
            log=self._project.state / f"{cli}.log",
            own_ports=agent.access == "test" and self._settings.sandbox_network != "host",
        )

    def _call(self, cli: str, step: Step, request: Request, attempt: Attempt | None) -> CallOutcome:
        def show_activity(event: providers.Event) -> None:
            log.event(event)
            if doing := providers.activity(event):
                self._events.show(
                    EventName.ACTIVITY, loop=attempt and attempt.id, stage=step.stage, text=one_line(doing)
                )

        # The fallback's answer counts for the model that it stands in for, since it can take over all of its stages.
        note_answer = partial(self._first_answers.note, self._model_name(step))
        with self._events.timed(step, attempt) as result:
            log = self._logs.open(self.provider(cli), request, step.stage, attempt)
            outcome = providers.ask(self.provider(cli), request, self._sandbox, show_activity, note_answer, log.printed)
            log.end(outcome)
            result |= {"cli": cli, "model": request.model, "outcome": outcome.kind, **vars(outcome.usage)}
        if outcome.needed_host_network and cli not in self._on_host_network:
            self._on_host_network.add(cli)
            self._events.notice(
                f"A critic ({cli}) failed twice on a loopback of its own, and then answered on this machine's network. "
                "If it can never reach its model from there, LOOP_SANDBOX_NETWORK=host saves those tries."
            )
        if attempt:
            transcript = f"{request.instructions}\n{request.prompt}\n===== {outcome.kind} =====\n{outcome.text}\n"
            Evidence(self._project, attempt.id).write_transcript(step.stage, excerpt(transcript, _LONGEST_TRANSCRIPT))
        return outcome


def verdict_in(answer: CallOutcome, access: Access = "test") -> Verdict:
    """Reads a critic's answer, which the provider has already checked against the schema."""
    verdict = msgspec.convert(answer.data, Verdict)
    if not (verdict.passed or verdict.reason):
        verdict.reason = "The critic gave no reason."
    if access != "test":  # It could not have tried the script.
        verdict.probe = ""
    return verdict


def _in_workspace(request: Request, workspace: Workspace, attempt: Attempt | None) -> Request:
    """The agent must be able to run the task's verify, so it may read what those commands name."""
    is_copy = request.access == "test"
    policy = critics_copy.policy(workspace) if is_copy else workspace.policy(writable=request.changes_files)
    policy |= workspace.config.named_by(*(attempt.task.verify if attempt else ()))
    if is_copy:
        request = replace(request, start_over=partial(critics_copy.renew, workspace))
    return replace(request, env=workspace.environment(os.environ), root=workspace.seen_root, policy=policy)
