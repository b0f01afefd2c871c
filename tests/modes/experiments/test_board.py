import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from nightloop.errors import UserError
from nightloop.modes.experiments import board, fingerprints
from nightloop.modes.experiments.board import Amount, Guardrail, Metric, schema

CLEAN = """\
objective: 'Search: make it fast'
metric:
  command: python3 bench.py --all
  direction: lower
  min_gain: 2%
files:
  - '*.py'
  - lib/
guardrails:
  - name: memory
    max: +5%
non_goals:
  - 'Style: any of it'
allow_write: true
"""
SMALLEST = "objective: x\nfiles: src\nmetric:\n  command: ./bench\n  direction: lower\n"
FULL = """\
goal: Make the search faster
primary_metric:
  name: latency
  command: python3 bench.py
  unit: ms
  repeats: 2
  direction: Smaller is better
  least_gain: 2.5%
  noise: 3 ms
  files: data/
  timeout: 90
conditions: {dataset: v3, cache: cold}
windows: {baseline: 36 hours, decision: 2w}
guardrails:
  - {name: memory, unit: MB, at_least: 10 MB, at_most: +5%}
  - {name: recall, unit: '%', minimum: 90%}
  - {name: build, command: make, read: time, repeats: 3, max: 60s}
  - {name: size, command: wc -c < app.js, min: -1%, maximum: 1_500_000}
files: [src/, '*.py']
verify: pytest -q
non_goals: Tidying up
forbidden: [Caching answers]
quota: 0
handoff: {target: 40ms, dead_ends: 2, when: Only a rewrite would help}
allow_write: on
"""


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("'", ""),
        lambda text: (
            text.replace("  command", "\tcommand")
            .replace("  direction: ", "\tdirection:\t")
            .replace("  min_", "\tmin_")
        ),
        lambda text: text.replace("  ", "\xa0\xa0"),
        lambda text: text.replace("min_gain: 2%", "Min Gain: 2 %").replace("lower", "Minimize").replace("true", "Yes"),
        lambda text: text.replace("python3 bench.py --all", "`python3 bench.py --all`  # all of it"),
        lambda text: text.replace("python3 bench.py --all", "“python3 bench.py --all”"),
        lambda text: text.replace("direction: lower", "direction:lower"),
        lambda text: text.replace("  command: ", "  command:"),
        lambda text: text.replace("\n  - '*.py'\n  - lib/", " [*.py, ./lib/]"),
        lambda text: text.replace("\n  - '*.py'\n  - lib/", " *.py, lib/"),
        lambda text: text.replace("- '*.py'\n  - lib/", "./*.py\n  lib/"),
        lambda text: text.replace("bench.py --all", "bench.py\n    --all"),
        lambda text: text.replace("- name: memory", "memory:"),
        lambda text: text.replace("  direction: lower", "  <<: &shared {direction: lower}"),
        lambda text: text.replace("  command", "\tcommand"),
        lambda text: f"```yaml\n{text}```\n",
        lambda text: f"---\n{text}verify:\n  # none yet\n...\n",
    ],
)
def test_a_board_as_people_type_it_reads_like_a_clean_one(edit):
    assert edit(CLEAN) != CLEAN
    assert board.parse(edit(CLEAN)) == board.parse(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("direction", "directon", "line 4: metric.directon means nothing here. Did you mean direction"),
        ("lower", "faster", "line 4: metric.direction is 'faster'. Make it lower or higher"),
        ("min_gain: 2%", "min_gain: 1,500", "line 5: .* a number"),
        ("min_gain: 2%", "repeats: 1", "line 5: .* too few"),
        ("min_gain: 2%", "Direction: higher", "line 5: .* on line 4 too"),
        ("  min_gain", "     min_gain", "line 5: .*indentation"),
        ("allow_write: true", "verify:\n  sh test.sh\n  sh lint.sh", "line 14: verify has lines that YAML joins"),
        ("+5%", "5%", "line 11: .* could mean two things"),
        ("lib/", "../lib", "line 8: .* outside the project"),
        ("lib/", "bench.py", "line 2: .* bench.py does the measuring"),
        ("  command: python3 bench.py --all\n", "", "line 2: metric.command is missing"),
        ("true", "[" * 5000, "line 14: .* nested"),
        ("true", "x" * 40_000, "over the limit"),
        ("  - lib/", "  - &a [*a, *a]", "line 8: .* one piece of text"),
    ],
)
def test_mistakes_are_named_with_their_line(old, new, complaint):
    with pytest.raises(UserError, match=complaint):
        board.parse(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("goal: Make the search faster", "goal: ' '", "line 1: goal is missing. Add it, as in `objective: Make the"),
        ("  direction: Smaller is better\n", "", "line 2: primary_metric.direction is missing. Make it lower or"),
        ("repeats: 2", "repeats: 1001", "line 6: .* is '1001'. Make it a whole number from 1 to 1000"),
        ("2.5%", "-2.5%", "line 8: primary_metric.least_gain is negative"),
        ("3 ms", "-3 ms", "line 9: primary_metric.noise is negative"),
        ("3 ms", "3 s", "line 9: .* is '3 s'. Make it a number"),
        ("timeout: 90", "timeout: 0m", "line 11: .* is '0m'. Make it a length of time"),
        ("36 hours", "36", "line 13: windows.baseline is '36'. Make it a length of time"),
        ("decision: 2w", "zzz: 2w", "line 13: windows.zzz means nothing here. Use baseline, decision"),
        ("guardrails:\n", "guardrails:\n" + "  - {name: a, max: 1}\n" * 17, "line 14: guardrails has more than 20"),
        ("name: memory", "name: Latency", "line 15: guardrails uses the name Latency again"),
        ("name: recall, ", "", "line 16: guardrails.name is missing. Add it, as in `name: memory`"),
        (", minimum: 90%", "", "line 16: guardrails has no bound"),
        ("read: time", "read: clock", "line 17: guardrails.read is 'clock'. Make it output or time"),
        ("command: make, read: time, repeats: 3, max: 60s", "repeats: 1, max: 60", "line 17: .*command is missing"),
        ("min: -1%", "min: 2_000_000", "line 18: guardrails.min is above max"),
        ("[src/, '*.py']", "','", "line 19: files is missing. List what may change"),
        ("allow_write: on", "allow_write: maybe", "line 25: allow_write is 'maybe'. Make it true or false"),
    ],
)
def test_each_rule_names_the_line_the_cause_and_the_fix(old, new, complaint):
    with pytest.raises(UserError, match=complaint):
        board.parse(FULL.replace(old, new))


def test_synonyms_units_and_durations_are_read():
    full = board.parse(FULL)
    assert full.metric == Metric("latency", "python3 bench.py", "ms", False, 2, "lower", Amount(2.5, True), 3)
    assert full.guardrails[1:3] == (
        Guardrail("recall", "", "%", False, 2, Amount(90), None),
        Guardrail("build", "make", "s", True, 3, None, Amount(60)),
    )
    assert (full.timeout, full.baseline_window, full.decision_window) == (90, 36 * 3600, 14 * 86_400)
    assert (full.quota, full.target, full.dead_ends, full.forbidden) == (0, 40, 2, ("Caching answers",))


def test_a_timed_metric_is_in_seconds_wherever_read_stands():
    timed = board.parse(f"hand_back: {{target: 2s}}\n{SMALLEST}  noise: 0.5 s\n  read: time\n")
    assert (timed.metric.name, timed.metric.unit, timed.metric.noise, timed.target) == ("time", "s", 0.5, 2)


def test_hand_back_may_be_a_sentence_alone():
    parsed = board.parse(f"{SMALLEST}hand_back: Only a rewrite would help")
    assert (parsed.hand_back_when, parsed.dead_ends) == ("Only a rewrite would help", 5)


def test_aliases_do_not_multiply():
    levels = "".join(f"  - &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 30))
    with pytest.raises(UserError, match="line 6: shared means nothing here"):
        board.parse(f"{SMALLEST}shared:\n  - &a0 x\n{levels}")


def test_the_schema_is_a_valid_json_schema():
    as_written = json.loads(Path(schema.__file__).with_name("schema.json").read_bytes())
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    assert [error.message for error in meta.iter_errors(as_written)] == []


def test_jsonschema_is_imported_only_when_a_board_is_parsed():
    script = "import sys, nightloop.modes.experiments.board; print('jsonschema' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    ("command", "protected"),
    [
        ("N=3 uv run python -O perf/bench.py src/a.py", {"perf/bench.py"}),
        ("make && ./tools/size | tail -1", {"Makefile", "tools/size"}),
        ("cd perf && python3 bench.py", {"perf/bench.py", "bench.py"}),
        ("timeout -k 5 60s ./bench.sh 2>&1 data/in", {"bench.sh"}),
        ("hyperfine -w 3 'node perf/a.js' | sh -c 'cat; ./last'", {"perf/a.js", "last"}),
        ("uv run bench.py && pytest -q perf/ t.py::test_a", {"bench.py", "perf", "t.py"}),
        ('echo "cost $(. ./cost.sh)"', {"cost.sh"}),
        ("wc -c < src/bundle.js", set()),
    ],
)
def test_the_scripts_that_a_command_runs_are_protected(command, protected):
    assert set(board.parse(CLEAN.replace("python3 bench.py --all", command)).measuring_files) == protected


@pytest.mark.parametrize(
    ("text", "digest"),
    [(FULL, "5b386525e94e"), (SMALLEST, "e1ece4ead817"), (f"{SMALLEST}  min_gain: 0\n", "9cbee301518c")],
    ids=["every key", "defaults", "a typed zero"],
)
def test_the_digest_of_the_rules_never_changes(text, digest):
    """Users have it stored with their routes, and a route whose digest differs is stale."""
    assert fingerprints.rules(board.parse(text)) == digest


def test_a_negated_command_stays_negated():
    assert board.parse(f"{CLEAN}verify: ! grep -q 'TODO' app.py").verify == ("! grep -q 'TODO' app.py",)


def test_each_line_of_a_command_must_succeed(lab):
    lab.board(verify="|\n  test ! -e broken.txt\n  true")
    lab.edits("echo 80 > cost.txt; touch broken.txt")
    lab.run()
    assert lab.results() == ["rejected"]


def test_init_writes_a_board_once(project):
    flags = ("--objective", 'Faster: "search" #1', "--command", "echo 1", "--direction", "lower", "--files", "*.py")
    project.cli("experiment", "init", *flags)
    written = project.read(".loop-agent/board.yaml")
    assert (board.parse(written).objective, board.parse(written).allow_write) == (flags[1], False)
    assert "left as it is" in project.cli("experiment", "init", code=1).stderr
    assert project.read(".loop-agent/board.yaml") == written


def test_the_values_that_init_spells_out_are_the_defaults(project):
    flags = ("--objective", "x", "--command", "./bench", "--direction", "lower", "--files", "src")
    project.cli("experiment", "init", *flags)
    assert board.parse(project.read(".loop-agent/board.yaml")) == board.parse(SMALLEST)
