"""Takes an experiment's samples. The sides take turns in one workspace, which is reset before each sample."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from nightloop.checks.runner import CheckRunner
from nightloop.model import steps
from nightloop.model.events import EventName
from nightloop.model.route import Samples, SamplesTaken
from nightloop.modes.experiments import metric_output
from nightloop.modes.experiments.board import Board, Guardrail, Metric
from nightloop.modes.experiments.evaluation import sides_of
from nightloop.state.event_log import EventLog
from nightloop.state.project import user_folder
from nightloop.system import files, process
from nightloop.system.sandbox import SandboxResult
from nightloop.system.text import one_line, quoted_output
from nightloop.system.workspace import Workspace

EXIT_NOT_YET = 75


class MeasurementFailed(Exception):
    def __init__(self, side: str, reason: str, output: str) -> None:
        super().__init__(reason)
        self.side, self.output = side, output


class _Sample(NamedTuple):
    """One run of one command, on one side."""

    measured: Metric | Guardrail
    side: str
    repeat: int
    id: str


@contextmanager
def quiet_machine(checks: CheckRunner) -> Iterator[None]:
    """Keeps out this project's other commands, and the measurements of the user's other projects."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(files.locked(user_folder() / "measuring.lock", wait=False))
                break
            except BlockingIOError:
                process.sleep(0.2)  # A blocking wait would not notice Ctrl-C.
        stack.enter_context(checks.turns.take(alone=True))
        yield


@dataclass
class Measurement:
    checks: CheckRunner
    events: EventLog
    workspace: Workspace
    board: Board
    name: str  # It stays the same when a later run asks for the samples again.
    fingerprint: str
    commits: dict[str, str]  # By side.
    taken: SamplesTaken
    attempt_id: int = 0

    def take(self, save: Callable[[], None] = lambda: None) -> bool:
        """Fills `taken`, and calls `save` after each whole round. Returns False if any answer was "not yet"."""
        is_complete = True
        with quiet_machine(self.checks):
            for samples in self._rounds():
                values = {sample.id: self._values(sample) for sample in samples if sample.id not in self.taken}
                answered = {sample_id: found for sample_id, found in values.items() if found}
                is_complete = is_complete and len(answered) == len(values)
                if answered:  # Only after the round, so that no crash leaves a sample without its partner.
                    self.taken |= answered
                    save()
        return is_complete

    def samples(self) -> Samples:
        found: Samples = {side: {} for side in self.commits}
        for samples in self._rounds():
            for sample in samples:
                for name, value in self.taken.get(sample.id, {}).items():
                    found[sample.side].setdefault(name, []).append(value)
        return found

    def _rounds(self) -> Iterator[list[_Sample]]:
        """Each round swaps the order, so that neither side gains from a machine that warms up or slows down."""
        commands: list[Metric | Guardrail] = [self.board.metric, *(it for it in self.board.guardrails if it.command)]
        for number, measured in enumerate(commands):
            sides = list(self.commits)
            if isinstance(measured, Guardrail) and len(sides) > 1:
                sides = list(sides_of(measured))
            for repeat in range(1, measured.repeats + 1):
                in_order = sides if repeat % 2 else reversed(sides)
                yield [_Sample(measured, side, repeat, f"{side}-{number}-{repeat}") for side in in_order]

    def _values(self, sample: _Sample) -> dict[str, float] | None:
        """None if the command answers "not yet"."""
        measured = sample.measured
        doing = f"{measured.name}, {sample.side}, {sample.repeat} of {measured.repeats}"
        self.events.show(EventName.ACTIVITY, loop=self.attempt_id, stage=steps.MEASURE.stage, text=doing)
        result = self._run(sample)
        if result.ending == "exit" and result.code == EXIT_NOT_YET:
            return None
        if result.ok and metric_output.not_yet(result.stdout):
            return None
        try:
            return self._read(measured, result)
        except metric_output.Unreadable as error:
            reason = f"On the {sample.side}, `{one_line(measured.command, 120)}` {error}. {result.advice}".rstrip()
            output = quoted_output(result.stdout + result.stderr)
            raise MeasurementFailed(sample.side, reason.replace(f"{self.workspace.seen_root}/", ""), output) from error

    def _read(self, measured: Metric | Guardrail, result: process.Result) -> dict[str, float]:
        if result.ending == "timeout":
            raise metric_output.Unreadable(f"timed out after {self.board.timeout:g} s (metric.timeout)")
        if not result.ok:
            last_line = (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2]
            raise metric_output.Unreadable(f"exited {result.code} {one_line(last_line, 160)}".strip())
        value = result.seconds if measured.timed else metric_output.value(result.stdout, measured.name, measured.unit)
        values = {measured.name: value}
        if isinstance(measured, Metric):  # A guardrail with no command of its own is read from the metric's output.
            for guardrail in self.board.guardrails:
                if not guardrail.command:
                    values[guardrail.name] = metric_output.value(
                        result.stdout, guardrail.name, guardrail.unit, by_name_only=True
                    )
        return values

    def _run(self, sample: _Sample) -> SandboxResult:
        workspace, commit = self.workspace, self.commits[sample.side]
        workspace.prepare(commit)
        env = {
            "LOOP_EVAL_ID": f"{self.name}-{sample.id}",
            "LOOP_REPEAT": str(sample.repeat),
            "LOOP_COMMIT": commit,
            "LOOP_FINGERPRINT": self.fingerprint,
        }
        # Not `workspace.shell`, which merges the streams, so that a warning could stand where the value should be.
        return workspace.config.sandbox.run(
            # Without pipefail, a failed build that is piped to `wc -c` would measure as a size of 0.
            ["bash", "-o", "pipefail", "-c", sample.measured.command],
            workspace.policy() | workspace.config.named_by(sample.measured.command),
            cwd=workspace.seen_cwd,
            env=workspace.environment(workspace.config.env) | env,
            timeout=self.board.timeout,
        )
