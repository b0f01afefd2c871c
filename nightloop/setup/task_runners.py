"""Reads the tasks that a project defines for make, npm, Hatch, tox and nox, as a name and the text of what it runs."""

import re
from pathlib import Path
from typing import Any

from nightloop.providers.installed import config, dig

_MAKE_RULE = re.compile(r"^([\w./ -]+)::?(?!:?=)(.*(?:\n(?:[\t ].*)?$)*)", re.M)
_INI_SECTION = re.compile(r"^\[testenv(?::(.+))?\](.*(?:\n(?!\[).*)*)", re.M)
_INI_COMMANDS = re.compile(r"^commands\w*\s*=(.*(?:\n(?:[\t #].*)?$)*)", re.M)
_FUNCTION = re.compile(r"^def (\w+)(.*(?:\n(?:[\t )].*)?$)*)", re.M)


def text_of(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def make(root: Path) -> dict[str, str]:
    """A rule's text starts with its prerequisites."""
    rules: dict[str, str] = {}
    for targets, text in _MAKE_RULE.findall(text_of(root / "Makefile")):
        for target in targets.split():
            rules[target] = f"{rules.get(target, '')}\n{text}"
    return rules


def npm(root: Path) -> dict[str, str]:
    scripts = _table(config(root / "package.json"), "scripts")
    return {name: "\n".join(str(scripts.get(when + name, "")) for when in ("pre", "", "post")) for name in scripts}


def hatch_environments(root: Path) -> dict[str, Any]:
    in_pyproject = _table(config(root / "pyproject.toml"), "tool", "hatch", "envs")
    return in_pyproject | _table(config(root / "hatch.toml"), "envs")


def hatch(root: Path) -> dict[str, str]:
    environments = hatch_environments(root)
    return {
        prefix + name: str(script)
        for environment in environments
        for name, script in _table(environments, environment, "scripts").items()
        for prefix in ("", f"{environment}:")
    }


def tox(root: Path) -> dict[str, str]:
    """The base environment goes by the name `py`."""
    sections = _INI_SECTION.findall(text_of(root / "tox.ini") or text_of(root / "setup.cfg"))
    if sections:
        return {name or "py": "\n".join(_INI_COMMANDS.findall(text)) for name, text in sections}
    table = config(root / "tox.toml") or _table(config(root / "pyproject.toml"), "tool", "tox")
    environments = {"py": table.get("env_run_base"), **_table(table, "env")}
    return {name: str(dig(environments, name, "commands") or "") for name in environments}


def nox(root: Path) -> dict[str, str]:
    return dict(_FUNCTION.findall(text_of(root / "noxfile.py")))


def _table(value: object, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}
