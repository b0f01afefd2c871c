"""What one run of a verify command or the project check showed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nightloop.checks import error_lines
from nightloop.checks.counts import TestCounts
from nightloop.system.text import one_line

_NAMES_AN_ERROR = re.compile(r"^\s*(FAILED|not ok|--- FAIL:|✖|●) \w|(Error|Exception|error) ?(\[\w+\])?: \S")
_SPEAKS_OF_FAILURE = re.compile(r"(?i)(?<![\w./-])(error|fail(ed|ure)|fatal|went wrong|cannot|could not)(?![\w/-])")
_NAMES_A_PLACE = re.compile(r"\w\.\w+:[\[(]?\d")
_SAYS_NO_MORE = re.compile(r"(?i)\b(build fail|Task \S+ failed$|to re-?run|due to .*previous error)|^\W*\w+\W*$")


@dataclass(frozen=True)
class CheckResult:
    command: str
    problem: str  # Such as "exited 1". Empty for a pass.
    output: str
    seconds: float
    advice: str = ""  # How to grant what the sandbox kept from it.
    whole_output: str = ""  # Of a failure. `output` is an excerpt.
    code: int = 0
    counts: TestCounts | None = None  # Read from its whole output.
    had_company: bool = False  # Another check ran beside it.
    is_repeat: bool = False  # It had failed on this tree just before, in company.
    wrote: tuple[str, ...] | None = None  # What its group left behind. Known only for a group's last result on a base.
    left_nothing: bool = False  # Known only for a project check.

    @property
    def finished(self) -> bool:
        """Whether it came to its own end. The shell's codes for a missing program and for signals start at 126."""
        return 0 <= self.code < 126 and not self.problem.startswith("timed out")

    @property
    def reason(self) -> str:
        telling = _most_telling(self.output)
        said = f": {one_line(telling, 160)}" if telling else "."
        return f"`{self.command}` {self.problem}{said} {self.advice}".rstrip()

    def __str__(self) -> str:
        ending = f"[{self.problem or 'passed'}] {self.advice}".rstrip()
        return f"$ {self.command}\n{self.output.rstrip()}\n{ending}\n"


def _most_telling(output: str) -> str:
    """The very last line is often a tally or a link to a manual. Build tools give the cause first, then its effects."""
    lines = output.strip().split("\n")
    if named := [line for line in lines if _NAMES_AN_ERROR.search(line) and not _SAYS_NO_MORE.search(line)]:
        return named[-1]
    read = [line for line in error_lines.read(output) if not _SAYS_NO_MORE.search(line.text)]
    failures = [index for index, line in enumerate(read) if _SPEAKS_OF_FAILURE.search(line.text)]
    if not failures:
        return next((line.text for line in read if _NAMES_A_PLACE.search(line.text)), lines[-1])
    first = next((index for index in failures if _NAMES_A_PLACE.search(read[index].text)), failures[0])
    is_heading = read[first].text.endswith(":")
    return " ".join(line.text for line in read[first : first + 1 + is_heading])


def without_timings(output: str) -> str:
    """So that two runs that failed in the same way have the same output."""
    return re.sub(r"\d+\.\d+|\d+ ?ms", "", output)


def failure(results: Sequence[CheckResult]) -> CheckResult | None:
    return results[-1] if results and results[-1].problem else None
