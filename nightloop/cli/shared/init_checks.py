"""The step of `init` that finds the project's checks, rehearses them, and saves those that the owner accepts."""

import shlex

from nightloop.backlog.hazards import command_hazard
from nightloop.checks import named_checks
from nightloop.checks.greenfield import has_only_plans
from nightloop.cli.shared import init_questions, variable_questions
from nightloop.cli.shared.dialogue import Dialogue, open_setup_runtime, say
from nightloop.errors import UserError
from nightloop.model import steps, withheld
from nightloop.model.exceptions import NoAnswer, StopRun
from nightloop.run import withheld_variables
from nightloop.run.runtime import Runtime, open_runtime
from nightloop.setup import check_detection, check_reply, publishing, rehearsal, repository
from nightloop.setup.agent_calls import AgentCalls
from nightloop.state.project import Project
from nightloop.system.text import one_line, some

# The file rules can stand in for the agent, so it gets less time than in a run.
_AGENT_SECONDS = 300
_SILENT_SECONDS = 60


def settle(dialogue: Dialogue, project: Project, cli: str, flag: str | None, *, use_agent: bool) -> Runtime:
    runtime = open_setup_runtime(project, cli=cli)
    if dialogue.asks:
        variable_questions.ask(runtime)
    has_code = not has_only_plans(runtime.repo, runtime.delivery.destination.tip())
    check, proposals = runtime.settings.check, _Proposals(dialogue, runtime)
    if flag is None and has_code and "LOOP_CHECK" not in runtime.settings.sources:
        check = proposals.find(use_agent=use_agent)

    asks = flag is None and (bool(check) or has_code)
    while True:
        answer = dialogue.text("Project check, which every commit must pass", check) if asks else flag or ""
        if answer or check:
            init_questions.save(project, {"LOOP_CHECK": answer})
        runtime = open_setup_runtime(project, cli=cli, check=answer)
        if dialogue.asks and variable_questions.ask(runtime):
            runtime = open_setup_runtime(project, cli=cli, check=answer)
            proposals.rehearsed.clear()
        if warning := withheld.warning(withheld_variables.record(runtime)):
            say(warning)
        result = proposals.rehearsed.pop(answer, None)
        if not result:
            say("Rehearsing in a workspace…")
            result = rehearsal.rehearse(runtime)
        say(result.text)
        if result.ok or not (asks and dialogue.asks) or dialogue.confirm("Go on, and fix that before the first run?"):
            break
        check = answer

    is_set_up = result.ok or bool(result.red)  # Otherwise each further check would only repeat the failed set-up.
    for name, outcome in rehearsal.rehearse_named(runtime).items() if is_set_up else ():
        say(named_checks.explained(name, outcome))
    proposals.offer_named(is_set_up=is_set_up)
    return open_setup_runtime(project, cli=cli, check=answer)


class _Proposals:
    """Commands that the owner has not accepted yet. Their rehearsal is granted none of the paths that they name."""

    def __init__(self, dialogue: Dialogue, runtime: Runtime) -> None:
        self.rehearsed: dict[str, rehearsal.Rehearsal] = {}  # By command.
        self._dialogue, self._runtime, self._project = dialogue, runtime, runtime.project
        self._named: dict[str, str] = {}

    def find(self, *, use_agent: bool) -> str:
        root, paths = self._project.root, repository.Files(self._project.root).all
        self._named = self._ask_agent() if use_agent else {}
        candidates = check_detection.candidates(root, paths)
        check = self._choose([self._named.pop("LOOP_CHECK", ""), *candidates])
        if candidates or (check and not self.rehearsed[check].red):
            return check
        return self._of_parts(check_detection.parts(root, paths)) or check

    def _of_parts(self, parts: dict[str, list[str]]) -> str:
        """The tests of each part that is green. Few people have the tools for every part of a monorepo."""
        green = []
        for folder, candidates in parts.items():
            result = self.rehearsed.get(command := self._choose(candidates, folder))
            if not result or result.red:
                say(f"The project check leaves out {one_line(folder)}/, whose tests do not pass here.")
            elif result.ok:
                green.append(command)
            else:
                return ""  # Set-up failed, and the next rehearsal says how.
        return " && ".join(green)

    def _choose(self, candidates: list[str], folder: str = "") -> str:
        """The first command for the tests that is green. If none is, the first that could start."""
        red: dict[str, bool] = {}  # By command: whether it ran to its end.
        for candidate in filter(None, dict.fromkeys(candidates)):
            if not self._is_fit(candidate, folder):
                continue
            command = f"(cd {shlex.quote(folder)} && {candidate})" if folder else candidate
            say(f"Rehearsing `{command}` in a workspace…")
            result = self.rehearsed[command] = rehearsal.rehearse(self._trial("LOOP_CHECK", command))
            if result.red:
                say(f"  {result.red.reason}")
            if not self._may_be_offered(command):
                continue
            if not result.red:  # It is green, or else set-up failed, as it would for the others.
                return command
            red[command] = result.red.finished
        return max(red, key=red.__getitem__, default="")

    def offer_named(self, *, is_set_up: bool) -> None:
        settings = self._project.settings()
        for name, command in self._named.items():
            if name in settings.sources or command in settings.checks or not self._is_fit(command):
                continue
            result = None
            if is_set_up:
                say(f"Rehearsing `{command}` in a workspace…")
                result = rehearsal.rehearse_named(self._trial(name, command)).get(name)
            if result and not result.finished:
                say(f"Left out: {result.reason}")
            elif self._may_be_offered(command):
                say(named_checks.explained(name, result) if result else f"{name}, `{command}`, could not be rehearsed.")
                if answer := self._dialogue.text(f"Further check, {name}", command):
                    init_questions.save(self._project, {name: answer})

    def _ask_agent(self) -> dict[str, str]:
        settings = self._runtime.settings
        runtime = open_runtime(
            self._project,
            self._project.settings(
                cli=settings.cli,
                wait=False,
                retry_delay=0,
                stage_timeout=min(settings.stage_timeout, _AGENT_SECONDS),
                silence_timeout=min(settings.silence_timeout or _SILENT_SECONDS, _SILENT_SECONDS),
            ),
        )
        try:
            calls = AgentCalls(runtime, [steps.FIND_CHECKS])
            say("The setup agent is looking for the project's checks…")
            outcome = calls.ask(steps.FIND_CHECKS, {})
        except (UserError, NoAnswer, StopRun) as error:
            trouble = str(error)
        else:
            if outcome.kind == "answer":
                if not (checks := check_reply.checks_in(outcome.text)):
                    say(f"The setup agent named no check, so the project's files decide: {one_line(outcome.text)}")
                return checks
            trouble = outcome.text
        say(f"The project's files decide its check, since the setup agent cannot answer: {one_line(trouble)}")
        return {}

    def _trial(self, name: str, command: str) -> Runtime:
        settings = self._project.settings(cli=self._runtime.settings.cli)
        return open_runtime(self._project, settings.with_only_check(name, command), unaccepted=[command])

    def _is_fit(self, command: str, folder: str = "") -> bool:
        step = publishing.step_in(command, self._project.root / folder)
        problem = f"seems to deploy or publish ({step})" if step else command_hazard(command)
        if problem:
            say(f"Left out, and not run: `{one_line(command)}` {problem}.")
        return not problem

    def _may_be_offered(self, command: str) -> bool:
        """A saved check is granted the paths that it names, and only a person may agree to that."""
        paths = some([str(path) for path in self._runtime.pool.config.named_by(command).readable])
        if paths and self._dialogue.asks:
            say(f"If you accept `{command}`, agents and checks may read {paths}.")
        elif paths:
            say(f"Left out: `{command}` would let agents and checks read {paths}. If you want it, set it yourself.")
        return not paths or self._dialogue.asks
