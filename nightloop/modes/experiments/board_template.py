"""Writes the first board for `experiment init`, with comments that explain its keys."""

import json
import re
from collections.abc import Mapping
from typing import Any

from nightloop.errors import UserError
from nightloop.modes.experiments import board
from nightloop.modes.experiments.board import schema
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
    "name": schema.default("metric", "name"),
    "repeats": schema.default("metric", "repeats"),
    "min_gain": schema.default("metric", "min_gain")["value"],
    "quota": schema.default("quota"),
    "dead_ends": schema.default("hand_back", "dead_ends"),
}


def write(project: Project, given: Mapping[str, Any]) -> str:
    """Writes a board with the values that were given, even if some required ones are missing.

    Returns the first mistake in that board as a message for the user, or an empty string if it is valid.
    """
    text = _fill_template(given)
    with project.lock():
        if project.board_file.exists():
            raise UserError(f"{board.NAME} exists, and is left as it is. Edit it, or delete it to start again.")
        project.write(project.board_file, text)
    try:
        board.parse(text)
    except UserError as error:
        return str(error)
    return ""


def _fill_template(given: Mapping[str, Any]) -> str:
    values = dict(given)
    for name, default in _DEFAULTS.items():
        if values.get(name) is None:
            values[name] = default
    text = _TEMPLATE.format_map({name: _as_yaml(value) for name, value in values.items()})
    return re.sub(r" +\n", "\n", text)  # A key with no value would otherwise end in a space.


def _as_yaml(value: object) -> str:
    """Writes simple text as it is, and anything else as JSON, which is also valid YAML."""
    if value is None:
        return ""
    if isinstance(value, str) and _is_safe_without_quotes(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _is_safe_without_quotes(text: str) -> bool:
    """Without quotes, YAML would drop a space at the end, and would read `null` as no value."""
    has_only_plain_characters = re.fullmatch(r"\w[\w ./%=-]*", text) is not None
    return has_only_plain_characters and not text.endswith(" ") and text.lower() != "null"
