"""Proposes commands that may run the project's tests, from the files that it has."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from nightloop.providers.installed import config, dig
from nightloop.setup import task_runners
from nightloop.setup.task_runners import text_of
from nightloop.system import manifests
from nightloop.system.workspace.installers.common import AUXILIARY_FOLDERS
from nightloop.system.workspace.installers.python import is_python

_BY_MANIFEST = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "build.gradle": "gradle test",
    "build.gradle.kts": "gradle test",
    "settings.gradle": "gradle test",
    "settings.gradle.kts": "gradle test",
    "mvnw": "./mvnw -q test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
    "Package.swift": "swift test --disable-sandbox",  # Its own sandbox cannot start inside ours on macOS.
    "deno.json": "deno test",
    "phpunit.xml": "vendor/bin/phpunit",
    "phpunit.xml.dist": "vendor/bin/phpunit",
}
_BY_TEST_FILE = {r"t/[^/]+\.t": "prove -l", r"(tests?)/[^/]+\.bats": r"bats \1"}
_NODE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHON = {"uv.lock": "uv run python", "poetry.lock": "poetry run python", "pdm.lock": "pdm run python"}
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_PYTEST_SIGNS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt")
_PART = re.compile(r"(\w[^/]*(?:/\w[^/]*)?)/[^/]+")  # A file in a folder such as `backend` or `packages/core`.
_NOT_PARTS = (*AUXILIARY_FOLDERS, "vendor", "third_party", "node_modules")


def candidates(root: Path, paths: Collection[str]) -> list[str]:
    """The likeliest first. Beside a build tool that has tests of its own, a Makefile is often a leftover or a demo."""
    found = [*_cmake(root, paths), *_hatch(root)]
    found += [f"make {target}" for target in ("test", "check") if target in task_runners.make(root)]
    found += [*_node(root, paths), *_python(root, paths), *_ruby(root, paths)]
    found += [command for name, command in _BY_MANIFEST.items() if name in paths]
    for pattern, command in _BY_TEST_FILE.items():
        found += [match.expand(command) for path in paths if (match := re.fullmatch(pattern, path))]
    return list(dict.fromkeys(found))


def parts(root: Path, paths: Collection[str]) -> dict[str, list[str]]:
    """The folders of a monorepo that have a manifest and tests of their own, each with the candidates to run there."""
    shared = [lock for lock in (*_NODE, *_PYTHON) if lock in paths]
    found: dict[str, list[str]] = {}
    for folder in _folders(path for path in paths if manifests.declares_dependencies(path)):
        own = [path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/")]
        if folder.partition("/")[0] not in found and (commands := candidates(root / folder, {*own, *shared})):
            found[folder] = commands
    return found


def _folders(manifest_paths: Iterable[str]) -> list[str]:
    folders = {match[1] for path in manifest_paths if (match := _PART.fullmatch(path))}
    return sorted(folder for folder in folders if set(folder.split("/")).isdisjoint(_NOT_PARTS))


def _cmake(root: Path, paths: Collection[str]) -> Iterator[str]:
    lists = (text_of(root / path) for path in paths if path.endswith("CMakeLists.txt"))
    has_tests = re.compile(r"enable_testing|include\s*\(\s*CTest", re.I)
    if "CMakeLists.txt" in paths and any(map(has_tests.search, lists)):
        # Implementers run the check too, and a build folder that git does not ignore would become part of the change.
        is_ignored = re.search(r"^/?build\*?/?\s*$", text_of(root / ".gitignore"), re.M)
        start, build = ("", "build") if is_ignored else ("build=$(mktemp -d) && ", '"$build"')
        ctest = f"ctest --test-dir {build} --output-on-failure --no-tests=error"
        yield f"{start}cmake -S . -B {build} && cmake --build {build} && {ctest}"


def _hatch(root: Path) -> Iterator[str]:
    environments = task_runners.hatch_environments(root)
    for name in environments:
        scripts = dig(environments, name, "scripts") or {}
        for script in ("test", "tests", "run") if name in ("test", "tests") else ("test", "tests"):
            if script in scripts:
                yield f"hatch run {name}:{script}"
    if "hatch-test" in environments:
        yield "hatch test"


def _node(root: Path, paths: Collection[str]) -> Iterator[str]:
    script = dig(config(root / "package.json"), "scripts", "test")
    if script and "no test specified" not in str(script):
        yield next((tool for lock, tool in _NODE.items() if lock in paths), "npm") + " test"


def _python(root: Path, paths: Collection[str]) -> list[str]:
    """Where tox or nox only call pytest, pytest alone is quicker. Otherwise only they know how the tests start."""
    python = next((tool for lock, tool in _PYTHON.items() if lock in paths), "python3")
    runners = {}  # The arguments, and what they run.
    if commands := task_runners.tox(root).get("py"):
        runners["tox -e py"] = commands
    for session, code in task_runners.nox(root).items():
        if session in ("test", "tests"):
            runners[f"nox -s {session} --force-python python3"] = code
    through_runner = [start + command for command in runners for start in ("", f"{python} -m ")]
    direct = list(_python_directly(root, paths, python))
    only_pytest = all(re.search(r"\bpy\.?test\b", commands) for commands in runners.values())
    return direct + through_runner if only_pytest else through_runner + direct


def _python_directly(root: Path, paths: Collection[str], python: str) -> Iterator[str]:
    python_manifests = list(filter(is_python, paths))
    # Unless Python is set up at the top too, a part's tests need that part's own environment and settings.
    is_at_top = "pytest.ini" in paths or any("/" not in path for path in python_manifests)
    in_parts = () if is_at_top else tuple(f"{folder}/" for folder in _folders(python_manifests))
    tests = sorted(path for path in paths if _PYTHON_TEST.search(path) and not path.startswith(in_parts))
    if not tests:
        return
    declares_pytest = "pytest.ini" in paths or any("pytest" in text_of(root / name) for name in _PYTEST_SIGNS)
    if declares_pytest:
        yield f"{python} -m pytest -q"
    if "manage.py" in paths:
        yield f"{python} manage.py test"
    elif not all("unittest" in text_of(root / path) for path in tests[:20]):
        yield f"{python} -m pytest -q"
    else:
        folder = tests[0].rpartition("/")[0]
        is_plain_folder = folder and f"{folder}/__init__.py" not in paths  # By itself, unittest looks only in packages.
        yield f"{python} -m unittest" + (f" discover -s {folder}" if is_plain_folder else "")


def _ruby(root: Path, paths: Collection[str]) -> Iterator[str]:
    bundle = "bundle exec " if "Gemfile" in paths else ""
    if ".rspec" in paths or any(path.startswith("spec/") and path.endswith("_spec.rb") for path in paths):
        yield f"{bundle}rspec"
    if "bin/rails" in paths:
        yield "bin/rails test"
    elif re.search(r"TestTask|task\W+test\b", text_of(root / "Rakefile")):
        yield from (f"{bundle}rake test", "rake test")
