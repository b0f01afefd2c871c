"""Puts a critic's refusal to the test, by running the script that it gave to show the defect."""

from collections.abc import Callable
from typing import NamedTuple

from nightloop.checks.result import CheckResult
from nightloop.model.outcome import Outcome, Verdict

_LONGEST_PROBE = 20_000
_CHANCES = 2

RunProbe = Callable[[str], CheckResult]


class Judgment(NamedTuple):
    verdict: Verdict  # It has a probe only if that failed.
    output: str = ""  # Of that probe.


def judge(ask: Callable[[dict[str, str]], Verdict], run: RunProbe, verdicts: list[Verdict]) -> Judgment:
    """A refusal whose probe does not fail is put back to the critic once. The second verdict stands.

    `ask` gets the refusal that is put back, if any. `verdicts` holds those that are paid for, and gains each new one.
    """
    unproven: dict[str, str] = {}
    for chance in range(_CHANCES):
        if chance == len(verdicts):
            verdicts.append(ask(unproven))
        verdict = verdicts[chance]
        if verdict.outcome is not Outcome.FAIL or not verdict.probe.strip():
            verdict.probe = ""
            return Judgment(verdict)
        if not _can_run(verdict.probe):
            said = f"It was not run. A probe is plain text of at most {_LONGEST_PROBE:,} characters."
        elif (result := run(verdict.probe)).problem:
            return Judgment(verdict, f"{result.output.rstrip()}\n[{result.problem}]".lstrip())
        else:
            said = str(result)
        unproven = {"reason": verdict.reason, "result": said}
    reason = f"{verdict.reason}\nThe critic's probe did not show this."
    return Judgment(Verdict(Outcome.FAIL, reason, unchecked=verdict.unchecked))


def _can_run(script: str) -> bool:
    """It becomes one argument of a process."""
    return len(script) <= _LONGEST_PROBE and not any(it == "\0" or "\ud800" <= it <= "\udfff" for it in script)
