"""Reads which packages a Python project needs to run its tests, from the manifests in one folder."""

import re
from collections.abc import Callable
from typing import Any

from nightloop.system.workspace.interpreter import canonical

_FOR_TESTS = ("dev", "test", "tests", "testing")
_REQUIREMENTS_FILES = ["requirements.txt", "requirements/base.txt"] + [
    form.format(word)
    for word in _FOR_TESTS
    for form in ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
]
# These only point Python at the sources, unless they are configured to do more.
_PLAIN_BACKENDS = ("setuptools.", "hatchling.", "flit_core.", "poetry.core.", "pdm.backend", "uv_build")
_BUILD_STEPS = re.compile(
    r"version[_-]file\b|write_to\b|ext[_-]modules|cmdclass|build\.[\w.]*hooks|setuptools[_-]rust|run-setuptools"
    r"|poetry\.build\]|^build *=|custom-hook|backend-path",
    re.MULTILINE,
)
_UNCONDITIONAL = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:[\[<>=!~@(#][^;]*)?$")


class PythonProject:
    def __init__(self, read: Callable[[str], str], pyproject: dict[str, Any]) -> None:
        """`read` returns the text of a file in the folder, or an empty string if there is no such file."""
        project, groups = table(pyproject, "project"), table(pyproject, "dependency-groups")
        optional = table(project, "optional-dependencies")
        self.extras = [name for name in _FOR_TESTS if name in optional]
        self._dependencies = _strings(project, "dependencies")
        for name in self.extras:
            self._dependencies += _strings(optional, name)
        self._dev_dependencies = [line for name in _FOR_TESTS for line in _strings(groups, name)]
        self._requirements_files = {name: lines for name in _REQUIREMENTS_FILES if (lines := _lines(read(name)))}
        legacy = read("setup.py") + read("setup.cfg")
        # Installing some projects generates files that they import, such as a version file or a compiled extension.
        backend = str(table(pyproject, "build-system").get("build-backend", "setuptools."))
        self.generates = bool(
            read("setup.py")
            or not backend.startswith(_PLAIN_BACKENDS)
            or _BUILD_STEPS.search(legacy + read("pyproject.toml"))
        )
        self.name = str(project.get("name", ""))
        self._has_unlisted_dependencies = (  # Only a build tool can list dependencies that are declared in these ways.
            "install_requires" in legacy
            or "dependencies" in _strings(project, "dynamic")
            or "poetry" in table(pyproject, "tool")
        )
        self._installable = self._has_unlisted_dependencies or self.generates or "build-system" in pyproject
        self._pipenv = bool(read("Pipfile.lock"))

    def needs_install(self) -> bool:
        return bool(
            self._dependencies
            or self._dev_dependencies
            or self._requirements_files
            or self._has_unlisted_dependencies
            or self.generates
            or self._pipenv
        )

    def names(self) -> set[str]:
        """The packages that it needs on every platform."""
        lines = (
            *self._dependencies,
            *self._dev_dependencies,
            *(line for lines in self._requirements_files.values() for line in lines),
        )
        return {canonical(match[1]) for line in lines if (match := _UNCONDITIONAL.match(line))}

    def pip_arguments(self) -> list[list[str]]:
        """Returns the arguments for each call of pip.

        Each requirements file gets its own call, because pip refuses to mix requirements with and without hashes.
        """
        editable = ["-e", f".[{','.join(self.extras)}]" if self.extras else "."]
        calls = [["-r", name] for name in self._requirements_files]
        calls.append([*(editable if self._installable else self._dependencies), *self._dev_dependencies])
        return [arguments for arguments in calls if arguments] or [editable]


def table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _strings(parent: dict[str, Any], key: str) -> list[str]:
    value = parent.get(key)
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, str)]


def _lines(text: str) -> list[str]:
    lines = (line.strip(" \t\\") for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]
