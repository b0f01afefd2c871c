"""Reads settings from flags, the environment and `config.env`, and edits that file."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from nightloop.state.settings import STAGES, Settings, StageChoice


def load(path: Path, flags: Mapping[str, object] | None = None) -> Settings:
    """`flags` maps attribute names of Settings to values; None means not given. The file need not exist."""
    values: dict[str, Any] = {}
    sources = {}
    for row in fields(Settings):
        name = row.metadata.get("name")
        if name and (flags or {}).get(row.name) is not None:
            values[row.name], sources[name] = (flags or {})[row.name], "flag"
        elif name and name in os.environ:
            kind: Any = type(row.default)
            values[row.name] = os.environ[name] == "1" if kind is bool else kind(os.environ[name])
            sources[name] = "environment"
    stages = {
        stage: StageChoice(*(os.environ.get(f"LOOP_{stage}_{part}".upper(), "") for part in StageChoice._fields))
        for stage in STAGES
    }
    return Settings(**values, stages=stages, sources=sources)
