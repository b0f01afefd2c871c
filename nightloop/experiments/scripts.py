"""Which of the project's files a shell command runs, as far as its words tell."""

import posixpath
import re
import shlex
from collections.abc import Iterator

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da)?sh|node|deno|bun|tsx|ruby|perl|php|Rscript|julia|lua|pytest")
_RECIPES = {
    "make": "Makefile",
    "just": "justfile",
    "npm": "package.json",
    "pnpm": "package.json",
    "yarn": "package.json",
}


def run_by(command: str) -> Iterator[str]:
    """Some may not exist."""
    for part in re.split(r"[;&|\n()]+", command):
        try:
            words = shlex.split(part, comments=True)
        except ValueError:  # the split fell inside quotes
            words = part.split()
        words = [word for word in words if not re.match(r"\w+=", word)]
        for path in _scripts(words):
            if re.fullmatch(r"\.?\w[\w ./+-]*", path := posixpath.normpath(path)):
                yield path


def _scripts(words: list[str]) -> Iterator[str]:
    for at, word in enumerate(words):
        name, rest = posixpath.basename(word), words[at + 1 :]
        if name in _RECIPES:
            yield _RECIPES[name]
        elif _INTERPRETER.fullmatch(name):
            if "-m" in rest[:-1]:
                module = rest[rest.index("-m") + 1].replace(".", "/")
                yield from (f"{module}.py", f"{module}/__main__.py")
            if not {"-c", "-e"} & set(rest[:1]):
                yield from [it for it in rest if re.search(r"^[^-].*\.[A-Za-z]\w*$", it)][:1]
        elif at == 0 and "/" in word:
            yield word
