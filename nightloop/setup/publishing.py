"""Tells a command that deploys or publishes from a check. This catches mistakes: the sandbox withholds credentials."""

import os
import re
from pathlib import Path

from nightloop.setup import task_runners

_VERB = re.compile(r"(^|[-_:])(deploy|publish|release|upload|push|codecov|coveralls)([-_:A-Z]|\.\w+$|$)")
_TEST_FILE = re.compile(r"(^|/)(tests?|spec)[_/]|[._](test|spec)\.\w+$")
_WORD = re.compile(r"[\w./:=-]+")
_NOT_RUN = re.compile(r"(^|\s)#.*|\becho\s[^;&|\n]*|\"\"\"(?s:.*?)\"\"\"")
_BUILD_OR_STAGE = re.compile(
    r"(?<!\S)(--[\w-]*(config|configuration|profile|preset|stage)|-[cC]) (release|(pre-)?push)\b"
)
_MAKE_ALONE = re.compile(r"\bmake(?=( +(-\S+|\d+|\w+=\S*))* *($|[;&|)]))", re.M)
_SHELL_SCRIPT = re.compile(rb"#!.*sh\b")
_READERS = {
    "make": task_runners.make,
    "hatch": task_runners.hatch,
    "tox": task_runners.tox,
    "nox": task_runners.nox,
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), task_runners.npm),
}


def step_in(command: str, root: Path) -> str:
    """The word that says so, in the command or in a task or shell script that it calls. Empty if there is none."""
    seen: set[str] = set()
    texts: list[tuple[str, dict[str, str]]] = [(command, {})]  # Each with the tasks that it can call by name.
    while texts:
        text, tasks = texts.pop()
        if text in seen:
            continue
        seen.add(text)
        for word in _words(text, root):
            if _publishes(word):
                return str(word)
            if word in _READERS:
                tasks = tasks | _READERS[word](root)
            elif word in tasks:
                texts.append((tasks[word], tasks))
            elif _is_shell_script(root, word):
                texts.append((task_runners.text_of(root / word), {}))
    return ""


def _words(text: str, root: Path) -> list[str]:
    """Those that may be run. `make` alone runs the first target."""
    text = _BUILD_OR_STAGE.sub(" ", _NOT_RUN.sub(" ", text))
    if _MAKE_ALONE.search(text):
        first = next((target for target in task_runners.make(root) if not target.startswith(".")), "")
        text = _MAKE_ALONE.sub(f"make {first}", text)
    return _WORD.findall(text)


def _is_shell_script(root: Path, word: str) -> bool:
    path = root / word
    if not (os.path.isfile(path) and path.resolve().is_relative_to(root.resolve())):
        return False
    with path.open("rb") as file:
        return word.endswith(".sh") or bool(_SHELL_SCRIPT.match(file.readline(200)))


def _publishes(word: str) -> bool:
    """Not so an option such as `--release`, a variable's value, or a test of the code that deploys."""
    is_step = not (word.startswith("-") or "=" in word or _TEST_FILE.search(word))
    return is_step and bool(_VERB.search(word.rpartition("/")[2]))
