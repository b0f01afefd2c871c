"""Takes the samples: the sides in turns, in one workspace that is reset before each, with nothing of ours beside."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from nightloop.modes.experiments import metric_output
from nightloop.modes.experiments.board import Board, Guardrail, Metric
from nightloop.modes.experiments.evaluation import Samples, sides_of
from nightloop.run.runtime import Night
from nightloop.state.project import user_folder
from nightloop.system import files, process
from nightloop.system.sandbox import Policy
from nightloop.system.text import one_line, quoted_output
from nightloop.system.workspace import Workspace

EXIT_NOT_YET = 75
Taken = dict[str, dict[str, float]]  # "side-probe-repeat" -> the values that one run of a command gave


class Failed(Exception):
    def __init__(self, side: str, reason: str, output: str) -> None:
        super().__init__(reason)
        self.side, self.output = side, output


@contextmanager
def quiet(night: Night) -> Iterator[None]:
    """Keeps out this project's other commands, and the measurements of the user's other projects."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(files.locked(user_folder() / "measuring.lock", wait=False))
                break
            except BlockingIOError:
                process.sleep(0.2)  # a blocking wait would not notice Ctrl-C
        stack.enter_context(night.verifier.turn())
        yield


@dataclass
class Measurement:
    night: Night
    workspace: Workspace
    board: Board
    name: str  # stays the same when a later run asks again
    fingerprint: str
    commits: dict[str, str]  # by side
    taken: Taken
    loop: int = 0  # the attempt, if any

    def take(self, save: Callable[[], None] = lambda: None) -> bool:
        """Fills `taken`, calling `save` after each whole round. False if some answers were "not yet"."""
        complete = True
        with quiet(self.night):
            for probe, slots in self._rounds():
                round_: Taken = {}
                for side, slot, repeat in slots:
                    if slot not in self.taken:
                        values = self._sample(probe, side, slot, repeat)
                        complete &= values is not None
                        round_ |= {slot: values} if values else {}
                if round_:  # only now, so that no crash leaves a sample without its partner
                    self.taken |= round_
                    save()
        return complete

    def samples(self) -> Samples:
        found: Samples = {side: {} for side in self.commits}
        for _, slots in self._rounds():
            for side, slot, _ in slots:
                for name, value in self.taken.get(slot, {}).items():
                    found[side].setdefault(name, []).append(value)
        return found

    def _rounds(self) -> Iterator[tuple[Metric | Guardrail, list[tuple[str, str, int]]]]:
        """Each round swaps the order, so that neither side gains from a machine that warms up or slows down."""
        probes: list[Metric | Guardrail] = [self.board.metric, *(it for it in self.board.guardrails if it.command)]
        for number, probe in enumerate(probes):
            sides = list(self.commits if isinstance(probe, Metric) or len(self.commits) == 1 else sides_of(probe))
            for repeat in range(1, probe.repeats + 1):
                yield probe, [(side, f"{side}-{number}-{repeat}", repeat) for side in sides[:: 1 if repeat % 2 else -1]]

    def _sample(self, probe: Metric | Guardrail, side: str, slot: str, repeat: int) -> dict[str, float] | None:
        self.night.events.show(
            "activity", loop=self.loop, stage="measure", text=f"{probe.name}, {side}, {repeat} of {probe.repeats}"
        )
        result = self._run(probe.command, self.commits[side], slot, repeat)
        if result.ending == "exit" and (
            result.code == EXIT_NOT_YET or (result.ok and metric_output.not_yet(result.stdout))
        ):
            return None
        try:
            if not result.ok:
                late = f"timed out after {self.board.timeout:g} s (metric.timeout)"
                last = one_line((result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2], 160)
                raise metric_output.Unreadable(
                    late if result.ending == "timeout" else f"exited {result.code} {last}".strip()
                )
            values = {
                probe.name: result.seconds
                if probe.timed
                else metric_output.value(result.stdout, probe.name, probe.unit)
            }
            for rider in self.board.guardrails if probe is self.board.metric else ():
                if not rider.command:
                    values[rider.name] = metric_output.value(result.stdout, rider.name, rider.unit, by_name_only=True)
            return values
        except metric_output.Unreadable as error:
            reason = f"On the {side}, `{one_line(probe.command, 120)}` {error}.".replace(f"{self.workspace.root}/", "")
            raise Failed(side, reason, quoted_output(result.stdout + result.stderr)) from error

    def _run(self, command: str, commit: str, slot: str, repeat: int) -> process.Result:
        workspace = self.workspace
        workspace.prepare(commit)
        workspace.writes += 1
        env = {
            "LOOP_EVAL_ID": f"{self.name}-{slot}",
            "LOOP_REPEAT": str(repeat),
            "LOOP_COMMIT": commit,
            "LOOP_FINGERPRINT": self.fingerprint,
        }
        # Not `workspace.shell`, whose merged streams would put a warning where the value should be.
        return self.night.sandbox.run(
            ["bash", "-o", "pipefail", "-c", command],  # a failed build piped to `wc -c` would be a size of 0
            Policy(writable=(workspace.root,), readable=workspace.readable),
            cwd=workspace.cwd,
            env=workspace.environment(workspace.site.env) | env,
            timeout=self.board.timeout,
        )
