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


class CheckChoice:
    """`flag` is the project check from the command line. Nothing is saved before `settle`."""

    def __init__(self, project: Project, cli: str, flag: str | None = None, *, use_agent: bool = True) -> None:
        self._project, self._cli, self._flag, self._use_agent = project, cli, flag, use_agent
        self._proposals: _Proposals | None = None
        self._check = ""
        self._shown_variables: list[str] = []

    def preview(self, dialogue: Dialogue) -> list[tuple[str, str]]:
        """Finds and rehearses the checks. Returns rows for the summary."""
        proposals = self._find(dialogue)
        self._shown_variables = withheld_variables.undecided(proposals.runtime)
        result = proposals.rehearsed.get(self._check)
        remark = "" if not result else " (passes)" if result.ok else " (fails here)"
        return [
            ("Project check", proposals.described(self._check) + remark if self._check else "none"),
            *((name, proposals.described(command)) for name, command in proposals.named.items()),
            ("Withhold", ", ".join(self._shown_variables)),
        ]

    def settle(self, dialogue: Dialogue) -> Runtime:
        project, cli = self._project, self._cli
        if dialogue.asks:
            variable_questions.ask(open_setup_runtime(project, cli=cli))
        else:
            variable_questions.withhold(project, self._shown_variables)
        was_previewed = bool(self._proposals)
        proposals, check = self._find(dialogue), self._check
        if was_previewed and dialogue.asks:  # The answers since may have changed what a workspace gets.
            proposals.rehearsed.clear()

        asks = self._flag is None and (bool(check) or proposals.has_code)
        while True:
            answer = dialogue.text("Project check, which every commit must pass", check) if asks else check
            if answer or check or project.settings().check:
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
            if result.ok or not asks or dialogue.confirm("Go on, and fix that before the first run?"):
                break
            check = answer

        if result.ok or result.red:  # Otherwise each further check would only repeat the failed set-up.
            for name, outcome in rehearsal.rehearse_named(runtime).items():
                say(named_checks.explained(name, outcome))
        for name, command in proposals.named.items():
            if command != answer and (accepted := dialogue.text(f"Further check, {name}", command)):
                init_questions.save(project, {name: accepted})
        return open_setup_runtime(project, cli=cli, check=answer)

    def _find(self, dialogue: Dialogue) -> _Proposals:
        if not self._proposals:
            proposals = self._proposals = _Proposals(dialogue, open_setup_runtime(self._project, cli=self._cli))
            settings = proposals.runtime.settings
            self._check = settings.check if self._flag is None else self._flag
            if self._flag is None and proposals.has_code and "LOOP_CHECK" not in settings.sources:
                self._check = proposals.find(use_agent=self._use_agent)
        return self._proposals


class _Proposals:
    """Commands that the owner has not accepted yet. Their rehearsal is granted none of the paths that they name."""

    def __init__(self, dialogue: Dialogue, runtime: Runtime) -> None:
        self.rehearsed: dict[str, rehearsal.Rehearsal] = {}  # By command.
        self.named: dict[str, str] = {}  # The further checks that may be offered, by setting.
        self.has_code = not has_only_plans(runtime.repo, runtime.delivery.destination.tip())
        self.runtime, self._dialogue, self._project = runtime, dialogue, runtime.project

    def find(self, *, use_agent: bool) -> str:
        """Returns the command for the tests, and fills `named`."""
        root, paths = self._project.root, repository.Files(self._project.root).all
        proposed = self._ask_agent() if use_agent else {}
        candidates = check_detection.candidates(root, paths)
        check = self._choose([proposed.pop("LOOP_CHECK", ""), *candidates])
        if not (candidates or (check and not self.rehearsed[check].red)):
            check = self._of_parts(check_detection.parts(root, paths)) or check
        is_set_up = all(result.ok or result.red for result in self.rehearsed.values())
        self._try_named({name: command for name, command in proposed.items() if command != check}, is_set_up=is_set_up)
        return check

    def described(self, command: str) -> str:
        paths = self._paths_named_by(command)
        return command + (f" (lets agents and checks read {paths})" if paths else "")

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

    def _try_named(self, proposed: dict[str, str], *, is_set_up: bool) -> None:
        settings = self._project.settings()
        for name, command in proposed.items():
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
                self.named[name] = command

    def _ask_agent(self) -> dict[str, str]:
        settings = self.runtime.settings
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
        settings = self._project.settings(cli=self.runtime.settings.cli)
        return open_runtime(self._project, settings.with_only_check(name, command), unaccepted=[command])

    def _is_fit(self, command: str, folder: str = "") -> bool:
        step = publishing.step_in(command, self._project.root / folder)
        problem = f"seems to deploy or publish ({step})" if step else command_hazard(command)
        if problem:
            say(f"Left out, and not run: `{one_line(command)}` {problem}.")
        return not problem

    def _may_be_offered(self, command: str) -> bool:
        """A saved check is granted the paths that it names, and only a person may agree to that."""
        paths = self._paths_named_by(command)
        if paths and self._dialogue.asks:
            say(f"If you accept `{command}`, agents and checks may read {paths}.")
        elif paths:
            say(f"Left out: `{command}` would let agents and checks read {paths}. If you want it, set it yourself.")
        return not paths or self._dialogue.asks

    def _paths_named_by(self, command: str) -> str:
        return some([str(path) for path in self.runtime.pool.config.named_by(command).readable])
