"""`board.yaml`: what to improve, how it is measured, and the limits. People edit it; Nightloop never rewrites it."""

import posixpath
import re
from dataclasses import dataclass
from typing import NamedTuple

from nightloop.backlog.scope import covers
from nightloop.errors import UserError, command
from nightloop.modes.experiments import board_yaml, command_files
from nightloop.modes.experiments.board_yaml import Entry
from nightloop.modes.experiments.stats import DEFAULT_REPEATS, FEWEST_REPEATS
from nightloop.state.project import FOLDER, Project
from nightloop.system.files import read_text

NAME = f"{FOLDER}/board.yaml"
_WEEK = 7 * 86_400
_MAX_GUARDRAILS = 20
_BETWEEN_PATHS = re.compile(r",(?![^{]*\})|(?<=[/*]) +")  # a comma outside braces, or a space after a folder or glob
_DIRECTIONS = {
    **dict.fromkeys(("lower", "low", "min", "minimize", "minimise", "down", "less", "smaller", "decrease"), "lower"),
    **dict.fromkeys(("higher", "high", "max", "maximize", "maximise", "up", "more", "larger", "increase"), "higher"),
}
_DIRECTIONS |= {f"{word} is better": direction for word, direction in _DIRECTIONS.items()}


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
    listed_files: tuple[str, ...]  # those of them that the board names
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
    top = board_yaml.parse(text, NAME).keys(
        "objective metric conditions windows guardrails files verify non_goals forbidden_shortcuts quota hand_back "
        "allow_write",
        {"goal": "objective", "primary_metric": "metric", "forbidden": "forbidden_shortcuts", "handoff": "hand_back"},
    )
    objective = top["objective"].needed("objective: Make the search faster")
    keys = top["metric"].keys(
        "name command unit read repeats direction min_gain noise files timeout", {"least_gain": "min_gain"}
    )
    metric = _metric(keys)
    guardrails = _guardrails(top["guardrails"], metric)
    files = _paths(top["files"]) or top["files"].fail("is missing. List what may change, as in `files: [src/]`.")
    windows = top["windows"].keys("baseline decision")
    hand_back = _hand_back(top["hand_back"])
    return Board(
        objective=objective,
        metric=metric,
        timeout=keys["timeout"].seconds(600, bare=True),
        measuring_files=_measuring_files(keys["files"], [metric.command, *(it.command for it in guardrails)], files),
        listed_files=_paths(keys["files"]),
        conditions=_conditions(top["conditions"]),
        baseline_window=windows["baseline"].seconds(_WEEK),
        decision_window=windows["decision"].seconds(_WEEK),
        guardrails=guardrails,
        files=files,
        verify=tuple(item.command() for item in top["verify"].items()),
        non_goals=top["non_goals"].texts(),
        forbidden=top["forbidden_shortcuts"].texts(),
        quota=top["quota"].whole(20, 0, 100_000),
        target=hand_back["target"].number(metric.unit) if hand_back["target"] else None,
        dead_ends=hand_back["dead_ends"].whole(5, 1, 100_000),
        hand_back_when=hand_back["when"].text(),
        allow_write=top["allow_write"].switch(),
    )


def _metric(keys: dict[str, Entry]) -> Metric:
    run, timed = keys["command"].command() or keys["command"].needed("command: python3 bench.py"), _timed(keys["read"])
    unit = keys["unit"].text() or "s" * timed
    noise = keys["noise"].number(unit) if keys["noise"] else None
    repeats = keys["repeats"].whole(DEFAULT_REPEATS, 1, 1000)
    gain = _amount(keys["min_gain"], unit) or Amount(0)
    if repeats < FEWEST_REPEATS and noise is None:
        keys["repeats"].fail(
            f"is too few to tell a gain from noise. Make it {FEWEST_REPEATS} or more, "
            "or add `noise:` with one measurement's standard deviation (0 if it never varies)."
        )
    for key, value in (("min_gain", gain.value), ("noise", noise or 0)):
        if value < 0:
            keys[key].fail("is negative. Give its size: `direction` says which way is better.")
    direction = keys["direction"].choice(_DIRECTIONS, "lower or higher, whichever is better")
    return Metric(
        keys["name"].text() or ("time" if timed else "metric"), run, unit, timed, repeats, direction, gain, noise
    )


def _guardrails(entry: Entry, metric: Metric) -> tuple[Guardrail, ...]:
    by_name = entry.has_keys and all(inner.has_keys for inner in entry.pairs().values())
    listed = list(entry.pairs().items()) if by_name else [("", item) for item in entry.items()]
    if len(listed) > _MAX_GUARDRAILS:
        entry.fail(f"has more than {_MAX_GUARDRAILS} entries. Shorten it.")
    found: dict[str, Guardrail] = {}
    for name, item in listed:
        synonyms = {"minimum": "min", "at_least": "min", "maximum": "max", "at_most": "max"}
        keys = item.keys("name command unit read repeats min max", synonyms)
        name, run, timed = name or keys["name"].needed("name: memory"), keys["command"].command(), _timed(keys["read"])
        unit = keys["unit"].text() or "s" * timed
        least, most = _bound(keys["min"], unit), _bound(keys["max"], unit)
        if name.lower() in (known.lower() for known in (metric.name, *found)):
            item.fail(f"uses the name {name} again. Give each metric its own.")
        if not (least or most):
            item.fail("has no bound. Add `max:` or `min:`.")
        if least and most and least.percent == most.percent and least.value > most.value:
            keys["min"].fail("is above max, so nothing could pass. Swap them.")
        if not run and (timed or keys["repeats"]):
            keys["command"].fail("is missing. Only a guardrail with its own command is timed or repeated.")
        repeats = keys["repeats"].whole(1, 1, 1000) if run else metric.repeats
        found[name] = Guardrail(name, run, unit, timed, repeats, least, most)
    return tuple(found.values())


def _timed(entry: Entry) -> bool:
    return bool(entry and entry.choice({"output": False, "time": True}, "output or time"))


def _amount(entry: Entry, unit: str) -> Amount | None:
    percent = entry.text().endswith("%")
    return Amount(entry.number("%" if percent else unit), percent) if entry else None


def _bound(entry: Entry, unit: str) -> Amount | None:
    amount = _amount(entry, unit)
    if amount and amount.percent and entry.text()[0] not in "+-−":
        if unit != "%":
            entry.fail("could mean two things. Write +5% or -5% for a change from the baseline, or a plain number.")
        return Amount(amount.value)
    return amount


def _paths(entry: Entry) -> tuple[str, ...]:
    paths = []
    for item in entry.items():
        for path in filter(None, (word.strip(" `") for line in item.lines() for word in _BETWEEN_PATHS.split(line))):
            path = path.replace("\\", "/")
            if path.startswith(("/", "~")) or ".." in path.split("/"):
                item.fail(f"has {path}, which is outside the project. Count paths from its top folder.")
            paths.append("**" if posixpath.normpath(path) == "." else path.removeprefix("./"))
    return tuple(paths)


def _measuring_files(entry: Entry, commands: list[str], files: tuple[str, ...]) -> tuple[str, ...]:
    """Those listed, and the scripts that the commands run."""
    listed, found = _paths(entry), [path for text in commands for path in command_files.run_by(text)]
    for path in files:
        if covers(listed, path) or (path in found and not listed):
            entry.fail(
                f"and files disagree: {path} does the measuring, so it may not change. "
                "Take it out of files, or list under metric.files the files that really measure."
            )
    return tuple(dict.fromkeys([*listed, *(path for path in found if path not in files)]))


def _conditions(entry: Entry) -> dict[str, str]:
    if entry.has_keys:
        return {name: value.text() for name, value in entry.pairs().items()}
    return dict.fromkeys(entry.texts(), "")


def _hand_back(entry: Entry) -> dict[str, Entry]:
    """A sentence alone stands for `when`."""
    names = "target dead_ends when"
    return entry.keys(names) if entry.has_keys else board_yaml.parse("", NAME).keys(names) | {"when": entry}
