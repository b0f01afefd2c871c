"""Finds the project's files that a shell command runs, such as `bench.py` in `python3 bench.py`.

Only the command's words are read. Nothing is run or opened, so a script that another script calls is not found.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import groupby

_SHELL = re.compile(r"(ba|z|da)?sh")
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|node|deno|bun|tsx|ruby|perl|php|Rscript|julia|lua|pytest")
_BUILD_FILES = {
    "make": "Makefile",
    "just": "justfile",
    "npm": "package.json",
    "pnpm": "package.json",
    "yarn": "package.json",
}
_TOOLS_WITH_RUN = {"uv", "poetry", "pdm", "pipenv", "go", "k6"}  # Each of these takes `run FILE`.
_BEFORE_THE_PROGRAM = re.compile(
    r"(\S*/)?(time|timeout|env|nice|taskset|valgrind)"  # a program that runs another one
    r"|[-%].*|\d[\d.,-]*[smh]?"  # its options, time formats and numbers, as in `timeout -k 5 60s`
    r"|exec|do|then|if|[{!]"  # a keyword of the shell
)
_OPERATOR_CHARACTERS = ";&|()`"
_ASSIGNMENT = re.compile(r"\w+=")
_FILE_WITH_EXTENSION = re.compile(r"[^-].*\.[A-Za-z]\w*$")
# This leaves out absolute paths, paths above the project, and words with variables or wildcards.
_PROJECT_PATH = re.compile(r"\.?\w[\w ./+-]*")


def run_by(command: str, folder: str = "") -> Iterator[str]:
    """Yields the paths that `command` may run when it starts in `folder`. They are guesses, so some may not exist."""
    for words in _simple_commands(command):
        if words[0] == "cd" and len(words) > 1:
            folder = posixpath.join(folder, words[1])
        for script in _scripts(words):
            yield from _possible_paths(script, folder)
        for inner_command in _nested_commands(words):
            yield from run_by(inner_command, folder)


def _possible_paths(script: str, folder: str) -> list[str]:
    """A `cd` inside a subshell ends with that subshell, so the script may also be counted from the top folder."""
    from_folder = posixpath.normpath(posixpath.join(folder, script))
    from_top = posixpath.normpath(script)
    paths = [from_folder] if from_folder == from_top else [from_folder, from_top]
    return [path for path in paths if _PROJECT_PATH.fullmatch(path)]


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Splits at operators such as `&&` and `|`, and yields the words of each part, without assignments like `N=3`."""
    # An escaped newline and the `&` in `2>&1` look like the end of a command, but are not.
    command = re.sub(r"\\\n|\d?>&\d", " ", command)
    for line in command.splitlines():
        for is_operator, tokens in groupby(_tokens(line), _is_operator):
            words = [token for token in tokens if not _ASSIGNMENT.match(token)]
            if words and not is_operator:
                yield words


def _tokens(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=_OPERATOR_CHARACTERS)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # A quote is still open, because it continues on the next line.
        return line.split()


def _is_operator(token: str) -> bool:
    return all(character in _OPERATOR_CHARACTERS for character in token)


def _nested_commands(words: list[str]) -> Iterator[str]:
    """Yields the commands inside a command: the arguments of `hyperfine` and `sh -c`, and the inside of `$(...)`."""
    for index, word in enumerate(words):
        arguments = words[index + 1 :]
        if word == "hyperfine" or (_SHELL.fullmatch(word) and arguments[:1] == ["-c"]):
            yield from arguments
        elif substitution := re.search(r"\$\((.*)\)", word):
            yield substitution[1]


def _scripts(words: list[str]) -> Iterator[str]:
    """Yields the files that one simple command runs. Any word may be the tool, since wrappers can come before it."""
    for index, word in enumerate(words):
        tool, arguments = posixpath.basename(word), words[index + 1 :]
        if tool in _BUILD_FILES:
            yield _BUILD_FILES[tool]
        elif _SHELL.fullmatch(tool) or _INTERPRETER.fullmatch(tool):
            yield from _interpreted_scripts(tool, arguments)
        elif tool in _TOOLS_WITH_RUN and arguments[:1] == ["run"]:
            yield from _first_file(arguments[1:2])
        elif word in ("source", ".") and index == 0:
            yield from arguments[:1]
    program = next((word for word in words if not _BEFORE_THE_PROGRAM.fullmatch(word)), "")
    if "/" in program:  # A name with no slash is looked up on the PATH, so it is not one of the project's files.
        yield program


def _interpreted_scripts(interpreter: str, arguments: list[str]) -> Iterator[str]:
    if "-m" in arguments[:-1]:
        module = arguments[arguments.index("-m") + 1].replace(".", "/")
        yield f"{module}.py"
        yield f"{module}/__main__.py"
    if interpreter == "pytest":  # Besides files, pytest takes folders and `FILE::TEST`.
        for argument in arguments:
            if not argument.startswith("-") and ("/" in argument or "::" in argument):
                yield argument.partition("::")[0]
    runs_inline_code = arguments[:1] in (["-c"], ["-e"])
    if not runs_inline_code:
        yield from _first_file(arguments)


def _first_file(words: list[str]) -> list[str]:
    """Returns the first word that looks like a file name, in a list that is empty if there is none."""
    files = [word for word in words if _FILE_WITH_EXTENSION.match(word)]
    return files[:1]
