"""Which of the project's files a shell command runs, as far as its words tell."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import groupby

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da)?sh|node|deno|bun|tsx|ruby|perl|php|Rscript|julia|lua|pytest")
_RECIPES = {
    "make": "Makefile",
    "just": "justfile",
    "npm": "package.json",
    "pnpm": "package.json",
    "yarn": "package.json",
}
# What may stand before the program: a wrapper with its options and numbers, or a word of the shell's.
_WRAPPER = re.compile(r"(\S*/)?(time|timeout|env|nice|taskset|valgrind)|exec|do|then|if|[{!]|[-%].*|\d[\d.,-]*[smh]?")
_RUNNERS = {"uv", "poetry", "pdm", "pipenv", "go", "k6"}  # each has `run FILE`


def run_by(command: str, folder: str = "") -> Iterator[str]:
    """Some may not exist."""
    for words in _simple_commands(command):
        if words[0] == "cd":
            folder = posixpath.join(folder, *words[1:2])
        for path in _scripts(words):
            # From the top too, since a `cd` may have ended with its subshell.
            for found in dict.fromkeys(map(posixpath.normpath, (posixpath.join(folder, path), path))):
                if re.fullmatch(r"\.?\w[\w ./+-]*", found):
                    yield found
        for inner in _quoted_commands(words):
            yield from run_by(inner, folder)


def _simple_commands(command: str) -> Iterator[list[str]]:
    for line in re.sub(r"\\\n|\d?>&\d", " ", command).splitlines():  # neither ends a command
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()`")
        lexer.whitespace_split = True
        try:
            tokens = list(lexer)
        except ValueError:  # a quote goes on to the next line
            tokens = line.split()
        for is_operator, group in groupby(tokens, lambda token: not token.strip(";&|()`")):
            if not is_operator and (words := [word for word in group if not re.match(r"\w+=", word)]):
                yield words


def _quoted_commands(words: list[str]) -> Iterator[str]:
    for at, word in enumerate(words):
        if word == "hyperfine" or (re.fullmatch(r"(ba|z|da)?sh", word) and words[at + 1 : at + 2] == ["-c"]):
            yield from words[at + 1 :]
        elif inside := re.search(r"\$\((.*)\)", word):
            yield inside[1]


def _scripts(words: list[str]) -> Iterator[str]:
    for at, word in enumerate(words):
        name, rest = posixpath.basename(word), words[at + 1 :]
        if name in _RECIPES:
            yield _RECIPES[name]
        elif _INTERPRETER.fullmatch(name):
            if "-m" in rest[:-1]:
                module = rest[rest.index("-m") + 1].replace(".", "/")
                yield from (f"{module}.py", f"{module}/__main__.py")
            if name == "pytest":  # it takes folders, and FILE::TEST
                yield from (it.partition("::")[0] for it in rest if not it.startswith("-") and re.search("/|::", it))
            if not {"-c", "-e"} & set(rest[:1]):
                yield from _first_file(rest)
        elif name in _RUNNERS and rest[:1] == ["run"]:
            yield from _first_file(rest[1:2])
        elif word in ("source", ".") and at == 0:
            yield from rest[:1]
    program = next((word for word in words if not _WRAPPER.fullmatch(word)), "")
    if "/" in program:
        yield program


def _first_file(words: list[str]) -> list[str]:
    return [word for word in words if re.search(r"^[^-].*\.[A-Za-z]\w*$", word)][:1]
