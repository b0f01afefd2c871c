"""`board.yaml`: what to improve, how it is measured, and the limits. People edit it; Nightloop never rewrites it.

`schema.json` states the keys and what each may hold. A board is read in four steps:

1. `yaml_values` parses the text into entries that know their lines.
2. `normalise` turns the entries into plain data, and fills in the defaults.
3. `validation` checks that data against the schema.
4. This module checks the rules that involve several keys, and builds the `Board`.

Users have stored hashes of the repr of `Amount`, `Metric` and `Guardrail` (see `fingerprints.rules`). A change to
their names, their fields or the types of their values, even from 0 to 0.0, makes the routes in progress stale.
"""

from dataclasses import dataclass
from typing import NamedTuple

from nightloop.backlog.scope import covers
from nightloop.errors import UserError, command
from nightloop.modes.experiments import measuring_files
from nightloop.modes.experiments.board import yaml_values
from nightloop.modes.experiments.board.normalise import BoardSection, normalise
from nightloop.modes.experiments.board.validation import validate
from nightloop.modes.experiments.stats import FEWEST_REPEATS
from nightloop.state.project import FOLDER, Project
from nightloop.system.files import read_text

NAME = f"{FOLDER}/board.yaml"


class Amount(NamedTuple):
    value: float
    percent: bool = False

    def of(self, whole: float) -> float:
        return abs(whole) * self.value / 100 if self.percent else self.value


@dataclass(frozen=True)
class Metric:
    name: str
    command: str
    unit: str
    timed: bool  # the value is how long the command takes
    repeats: int
    direction: str
    min_gain: Amount
    noise: float | None  # one measurement's standard deviation, where the user knows it


@dataclass(frozen=True)
class Guardrail:
    name: str
    command: str  # empty when the metric's command prints this value too
    unit: str
    timed: bool
    repeats: int
    least: Amount | None  # a percentage is a change from the baseline
    most: Amount | None


@dataclass(frozen=True)
class Board:
    objective: str
    metric: Metric
    timeout: float
    measuring_files: tuple[str, ...]
    listed_files: tuple[str, ...]  # the measuring files that the board names under metric.files
    conditions: dict[str, str]
    baseline_window: float  # seconds for which a baseline counts
    decision_window: float  # seconds for which a candidate may wait for its result
    guardrails: tuple[Guardrail, ...]
    files: tuple[str, ...]
    verify: tuple[str, ...]
    non_goals: tuple[str, ...]
    forbidden: tuple[str, ...]
    quota: int
    target: float | None
    dead_ends: int
    hand_back_when: str
    allow_write: bool


def load(project: Project) -> Board:
    if not project.board_file.exists():
        raise UserError(f"There is no {NAME} in {project.root.name}. Make one with `{command('experiment init')}`.")
    return parse(read_text(project.board_file))


def parse(text: str) -> Board:
    board = normalise(yaml_values.parse(text, NAME))
    validate(board)
    metric = _metric(board["metric"])
    guardrails = _guardrails(board["guardrails"], metric)
    commands = [metric.command, *(guardrail.command for guardrail in guardrails)]
    return Board(
        objective=board["objective"],
        metric=metric,
        timeout=board["metric"]["timeout"],
        measuring_files=_measuring_files(board, commands),
        listed_files=tuple(board["metric"]["files"]),
        conditions=board["conditions"],
        baseline_window=board["windows"]["baseline"],
        decision_window=board["windows"]["decision"],
        guardrails=guardrails,
        files=tuple(board["files"]),
        verify=tuple(board["verify"]),
        non_goals=tuple(board["non_goals"]),
        forbidden=tuple(board["forbidden_shortcuts"]),
        quota=board["quota"],
        target=board["hand_back"].get("target"),
        dead_ends=board["hand_back"]["dead_ends"],
        hand_back_when=board["hand_back"]["when"],
        allow_write=board["allow_write"],
    )


def _metric(section: BoardSection) -> Metric:
    if section["repeats"] < FEWEST_REPEATS and "noise" not in section:
        section.entries["repeats"].fail(
            f"is too few to tell a gain from noise. Make it {FEWEST_REPEATS} or more, "
            "or add `noise:` with one measurement's standard deviation (0 if it never varies)."
        )
    return Metric(
        name=section["name"],
        command=section["command"],
        unit=section["unit"],
        timed=section["read"] == "time",
        repeats=section["repeats"],
        direction=section["direction"],
        min_gain=Amount(**section["min_gain"]),
        noise=section.get("noise"),
    )


def _guardrails(sections: list[BoardSection], metric: Metric) -> tuple[Guardrail, ...]:
    names = {metric.name.lower()}
    for section in sections:
        if section["name"].lower() in names:
            section.entry.fail(f"uses the name {section['name']} again. Give each metric its own.")
        names.add(section["name"].lower())
    return tuple(_guardrail(section, metric) for section in sections)


def _guardrail(section: BoardSection, metric: Metric) -> Guardrail:
    least, most = _bound(section, "min"), _bound(section, "max")
    if least is None and most is None:
        section.entry.fail("has no bound. Add `max:` or `min:`.")
    if least and most and least.percent == most.percent and least.value > most.value:
        section.entries["min"].fail("is above max, so nothing could pass. Swap them.")
    timed = section["read"] == "time"
    if not section["command"] and (timed or section.entries["repeats"].is_given):
        section.entries["command"].fail("is missing. Only a guardrail with its own command is timed or repeated.")
    return Guardrail(
        name=section["name"],
        command=section["command"],
        unit=section["unit"],
        timed=timed,
        repeats=section["repeats"] if section["command"] else metric.repeats,
        least=least,
        most=most,
    )


def _bound(guardrail: BoardSection, key: str) -> Amount | None:
    """`+5%` is a change from the baseline. `5%` has no sign, and is a plain 5 if the guardrail's unit is `%`."""
    if key not in guardrail:
        return None
    amount, entry = Amount(**guardrail[key]), guardrail.entries[key]
    has_sign = entry.text().startswith(("+", "-", "\N{MINUS SIGN}"))
    if has_sign or not amount.percent:
        return amount
    if guardrail["unit"] != "%":
        entry.fail("could mean two things. Write +5% or -5% for a change from the baseline, or a plain number.")
    return Amount(amount.value)


def _measuring_files(board: BoardSection, commands: list[str]) -> tuple[str, ...]:
    """Returns the files that agents may not change: those under metric.files, and the scripts that `commands` run."""
    listed, changeable = board["metric"]["files"], board["files"]
    scripts = [path for text in commands for path in measuring_files.run_by(text)]
    for path in changeable:
        # The scripts are only a guess. A board that lists its measuring files may let one of the scripts change.
        if covers(listed, path) or (path in scripts and not listed):
            board["metric"].entries["files"].fail(
                f"and files disagree: {path} does the measuring, so it may not change. "
                "Take it out of files, or list under metric.files the files that really measure."
            )
    protected_scripts = [path for path in scripts if path not in changeable]
    return tuple(dict.fromkeys([*listed, *protected_scripts]))
