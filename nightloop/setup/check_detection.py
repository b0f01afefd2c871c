"""Proposes the project check from the files that a project has."""

import re
from collections.abc import Collection
from pathlib import Path

from nightloop.providers.installed import config, dig

_BY_MANIFEST = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw -q test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
    "Package.swift": "swift test",
    "deno.json": "deno test",
    ".rspec": "bundle exec rspec",
    "phpunit.xml": "vendor/bin/phpunit",
    "phpunit.xml.dist": "vendor/bin/phpunit",
}
_NODE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHON = {"uv.lock": "uv run python", "poetry.lock": "poetry run python", "pdm.lock": "pdm run python"}
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_PYTEST_SIGNS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt")


def project_check(root: Path, paths: Collection[str]) -> str:
    """Returns the command that runs the project's tests, or an empty string if nothing shows what it is."""
    if "Makefile" in paths and (target := re.search(r"^(test|check)\s*:(?!=)", _text(root / "Makefile"), re.M)):
        return f"make {target[1]}"
    candidates = [
        _node(root, paths),
        _python(root, paths),
        *(command for name, command in _BY_MANIFEST.items() if name in paths),
    ]
    return next(filter(None, candidates), "")


def _node(root: Path, paths: Collection[str]) -> str:
    script = dig(config(root / "package.json"), "scripts", "test")
    if not script or "no test specified" in str(script):
        return ""
    return next((tool for lock, tool in _NODE.items() if lock in paths), "npm") + " test"


def _python(root: Path, paths: Collection[str]) -> str:
    tests = sorted(filter(_PYTHON_TEST.search, paths))
    if not tests:
        return ""
    python = next((tool for lock, tool in _PYTHON.items() if lock in paths), "python3")
    declares_pytest = "pytest.ini" in paths or any("pytest" in _text(root / name) for name in _PYTEST_SIGNS)
    if "manage.py" in paths and not declares_pytest:
        return f"{python} manage.py test"
    if declares_pytest or not all("unittest" in _text(root / path) for path in tests[:20]):
        return f"{python} -m pytest -q"
    folder = tests[0].rpartition("/")[0]
    if folder and f"{folder}/__init__.py" not in paths:  # By itself, unittest looks only in packages.
        return f"{python} -m unittest discover -s {folder}"
    return f"{python} -m unittest"


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
