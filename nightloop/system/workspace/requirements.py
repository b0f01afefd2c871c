"""What the manifests in one folder of a Python project ask for, for running its tests."""

import re
from collections.abc import Callable
from typing import Any

from nightloop.system.workspace.interpreter import canonical

_FOR_TESTS = ("dev", "test", "tests", "testing")
_LISTS = ["requirements.txt", "requirements/base.txt"] + [
    form.format(word)
    for word in _FOR_TESTS
    for form in ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
]
_GENERATES = re.compile(r"version[_-]file\b|write_to\b|ext[_-]modules|maturin")
_UNCONDITIONAL = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:[\[<>=!~@(#][^;]*)?$")


class PythonProject:
    def __init__(self, read: Callable[[str], str], pyproject: dict[str, Any]) -> None:
        """`read` gives a file's text, or nothing if there is no such file."""
        project, groups = table(pyproject, "project"), table(pyproject, "dependency-groups")
        optional = table(project, "optional-dependencies")
        self.extras = [name for name in _FOR_TESTS if name in optional]
        self._own = _strings(project, "dependencies") + [x for name in self.extras for x in _strings(optional, name)]
        self._tools = [line for name in _FOR_TESTS for line in _strings(groups, name)]
        self._lists = {name: lines for name in _LISTS if (lines := _lines(read(name)))}
        legacy = read("setup.py") + read("setup.cfg")
        self.generates = bool(_GENERATES.search(legacy + read("pyproject.toml")))  # files that the package imports
        self._unlisted = (  # dependencies that only a build tool can name
            "install_requires" in legacy
            or "dependencies" in _strings(project, "dynamic")
            or "poetry" in table(pyproject, "tool")
        )
        self._installable = self._unlisted or self.generates or "build-system" in pyproject
        self._pipenv = bool(read("Pipfile.lock"))

    def needs_install(self) -> bool:
        return bool(self._own or self._tools or self._lists or self._unlisted or self.generates or self._pipenv)

    def names(self) -> set[str]:
        """The packages that it needs on every platform."""
        lines = (*self._own, *self._tools, *(line for lines in self._lists.values() for line in lines))
        return {canonical(match[1]) for line in lines if (match := _UNCONDITIONAL.match(line))}

    def pip_arguments(self) -> list[list[str]]:
        """For each call of pip. A list with hashes cannot share its call with anything that has none."""
        editable = ["-e", f".[{','.join(self.extras)}]" if self.extras else "."]
        calls = [["-r", name] for name in self._lists]
        calls.append([*(editable if self._installable else self._own), *self._tools])
        return [words for words in calls if words] or [editable]


def table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _strings(parent: dict[str, Any], key: str) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value := parent.get(key), list) else []


def _lines(text: str) -> list[str]:
    lines = (line.strip(" \t\\") for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]
