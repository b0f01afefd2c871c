"""The texts that the TUI's agent is given. They are in agents/, and a project cannot override them."""

import os
import shlex
from string import Template

from nightloop import resources


def text(name: str, **values: str) -> str:
    template = Template((resources.AGENTS / f"visible_{name}.md").read_text("utf-8"))
    return template.substitute(values, nightloop=program()).strip()


def program() -> str:
    """Nightloop as an agent can run it from any folder. A standing approval matches only one spelling."""
    typed = os.environ.get("NIGHTLOOP_COMMAND", "nightloop")
    return shlex.quote(os.path.abspath(typed) if os.sep in typed else typed)


def agent_command(words: str) -> str:
    return f"{program()} {words}"
