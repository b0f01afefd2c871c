"""Follows a check to the very text that decides what it does: recipes, package scripts, scripts and tools' settings.

`check_files` finds every file that could matter. This finds only what these commands reach, so that an edit to another
target of the same Makefile, or to a dependency in the same manifest, is no change to the check.
"""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nightloop.system import check_files
from nightloop.system.changed_tests import is_test
from nightloop.system.check_files import ONE_TEST, CommitFiles

_WORD = re.compile(r"[\w./:@+-]+")
_RECIPE_FILES = {"make": r"(gnu)?makefile|.*\.mk", "just": r"\.?justfile"}
_PACKAGE_RUNNER = re.compile(r"p?npm|yarn|bun|run-[sp]|npm-run-all|turbo|concurrently")
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_SECTION = re.compile(r"(?ms)^\[+(?:tool[.:])?([\w-]+)[^\n]*\n.*?(?=^\[|\Z)")
_OWN_SETTINGS = re.compile(
    r"\.(\w+?)(?:rc\b.*|ignore|\.\w+)?|(\w+)\.(?:(?:config|conf|setup|workspace)\b.*|ini|toml|xml.*)|(\w+)file(?:\.\w+)?"
)
_GRADLE_TESTS = re.compile(r"(?ms)^( *)[^\n{}]*\b[tT]est\b[^\n{}]*\{(?:[^\n]*\}$|.*?^\1\})")
_MAVEN_TESTS = re.compile(r"(?s)maven-(?:surefire|failsafe)-plugin.*?</plugin>|<(?:skip\w*|maven\.test\.[\w.]+)>[^<]*")
_CHECKS_BY_NAME = re.compile(r"(?<![a-z])((run|unit)?test|check|lint|verify|suite|spec(?!i)|(ci|qa)(?![a-z]))", re.I)
_STARTS_TESTS = re.compile(r"(?<![a-z])(run|all|suite)[^/]*$|^tests?\.sh$")
_BUILDS = re.compile(r"(pre|post)?(build|clean|compile|install|bundle|dist|all$)")
_RUNS_THINGS = re.compile(r"\.(sh|bash|zsh)$|(^|/)(scripts?|tools?|hack)/")
_IS_SHELL = re.compile(r"\.(sh|bash|zsh)$|(^|/)[^./]+$")
_COMMENT = re.compile(r"(?m)(^|\s)(#|//)(\s.*|$)|^\s*#.*")
# These start or install other tools, or are a shell's own. Their settings say nothing about what is checked.
_NOT_A_CHECKER = {"git", "env", "npm", "pnpm", "yarn", "node", "uv", "poetry", "pdm", "hatch", "cargo", "docker"}
_NOT_A_CHECKER |= {"make", "just", "build", "project", "pre-commit", "python", "ruby", "package", "setuptools"}


class CheckPart(NamedTuple):
    path: str
    name: str = ""  # The target, script or tool, where only a part of the file counts or a tool finds it by name.
    is_settings: bool = False


def reached_by(files: CommitFiles, verify: Iterable[str], checks: Iterable[str]) -> dict[CheckPart, str]:
    """Each part with its text, less comments. `checks` are the project's own."""
    found: dict[CheckPart, str] = {}
    waiting = [(command, "", False) for command in verify] + [(command, "", True) for command in checks]
    for script, folder, is_projects in waiting:
        for part, text, holds_commands in _parts(files, script, folder, is_projects):
            if part not in found:
                found[part] = _COMMENT.sub("", text[: check_files.LONGEST_SCRIPT])
                if holds_commands:
                    waiting.append((found[part], posixpath.dirname(part.path), bool(part.name)))
    return found


def _parts(files: CommitFiles, script: str, folder: str, is_projects: bool) -> Iterator[tuple[CheckPart, str, bool]]:
    """What one script uses directly, its text, and whether that holds further commands."""
    words = _WORD.findall(script.replace("$(MAKE)", "make"))
    tools = {posixpath.basename(word.lstrip("@-")).lower() for word in words}
    entered = (
        posixpath.normpath(posixpath.join(folder, it)) for it in re.findall(r"(?:\bcd|-C|--prefix) +(\S+)", script)
    )
    folders = {"", folder, *entered}
    for path in check_files.used_by(script, folder, files):
        if _is_for_checking(path, is_projects or bool(folder and posixpath.dirname(path) == folder)):
            yield CheckPart(path), files.read(path), bool(_IS_SHELL.search(path))
    for path in (path for it in folders for path in files.by_folder.get(it, ())):
        name = posixpath.basename(path).lower()
        if any(tool in tools and re.fullmatch(pattern, name) for tool, pattern in _RECIPE_FILES.items()):
            yield from ((CheckPart(path, it), text, True) for it, text in _recipes(files.read(path), words))
        elif name == "package.json":
            yield from _package_parts(path, files.read(path), words, tools)
        else:
            for tool, text in _settings(files, path, tools - _NOT_A_CHECKER):
                yield CheckPart(path, tool, is_settings=True), text, tool == "tox"


def _is_for_checking(path: str, is_among_tooling: bool) -> bool:
    """Sooner or later a check runs a test or the product itself, which is what tasks are there to change."""
    if ONE_TEST.search(path) or _is_recipe_file(path):
        return False
    if is_test(path):
        return bool(_STARTS_TESTS.search(path))
    is_script = _RUNS_THINGS.search(path) or _STARTS_TESTS.search(path)
    return bool(_CHECKS_BY_NAME.search(path) or (is_among_tooling and is_script))


def _is_recipe_file(path: str) -> bool:
    return any(re.fullmatch(pattern, posixpath.basename(path).lower()) for pattern in _RECIPE_FILES.values())


def _recipes(text: str, words: list[str]) -> Iterator[tuple[str, str]]:
    """The named targets, those that they need, and the variables in their commands. What only builds is left out."""
    text = text.replace("\\\n", " ")
    rules: dict[str, list[str]] = {}
    for targets, body in re.findall(r"(?m)^@?([\w./ -]+?) *::?(?!=)(.*(?:\n+[ \t].*)*)", text):
        for target in targets.split():
            makes_a_file = "." in target or (re.search(r"\$@|\s-o\s", body) and not _CHECKS_BY_NAME.search(target))
            if not (makes_a_file or _BUILDS.match(target)):
                rules.setdefault(target, []).append(body)
    wanted = [word for word in dict.fromkeys(words) if word in rules]
    for target in wanted:
        bodies = rules[target]
        needs = [word for body in bodies for word in body.partition("\n")[0].split() if word in rules or "$" in word]
        commands = "\n".join(body.partition("\n")[2] for body in bodies)
        wanted += [word for word in dict.fromkeys(needs) if word in rules and word not in wanted]
        used = re.findall(r"(?:\$[({]|\{\{ *)(\w+)", " ".join([*needs, commands]))
        values = [it for name in used for it in re.findall(rf"(?m)^(?:export +)?{name} *[:?+]*=(.*)", text)]
        yield target, "\n".join([*needs, commands, *values])


def _package_parts(path: str, text: str, words: list[str], tools: set[str]) -> Iterator[tuple[CheckPart, str, bool]]:
    try:
        manifest = dict(json.loads(text))
        scripts = dict(manifest.get("scripts", {}))
    except ValueError, TypeError:
        return  # The check itself will fail on that.
    if any(map(_PACKAGE_RUNNER.fullmatch, tools)):
        named = {word.removeprefix("npm:") for word in words}
        for name, script in scripts.items():
            # `test:*` reads as `test:`, and stands for each script that starts so.
            if named & {name, re.sub("^(pre|post)", "", name), name[: name.rfind(":") + 1]} and not _BUILDS.match(name):
                yield CheckPart(path, name), str(script), True
    for tool in (tools - _NOT_A_CHECKER) & manifest.keys():
        if isinstance(manifest[tool], dict):
            yield CheckPart(path, tool, is_settings=True), json.dumps(manifest[tool], indent=1), False


def _settings(files: CommitFiles, path: str, tools: set[str]) -> Iterator[tuple[str, str]]:
    """Tools name their settings after themselves: `pytest.ini`, `.mocharc.yml`, `noxfile.py`, `[tool.ruff]`."""
    name = posixpath.basename(path).lower()
    own = _OWN_SETTINGS.fullmatch(name)
    if own and (tool := own[own.lastindex or 0]) in tools:
        yield tool, files.read(path)
    elif name in _SHARED_SETTINGS:
        sections = list(_SECTION.finditer(files.read(path)))
        for tool in tools & {section[1] for section in sections}:
            yield tool, "".join(section[0] for section in sections if section[1] == tool)
    elif name.startswith("build.gradle") and tools & {"gradle", "gradlew"}:
        yield "gradle", "\n".join(block[0] for block in _GRADLE_TESTS.finditer(files.read(path)))
    elif name == "pom.xml" and tools & {"mvn", "mvnw"}:
        yield "maven", "\n".join(_MAVEN_TESTS.findall(files.read(path)))
