"""`experiment init`: a first board, with every key explained."""

import json
import re
from collections.abc import Mapping
from typing import Any

from nightloop.errors import UserError
from nightloop.modes.experiments import board, board_schema
from nightloop.modes.experiments.stats import DEFAULT_REPEATS
from nightloop.state.project import Project

_TEMPLATE = """\
# The experiment board. Edit it at any time: Nightloop reads it before each route, and never rewrites it.

objective: {objective}

metric:
  name: {name}
  # Prints a number as its last line, or `NAME: number`. A long evaluation may print "not yet".
  command: {command}
  # lower or higher: which is better
  direction: {direction}
  # Measurements of each side. 12 finds a gain of three standard deviations nearly always.
  repeats: {repeats}
  # The least gain worth keeping: a number, or a share such as 2%
  min_gain: {min_gain}
  # What does the measuring, besides the script that the command runs. Agents cannot change these.
  files: {measuring}
  # unit: ms
  # read: time   # take how long the command runs, not what it prints
  # noise: 0     # one measurement's standard deviation, if you know it; allows 1 or 2 repeats
  # timeout: 10m

# What agents may change: paths, folders and globs
files: {files}

# Commands that prove that the code still works
verify: {verify}

# Other numbers that must stay in bounds. +5% or -5% is a change from the baseline.
guardrails:
  # - name: memory
  #   command: python3 memory.py
  #   max: +5%

# Whatever else must be the same for two results to be compared
conditions:
  # dataset: v3

windows:
  baseline: 7d   # how long a baseline counts
  decision: 7d   # how long a change may wait for its result

non_goals:
  # - Tidying up

forbidden_shortcuts:
  # - Caching answers between runs

# Routes that may be tried in all
quota: {quota}

hand_back:
  dead_ends: {dead_ends}   # routes in a row that gain nothing
  target: {target}
  # when: Only a rewrite would help

# Your opt-in: true lets `experiment run` change code and commit it.
allow_write: {allow_write}
"""
_DEFAULTS = {
    "name": board_schema.default("metric", "name"),
    "repeats": DEFAULT_REPEATS,
    "min_gain": board_schema.default("metric", "min_gain")["value"],
    "quota": board_schema.default("quota"),
    "dead_ends": board_schema.default("hand_back", "dead_ends"),
}


def write(project: Project, given: Mapping[str, Any]) -> str:
    """Returns what the board still lacks, if anything."""
    values = {**given, **{name: default for name, default in _DEFAULTS.items() if given.get(name) is None}}
    text = re.sub(r" +\n", "\n", _TEMPLATE.format_map({name: _spelt(value) for name, value in values.items()}))
    with project.lock():
        if project.board_file.exists():
            raise UserError(f"{board.NAME} exists, and is left as it is. Edit it, or delete it to start again.")
        project.write(project.board_file, text)
    try:
        board.parse(text)
    except UserError as error:
        return str(error)
    return ""


def _spelt(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str) and re.fullmatch(r"(?!null$)\w[\w ./%=-]*(?<! )", value, re.IGNORECASE):
        return value
    return json.dumps(value, ensure_ascii=False)
