"""A stage's prompt: Markdown with front matter, from the project's `.loop-agent/agents/` or else our own."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from nightloop import resources
from nightloop.errors import UserError
from nightloop.system.files import read_text

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)?---[ \t]*\n", re.DOTALL)
_INPUT = "<!-- input -->"


@dataclass(frozen=True)
class Prompt:
    path: Path
    effort: str
    instructions: str  # These are the same in every call, so that the provider can cache them.
    template: jinja2.Template

    def render(self, **values: object) -> str:
        try:
            return self.template.render(values).strip() + "\n"
        except Exception as error:  # A template's expressions can raise anything, and no task is to blame for that.
            raise UserError(f"{self.path}: {error}. It may use: {', '.join(values)}.") from error


def load(name: str, overrides: Path) -> Prompt:
    """An override sets the wording and the effort. It cannot change what the agent may do, or the form of a verdict."""
    path = resources.AGENTS / f"{name}.md"
    own, instructions, template = _parts(path)
    effort = own.get("effort", "")
    if (overrides / path.name).exists():
        path = overrides / path.name
        theirs, instructions, their_template = _parts(path)
        effort, template = theirs.get("effort", effort), their_template or template
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([overrides, resources.AGENTS]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["fenced"] = fenced
    try:
        compiled = environment.from_string(template)
    except jinja2.TemplateSyntaxError as error:
        raise UserError(f"{path}, line {error.lineno} after {_INPUT}: {error.message}. Fix or delete it.") from error
    return Prompt(path, str(effort or ""), instructions.strip() + "\n", compiled)


@cache
def verdict_schema() -> dict[str, Any]:
    return dict(json.loads((resources.AGENTS / "verdict.json").read_bytes()))


def fenced(text: str, label: str) -> str:
    """A fence that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{label}\n{text.strip(chr(10))}\n{fence}"


def _parts(path: Path) -> tuple[dict[str, Any], str, str]:
    text = read_text(path).removeprefix("\ufeff").replace("\r\n", "\n")
    match = _FRONT_MATTER.match(text)
    try:
        settings = dict(YAML(typ="safe").load(match[1] or "") or {}) if match else {}
    except (YAMLError, TypeError, ValueError) as error:
        raise UserError(f"{path}: the front matter is not YAML keys and values ({error}). Fix or delete it.") from error
    instructions, _, template = text[match.end() if match else 0 :].partition(_INPUT)
    return settings, instructions, template
