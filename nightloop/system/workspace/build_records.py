"""Reads what compilers and Python installers record about the files that they make.

`made` holds the status of each path that a check wrote. Only regular files among those are ever read.
"""

import csv
import os
import re
import stat
import struct
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

# In these, Ninja and tox note what they have done. Without them, they would do it all again.
LOGS = (".ninja_log", ".ninja_deps", ".tox-info.json")
_OBJECTS = (".o", ".obj")
_LARGEST_RECORD = 200_000_000
_WORD = re.compile(r"(?:\\[ #]|\S)+")
_LOCAL_URL = re.compile(r'"url":\s*"file://([^"]*)"')


class Compiled(NamedTuple):
    files: list[str]  # The object, and then its dependency file if it has one.
    inputs: list[str]  # Those in the workspace, each as often as the record names it.
    tracks_flags: bool  # Ninja and CMake compile it again when its flags change. A plain Makefile does not.


class Installed(NamedTuple):
    """One package in a virtual environment."""

    venv: str
    files: list[str]
    is_own: bool  # It was installed from a local file or folder, and so may hold the project's code.
    modules: list[str]  # Its paths in site-packages.
    archived: list[str]  # The paths in the source archive that it was made from.
    requires: list[str]


class BuildRecords:
    def __init__(self, root: Path, seen_root: Path, made: Mapping[str, os.stat_result]) -> None:
        self._root, self._seen_root, self._made = root, seen_root, made

    def objects(self) -> list[Compiled]:
        found = {}
        for path in self._made:
            if path.endswith((".d", ".Po", ".Plo")):
                rules, beside = _make_rules(os.fsdecode(self._read(path))), [path]
            elif os.path.basename(path) == ".ninja_deps":
                rules, beside = _ninja_rules(self._read(path)), []
            else:
                continue
            for target, inputs in rules.items():
                if target.endswith(_OBJECTS) and inputs and (paths := self._locate(path, target, inputs)):
                    tracks_flags = not beside or "CMakeFiles" in path.split("/")
                    found[paths[0]] = Compiled([paths[0], *beside], paths[1:], tracks_flags)
        return list(found.values())

    def packages(self) -> Iterator[Installed]:
        for path in self._made:
            if match := re.fullmatch(r"((.+)/lib/[^/]+/site-packages)/[^/]+\.dist-info/RECORD", path):
                site, venv, info = match[1], match[2], os.path.dirname(path)
                modules = []
                with suppress(csv.Error):
                    modules = [row[0] for row in csv.reader(os.fsdecode(self._read(path)).splitlines()) if row]
                paths = [it for name in modules if (it := os.path.normpath(f"{site}/{name}")) in self._made]
                local = _LOCAL_URL.search(os.fsdecode(self._read(f"{info}/direct_url.json")))
                archived = self._archived(self._inside(".", unquote(local[1]))) if local else []
                requires = re.findall(r"(?m)^Requires-Dist:.*", os.fsdecode(self._read(f"{info}/METADATA")))
                yield Installed(venv, [path, *paths], bool(local), modules, archived, sorted(requires))

    def _locate(self, record: str, target: str, inputs: list[str]) -> list[str]:
        """A record does not say where the compiler ran. That is the folder from which all its paths hold."""
        for folder in map(str, PurePosixPath(record).parents):
            if (made := self._inside(folder, target)) in self._made:
                paths = [path for name in inputs if (path := self._inside(folder, name))]
                relative = (name for name in inputs if not name.startswith("/") and not self._inside(folder, name))
                are_there = all(os.path.lexists(self._root / path) for path in paths)
                if are_there and all(os.path.exists(self._seen(folder, it)) for it in relative):
                    return [made, *paths]
        return []

    def _seen(self, folder: str, name: str) -> str:
        return os.path.normpath(self._seen_root / folder / name)

    def _inside(self, folder: str, name: str) -> str:
        """The path in the workspace, or an empty string for one outside it."""
        path, top = self._seen(folder, name), f"{self._seen_root}/"
        return path.removeprefix(top) if path.startswith(top) else ""

    def _archived(self, path: str) -> list[str]:
        with suppress(tarfile.TarError, OSError, EOFError):
            if self._is_record(path):
                with tarfile.open(self._root / path) as archive:
                    return [name.partition("/")[2] for name in archive.getnames()]
        return []

    def _read(self, path: str) -> bytes:
        return (self._root / path).read_bytes() if self._is_record(path) else b""

    def _is_record(self, path: str) -> bool:
        status = self._made.get(path)
        return bool(status and stat.S_ISREG(status.st_mode) and status.st_size < _LARGEST_RECORD)


def _make_rules(text: str) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = {}
    for line in text.replace("\\\n", " ").splitlines():
        targets, _, inputs = line.partition(": ")
        for target in _words(targets) if inputs else ():
            rules.setdefault(target, []).extend(_words(inputs))
    return rules


def _words(text: str) -> list[str]:
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in _WORD.findall(text)]


def _ninja_rules(data: bytes) -> dict[str, list[str]]:
    """Version 4 of Ninja's log. An entry either gives a path the next number, or lists a target's inputs by number."""
    if not data.startswith(b"# ninjadeps\n" + struct.pack("i", 4)):
        return {}
    paths, rules, start = [], {}, 16
    try:
        while start < len(data):
            (head,) = struct.unpack_from("I", data, start)
            size = head & 0x7FFFFFFF
            body, start = data[start + 4 : start + 4 + size], start + 4 + size
            if head == size:
                paths.append(os.fsdecode(body[:-4].rstrip(b"\0")))
            else:
                target, _, _, *inputs = struct.unpack(f"{size // 4}I", body)
                rules[paths[target]] = [paths[number] for number in inputs]
    except struct.error, IndexError, ValueError:
        return {}
    return rules
