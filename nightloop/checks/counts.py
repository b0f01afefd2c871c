"""How many tests a command ran and skipped, by the test runner's own report.

Runners word their tallies differently, but each is a line of numbers with labels and little else. So this knows the
labels, and no runner. Output with no tally is counted by its lines for single tests.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_LABELS = {
    "passed": "passed|passing|pass|xpassed|succeeded|flaky",
    "failed": "failed|failing|fail|failures?",
    "skipped": "skipped|skips?|pending specs?|pendings?|ignored|todo|xfailed|deselected|omissions?|excluded|disabled"
    "|incomplete|filtered out|expected failures",
    "total": "total|tests run|tests? completed|tests?|examples?|runs|specs?|doctests?|propert(?:y|ies)",
    "other": "errors?|warnings?|assertions?|suites|cancelled|measured|notifications?|files|reruns?|subtests passed"
    "|deprecations|risky|flakes|snapshots?",
}
_LABEL = "|".join(f"(?P<{kind}>{words})" for kind, words in _LABELS.items())
_NUMBER_FIRST = re.compile(rf"\b(?P<number>\d+) (?:{_LABEL})\b", re.I)
_LABEL_FIRST = re.compile(rf"\b(?:{_LABEL})(?:[:=] *| +)(?P<number>\d+)\b", re.I)
# What stands before a tally: a log level, a package's name in a monorepo, and the runner's own opening words.
_BEFORE = re.compile(
    r"^(?:\[[A-Z]+\] |\S+:\S+: |\S+ test\S*: )?[\s=#ℹ>]*"
    r"(?:test result: \w+\.|Tests:? +(?=\d+ [a-z])|Ran|OK|ok \||FAILED(?: \|)?|(?:Passed|Failed)! +-|Summary \[.*?\])?"
)
_AFTER = re.compile(r"(?:;? finished)? in \d[\d.]* ?m?s.*|\(\d[\d.]* ?\w*\)|, Duration: .*|, +\d+ wallclock.*")
_CTEST = re.compile(r"(?m)^\d+% tests passed(?:, \d+ tests failed)? out of (\d+)$")
_CTEST_SKIP = re.compile(r"(?m)^\s+\d+ - .* \((Skipped|Disabled)\)$")
_PROVE_SKIP = re.compile(r"(?m)^\S+ \.+ skipped: ")
_FAILED_SUBTEST = re.compile(r"(?m)^SUBFAILED")  # pytest counts a subtest only when it fails.
_NOTHING_RAN = re.compile(
    r"(?mi)^[=\s]*(?:\[\w+\] )?(?:no tests ran|No tests? (?:files |were )?found|No tests to run)"
    r"|\[no test(s to run| files)\]"
)
# Each pair finds the tests that ran, and those that were skipped. The last has only Go's packages to go by.
_SINGLE_TESTS = (
    (r"^ *(?:not )?ok \d+\b(?!.*# (?i:skip|todo))", r"^ *(?:not )?ok \d+\b.*# (?i:skip|todo)"),
    (r"^ *--- (?:PASS|FAIL): ", r"^ *--- SKIP: "),
    (r"^\S.* > .* (?:PASSED|FAILED)$", r"^\S.* > .* SKIPPED$"),
    (r"^\[ +(?:OK|FAILED) +\] \S+ \(\d+ ms\)", r"^\[ +SKIPPED +\] \S+ \(\d+ ms\)"),
)
_PYTEST_PROGRESS = re.compile(r"(?m)^(?:\S+\.py )?([.sxXFE]+) +\[ *\d+%\]$")
_GO_PACKAGE = re.compile(r"(?m)^(?:ok  |FAIL)\t\S+\t(?!.*\[no tests to run\])")
_NOT_RUN_AGAIN = re.compile(r"(?m)^> Task \S*[tT]est (?:UP-TO-DATE|FROM-CACHE)$")


class TestCounts(NamedTuple):
    ran: int
    skipped: int = 0
    unit: str = "tests"  # Counts compare only where this is the same.


def added(first: TestCounts | None, second: TestCounts | None) -> TestCounts | None:
    """What one output that held both would give."""
    if first and second and first.unit == second.unit:
        return TestCounts(first.ran + second.ran, first.skipped + second.skipped, first.unit)
    return second if second and (not first or second.unit == "tests") else first


def read(output: str) -> TestCounts | None:
    """None if the output does not say."""
    if _NOT_RUN_AGAIN.search(output):
        return TestCounts(1, unit="remembered results")
    if reports := [*_tallies(output), *_ctest(output)]:
        skipped = sum(report.skipped for report in reports) + len(_PROVE_SKIP.findall(output))
        return TestCounts(sum(report.ran for report in reports) - len(_FAILED_SUBTEST.findall(output)), skipped)
    for patterns in _SINGLE_TESTS:
        ran, skipped = (len(re.findall(pattern, output, re.M)) for pattern in patterns)
        if ran or skipped:
            return TestCounts(ran, skipped)
    if marks := "".join(_PYTEST_PROGRESS.findall(output)):
        skipped = marks.count("s") + marks.count("x")
        return TestCounts(len(marks) - skipped, skipped)
    if packages := len(_GO_PACKAGE.findall(output)):
        return TestCounts(packages, unit="packages of tests")
    return TestCounts(0) if _NOTHING_RAN.search(output) else None


def _tallies(output: str) -> Iterator[TestCounts]:
    """Lines that follow each other are one report, until a kind of number that it has comes again."""
    report: Counter[str] = Counter()
    for line in [*filter(str.strip, output.split("\n")), ""]:
        numbers = _numbers_in(line)
        if not numbers or numbers.keys() & report.keys() & {"total", "passed"}:
            if "passed" in report:
                yield TestCounts(report["passed"] + report["failed"], report["skipped"])
            elif "total" in report:
                yield TestCounts(max(report["total"] - report["skipped"], 0), report["skipped"])
            elif report["skipped"] or report["failed"]:
                yield TestCounts(report["failed"], report["skipped"])
            report = Counter()
        report.update(numbers)


def _numbers_in(line: str) -> dict[str, int]:
    """By kind. Empty unless the line is a tally."""
    if len(line) > 300 or not re.search(r"\d", line):
        return {}
    line = _AFTER.sub("", _BEFORE.sub("", line))
    for pattern in (_NUMBER_FIRST, _LABEL_FIRST):
        if not re.search(r"\w", pattern.sub("", line)):
            numbers: dict[str, int] = {}
            for found in pattern.finditer(line):
                kind = next(kind for kind in _LABELS if found[kind])
                numbers[kind] = numbers.get(kind, 0) + int(found["number"])
            return numbers
    return {}


def _ctest(output: str) -> Iterator[TestCounts]:
    """Its total holds the skipped tests, and not the disabled ones."""
    if totals := _CTEST.findall(output):
        left_out = _CTEST_SKIP.findall(output)
        yield TestCounts(sum(map(int, totals)) - left_out.count("Skipped"), len(left_out))
